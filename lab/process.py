"""What the lab's own processes need from the system, and the words in which they report."""

import atexit
import gc
import os
import shlex
import subprocess


def command_line(*words: object) -> str:
    """A ``uda-lab`` command, quoted for this system's shell. On macOS the home folder's own path has a space."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["uda-lab", *map(str, words)])


def collect_seldom() -> None:
    """Spare a short process most of a second of searching torch's modules for garbage, at import and at exit.

    This is for processes that the lab starts, and never for a user's own.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def clock(seconds: float | None) -> str:
    """Seconds as ``1:05`` or ``2:01:05``."""
    if seconds is None:
        return "-:--"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def phase_label(phase: str) -> str:
    """What a progress bar calls a phase."""
    return {"": "Reading the data", "features": "Computing features", "pretrain": "Pre-training"}.get(phase, "Adapting")
