"""The queue. Its state is the runs' own status files, so it outlives any page, tab or server.

One supervisor process, detached from whoever queued a run, starts a worker for each queued run in turn and records
why a worker died. It leaves when nothing is queued.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lab.config import Config
from lab.errors import LabError
from lab.runs.run import Run, list_runs
from lab.store.paths import home


def _lock(name: str) -> FileLock:
    home().mkdir(parents=True, exist_ok=True)
    return FileLock(home() / f"{name}.lock")


def _python(module: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Start a module of this same copy of the lab, whether or not it is installed."""
    search = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search, "PYTHONIOENCODING": "utf-8"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments], env=environment, stdin=subprocess.DEVNULL, **options
    )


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
        flags = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _python("lab.jobs.queue", start_new_session=True, creationflags=flags, **quiet)


def _cause_of_death(code: int, log: Path) -> str:
    if code < 0:
        name = signal.Signals(-code).name
        return f"Its worker was ended by {name}" + (", as happens when memory runs out." if name == "SIGKILL" else ".")
    last = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
    return f"Its worker exited with status {code}. {' '.join(last)[:300]}"


def _work_on(run: Run) -> None:
    path, waiting = run.path / "worker.log", run.status
    with path.open("ab") as log:
        code = _python("lab.jobs.worker", str(run.path), stdout=log, stderr=log).wait()
    status = run.status
    if code and (status == waiting or status.reason == Run.VANISHED):  # it may have failed and been queued again
        run.report(state="failed", reason=_cause_of_death(code, path))


def supervise() -> None:
    """Work through the queue."""
    hopeless: set[Path] = set()  # runs whose folder cannot be written must not hold up the others

    def next_run() -> Run | None:
        return next((run for run in queued_runs() if run.path not in hopeless), None)

    with suppress(Timeout):
        while next_run():  # looks once more after letting go, for a run that came just then
            with _lock("queue").acquire(timeout=1):
                while run := next_run():
                    try:
                        _work_on(run)
                    except OSError as error:
                        hopeless.add(run.path)
                        with suppress(OSError):
                            run.report(state="failed", reason=f"Its worker could not be started: {error}")


if __name__ == "__main__":
    supervise()
