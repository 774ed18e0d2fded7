"""Images that a file lists: lines of a path and a label, or a table as Kaggle, Label Studio and Roboflow write it."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from lab.data.domain import Domain, label_type_of, some_of
from lab.data.images import SUFFIXES
from lab.data.readers.cells import as_text, column_key, find, labels_in
from lab.data.readers.formats import TEXT, Reading
from lab.data.readers.labels import LABELS, could_be_classes, named_like_answer, named_like_id, one_hot, words_of
from lab.data.readers.sheets import read_chunks, read_table
from lab.data.readers.survey import image_domain
from lab.data.readers.text import ending, open_text
from lab.errors import DataError, unknown

FOLDER_LIMIT = 500  # beside a table, in which its images are looked for
_LISTED = re.compile(rf"""^"?(.+?(?:{"|".join(map(re.escape, SUFFIXES))}))"?(?:[\s,;]+"?(.*?)"?)?$""", re.IGNORECASE)
_BOOKKEEPING = ("annotator", "lead_time", "created_at", "updated_at", "width", "height", "split", "fold", "kfold")
Listed = tuple[list[str], np.ndarray]  # paths, and their labels, which may be empty


class NoImagesError(DataError):
    """A table names no images."""


def _lines(listing: Path) -> Listed | None:
    """The images in lines of ``path label``, or None if the file is not of that form."""
    with suppress(UnicodeError, OSError, EOFError), open_text(listing) as file:
        lines = [line.strip(" ,;\t\r\n") for line in islice(file, 20)]
        if not any(
            not re.search(r"[,;\t|]", match[2] or "")
            and (not re.search(r"[,;\t|]", match[1]) or os.path.exists(listing.parent / match[1]))
            for match in filter(None, map(_LISTED.match, [*filter(None, lines)][:5]))
        ):
            return None
        cells, labels = [], []
        for number, line in enumerate([*lines, *(line.strip(" ,;\t\r\n") for line in file)], start=1):
            if match := _LISTED.match(line):
                cells.append(match[1])
                labels.append(match[2] or "")
            elif (
                line and cells and not line.startswith(("#", "```"))
            ):  # before the first image, it is a title or a header
                raise DataError(f"Line {number} of {listing} should hold an image's path and a label: {line[:80]}")
        return _located(cells, listing), labels_in(pd.Series(labels))
    return None


def _folders_beside(listing: Path) -> list[tuple[str, list[str]]]:
    """The folders at and below a table's own, nearest first, each with its images."""
    found, waiting = [], [str(listing.parent)]
    for folder in islice(waiting, FOLDER_LIMIT):  # which grows on the way
        with suppress(OSError):
            entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder) if entry.name[0] != ".")
            waiting += [os.path.join(folder, name) for name, is_folder in entries if is_folder]
            found.append((folder, [name for name, _ in entries if name.lower().endswith(SUFFIXES)]))
    return found


def _located(cells: Sequence[str], listing: Path) -> list[str]:
    """The path of the image that each cell names: by its path from the table, or by its name with or without ending.

    Where several folders hold a name, the one that is named like the table wins, and then the one with most of them.
    """
    paths = [os.path.normpath(listing.parent / cell.replace("\\", "/")) for cell in cells]
    if not (lost := [row for row, path in enumerate(paths) if not os.path.isfile(path)]):
        return paths
    places: dict[str, list[str]] = {}
    for folder, names in _folders_beside(listing):
        for name in names:
            for key in {name.lower(), os.path.splitext(name)[0].lower()}:
                places.setdefault(key, []).append(os.path.join(folder, name))
    choices = {}
    for row in lost:  # Label Studio writes an address, and puts eight digits before the name
        *parents, name = re.split(r"[/\\]|\?d=", unquote(cells[row]).lower())
        found = places.get(name) or places.get(re.sub(r"^[0-9a-f]{8}-", "", name), [])
        beneath = [path for path in found if parents and Path(path).parent.name.lower() == parents[-1]]
        from_elsewhere = not parents or re.match(r"[/\\]|\w+:", cells[row])  # a bare name, a full path or an address
        choices[row] = beneath or (found if from_elsewhere else [])
    counts = Counter(os.path.dirname(path) for found in choices.values() for path in found)
    own = (
        {"test"} if "submission" in listing.name.lower() else words_of(listing.stem) & {"train", "test", "val", "valid"}
    )
    rank = {
        folder: (bool(words_of(os.path.relpath(folder, listing.parent)) & (own or {"train"})), count)
        for folder, count in counts.items()
    }
    best = max(rank.values(), default=(False, 0))
    if any(len(found) > 1 for found in choices.values()) and (best[0] or best[1] > 0.9 * len(lost)):
        # Folders share names, so an image that is missing from the table's folder is not another's of that name.
        wanted = {folder for folder in rank if rank[folder] == best or rank[folder][0]}
        choices = {row: [path for path in found if os.path.dirname(path) in wanted] for row, found in choices.items()}
    for row, found in choices.items():
        first, *rest = sorted(found, key=lambda path: rank[os.path.dirname(path)], reverse=True) or [paths[row]]
        if rest and rank[os.path.dirname(first)] == rank[os.path.dirname(rest[0])]:
            raise DataError(f"'{cells[row]}' in {listing} could be {first} or {rest[0]}. Write its path in the table.")
        paths[row] = first
    return paths


def _image_column(frame: pd.DataFrame, listing: Path) -> str | None:
    """The column whose first cells name images that are there."""
    head = {name: [*filter(None, as_text(cells))] for name, cells in frame.iloc[:10, :50].items()}
    ended = [name for name, cells in head.items() if cells and all(cell.lower().endswith(SUFFIXES) for cell in cells)]
    bare = [name for name in head if named_like_id(name) or words_of(name) & {"image", "img", "photo", "file"}]
    bare = [name for name in [*bare, frame.columns[0]] if head[name] and not name.startswith("Unnamed:")]
    ended.sort(key=lambda name: "mask" in name.lower())
    found = (name for name in ended or bare if np.mean([*map(os.path.isfile, _located(head[name], listing))]) >= 0.5)
    return next(found, None)


def _labels(frame: pd.DataFrame, listing: Path, reading: Reading) -> np.ndarray:
    """The labels in a table without its column of images."""
    if reading.label_column and (found := find(frame, reading.label_column)):
        return labels_in(frame[found])
    if reading.label_column and reading.is_source:
        raise unknown("label column", reading.label_column, frame.columns[:200])
    names = [name for name in frame.columns if column_key(name) not in _BOOKKEEPING]
    plain = [name for name in names if not named_like_id(name)]
    if reading.label_column or "submission" in listing.name.lower():  # whose answers only show the format
        return np.full(len(frame), "")
    for candidates in ([n for n in names if column_key(n) in LABELS], [n for n in names if named_like_answer(n)]):
        if len(candidates) == 1:
            return labels_in(frame[candidates[0]])
    if (marked := one_hot(frame[plain], listing)) is not None:
        return marked
    if len(candidates := [name for name in plain if len(plain) == 1 or could_be_classes(frame[name])]) == 1:
        return labels_in(frame[candidates[0]])
    if names and reading.is_source:
        raise DataError(
            f"Which column of {listing} holds the labels? Name it with `label_column`. It could be: "
            f"{some_of(candidates or names)}."
        )
    return np.full(len(frame), "")


def read_listing(listing: Path, reading: Reading | None = None) -> Listed:
    """The images that a file lists and, given a ``reading``, their labels. Paths are relative to the file."""
    if ending(listing) in TEXT and (listed := _lines(listing)):
        return listed
    frame = read_table(listing)
    if any(name.lower().endswith(SUFFIXES) for name in frame.columns):
        raise DataError(f"{listing} has no header row. Add one that names the columns, such as: image,label")
    if not (column := _image_column(frame, listing)):
        raise NoImagesError(
            f"{listing} is a table, and none of its columns names images in or below its folder. A table of features "
            "goes only with other tables."
        )
    frame = frame[as_text(frame[column]) != ""]
    paths = _located(as_text(frame[column]).tolist(), listing)
    if reading is None:
        return paths, np.full(len(paths), "")
    pairs = pd.DataFrame({"path": paths, "label": _labels(frame.drop(columns=column), listing, reading)})
    pairs = pairs.drop_duplicates()  # as where two people labelled an image, or it has two boxes
    pairs = pairs[(pairs["label"] != "") | ~pairs["path"].duplicated(keep=False)]
    if len(twice := pairs["path"][pairs["path"].duplicated()]):
        raise DataError(f"{listing} gives {twice.iloc[0]} two different labels. Keep one for each image.")
    return pairs["path"].tolist(), pairs["label"].to_numpy(dtype=str)


def lists_images(listing: Path) -> bool:
    """Whether a table holds images and labels. One with measurements too is a table of features, whatever it names."""
    if ending(listing) in TEXT and _lines(listing):
        return True
    with suppress(DataError, StopIteration):
        frame = next(read_chunks(listing, named_like_id, cells=20_000)).iloc[:, :300]
        rest = [name for name in frame.columns if not named_like_id(name) and column_key(name) not in _BOOKKEEPING]
        rest = [name for name in rest if not named_like_answer(name) and not frame[name].isin((0, 1)).all()]
        if len(rest) <= 4 and frame[rest].select_dtypes("number").shape[1] <= (len(frame.columns) == 2):
            return _image_column(frame, listing) is not None
    return False


def labels_from(tables: Sequence[Path], reading: Reading) -> tuple[dict[str, str], list[Path]]:
    """The labels that the tables in a folder give its images, by path, and which tables gave some."""
    labels, used, faults = dict[str, str](), list[Path](), list[DataError]()
    for table in tables:
        try:
            given = {path: label for path, label in zip(*read_listing(table, reading), strict=True) if label}
        except NoImagesError:  # a licence, or a table about something else
            continue
        except DataError as error:
            faults += [error] * (ending(table) != ".txt")
        else:
            labels, used = given | labels, used + [table] * bool(given)
    if faults and reading.is_source and not labels:
        raise faults[0]
    return labels, used


def listing_domain(listing: Path, reading: Reading) -> Domain:
    """Read a list or a table of images. A label is a name or a number."""
    paths, labels = read_listing(listing, reading)
    domain = image_domain(listing.stem, listing.parent, paths, labels.tolist(), (), reading)
    return replace(domain, label_type=label_type_of(domain.classes))
