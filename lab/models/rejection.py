"""When to answer "unknown". A rule is a few tensors, stored beside the weights, so it needs no method to run."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear, normalize

NEIGHBOURS = 10
SHARPNESS = 6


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


def scaled_entropy(scores: Tensor) -> Tensor:
    """The entropy of (B, K) softmax scores over log K, so from 0 to 1."""
    return -(scores * scores.clamp_min(1e-12).log()).sum(dim=1) / math.log(scores.shape[1])


@dataclass(frozen=True)
class Rule:
    """An input is unknown if its ``knownness`` is below ``threshold``.

    - ``entropy``: minus the scaled entropy.
    - ``uan``: UAN's target weight, the domain similarity minus the scaled entropy. ``tensors`` are D′'s layers.
    - ``neighbours``: the mean knownness of the nearest inputs in a stored sample of the target.
    """

    kind: str
    threshold: float
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def knownness(self, x: Tensor, features: Tensor, scores: Tensor) -> Tensor:
        """A number for each input, from the input itself, F's output and the softmax scores."""
        if self.kind == "neighbours":
            return self.from_neighbours(self.embed(x, features))
        return (self.similarity(features) if self.kind == "uan" else 0) - scaled_entropy(scores)

    def similarity(self, features: Tensor) -> Tensor:
        """D′'s belief that each feature vector comes from the source."""
        for layer in range(2):
            features = linear(features, self.tensors[f"weight{layer}"], self.tensors[f"bias{layer}"]).relu()
        return linear(features, self.tensors["weight2"], self.tensors["bias2"])[:, 0].sigmoid()

    def embed(self, x: Tensor, features: Tensor) -> Tensor:
        """Unit vectors in the space where neighbours are sought: the inputs if they are vectors, else F's output."""
        vectors = x if x.ndim == 2 else features
        if "waves" in self.tensors:  # in a few dimensions, angles say little; these make cosines a Gaussian kernel
            phases = vectors @ self.tensors["waves"]
            vectors = torch.cat([phases.cos(), phases.sin()], dim=1)
        return normalize(normalize(vectors) - self.tensors["centre"])

    def from_neighbours(self, vectors: Tensor) -> Tensor:
        """The neighbours' knownness, reduced for an input that is further from them than stored inputs mostly are.

        One that is further than any stored input is judged by its own likeness to the source's classes. It may be
        of a class that the target lacked.
        """
        near, (usual, least) = Neighbours.of(vectors, self.tensors["bank"]), self.tensors["reach"].unbind()
        closeness = near.cosines.mean(dim=1)
        borrowed = (self.tensors["knownness"][near.places] * near.weights).sum(dim=1)
        own = (vectors @ self.tensors["prototypes"].T).amax(dim=1)
        return torch.where(closeness < least - 1e-3, own, borrowed * (closeness / usual).clamp(0.0, 1.0) ** 2)

    def stored(self) -> dict[str, Tensor]:
        """The rule as ``rule.<kind>.<name>`` tensors."""
        tensors = self.tensors | {"threshold": torch.tensor(self.threshold, dtype=torch.float64)}
        return {f"rule.{self.kind}.{name}": value for name, value in tensors.items()}

    @classmethod
    def load(cls, stored: dict[str, Tensor], device: torch.device) -> "Rule | None":
        """The rule among ``stored`` tensors, if there is one."""
        found = {tuple(key.split(".")[1:]): value for key, value in stored.items() if key.startswith("rule.")}
        if not found:
            return None
        kind = next(iter(found))[0]
        threshold = float(found.pop((kind, "threshold")))
        return cls(kind, threshold, {name: value.to(device) for (_, name), value in found.items()})
