"""A domain: inputs and labels, split for training and testing."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lab.config import Config, LabelType, Role
from lab.data.depth import Windows
from lab.errors import DataError
from lab.metrics import UNKNOWN as UNKNOWN

Kind = Literal["points", "table", "small-images", "photos"]
SMALL_SIZE = 64  # images up to this size go to a small network, larger ones to a backbone
DIGITS = tuple("0123456789")


class ImageFile(str):
    """The path of a user's image, with what reading it once has shown."""

    digest: bytes | None  # of its content
    windows: Windows | None  # if it is a scan: how the values of its domain become 8 bits

    def __new__(cls, path: str, digest: bytes | None = None, windows: Windows | None = None) -> Self:
        """A path that is still a string."""
        made = super().__new__(cls, path)
        made.digest, made.windows = digest, windows
        return made


@dataclass(frozen=True, eq=False)
class Split:
    """Inputs and, where they exist, class indices.

    ``x`` is float32 (N, D) for vectors, uint8 (N, H, W, C) for images of one size, or an object array whose items
    are each an image file's path or a uint8 (H, W, C) array.
    """

    x: np.ndarray
    y: np.ndarray | None = None
    names: np.ndarray | None = None  # what the user calls each input: a file name or an id
    rows: np.ndarray | None = None  # each input's place in the user's table, list or folder
    blank: np.ndarray | None = None  # among inputs to predict on, those that only keep a place and get no answer
    domains: np.ndarray | None = None  # where several sources are combined, the number of each input's own

    def __len__(self) -> int:
        return len(self.x)

    def take(self, indices: np.ndarray | slice) -> "Split":
        """The samples at ``indices``."""
        extras = (self.y, self.names, self.rows, self.blank, self.domains)
        return Split(self.x[indices], *(None if extra is None else extra[indices] for extra in extras))

    def with_blanks(self, skipped: dict[int, Any]) -> "Split":
        """These named inputs, and a blank one for each of ``skipped``, a name by its row, all in the rows' order."""
        if not skipped or self.rows is None or self.names is None:
            return self
        order = np.argsort(rows := np.concatenate([self.rows, [*skipped]]))
        names, blank = as_objects([*self.names, *skipped.values()])[order], order >= len(self)
        return Split(self.x[np.where(blank, 0, order)], None, names, rows[order], blank)

    def draw(self, count: int) -> "Split":
        """A fixed random choice of at most ``count`` samples."""
        return self if count >= len(self) else self.take(fixed_sample(len(self), count))

    @cached_property
    def digests(self) -> list[bytes]:
        """A digest of each input's content."""
        return [_digest(item) for item in self.x]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all inputs in order. Labels are left out."""
        content = hashlib.sha256(b"".join(self.digests)).digest() if self.x.dtype == object else _digest(self.x)
        return content.hex()[:32]


class ColumnRole(NamedTuple):
    """What one column of a table is taken for, and why."""

    name: str
    role: Role
    reason: str
    example: str  # its first few values


@dataclass(frozen=True, eq=False)
class Domain:
    """A data set. ``test`` is ``train`` itself where the protocol is transductive."""

    name: str
    kind: Kind
    classes: tuple[str, ...]
    train: Split
    test: Split
    grey: bool = False
    notes: tuple[str, ...] = ()  # what the reader left out or assumed
    folders: bool = False  # the labels are only names of folders, which may mean something else
    bits: int = 8  # the depth that its uint16 arrays were scaled from
    windows: Windows = field(default_factory=dict)  # how its files of deep pixels become 8 bits
    label_type: LabelType = "text"  # what the user's labels were, before they became names
    columns: tuple[ColumnRole, ...] = ()  # of a source's table
    skipped: dict[int, str] = field(default_factory=dict)  # the names of blank rows and unreadable images, by row
    # The classes of a target that has only some, by position in ``train``. They reach training only through ``teach``.
    partial_labels: dict[int, str] = field(default_factory=dict)

    @property
    def has_images(self) -> bool:
        """Whether the inputs are images, and not vectors."""
        return self.kind in ("small-images", "photos")

    def mapped(self, change: Callable[[Split], Split]) -> "Domain":
        """The domain with ``change`` made to each split."""
        train = change(self.train)
        return replace(self, train=train, test=train if self.test is self.train else change(self.test))

    def with_merged(self, spellings: set[str]) -> "Domain":
        """This domain, with a note of any ``spellings`` that were taken for another of its classes."""
        note = f"Taken for other spellings of a class: {some_of(sorted(spellings))}. Rename any that is its own class."
        return replace(self, notes=(*self.notes, note)) if spellings else self

    def unlabelled(self) -> "Domain":
        """The domain without its labels."""
        return replace(self.mapped(lambda split: replace(split, y=None)), classes=())

    def held_out(self) -> "Domain":
        """The domain with test samples that are not trained on: a fixed fifth, if it has none of its own."""
        if self.test is not self.train:
            return self
        order = np.random.default_rng(0).permutation(len(self.train))
        cut = int(0.8 * len(order))
        return replace(self, train=self.train.take(order[:cut]), test=self.train.take(order[cut:]))

    def manifest(self) -> dict[str, Any]:
        """What a run records about the data, to notice later that it has changed."""
        labels = None if self.train.y is None else _digest(self.train.y).hex()[:32]
        splits = {"train": self.train, "test": self.test}
        counts = {name: {"count": len(split), "fingerprint": split.fingerprint} for name, split in splits.items()}
        return {"name": self.name, "kind": self.kind, "labels": labels, **counts}


def sorted_names(names: Iterable[str]) -> tuple[str, ...]:
    """Distinct class names: numbers first and by value, then the rest."""
    return tuple(sorted(set(names), key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name)))


def encode_labels(names: Sequence[str] | np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """The sorted classes among ``names``, and each name's place in them."""
    distinct, codes = np.unique(np.asarray(names, dtype=str), return_inverse=True)
    classes = sorted_names(map(str, distinct))
    position = {name: index for index, name in enumerate(classes)}
    return classes, np.array([position[name] for name in distinct], dtype=np.int64)[codes]


def with_labels(domain: Domain, labels: np.ndarray, is_source: bool) -> Domain:
    """Give class names to a domain of one split. If some are empty, a source loses those inputs; a target keeps all."""
    known, split, notes = np.flatnonzero(labels != ""), domain.train, domain.notes
    if 0 < len(known) < len(labels):
        outcome = "they are left out" if is_source else "it is read as unlabelled. The other labels can be taught"
        notes += (f"{len(labels) - len(known):,} samples of {domain.name} have no label, so {outcome}.",)
    if not len(known) or (len(known) < len(labels) and not is_source):
        return replace(domain, notes=notes, partial_labels={int(place): str(labels[place]) for place in known})
    classes, y = encode_labels(labels[known])
    split = replace(split.take(known) if len(known) < len(labels) else split, y=y)
    return replace(domain, classes=classes, train=split, test=split, notes=notes)


def label_type_of(classes: Sequence[str]) -> LabelType:
    """The type that holds all these names with nothing lost, so that 007 and 1.10 stay text."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name, re.ASCII) for name in classes):
        return "integer"
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,6})(\.\d{0,7}[1-9])?", name, re.ASCII) for name in classes):
        return "float"
    return "boolean" if sorted(name.lower() for name in classes) == ["false", "true"] else "text"


def some_of(names: Sequence[str], most: int = 8) -> str:
    """A short list for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def fixed_sample(total: int, count: int) -> np.ndarray:
    """At most ``count`` of ``total`` indices in a random order that never changes."""
    return np.random.default_rng(0).permutation(total)[:count]


def scored_positions(domain: Domain, config: Config) -> np.ndarray:
    """The places in the target's test split that scores rest on, in a fixed random order: all but the taught ones."""
    order = fixed_sample(len(domain.test), len(domain.test))
    return order[~np.isin(order, [*config.taught])] if domain.test is domain.train else order


def as_objects(items: Sequence[Any] | np.ndarray) -> np.ndarray:
    """A one-dimensional object array, whatever the items are."""
    return np.fromiter(items, dtype=object, count=len(items))


def _digest(item: str | np.ndarray) -> bytes:
    if isinstance(item, np.ndarray):
        digest = hashlib.sha256(str(item.shape).encode())
        digest.update(np.ascontiguousarray(item).data)
        return digest.digest()
    if isinstance(item, ImageFile) and item.windows is not None:  # another window makes other pixels of one file
        content = item.digest or _digest(str(item))
        return hashlib.sha256(content + repr(sorted(item.windows.items())).encode()).digest()
    if isinstance(item, ImageFile) and item.digest:
        return item.digest
    try:
        with open(item, "rb") as file:
            return hashlib.sha256(file.read()).digest()
    except OSError as error:
        raise DataError(f"Cannot read {item}: {error.strerror}.") from None
