"""A user's image files as a domain. Each is read once, for its digest, its depth and whether it decodes."""

import hashlib
import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from lab.config import Preprocessing
from lab.data import scans
from lab.data.depth import Windows, extent, kind_of_values, shared, window_over
from lab.data.domain import SMALL_SIZE, Domain, ImageFile, Split, as_objects, fixed_sample, some_of, with_labels
from lab.data.images import THREADS, open_image, read_image
from lab.data.readers.formats import Reading
from lab.store.files import Arrays, cached_arrays, key_of
from lab.store.paths import cache_root

# ``kind`` is "picture" for 8 bits, "pages" for several of them, a key of ``Windows``, or empty if it does not decode.
_FACTS = np.dtype(
    [("kind", "U7"), ("digest", "V32"), ("extent", "f8", 2), ("side", "i4"), ("grey", "?"), ("more", "?")]
)


def relative(paths: Sequence[str], folder: Path) -> list[str]:
    """What to call files below ``folder``: the same on every system."""
    start = os.path.join(folder, "")
    return [path.removeprefix(start).replace(os.sep, "/") for path in paths]


def _facts(path: str, deep: bool) -> tuple[object, ...]:
    try:
        content = Path(path).read_bytes()
        image, digest = read_image(io.BytesIO(content), 2 * SMALL_SIZE, deep), hashlib.sha256(content).digest()
    except Exception:  # each decoder has its own errors
        return "", b"", (0, 0), 0, False, False
    more = False
    with suppress(Exception):  # a photograph's further frames are previews and depth maps
        more = path.lower().endswith((".tif", ".tiff", ".gif", ".webp")) and Image.open(io.BytesIO(content)).is_animated  # type: ignore[attr-defined]
    if isinstance(image, Image.Image):
        return "picture", digest, (0, 0), min(image.size), image.mode in ("L", "1"), more
    kind = "pages" if image.dtype == np.uint8 else kind_of_values(image)
    return kind, digest, extent(image), min(image.shape[:2]), image.shape[-1] == 1, more


def _stamp(path: str) -> object:
    """Changes when the file does, even if its time of change is put back."""
    with suppress(OSError):
        return path, (status := os.stat(path)).st_size, status.st_mtime_ns, status.st_ctime_ns
    return path


def _surveyed(paths: Sequence[str], deep: bool) -> np.ndarray:
    def survey() -> Arrays:
        def some(start: int) -> np.ndarray:
            return np.array([_facts(path, deep) for path in paths[start : start + 32]], _FACTS)

        with ThreadPoolExecutor(THREADS) as pool:
            return {"facts": np.concatenate(list(pool.map(some, range(0, len(paths), 32))))}

    return cached_arrays(cache_root() / "checked" / f"{key_of(deep, list(map(_stamp, paths)))}.npz", survey)["facts"]


def image_domain(
    name: str, folder: Path, paths: Sequence[str], labels: Sequence[str], notes: Sequence[str], reading: Reading
) -> Domain:
    """A domain of the images that decode. The others are named, and keep their rows. A missing label is empty."""
    facts, names = _surveyed(paths, reading.reader > 1), as_objects(relative(paths, folder))
    rows, lost, notes = np.flatnonzero(facts["kind"] != ""), np.flatnonzero(facts["kind"] == ""), list(notes)
    if not len(rows):
        open_image(ImageFile(paths[0], windows={}))  # raises, with the reason
    if len(lost):
        notes.append(f"Unreadable or too large, and left out of {name}: {some_of(names[lost].tolist(), 50)}.")
    for pages, outcome in ((True, "Up to three grey pages become colours, and others are averaged"), (False, "")):
        if several := names[facts["more"] & ((facts["kind"] != "picture") == pages)].tolist():
            notes.append(f"Several pages or frames in {name}: {some_of(several, 3)}. {outcome or 'The first is read'}.")
    windows = {
        kind: window_over(facts["extent"][facts["kind"] == kind], kind == "integer")
        for kind in ("integer", "float")
        if kind in facts["kind"]
    }
    files = [
        ImageFile(paths[row], digest.tobytes(), None if kind == "picture" else windows)
        for row, digest, kind in zip(rows.tolist(), facts["digest"][rows], facts["kind"][rows], strict=True)
    ]
    split, probes = Split(as_objects(files), None, names[rows], rows), facts[rows[fixed_sample(len(rows), 16)]]
    small, skipped = np.median(probes["side"]) <= SMALL_SIZE, {int(row): names[row] for row in lost}
    domain = Domain(
        name, "small-images" if small else "photos", (), split, split, bool(probes["grey"].all()), (*notes,)
    )
    return with_labels(replace(domain, windows=windows, skipped=skipped), np.array(labels)[rows], reading.is_source)


def with_shared_windows(domains: Sequence[Domain]) -> list[Domain]:
    """The domains, with one window for deep pixels where they come from like cameras, and a note of each window."""

    def changed(domain: Domain, windows: Windows) -> Domain:
        def rewindowed(split: Split) -> Split:
            files = [ImageFile(file, file.digest, None if file.windows is None else windows) for file in split.x]
            return replace(split, x=as_objects(files))

        spans = " and ".join(f"{low:g} to {high:g}" for low, high in map(windows.__getitem__, domain.windows))
        note = f"In the deep images of {domain.name}, the values {spans} run from black to white."
        return replace(domain.mapped(rewindowed), windows=windows, notes=(*domain.notes, note))

    each = shared([domain.windows for domain in domains])
    return [changed(*pair) if pair[0].windows else pair[0] for pair in zip(domains, each, strict=True)]


def as_trained(path: str, preprocessing: Preprocessing) -> str:
    """A new image's path, set to be decoded as the run's target was."""
    if preprocessing.reader == 1 or not path.lower().endswith(scans.ENDINGS):
        return path
    with suppress(Exception), Image.open(path) as image:  # what Pillow cannot open may still be a scan
        if not scans.is_scan(image):
            return path
    return ImageFile(path, windows=preprocessing.windows)
