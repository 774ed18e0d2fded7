"""Batches for the loop. Their order depends only on the seed and the step, so a resumed run sees the same ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, tee
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lab.config import Augment, Preprocessing
from lab.data.augment import view
from lab.data.domain import SMALL_SIZE
from lab.data.images import decode, decode_ahead

RESIDENT_BYTES = 2**30  # larger sets are streamed, and so are photographs


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy ``array`` to ``device`` without making the host wait for a GPU."""
    tensor = torch.from_numpy(np.require(array, requirements=("C", "W")))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@dataclass(frozen=True)
class RawBatch:
    """One batch as it is stored, and its places in the loader."""

    raw: Tensor
    indices: Tensor
    preprocessing: Preprocessing

    def view(self, augment: Augment = "none") -> Tensor:
        """The batch as a network's input. Each call augments afresh."""
        return view(self.raw, self.preprocessing, augment)

    def __getitem__(self, places: Tensor) -> "RawBatch":
        return RawBatch(self.raw[places], self.indices[places], self.preprocessing)


class Loader:
    """The inputs of one split, held on the device if they are small and decoded ahead of use if not.

    A loader has labels only if it is given them, and a target's loader never is.
    """

    def __init__(
        self, x: np.ndarray, preprocessing: Preprocessing, device: torch.device, labels: np.ndarray | None = None
    ) -> None:
        self.preprocessing, self.device, self._items = preprocessing, device, x
        self._host_labels = labels
        self.labels = None if labels is None else upload(labels, device)
        small = (
            preprocessing.resize <= SMALL_SIZE
            and len(x) * preprocessing.resize**2 * preprocessing.channels <= RESIDENT_BYTES
        )
        self._resident = upload(decode(x, preprocessing), device) if small else None

    def __len__(self) -> int:
        return len(self._items)

    def _gather(self, batches: Iterable[np.ndarray]) -> Iterator[RawBatch]:
        if self._resident is not None:
            for batch in batches:
                indices = upload(batch, self.device)
                yield RawBatch(self._resident.index_select(0, indices), indices, self.preprocessing)
        else:
            ahead, batches = tee(batches)
            decoded = decode_ahead((self._items[batch] for batch in ahead), self.preprocessing)
            for pixels, batch in zip(decoded, batches, strict=True):
                yield RawBatch(upload(pixels, self.device), upload(batch, self.device), self.preprocessing)

    def take(self, indices: np.ndarray) -> RawBatch:
        """The inputs at ``indices`` as one batch."""
        return next(self._gather([indices]))

    def clean(self, indices: np.ndarray | None = None) -> Iterator[Tensor]:
        """The inputs at ``indices``, or all of them, unaugmented, in batches of nearly equal size."""
        indices = np.arange(len(self)) if indices is None else indices
        size = 1024 if self.preprocessing.features else 256 if self.preprocessing.size <= SMALL_SIZE else 32
        return (batch.view() for batch in self._gather(np.array_split(indices, -(-len(indices) // size))))

    def shuffled(self, size: int, seed: Sequence[int], start: int = 0, balanced: bool = False) -> Iterator[RawBatch]:
        """Endless training batches from step ``start`` on. In ``balanced`` ones all classes are equally likely."""
        chances = None
        if balanced and self._host_labels is not None:
            chances = 1 / np.bincount(self._host_labels)[self._host_labels]
            chances /= chances.sum()
        return self._gather(_order(len(self), size, seed, start, chances))


class Taught(NamedTuple):
    """Target samples that a user has labelled for training: their places in the target, and their class indices."""

    positions: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class TrainingData:
    """All that training may see. The target's loader has no labels, and ``taught`` only those handed to ``teach``."""

    source: Loader
    target: Loader
    taught: Taught | None = None
    source_domains: np.ndarray | None = None  # where several sources are combined, the number of each sample's own


def _order(total: int, size: int, seed: Sequence[int], start: int, chances: np.ndarray | None) -> Iterator[np.ndarray]:
    """Indices of full batches, reshuffled each epoch. A set smaller than a batch is repeated to fill it."""
    steps = max(1, total // size)
    first_epoch, skip = divmod(start, steps)
    for epoch in count(first_epoch):
        random = np.random.default_rng([*seed, epoch])
        order = random.permutation(total) if chances is None else random.choice(total, steps * size, p=chances)
        yield from np.resize(order, (steps, size))[skip:]
        skip = 0
