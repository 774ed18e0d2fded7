"""The queue. Its state is the runs' own status files, so it outlives any page, tab or server.

One supervisor process, detached from whoever queued a run, starts a worker for each queued run in turn and records
why a worker died. It leaves when nothing is queued.
"""

import os
import traceback
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lab.config import Config
from lab.errors import LabError, reason_for
from lab.jobs.workers import Workers, detach
from lab.runs.run import Run, list_runs
from lab.store.paths import home


def _lock(name: str) -> FileLock:
    home().mkdir(parents=True, exist_ok=True)
    return FileLock(home() / f"{name}.lock")


def queued_runs() -> list[Run]:
    """The runs that wait, in the order in which they will start."""
    statuses = ((run, run.status) for run in list_runs())
    return [
        run for run, _ in sorted((pair for pair in statuses if pair[1].state == "queued"), key=lambda p: p[1].updated)
    ]


def submit(config: Config) -> Run:
    """Queue a new run. If the same one is already queued or running, as after a double click, return that."""
    with _lock("submit"):
        for run in list_runs():
            with suppress(LabError):
                if run.status.active and run.config.identity() == config.identity():
                    return run
        run = Run.create(config)
        enqueue(run)
    return run


def enqueue(run: Run) -> None:
    """Queue a stopped or failed run, which will go on from its last checkpoint."""
    if run.status.state in ("stopped", "failed"):
        run.request_stop(False)
        run.report(state="queued", reason="", seconds_left=None)
    wake()


def can_resume(run: Run) -> bool:
    """Whether an unfinished run could end otherwise if it went on. One that diverged would only do so again."""
    return "NaN or infinite" not in run.status.reason


def stop(run: Run) -> None:
    """Take a run out of the queue, or have it save a checkpoint and stop."""
    if run.status.active:
        run.request_stop()
    if run.status.state == "queued":
        run.report(state="stopped")


def wake() -> None:
    """Start the supervisor unless it is at work. Call this whenever a run is seen to be queued."""
    with suppress(Timeout):
        with _lock("queue").acquire(timeout=0):
            pass
        detach(__name__)


def _train(path: Path) -> None:
    """Runs in the worker: train, prepare the views, and on a user's own data write the predictions and the report."""
    with (path / "worker.log").open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    try:
        from lab.analysis.embeddings import embedding
        from lab.jobs.deliver import deliver
        from lab.runs.storage import complete

        if (run := Run(path)).status.state == "queued":  # it may have been stopped while this process started
            complete(run, progress=False, queued=True)
            if run.summary and not run.config.task:
                deliver(run)
            elif run.summary:
                with run.locked():  # a page waits for this, and does not load the data and the model once more
                    embedding(run, "pca")
    except Exception:
        traceback.print_exc()
        raise


def main() -> None:
    """Be the supervisor: work through the queue."""
    hopeless: set[Path] = set()  # runs whose folder cannot be written must not hold up the others

    def next_run() -> Run | None:
        return next((run for run in queued_runs() if run.path not in hopeless), None)

    with suppress(Timeout):
        while next_run():  # looks once more after letting go, for a run that came just then
            with _lock("queue").acquire(timeout=1):
                while run := next_run():
                    with Workers() as worker:  # a new one for each run, which gives a GPU's memory back
                        waiting, error = run.status, worker.submit(_train, run.path).exception()
                    # It may have recorded its own failure, and been queued again.
                    if error and ((status := run.status) == waiting or status.reason == Run.VANISHED):
                        try:
                            run.report(state="failed", reason=reason_for(error))
                        except OSError:
                            hopeless.add(run.path)
