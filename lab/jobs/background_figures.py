"""Making one of the paper's figures for a page: in a process of its own, one at a time, whichever tab asked."""

import json
import threading
import uuid
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.errors import reason_for
from lab.jobs.analyses import Progress
from lab.jobs.workers import Workers
from lab.runs.run import Run, list_runs
from lab.store.files import write_json
from lab.store.paths import cache_root

_lock = threading.Lock()
_latest: list["FigureJob"] = []


@dataclass(frozen=True)
class FigureJob:
    """A figure that is being made, or was."""

    number: int
    _worker: Workers
    _future: Future[None]
    _note: Path

    @property
    def progress(self) -> Progress:
        """Where it stands."""
        if self._future.done():
            error = self._future.exception()
            return Progress(done=not error, error=reason_for(error) if error else "")
        try:
            return Progress(**json.loads(self._note.read_bytes()))
        except OSError:
            return Progress(doing="Starting")

    @property
    def active(self) -> bool:
        """Whether it is still at work."""
        return not self._future.done()

    def end(self) -> None:
        """End its process. Its runs go on from their checkpoints when the figure is next made."""
        self._worker.shutdown()
        self._note.unlink(missing_ok=True)


def _make(note: Path, number: int, request: dict[str, Any]) -> None:
    from lab.jobs.figures import keep_figure, paper_figure

    def tell(share: float, doing: str) -> None:
        write_json(note, {"share": share, "doing": doing})

    keep_figure(paper_figure(number, **request, workers=1, progress=False, listener=tell))


def start(number: int, **request: Any) -> None:
    """Start on a figure, unless one is under way. ``request`` goes to ``lab.paper_figure``."""
    with _lock:
        if not any(job.active for job in _latest):
            worker, note = Workers(), cache_root() / f"figure-{uuid.uuid4().hex}.progress"
            _latest[:] = [job := FigureJob(number, worker, future := worker.submit(_make, note, number, request), note)]
            future.add_done_callback(lambda _: job.end())


def latest() -> FigureJob | None:
    """The figure that is under way or was last made, unless it was stopped."""
    return next(iter(_latest), None)


def _vanished() -> set[Path]:
    return {run.path for run in list_runs() if run.status.reason == Run.VANISHED}


def stop() -> None:
    """Give up the figure that is under way. The run that it was training is listed as stopped, and not as failed."""
    with _lock:
        while _latest:
            earlier = _vanished()
            _latest.pop().end()
            for path in _vanished() - earlier:
                Run(path).report(state="stopped", seconds_left=None)
