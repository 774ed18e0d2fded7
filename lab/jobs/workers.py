"""The one way to run work in another process: warm workers, behind the standard ``Executor`` interface."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from pathlib import Path
from queue import LifoQueue
from typing import Any

from loky import ProcessPoolExecutor

from lab.errors import RunError
from lab.process import collect_seldom

# Unless told otherwise, loky takes a growth of 300 MB for a leak and starts afresh. A data set or a backbone is more.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "3e9", "PYTHONIOENCODING": "utf-8"}


class WorkerDiedError(RunError):
    """A worker's process ended in the middle of a call."""


class Workers(Executor):
    """One process for each of ``environments``, with those variables set. Calls wait their turn.

    A process starts on its first call and stays warm until it has been idle for ``idle_seconds``. If it dies, only
    its own call fails, with a ``WorkerDiedError``, and a new one takes its place.
    """

    def __init__(self, environments: Sequence[dict[str, str]] = ({},), idle_seconds: float | None = None) -> None:
        self._environments, self._idle_seconds = environments, idle_seconds
        self._processes: dict[int, ProcessPoolExecutor] = {}
        self._turns, self._free = ThreadPoolExecutor(len(environments)), LifoQueue[int]()  # a warm one comes first
        for number in reversed(range(len(environments))):
            self._free.put(number)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        """Call ``function`` in a worker. Classes and functions that it cannot import are sent along."""
        return self._turns.submit(self._call, function, *arguments, **options)

    def _call(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        number = self._free.get()
        try:
            if number not in self._processes:
                environment = _ENVIRONMENT | self._environments[number]
                self._processes[number] = ProcessPoolExecutor(
                    1, timeout=self._idle_seconds, env=environment, initializer=collect_seldom
                )
            return self._processes[number].submit(function, *arguments, **options).result()
        except BrokenExecutor as error:
            self._processes.pop(number, None)
            raise WorkerDiedError(_cause_of_death(error)) from error
        finally:
            self._free.put(number)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the processes at once, with any calls that are under way."""
        self._turns.shutdown(wait=False, cancel_futures=True)
        while self._processes:
            self._processes.popitem()[1].shutdown(kill_workers=True)


def _cause_of_death(error: BaseException) -> str:
    code = re.search(r"exit codes of the workers are \{(.*?)\}", str(error))
    hint = ", as happens when memory runs out" if not code or "SIGKILL" in code[1] else ""
    return f"Its worker died{f' of {code[1]}' if code else ''}{hint}."


def detach(module: str) -> None:
    """Start a module of this same copy of the lab so that it outlives this process. It can then have ``Workers``."""
    search = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    environment = os.environ | {"PYTHONPATH": search}
    words = [sys.executable, "-P", "-c", f"import {module}; {module}.main()"]
    subprocess.Popen(words, env=environment, start_new_session=True, creationflags=flags, **quiet)
