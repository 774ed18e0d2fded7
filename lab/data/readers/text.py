"""From bytes to text, in the encodings that spreadsheets and file managers write."""

import bz2
import gzip
import locale
import lzma
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import chardet


def _only_member(path: Path, mode: Any, **options: Any) -> Any:
    member = next(entry for entry in zipfile.Path(path).iterdir() if entry.is_file())
    return member.open(mode.rstrip("t"), **options)


PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}
# A few words cannot tell one alphabet's code page from another's, so the only one on offer is this machine's own.
_LOCAL = locale.getencoding() if locale.getencoding().startswith(("cp125", "cp9", "cp874")) else "cp1252"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "gb18030", "cp932", "cp949")


def ending(path: Path) -> str:
    """A file's ending in lower case, looking through compression: ``.csv`` for ``a.CSV.gz``."""
    return (path.with_suffix("") if path.suffix.lower() in PACKED else path).suffix.lower()


def encoding_of(sample: bytes, code_page: str = _LOCAL) -> str:
    """The likeliest of Unicode, the East Asian encodings and ``code_page``."""
    found = chardet.detect(sample, include_encodings=(*_ENCODINGS, code_page), no_match_encoding=code_page)
    return "utf-8-sig" if sample.isascii() else found["encoding"] or code_page


def open_text(path: Path) -> IO[str]:
    """Open a text file, which may be compressed. Its first lines that are not plain ASCII show the encoding."""
    opener = PACKED.get(path.suffix.lower(), open)
    with opener(path, "rb") as file:
        blocks = iter(partial(file.read, 2**16), b"")
        sample = next((block + file.readline(2**16) for block in blocks if not block.isascii()), b"")
    return opener(path, "rt", encoding=encoding_of(sample))  # type: ignore[no-any-return]
