"""The target's neighbourhood graph beside the source's class means. Sieve starts from it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot

from lab.data.domain import fixed_sample
from lab.data.loaders import Loader, TrainingData, upload
from lab.models.model import Model

NEIGHBOURS = 10
SHARPNESS = 6
BANK = 4096  # target inputs in the graph, so that time and memory stay bounded
SOURCE_SAMPLES = 8192
FEW_DIMENSIONS = 8
WAVES, WAVE_WIDTH = 256, 0.5  # random Fourier features, and their kernel's width in standard deviations


@dataclass(frozen=True)
class Neighbours:
    """For each of N vectors, its nearest rows in a bank."""

    places: Tensor  # (N, NEIGHBOURS)
    cosines: Tensor

    @classmethod
    def of(cls, vectors: Tensor, bank: Tensor) -> "Neighbours":
        """Search ``bank`` for unit ``vectors``."""
        cosines, places = (vectors @ bank.T).topk(min(NEIGHBOURS, bank.shape[0]))
        return cls(places, cosines)

    @property
    def weights(self) -> Tensor:
        """Each neighbour's share in a mean. One that is much further than the nearest hardly counts, or a class with
        fewer samples than there are neighbours would dissolve. The very nearest may be the vector itself."""
        return normalize(
            (self.cosines / self.cosines[:, 1:2].clamp_min(1e-3)).clamp(1e-2, 1.0) ** SHARPNESS, p=1, eps=1e-20
        )

    def mean(self, values: Tensor) -> Tensor:
        """Each vector's weighted mean of (bank, C) ``values``."""
        if values.is_mps:  # Apple's GPUs lack this operation in the older torch versions
            return Neighbours(self.places.cpu(), self.cosines.cpu()).mean(values.cpu()).to(values.device)
        return embedding_bag(self.places, values, per_sample_weights=self.weights, mode="sum")


def embed(vectors: Tensor, space: dict[str, Tensor]) -> Tensor:
    """(N, D) ``vectors`` as unit vectors in the ``space`` where neighbours are sought."""
    if "waves" in space:  # in a few dimensions, angles say little; these make cosines a Gaussian kernel
        phases = vectors @ space["waves"]
        vectors = torch.cat([phases.cos(), phases.sin()], dim=1)
    return normalize(normalize(vectors) - space["centre"])


@dataclass(frozen=True)
class Graph:
    """Unit vectors for a sample of the target, and for each source class's mean."""

    space: dict[str, Tensor]  # with which ``embed`` maps any input to such a vector
    bank: Tensor  # (N, D)
    prototypes: Tensor  # (K, D)
    own: Neighbours  # of the bank's own vectors

    def diffuse(self, values: Tensor, rounds: int) -> Tensor:
        """Replace each row of ``values`` by the normalised mean of its neighbours' rows, ``rounds`` times."""
        for _ in range(rounds):
            values = normalize(self.own.mean(values))
        return values

    @torch.no_grad()
    def locate(self, model: Model, loader: Loader) -> Neighbours:
        """The neighbours in the bank of every input of ``loader``."""
        parts = [Neighbours.of(embed(_vectors(model, x), self.space), self.bank) for x in loader.clean()]
        return Neighbours(torch.cat([part.places for part in parts]), torch.cat([part.cosines for part in parts]))


def _vectors(model: Model, x: Tensor) -> Tensor:
    return x if x.ndim == 2 else model.F(x)


def _sample(model: Model, loader: Loader, chosen: np.ndarray) -> Tensor:
    return torch.cat([_vectors(model, x) for x in loader.clean(chosen)])


@torch.no_grad()
def build_graph(model: Model, data: TrainingData) -> Graph:
    """Embed both domains, with ``model`` in evaluation mode. Nothing is drawn from training's random numbers."""
    assert data.source.labels is not None
    chosen = fixed_sample(len(data.source), SOURCE_SAMPLES)
    source, labels = _sample(model, data.source, chosen), data.source.labels[upload(chosen, data.source.device)]
    target = _sample(model, data.target, fixed_sample(len(data.target), BANK))

    space = {"centre": source.new_zeros(1)}
    if source.shape[1] <= FEW_DIMENSIONS:
        waves = np.random.default_rng(0).standard_normal((source.shape[1], WAVES), dtype=np.float32)
        space["waves"] = upload(waves, source.device) / (WAVE_WIDTH * source.std(dim=0)[:, None] + 1e-6)
    else:  # the source's centre, since the target's moves with its mix of classes
        space["centre"] = normalize(source).mean(dim=0)
    bank = embed(target, space)
    prototypes = normalize(one_hot(labels, model.classes).float().T @ embed(source, space))
    return Graph(space, bank, prototypes, Neighbours.of(bank, bank))
