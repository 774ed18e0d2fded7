"""Atomic writes, and array files that are read without unpickling."""

import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from lab.errors import DataError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

Arrays = dict[str, "np.ndarray"]
Result = TypeVar("Result")
PATIENCE = 50  # tries
_INTERNAL = (".json", ".jsonl", ".safetensors", ".npz", ".progress", ".seal", ".link")
_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?$)\s*[=+\-@\t\r]")  # a plain signed number is left alone


def patiently(action: Callable[[], Result]) -> Result:
    """Try for a second. Windows refuses to replace a file while it is read, and to read one while it is replaced."""
    for _ in range(PATIENCE):
        with suppress(PermissionError):
            return action()
        time.sleep(0.02)
    return action()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` once it is written in full.

    If a user's program holds ``path`` open, as Excel does, the new file is kept beside it, and the error names it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.parent.joinpath(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        try:
            patiently(lambda: temporary.replace(path))
        except PermissionError:
            if path.suffix in _INTERNAL:
                raise
            spare = next(free for n in count(2) if not (free := path.with_stem(f"{path.stem} ({n})")).exists())
            temporary.replace(spare)
            raise DataError(f"{path} is open in another program, or locked. The new one is saved as {spare}.") from None
    finally:
        temporary.unlink(missing_ok=True)


def check_output(path: Path, *openings: str) -> None:
    """Refuse a user's choice of output file unless it is new, empty, or begins as this kind of output does."""
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give a file's name.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(200).decode(errors="replace")
        if start and not start.startswith(openings):
            raise DataError(f"{path} holds something else, and your files are never changed. Choose another name.")
    elif path.exists():
        raise DataError(f"{path} is not a plain file. Choose another name.")


def write_text(path: Path, text: str) -> None:
    """Replace ``path`` atomically."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    """Replace ``path`` atomically."""
    write_text(path, json.dumps(value, indent=2) + "\n")


def key_of(*parts: Any) -> str:
    """A short name that changes whenever the JSON form of ``parts`` does."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def stamp(path: str | Path) -> tuple[str, int, int]:
    """A file's path, size and time of change: a cache key that is much quicker than its content."""
    try:
        return str(path), (status := os.stat(path)).st_size, status.st_mtime_ns
    except OSError:
        return str(path), -1, -1


def read_arrays(path: Path) -> Arrays | None:
    """The arrays cached at ``path``, or None if the entry is missing or damaged."""
    import numpy as np

    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except Exception:  # which error it is depends on the byte that was hit
        return None


def cached_arrays(path: Path, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays cached at ``path``, computing them first if need be."""
    import numpy as np

    arrays = read_arrays(path)
    if arrays is None:
        arrays = compute()
        # A cache that cannot be written costs time, not the result.
        with suppress(OSError), replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    return arrays


def csv_text(frame: "pd.DataFrame", header: bool = True) -> str:
    """``frame`` as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    frame = frame.rename(columns=inert)
    for name in frame.select_dtypes(exclude=["number", "bool"]).columns:
        frame[name] = frame[name].map(inert)
    return str(frame.to_csv(index=False, header=header, float_format="%.6g", lineterminator="\n"))
