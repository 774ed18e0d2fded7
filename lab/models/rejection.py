"""When to answer "unknown". A rule is a few tensors, stored beside the weights, so it needs no method to run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from lab.errors import ConfigError


def scaled_entropy(scores: Tensor) -> Tensor:
    """The entropy of (B, K) softmax scores over log K, so from 0 to 1."""
    return -(scores * scores.clamp_min(1e-12).log()).sum(dim=1) / math.log(scores.shape[1])


class Criterion:
    """How a rule scores an input. A method's file subclasses this with a ``kind``, under which runs store the rule."""

    kind: ClassVar[str] = ""
    kinds: ClassVar[dict[str, Callable[[dict[str, Tensor]], "Criterion"]]] = {}
    measures_similarity: ClassVar[bool] = False  # the score is a domain similarity minus the scaled entropy

    def __init_subclass__(cls, **options: Any) -> None:
        Criterion.kinds[cls.kind] = cls

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors

    def __call__(self, x: Tensor, features: Tensor, scores: Tensor) -> Tensor:
        """The knownness, (B,), from the inputs, F's output (B, width) and the softmax scores (B, K)."""
        raise NotImplementedError


class Entropy(Criterion):
    """Minus the scaled entropy. It serves every method that has no criterion of its own."""

    kind = "entropy"

    def __call__(self, x: Tensor, features: Tensor, scores: Tensor) -> Tensor:
        """From −1 for a uniform prediction to 0 for a certain one."""
        return -scaled_entropy(scores)


@dataclass
class Rule:
    """An input is unknown if its ``knownness``, by the criterion of that ``kind``, is below ``threshold``."""

    kind: str
    threshold: float
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in Criterion.kinds:
            raise ConfigError(f"This run's rule for unknowns, '{self.kind}', is not defined. Import its method first.")
        self.knownness = Criterion.kinds[self.kind](self.tensors)

    def stored(self) -> dict[str, Tensor]:
        """The rule as ``rule.<kind>.<name>`` tensors."""
        tensors = self.tensors | {"threshold": torch.tensor(self.threshold, dtype=torch.float64)}
        return {f"rule.{self.kind}.{name}": value for name, value in tensors.items()}

    @classmethod
    def load(cls, stored: dict[str, Tensor], device: torch.device) -> "Rule | None":
        """The rule among ``stored`` tensors, if there is one."""
        found = {tuple(key.split(".", 2)[1:]): value for key, value in stored.items() if key.startswith("rule.")}
        if not found:
            return None
        kind = next(iter(found))[0]
        threshold = float(found.pop((kind, "threshold")))
        return cls(kind, threshold, {name: value.to(device) for (_, name), value in found.items()})
