"""The target's neighbourhood graph beside the source's class means. Sieve starts from it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from lab.data.domain import fixed_sample
from lab.data.loaders import Loader, TrainingData, upload
from lab.models.model import Model
from lab.models.rejection import Neighbours, Rule

BANK = 4096  # target inputs in the graph, so that time and memory stay bounded
SOURCE_SAMPLES = 8192
FEW_DIMENSIONS = 8
WAVES, WAVE_WIDTH = 256, 0.5  # random Fourier features, and their kernel's width in standard deviations


@dataclass(frozen=True)
class Graph:
    """Unit vectors for a sample of the target, and for each source class's mean."""

    space: Rule  # its ``embed`` maps any input to such a vector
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
        parts = [Neighbours.of(self.space.embed(x, _vectors(model, x)), self.bank) for x in loader.clean()]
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

    tensors = {"centre": source.new_zeros(1)}
    if source.shape[1] <= FEW_DIMENSIONS:
        waves = np.random.default_rng(0).standard_normal((source.shape[1], WAVES), dtype=np.float32)
        tensors["waves"] = upload(waves, source.device) / (WAVE_WIDTH * source.std(dim=0)[:, None] + 1e-6)
    else:  # the source's centre, since the target's moves with its mix of classes
        tensors["centre"] = normalize(source).mean(dim=0)
    space = Rule("neighbours", 0.0, tensors)
    bank = space.embed(target, target)
    prototypes = normalize(one_hot(labels, model.classes).float().T @ space.embed(source, source))
    return Graph(space, bank, prototypes, Neighbours.of(bank, bank))
