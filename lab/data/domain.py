"""Domains, and the source and target that make an adaptation problem."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lab.errors import DataError

Kind = Literal["points", "vectors", "small-images", "photos"]
DIGITS = tuple("0123456789")


@dataclass(frozen=True, eq=False)
class Split:
    """Inputs and, where they exist, class indices.

    ``x`` is float32 (N, D) for vectors, uint8 (N, H, W, C) for images of one size, or an object array whose items
    are each an image file's path or a uint8 (H, W, C) array.
    """

    x: np.ndarray
    y: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, indices: np.ndarray | slice) -> "Split":
        """The samples at ``indices``."""
        return Split(self.x[indices], None if self.y is None else self.y[indices])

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


@dataclass(frozen=True, eq=False)
class Domain:
    """A data set. ``test`` is ``train`` itself where the protocol is transductive."""

    name: str
    kind: Kind
    classes: tuple[str, ...]
    train: Split
    test: Split
    grey: bool = False

    def relabelled(self, classes: Sequence[str]) -> "Domain":
        """The same data with labels that index ``classes``. Classes match by name, never by position."""
        position = {name: index for index, name in enumerate(classes)}
        table = np.array([position[name] for name in self.classes], dtype=np.int64)
        train, test = (Split(s.x, None if s.y is None else table[s.y]) for s in (self.train, self.test))
        return replace(self, classes=tuple(classes), train=train, test=train if self.test is self.train else test)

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


@dataclass(frozen=True)
class Problem:
    """A labelled source and a target over the same classes."""

    source: Domain
    target: Domain

    @classmethod
    def of(cls, sources: Sequence[Domain], target: Domain) -> "Problem":
        """Combine ``sources`` into one, and check that ``target`` goes with them."""
        for domain in (*sources, target):
            if len(domain.train) < 2 or len(domain.test) < 1:
                raise DataError(f"{domain.name} has too few samples: it needs two to train on and one to test.")
            if _form(domain) != _form(target):
                raise DataError(f"{domain.name} holds {_form(domain)}, but {target.name} holds {_form(target)}.")
        for source in sources:
            if source.train.y is None or source.test.y is None:
                raise DataError(f"The source {source.name} has no labels. Give it class folders, or y_train.")
        classes = list(dict.fromkeys(name for source in sources for name in source.classes))
        if len(classes) < 2:
            raise DataError(f"The source has only the class '{classes[0]}'. A classifier needs at least two.")
        if strangers := [name for name in target.classes if name not in set(classes)]:
            raise DataError(
                f"The target {target.name} has classes that the source lacks: {', '.join(strangers[:8])}. "
                f"Classes match by name; the source's begin {', '.join(classes[:8])}."
            )
        return cls(_combined([source.relabelled(classes) for source in sources]), target.relabelled(classes))


def fixed_sample(total: int, count: int) -> np.ndarray:
    """At most ``count`` of ``total`` indices in a random order that never changes."""
    return np.random.default_rng(0).permutation(total)[:count]


def as_objects(items: Sequence[Any] | np.ndarray) -> np.ndarray:
    """A one-dimensional object array, whatever the items are."""
    return np.fromiter(items, dtype=object, count=len(items))


def _form(domain: Domain) -> str:
    return f"vectors of {domain.train.x.shape[1]} numbers" if domain.kind in ("points", "vectors") else "images"


def _digest(item: str | np.ndarray) -> bytes:
    if isinstance(item, np.ndarray):
        digest = hashlib.sha256(str(item.shape).encode())
        digest.update(np.ascontiguousarray(item).data)
        return digest.digest()
    try:
        with open(item, "rb") as file:
            return hashlib.sha256(file.read()).digest()
    except OSError as error:
        raise DataError(f"Cannot read {item}: {error.strerror}.") from None


def _combined(domains: list[Domain]) -> Domain:
    def joined(splits: list[Split]) -> Split:
        alike = len({split.x.shape[1:] for split in splits}) == 1
        x = np.concatenate([split.x if alike else as_objects(split.x) for split in splits])
        return Split(x, np.concatenate([split.y for split in splits if split.y is not None]))

    if len(domains) == 1:
        return domains[0]
    train = joined([domain.train for domain in domains])
    transductive = all(domain.test is domain.train for domain in domains)
    return replace(
        domains[0],
        name=" + ".join(domain.name for domain in domains),
        train=train,
        test=train if transductive else joined([domain.test for domain in domains]),
        grey=all(domain.grey for domain in domains),
    )
