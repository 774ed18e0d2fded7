"""Readers for the benchmarks' official layouts. Each takes the paths that the catalogue found."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lab.data.domain import DIGITS, Domain, Split, as_objects
from lab.data.readers.folders import class_folders
from lab.errors import DataError

SIGNS = tuple(map(str, range(43)))


def _listed(listing: Path, folder: Path, numbers: int = 1) -> Split:
    """Read lines of a path below ``folder`` and ``numbers`` numbers, the first of which is the class."""
    paths, labels = [], []
    for row, line in enumerate(listing.read_text(encoding="utf-8-sig").splitlines(), start=1):
        if not (fields := line.strip().rsplit(maxsplit=numbers)):
            continue
        if len(fields) <= numbers or not fields[1].isdecimal():
            raise DataError(f"Line {row} of {listing} should hold a path and a class number, but is: {line[:80]}")
        paths.append(str(folder / fields[0].replace("\\", "/")))
        labels.append(int(fields[1]))
    return Split(as_objects(paths), np.array(labels, dtype=np.int64))


def _named_by_folder(name: str, splits: list[Split]) -> Domain:
    """Make a domain whose classes are its images' folders. Lists number classes, but names are what match."""
    names = [[Path(path).parent.name for path in split.x] for split in splits]
    classes, labels = np.unique(np.concatenate(names), return_inverse=True)
    named = [Split(split.x, y) for split, y in zip(splits, np.split(labels, [len(splits[0])]), strict=False)]
    return Domain(name, "photos", tuple(map(str, classes)), named[0], named[-1])


def transductive(name: str, files: list[Path]) -> Domain:
    """Class folders whose images are all adapted on and all scored, as in Office-31 and Office-Home."""
    classes, split = class_folders(files[0])
    return Domain(name, "photos", classes, split, split)


def pacs(name: str, files: list[Path]) -> Domain:
    """Class folders, transductive. One sketch of the official archive does not decode, and is left out."""
    whole = transductive(name, files)
    sound = [Path(path).name != "n02103406_4068-1.png" for path in whole.train.x]
    return whole.mapped(lambda split: split.take(np.flatnonzero(sound)))


def visda17(name: str, files: list[Path]) -> Domain:
    """Class folders beside an ``image_list.txt``. Transductive."""
    return _named_by_folder(name, [_listed(files[0], files[0].parent)])


def minidomainnet(name: str, files: list[Path]) -> Domain:
    """DomainNet's images, chosen by the lists in ``splits_mini``."""
    return _named_by_folder(name, [_listed(listing, listing.parent.parent) for listing in files[:2]])


def mnist_m(name: str, files: list[Path]) -> Domain:
    """``mnist_m_<split>/`` with ``mnist_m_<split>_labels.txt``."""
    train, test = (_listed(file, file.with_name(file.name.removesuffix("_labels.txt"))) for file in files[:2])
    return Domain(name, "small-images", DIGITS, train, test)


def matlab_digits(name: str, files: list[Path]) -> Domain:
    """SVHN's and SynDigits' ``.mat`` files, in which the label 10 is the digit 0."""
    from scipy.io import loadmat

    train, test = (
        Split(np.ascontiguousarray(data["X"].transpose(3, 0, 1, 2)), data["y"].astype(np.int64).reshape(-1) % 10)
        for data in map(loadmat, files)
    )
    return Domain(name, "small-images", DIGITS, train, test)


def synsigns(name: str, files: list[Path]) -> Domain:
    """``train/*.png`` with ``train_labelling.txt``. A fifth is held out to measure source accuracy."""
    split = _listed(files[0], files[0].parent, numbers=2)
    return Domain(name, "small-images", SIGNS, split, split).held_out()


def gtsrb(name: str, files: list[Path]) -> Domain:
    """Folders ``000NN``. Four fifths are adapted on: 31,367 of the 39,209 in ``Final_Training``, as MCD does."""
    folders, split = class_folders(files[0])
    domain = Domain(name, "small-images", folders, split, split).held_out()
    return replace(domain, classes=tuple(str(int(folder)) for folder in folders))
