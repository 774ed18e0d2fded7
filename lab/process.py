"""What the lab's own processes need from the system."""

import atexit
import gc
import os
import shlex
import subprocess
from typing import Any


def command_line(*words: object) -> str:
    """A ``uda-lab`` command, quoted for this system's shell. On macOS the home folder's own path has a space."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["uda-lab", *map(str, words)])


def collect_seldom() -> None:
    """Spare a short process most of a second of searching torch's modules for garbage, at import and at exit.

    This is for processes that the lab starts, and never for a user's own.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def helper_pool(environment: dict[str, str] | None = None, idle_seconds: float | None = None) -> Any:
    """An executor with one process that stays warm.

    Unless told otherwise, loky takes a growth of 300 MB for a leak and starts afresh. A data set or a backbone is more.
    """
    from loky import ProcessPoolExecutor

    environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": "3e9"} | (environment or {})
    return ProcessPoolExecutor(1, timeout=idle_seconds, env=environment, initializer=collect_seldom)
