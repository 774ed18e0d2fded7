"""Parts shared by the methods that align features."""

import math

from torch import Tensor, nn


def ramp(progress: float) -> float:
    """DANN's schedule: from 0 at the start of adaptation to nearly 1 at its end."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def reverse_gradient(x: Tensor, scale: float) -> Tensor:
    """The value of ``x``, with its gradient multiplied by ``-scale``."""
    return x.detach() + scale * (x.detach() - x)


def discriminator(width: int, hidden: int, dropout: float = 0.0) -> nn.Module:
    """Two hidden layers from features, (B, width), to the logit of "this is the source", (B,)."""
    layers: list[nn.Module] = []
    for inputs in (width, hidden):
        layers += [nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(hidden, 1), nn.Flatten(0))
