"""skada's deep methods on the lab's networks, for the benchmarks that race against them."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from skada import deep
from skada.deep.modules import GradientReversalLayer
from step import plain_layers
from torch import nn

from lab.config import Config, Preprocessing
from lab.data.augment import view
from lab.methods.adversarial import discriminator
from lab.models.model import Model


class Network(nn.Module):
    """The lab's layers and its batched augmentation, in the shape that skada wants."""

    def __init__(self, model: Model, config: Config, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.features, self.classifier = plain_layers(model.F), plain_layers(model.C)
        self.augment, self.preprocessing = config.augment, preprocessing

    def forward(self, x: torch.Tensor, sample_weight: Any = None) -> torch.Tensor:
        """Logits of (B, H, W, C) pixels from 0 to 255."""
        return self.classifier(self.features(view(x, self.preprocessing, self.augment if self.training else "none")))


class Adversary(nn.Module):
    """The lab's discriminator, behind skada's gradient reversal."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = discriminator(width, 128)

    def forward(self, x: torch.Tensor, sample_weight: Any = None) -> torch.Tensor:
        """The probability of the target domain."""
        return self.layers(GradientReversalLayer.apply(x, 1)).sigmoid()


def skada_fit(
    name: str,
    model: Model,
    config: Config,
    preprocessing: Preprocessing,
    source: tuple[Any, Any],
    target: Any,
    **options: Any,
) -> tuple[Callable[[int], None], Network]:
    """A function that trains skada's ``DANN`` or ``MCC`` for more epochs, and the network that it trains."""
    network = Network(copy.deepcopy(model), config, preprocessing)
    if name == "DANN":
        options |= {"domain_classifier": Adversary(model.width)}
    options |= {"batch_size": config.batch_size, "optimizer": torch.optim.Adam, "train_split": None, "verbose": 0}
    estimator = getattr(deep, name)(network, layer_name="features", reg=1, **{"lr": 1e-3} | options)
    estimator.set_params(warm_start=True)
    random, count = np.random.default_rng(0), len(source[1])
    y, domains = np.concatenate([source[1], np.full(count, -1)]), np.repeat([1, -2], count)

    def fit(epochs: int) -> None:  # a fresh draw of the target each time keeps an epoch as short as the source
        x = np.concatenate([source[0], target[random.choice(len(target), count, replace=False)]])
        estimator.fit(x.astype(np.float32), y, sample_domain=domains, epochs=epochs)

    return fit, network
