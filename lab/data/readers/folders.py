"""Image files as a domain: class folders, an unlabelled folder, or a list of paths and labels."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from lab.data.domain import SMALL_SIZE, Domain, Split, as_objects, encode_labels, fixed_sample, some_of
from lab.data.images import SUFFIXES, is_readable, open_image
from lab.errors import DataError
from lab.store.files import cached_arrays, key_of, stamp
from lab.store.paths import cache_root

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini")
_SPLIT = re.compile(r"(.*[\W_])?(train(ing)?|test(ing)?|val(id|idation)?|dev|eval)([\W_].*|set|data|\d+)?", re.I)
_LISTED = re.compile(rf"""^"?(.+?(?:{"|".join(map(re.escape, SUFFIXES))}))"?(?:[\s,;]+"?(.*?)"?)?$""", re.IGNORECASE)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER


def list_files(folder: Path) -> tuple[list[str], list[str]]:
    """The image files at any depth below ``folder``, sorted, and the other files."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link that leads back up
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_visible, folders))
        found += [os.path.join(parent, name) for name in sorted(names) if _visible(name)]
    return [path for path in found if _is_image(path)], [path for path in found if not _is_image(path)]


def _is_image(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def _first_folders(folder: Path | str, paths: Sequence[str]) -> list[str]:
    """For each path, the subfolder of ``folder`` that it lies in; empty if it lies in ``folder`` itself."""
    start = len(os.path.join(folder, ""))
    return [head if rest else "" for head, _, rest in (path[start:].partition(os.sep) for path in paths)]


def class_folders(folder: Path) -> tuple[tuple[str, ...], Split]:
    """The class names and the images of ``folder/<class>/``, unchecked: for a benchmark's own layout."""
    paths = list_files(folder)[0]
    named = [(path, name) for path, name in zip(paths, _first_folders(folder, paths), strict=True) if name]
    classes, labels = encode_labels([name for _, name in named])
    return classes, Split(as_objects([path for path, _ in named]), labels)


def folder_domain(folder: Path, name: str) -> Domain:
    """Read class folders or, if images lie outside any, an unlabelled folder. Wrapping folders are passed through."""
    paths, others = list_files(folder)
    if not paths:
        raise DataError(f"{name} holds no images. These endings are read: {' '.join(SUFFIXES)}.")
    root = os.path.commonpath([os.path.dirname(path) for path in (paths[0], paths[-1])])
    labels = _first_folders(root, paths)
    notes = [f"Not images, and left out of {name}: {some_of(relative(others, folder))}."] if others else []
    if "" in labels and any(labels):
        notes.append(f"{paths[labels.index('')]} lies outside the class folders, so {name} is read as unlabelled.")
    elif all(map(_SPLIT.fullmatch, set(labels))) and len({_SPLIT.sub(r"\2", name) for name in set(labels)}) > 1:
        notes.append(f"{name} holds splits, not classes, so it is read as unlabelled. For labels, give one split.")
        labels = [""]
    return replace(_checked(name, folder, paths, None if "" in labels else labels, notes), folders=True)


def is_image_list(path: Path) -> bool:
    """Whether a text file lists images, one a line, with at most a label after each."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.strip() for line in file.read(16384).splitlines() if line.strip(" ,;\t")][:5]
    matches = filter(None, map(_LISTED.match, lines))
    return any(
        not re.search(r"[,;\t]", match[2] or "")
        and (not re.search(r"[,;\t]", match[1]) or (path.parent / match[1]).exists())
        for match in matches
    )


def read_list(listing: Path) -> tuple[list[str], list[str]]:
    """The paths and labels in lines of ``path label``. Paths are relative to the list; a missing label is empty."""
    try:
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DataError(f"{listing} is not UTF-8 text. Save it as UTF-8.") from None
    paths, labels = [], []
    for number, line in enumerate(lines, start=1):
        if match := _LISTED.match(line := line.strip(" ,;\t")):
            paths.append(os.path.normpath(listing.parent / match[1].replace("\\", "/")))
            labels.append(match[2] or "")
        elif line and paths and not line.startswith("#"):  # before the first image, it is a title or a header
            raise DataError(f"Line {number} of {listing} should hold an image's path and a label: {line[:80]}")
    if not paths:
        raise DataError(f"{listing} lists no images.")
    return paths, labels


def list_domain(listing: Path) -> Domain:
    """Read a list of images. A label is a name or a number."""
    paths, labels = read_list(listing)
    if "" in labels and any(labels):
        raise DataError(f"{listing} gives {paths[labels.index('')]} no label. Label every image, or none.")
    return _checked(listing.stem, listing.parent, paths, labels if any(labels) else None, [])


def relative(paths: Sequence[str], folder: Path) -> list[str]:
    """What to call files below ``folder``: the same on every system."""
    start = os.path.join(folder, "")
    return [path.removeprefix(start).replace(os.sep, "/") for path in paths]


def _checked(name: str, folder: Path, paths: list[str], labels: list[str] | None, notes: list[str]) -> Domain:
    """Leave out, by name, the files that do not decode, and see what kind of images the others are."""

    def check() -> dict[str, np.ndarray]:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            parts = pool.map(lambda s: list(map(is_readable, paths[s : s + 256])), range(0, len(paths), 256))
            return {"readable": np.concatenate(list(parts))}

    readable = cached_arrays(cache_root() / "checked" / f"{key_of(list(map(stamp, paths)))}.npz", check)["readable"]
    names = as_objects(relative(paths, folder))
    if not readable.any():
        open_image(paths[0])  # raises, with the reason
    if not readable.all():
        notes = [*notes, f"Unreadable or too large, and left out of {name}: {', '.join(names[~readable])}."]
    classes, y = encode_labels(np.array(labels)[readable]) if labels else ((), None)
    split = Split(as_objects(paths)[readable], y, names[readable])
    probes = (open_image(item, at_least=2 * SMALL_SIZE) for item in split.x[fixed_sample(len(split), 16)])
    sizes, modes = zip(*((min(image.size), image.mode) for image in probes), strict=True)
    small = np.median(sizes) <= SMALL_SIZE
    return Domain(
        name, "small-images" if small else "photos", classes, split, split, set(modes) <= {"L", "1"}, (*notes,)
    )
