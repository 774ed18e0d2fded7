"""Parts shared by the methods that train against a domain discriminator."""

import math

from torch import Tensor, nn
from torch.nn.functional import softplus


def ramp(progress: float) -> float:
    """DANN's schedule: from 0 at the start of adaptation to nearly 1 at its end."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def reverse_gradient(x: Tensor, scale: float) -> Tensor:
    """The value of ``x``, with its gradient multiplied by ``-scale``."""
    return x.detach() + scale * (x.detach() - x)


def discriminator(width: int, hidden: int, dropout: float = 0.0, normalised: bool = False) -> nn.Module:
    """Two hidden layers from features, (B, width), to the logit of "this is the source", (B,).

    A ``normalised`` one has batch normalisation, so it must be given both domains in one batch.
    """
    layers: list[nn.Module] = []
    for inputs in (width, hidden):
        layers += [nn.Linear(inputs, hidden), *[nn.BatchNorm1d(hidden)] * normalised, nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(hidden, 1), nn.Flatten(0))


def domain_loss(on_source: Tensor, on_target: Tensor, w_s: Tensor | float = 1, w_t: Tensor | float = 1) -> Tensor:
    """The sum over the two domains of a discriminator's mean cross-entropy, from its logits, (B,), and weights."""
    return (w_s * softplus(-on_source.float())).mean() + (w_t * softplus(on_target.float())).mean()
