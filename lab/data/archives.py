"""Zip archives, unpacked once into the cache."""

import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from lab.errors import DataError
from lab.store.files import key_of
from lab.store.paths import cache_root

ENTRY_LIMIT = 500_000
BYTE_LIMIT = 50 * 2**30
RATIO_LIMIT = 200  # images hardly shrink in a zip; this applies once the contents pass 1 GiB


def _check(path: Path, entries: list[zipfile.ZipInfo], room: int) -> None:
    size = sum(entry.file_size for entry in entries)
    if len(entries) > ENTRY_LIMIT:
        raise DataError(f"{path} has {len(entries):,} entries; the limit is {ENTRY_LIMIT:,}. Give a folder instead.")
    if size > BYTE_LIMIT or size > max(2**30, RATIO_LIMIT * path.stat().st_size):
        raise DataError(
            f"{path} would unpack to {size / 2**30:.1f} GiB; the limit is {BYTE_LIMIT // 2**30} GiB, and "
            f"{RATIO_LIMIT} times the archive's size. Give a folder instead."
        )
    if size > room:
        raise DataError(f"{path} would unpack to {size / 2**30:.1f} GiB, more than is free. Free some space.")
    for entry in entries:
        name = PureWindowsPath(entry.filename)  # takes both kinds of slash as separators
        if name.anchor or ".." in name.parts:
            raise DataError(f"{path} has an entry that points outside it: {entry.filename}. Pack the folder again.")


def unpacked(path: Path) -> Path:
    """A folder with the contents of the archive at ``path``."""
    root = cache_root() / "archives"
    folder = root / key_of(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns)
    if folder.exists():
        return folder
    root.mkdir(parents=True, exist_ok=True)
    try:
        with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive, tempfile.TemporaryDirectory(dir=root) as work:
            _check(path, archive.infolist(), shutil.disk_usage(root).free)
            (contents := Path(work) / "contents").mkdir()
            for entry in archive.infolist():
                entry.filename = entry.filename.replace("\\", "/")
                archive.extract(entry, contents)
            with suppress(OSError):  # another process got there first
                contents.rename(folder)
    except UnicodeDecodeError:
        raise DataError(f"The names in {path} are not UTF-8. Unpack it yourself, and give the folder.") from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError, OSError) as error:
        raise DataError(f"Cannot unpack {path} ({error}). Unpack it yourself, and give the folder.") from None
    return folder
