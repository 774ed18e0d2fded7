"""Analyses that take time are computed once and kept in the run's folder, where any process can read them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from lab.runs.run import Run
from lab.store.files import Arrays, cached_arrays, key_of, read_arrays

VERSION = 5  # raise this when an analysis changes what it returns
_LISTENER: ContextVar[Callable[[float, str], object]] = ContextVar("listener", default=lambda share, doing: None)


def progress(share: float, doing: str) -> None:
    """Tell whoever started this analysis how far it has come."""
    _LISTENER.get()(share, doing)


@contextmanager
def listening(listener: Callable[[float, str], object]) -> Iterator[None]:
    """Hand each ``progress`` within the block to ``listener``. It can end the work by raising."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


@lru_cache(maxsize=24)
def _remembered(path: Path, modified: int) -> Arrays | None:
    arrays = read_arrays(path)
    for array in (arrays or {}).values():
        array.setflags(write=False)  # every caller gets the same ones
    return arrays


@dataclass(frozen=True)
class Analysis:
    """A function from a finished run, and plain arguments, to arrays. Calling it uses the cache."""

    name: str
    compute: Callable[..., Arrays]

    def path(self, run: Run, *arguments: Any) -> Path:
        """Where the result is kept."""
        return run.path / "cache" / f"{self.name}-{key_of(VERSION, arguments)}.npz"

    def cached(self, run: Run, *arguments: Any) -> Arrays | None:
        """The result if it has been computed. This loads neither torch nor the data."""
        path = self.path(run, *arguments)
        try:
            return _remembered(path, path.stat().st_mtime_ns)
        except OSError:
            return None

    def __call__(self, run: Run, *arguments: Any) -> Arrays:
        """The result, computed now if need be. If another process is at it already, this waits for that one."""
        if (found := self.cached(run, *arguments)) is not None:
            return found
        run.require()
        path = self.path(run, *arguments)
        with ExitStack() as held:
            with suppress(OSError):  # the folder may be read-only
                held.enter_context(FileLock(path.with_suffix(".lock")))
            return cached_arrays(path, lambda: self.compute(run, *arguments))


def analysis(compute: Callable[..., Arrays]) -> Analysis:
    """Make ``compute`` a cached analysis."""
    return Analysis(compute.__name__, compute)
