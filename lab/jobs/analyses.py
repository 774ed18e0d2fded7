"""Analyses for a page: run in helper processes that stay warm, and reported through the run's folder."""

import json
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from lab.analysis.cache import Analysis, listening, progress
from lab.errors import LabError, reason_for, shortages_explained
from lab.jobs.workers import Workers
from lab.runs.run import Run
from lab.store.files import patiently, write_json

IDLE_SECONDS = 600
_SLOW = ("tsne", "umap")  # these get a process of their own, so that quick views do not wait behind them
_lock = threading.Lock()
_pools: dict[bool, Workers] = {}
_jobs: dict[Path, Future[str]] = {}


@dataclass(frozen=True)
class Progress:
    """Where an analysis stands."""

    done: bool = False
    share: float = 0.0
    doing: str = "Waiting for a helper process"
    error: str = ""


@lru_cache(maxsize=2)
def _opened(path: Path, created: str) -> Run:
    return Run(path)  # kept, with its data and its backbone, for the next analysis


def _compute(module: str, name: str, path: Path, arguments: tuple[Any, ...]) -> str:
    """Runs in the helper. Returns what went wrong, or nothing."""
    try:
        analysis: Analysis = getattr(import_module(module), name)
        run = _opened(path, str(Run(path).created))
        note = (result := analysis.path(run, *arguments)).with_suffix(".progress")
        try:
            with (
                shortages_explained(),
                listening(lambda share, doing: write_json(note, {"share": share, "doing": doing})),
            ):
                progress(0.05, "Loading the model and the data")
                analysis(run, *arguments)
        finally:
            note.unlink(missing_ok=True)
    except (LabError, OSError) as error:
        return str(error)
    return "" if result.exists() else f"The result could not be saved in {path}. Is the disk full?"


def _submit(slow: bool, *call: Any) -> Future[Any]:
    if slow not in _pools:
        _pools[slow] = Workers(idle_seconds=IDLE_SECONDS)
    return _pools[slow].submit(*call)


def request(run: Run, analysis: Analysis, *arguments: Any) -> Progress:
    """Start an analysis unless it is cached or under way, and say where it stands. This never waits."""
    path = analysis.path(run, *arguments)
    with _lock:
        job = _jobs.get(path)
        if job and job.done():
            error = job.exception()
            if failure := f"The analysis failed: {reason_for(error)}" if error else job.result():
                return Progress(error=failure)
            del _jobs[path]
        if path not in _jobs:
            if analysis.cached(run, *arguments) is not None:
                return Progress(done=True)
            if run.busy:  # its worker, which has the data and the model at hand, is about to do the same
                return Progress(share=0.5, doing="Running the model on the data")
            slow = any(argument in _SLOW for argument in arguments)
            _jobs[path] = _submit(slow, _compute, analysis.compute.__module__, analysis.name, run.path, arguments)
    try:
        return Progress(**json.loads(patiently(path.with_suffix(".progress").read_bytes)))
    except OSError:
        return Progress()


def _load_libraries() -> None:
    for module in ("lab.training.evaluation", "lab.analysis.trust", "sklearn.decomposition"):
        import_module(module)


def warm_up() -> None:
    """Start the helper process, so that it has loaded its libraries by the time that a view needs it."""
    with _lock:
        _submit(False, _load_libraries)


def forget(run: Run, analysis: Analysis, *arguments: Any) -> None:
    """Drop a failure, so that the next request tries again."""
    with _lock:
        _jobs.pop(analysis.path(run, *arguments), None)


def shut_down() -> None:
    """End the helper processes."""
    with _lock:
        while _pools:
            _pools.popitem()[1].shutdown()
        _jobs.clear()
