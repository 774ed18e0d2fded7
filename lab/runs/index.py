"""Which run folders exist: those in the home folder, and pointers to those made elsewhere."""

import os
import re
import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from lab.store.files import key_of, patiently, write_text
from lab.store.paths import runs_root


def slug(text: str) -> str:
    """A form of ``text`` that is safe as a file name everywhere."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60]


def new_path(name: str) -> Path:
    """An unused folder name in the home folder."""
    return runs_root() / f"{datetime.now():%Y%m%d-%H%M%S}-{slug(name)}-{uuid.uuid4().hex[:10]}"


def _pointer(path: Path) -> Path:
    return runs_root() / f"{key_of(path.resolve())}.link"


def remember(path: Path) -> None:
    """List the run at ``path`` along with those in the home folder."""
    if path.parent.resolve() != runs_root().resolve() and not _pointer(path).exists():
        with suppress(OSError):  # the run itself does not need the home folder
            write_text(_pointer(path), str(path))


def forget(path: Path) -> None:
    """Drop the pointer to ``path``."""
    _pointer(path).unlink(missing_ok=True)


def run_paths() -> list[Path]:
    """The folder of every known run."""
    entries = runs_root().iterdir() if runs_root().is_dir() else ()
    paths = (
        Path(patiently(entry.read_bytes).decode(errors="replace")) if entry.suffix == ".link" else entry
        for entry in entries
    )
    return [path for path in paths if os.path.isfile(path / "run.json")]
