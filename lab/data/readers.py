"""A user's data as a domain: a folder of images, or an ``.npz`` file."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lab.data.domain import Domain, Kind, Split, as_objects, fixed_sample
from lab.data.images import SUFFIXES, as_pixels, open_image
from lab.errors import DataError

SMALL_SIDE = 64  # images up to this size go to a small network, larger ones to a backbone


def read_domain(path: Path) -> Domain:
    """Read class folders, a flat folder of unlabelled images, or an ``.npz`` file."""
    if path.is_dir():
        return _folder_domain(path)
    if path.suffix.lower() == ".npz":
        return _array_domain(path)
    raise DataError(f"Cannot read {path} as a domain. Give a folder of images, or an .npz file.")


def sorted_names(names: Iterable[str]) -> tuple[str, ...]:
    """Distinct class names: numbers first and by value, then the rest."""
    return tuple(sorted(set(names), key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name)))


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def image_files(folder: Path) -> list[str]:
    """Every image at any depth below ``folder``, sorted."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = filter(_visible, folders)
        found += [os.path.join(parent, name) for name in names if _visible(name) and name.lower().endswith(SUFFIXES)]
    return sorted(found)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.is_dir() and _visible(entry.name))


def class_folders(folder: Path) -> tuple[tuple[str, ...], Split]:
    """The class names and the images of ``folder/<class>/``."""
    files = {entry.name: found for entry in _subfolders(folder) if (found := image_files(entry))}
    classes = sorted_names(files)
    labels = np.repeat(np.arange(len(classes)), [len(files[name]) for name in classes])
    return classes, Split(as_objects([path for name in classes for path in files[name]]), labels)


def _folder_domain(path: Path) -> Domain:
    folder = path
    while len(inner := _subfolders(folder)) == 1 and _subfolders(inner[0]):
        folder = inner[0]  # a wrapper, such as Office-31's images/
    if (names := {entry.name.lower() for entry in inner}) <= {"train", "test", "val", "validation"} and len(names) > 1:
        raise DataError(f"{folder} holds splits, not classes. Give one of them, such as {inner[0]}.")
    classes, split = class_folders(folder)
    loose = sorted(str(entry) for entry in folder.iterdir() if _visible(entry.name) and entry.suffix.lower() in SUFFIXES)
    if loose and classes:
        raise DataError(f"{loose[0]} lies beside the class folders. Move it into one, or out of {folder}.")
    if loose:
        split = Split(as_objects(loose))
    if not len(split):
        raise DataError(f"{path} holds no images. These endings are read: {' '.join(SUFFIXES)}.")
    probes = (open_image(item) for item in split.x[fixed_sample(len(split), 16)])
    sides, modes = zip(*((min(image.size), image.mode) for image in probes), strict=True)
    kind: Kind = "small-images" if np.median(sides) <= SMALL_SIDE else "photos"
    return Domain(path.name, kind, classes, split, split, grey=set(modes) <= {"L", "1"})


def as_vectors(array: np.ndarray, name: str) -> np.ndarray:
    """Return (N, D) numbers as float32."""
    if not np.isfinite(vectors := array.astype(np.float32)).all():
        raise DataError(f"{name} holds values that are not finite. Remove or fill in those rows.")
    return vectors


def _label_names(labels: np.ndarray, count: int, name: str) -> np.ndarray:
    if labels.shape not in ((count,), (count, 1)):
        raise DataError(f"{name} has shape {labels.shape}, but there are {count} inputs. Give one label each.")
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == np.round(labels))).all():
            raise DataError(f"{name} holds numbers that are not whole. Give class numbers or class names.")
        labels = labels.astype(np.int64)
    return labels.reshape(-1).astype(str)


def _array_domain(path: Path) -> Domain:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = {key.lower(): archive[key] for key in archive.files}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"Cannot read {path} ({error}). Save plain arrays with numpy.savez.") from None
    endings = [ending for ending in ("_train", "_test") if f"x{ending}" in arrays] or [""]
    if f"x{endings[0]}" not in arrays:
        raise DataError(f"{path} holds {', '.join(arrays) or 'nothing'}. It needs x_train, and y_train as labels.")
    inputs, names = [], []
    for ending in endings:
        x, y, where = arrays[f"x{ending}"], arrays.get(f"y{ending}"), f"{ending} in {path}"
        if x.dtype.kind not in "buif":
            raise DataError(f"x{where} does not hold numbers.")
        inputs.append(as_vectors(x, f"x{where}") if x.ndim == 2 else as_pixels(x, f"x{where}"))
        names.append(None if y is None else _label_names(y, len(x), f"y{where}"))
    if inputs[0].ndim != inputs[-1].ndim or (inputs[0].ndim == 2 and inputs[0].shape[1] != inputs[-1].shape[1]):
        raise DataError(f"x_train and x_test in {path} differ in form: {inputs[0].shape} and {inputs[-1].shape}.")
    classes = sorted_names(str(name) for labels in names if labels is not None for name in np.unique(labels))
    position = {name: index for index, name in enumerate(classes)}
    splits = [
        Split(x, None if labels is None else np.array([position[name] for name in labels], dtype=np.int64))
        for x, labels in zip(inputs, names, strict=True)
    ]
    first, *rest = inputs[0].shape[1:]
    kind: Kind
    if rest:
        kind = "small-images" if min(first, rest[0]) <= SMALL_SIDE else "photos"
    else:
        kind = "points" if first == 2 else "vectors"
    return Domain(path.stem, kind, classes, splits[0], splits[-1], grey=rest[-1:] == [1])
