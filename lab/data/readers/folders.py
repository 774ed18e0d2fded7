"""Folders of images as a domain: class folders, splits of them, images with a table of labels, or no labels."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lab.data.domain import Domain, Split, as_objects, encode_labels, some_of
from lab.data.images import FIRST_SUFFIXES, SUFFIXES
from lab.data.readers.formats import TABLES, Reading
from lab.data.readers.survey import image_domain, relative
from lab.errors import DataError

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini")
_SPLIT = re.compile(r"(.*[\W_])?(train|test|val|dev|eval)(ing|id|idation)?([\W_].*|set|data|\d+)?", re.IGNORECASE)
_SPLIT_WORDS = re.compile(r"(train|test|val|dev|eval)(ing|id|idation)?[\W_]?(set|data|images|imgs)?\d*", re.IGNORECASE)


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


def _classes_below(folder: str, paths: Sequence[str]) -> tuple[str, list[str]]:
    """The deepest folder that holds all ``paths``, and each one's subfolder of it. Wrapping folders mean nothing."""
    root = os.path.commonpath(list({os.path.dirname(path) for path in paths})) if paths else folder
    return root, _first_folders(root, paths)


def _splits(root: str, paths: Sequence[str], tops: Sequence[str]) -> dict[str, str]:
    """Which split each subfolder is, if they are splits. A class may be called "train" or "test tube" too."""
    names = set(tops) - {""}
    nested = {top for path, top in zip(paths, tops, strict=True) if os.path.dirname(path) != os.path.join(root, top)}
    found = {name: match[2].lower() for name in names if (match := _SPLIT.fullmatch(name))}
    if len(found) == len(names) > 1 and len(set(found.values())) > 1:
        return found
    found = {name: split for name, split in found.items() if name in nested or _SPLIT_WORDS.fullmatch(name)}
    only_nested = len(names) <= 3 and nested & names == set(found)  # class folders in train/, and a flat folder beside
    several = len(set(found.values())) > 1 and len(names) - len(found) <= 3
    return found if "train" in found.values() and (several or only_nested) else {}


def _split_labels(root: str, paths: Sequence[str], tops: Sequence[str], splits: dict[str, str]) -> list[str]:
    """Each image's class folder within its split. A split may wrap them in one more folder, or hold a single class."""
    places = {split: [row for row, top in enumerate(tops) if top == split] for split in splits}
    found = {split: _classes_below(root, [paths[row] for row in rows]) for split, rows in places.items()}
    labels, classes = [""] * len(paths), {name for _, names in found.values() for name in names} - {""}
    for split, (folder, names) in found.items():
        lone = os.path.basename(folder) if os.path.basename(folder) in classes and not any(names) else ""
        for row, name in zip(places[split], names, strict=True):
            labels[row] = name or lone
    return labels


def _empty_folders(folder: Path, files: Sequence[str]) -> list[str]:
    """The folders below ``folder`` that hold none of ``files``, and lie beside one that does."""
    used = {parent for leaf in {Path(os.path.dirname(path)) for path in files} for parent in (leaf, *leaf.parents)}
    parents = {each.parent for each in used if folder in each.parents}
    empty = (
        Path(entry) for parent in parents for entry in os.scandir(parent) if entry.is_dir() and _visible(entry.name)
    )
    return sorted(path.relative_to(folder).as_posix() for path in empty if path not in used)


def folder_domain(folder: Path, name: str, reading: Reading) -> Domain:
    """Read a folder's images, with the labels that its subfolders or a table in it give them."""
    paths, others = list_files(folder)
    paths = [path for path in paths if reading.reader > 1 or path.lower().endswith(FIRST_SUFFIXES)]
    tables = [Path(path) for path in others if path.lower().endswith(TABLES) and reading.reader > 1]
    if not paths:
        hint = f"To read the table {tables[0].name} in it, give that file." if tables else ""
        raise DataError(f"{name} holds no images. {hint or 'These endings are read: ' + ' '.join(SUFFIXES) + '.'}")
    root, tops = _classes_below(str(folder), paths)
    splits, notes = _splits(root, paths, tops), []
    labels = _split_labels(root, paths, tops, splits) if splits else tops
    if reading.reader == 1:  # it took a few splits for classes, and gave the rest no labels
        labels, splits = tops if reading.is_source or not splits else [""] * len(paths), {}
    if tables and len(set(labels) - {""}) < 2 and len(tables) <= 20:
        from lab.data.readers.listings import labels_from

        given, used = labels_from(tables, reading)
        labels, others = [given.get(path, "") for path in paths], [path for path in others if Path(path) not in used]
        notes += [f"Labels are read from {some_of(relative(list(map(str, used)), folder))}."] * bool(used)
    if empty := _empty_folders(folder, paths):
        notes.append(f"These folders of {name} hold no images, and are not classes: {some_of(empty)}.")
    if others:
        notes.append(f"Not images, and left out of {name}: {some_of(relative(others, folder))}.")
    domain = replace(image_domain(name, folder, paths, labels, notes, reading), folders=True)
    return _held_apart(domain, [splits.get(top) for top in tops]) if splits and reading.is_source else domain


def _held_apart(source: Domain, splits: Sequence[str | None]) -> Domain:
    """Train on a source's training split alone, and test on the others, one of which may well be the target."""
    whole = source.train
    assert whole.rows is not None
    trained = np.array(splits)[whole.rows] == "train"
    if whole.y is None or trained.all() or not trained.any():
        return source
    classes, labels = np.unique(whole.y[trained]), whole.y
    split = replace(whole, y=np.searchsorted(classes, labels))
    train, test = (split.take(np.flatnonzero(part)) for part in (trained, ~trained & np.isin(labels, classes)))
    names = tuple(source.classes[label] for label in classes)
    return replace(source, classes=names, train=train, test=test if len(test) else train)
