"""The process that trains one queued run: ``python -m lab.jobs.worker RUN``."""

import sys

from lab.process import collect_seldom
from lab.runs.run import Run


def work_on(path: str) -> None:
    """Train the run and, if it is on a user's own data, write its predictions and its report."""
    from lab.runs.api import resume_queued

    if (run := Run(path)).status.state == "queued":  # it may have been stopped while this process started
        resume_queued(run)
        if run.summary and not run.config.task:
            from lab.jobs.deliver import deliver

            deliver(run)


if __name__ == "__main__":
    collect_seldom()
    work_on(sys.argv[1])
