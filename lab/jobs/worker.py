"""The process that trains one queued run: ``python -m lab.jobs.worker RUN``."""

import sys

from lab.jobs.deliver import deliver
from lab.training.api import resume
from lab.training.run import Run

if __name__ == "__main__":
    run = Run(sys.argv[1])
    if run.status.state == "queued":  # it may have been stopped while this process started
        run = resume(run, progress=False)
        if run.summary and not run.config.task:
            deliver(run)
