"""Zip archives, unpacked once into the cache."""

import os
import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from filelock import FileLock

from lab.data.readers.text import encoding_of
from lab.errors import DataError
from lab.store.files import key_of, stamp, write_text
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


def _contents(folder: Path) -> str:
    """Changes when any file below ``folder`` is changed, added or removed."""
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return key_of(sorted(map(stamp, files)))


def unpacked(path: Path) -> Path:
    """A folder with the contents of the archive at ``path``. One that is not as it was left is unpacked again."""
    (root := cache_root() / "archives").mkdir(parents=True, exist_ok=True)
    folder = root / key_of(stamp(path.resolve()))
    with FileLock(folder.with_suffix(".lock")):
        seal = folder.with_suffix(".seal")
        if not seal.exists() or seal.read_bytes() != _contents(folder).encode():
            shutil.rmtree(folder, ignore_errors=True)
            _unpack(path, folder)
            write_text(seal, _contents(folder))
    return folder


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:  # names that are not marked as UTF-8 come as code page 437
            unmarked = "\n".join(entry.orig_filename for entry in archive.infolist() if not entry.flag_bits & 0x800)
        with zipfile.ZipFile(path, metadata_encoding=encoding_of(unmarked.encode("cp437"), "cp850")) as archive:
            _check(path, archive.infolist(), shutil.disk_usage(folder.parent).free)
            folder.mkdir()
            for entry in archive.infolist():
                entry.filename = entry.filename.replace("\\", "/")
                archive.extract(entry, folder)
    except UnicodeDecodeError:
        raise DataError(
            f"The names in {path} are in an unknown encoding. Unpack it yourself, and give the folder."
        ) from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError, OSError) as error:
        shutil.rmtree(folder, ignore_errors=True)  # it may be what filled the disk
        raise DataError(f"Cannot unpack {path} ({error}). Unpack it yourself, and give the folder.") from None
