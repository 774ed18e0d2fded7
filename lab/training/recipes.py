"""Defaults. ``quick`` has one setting for each kind of data; ``paper`` has one for each published protocol."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lab.data.domain import Kind


@dataclass(frozen=True)
class Recipe:
    """Settings, the options of particular methods, and the lengths of the two phases."""

    settings: dict[str, Any]
    # Pre-training and adapting steps, from the number of batches in the source and in the target.
    lengths: Callable[[int, int], tuple[int, int]]
    options: dict[str, dict[str, Any]] = field(default_factory=dict)


def _between(low: int, steps: int, high: int) -> int:
    return max(low, min(steps, high))


_MLP = {"network": "mlp", "dropout_c": 0.5, "batch_size": 128}
_ON_VECTORS = {"network": "bottleneck", "lr": 1e-3, "schedule": "cosine", "evaluations": 6}

QUICK: dict[Kind, Recipe] = {
    "points": Recipe(
        _MLP | {"dropout_f": 0.1, "lr": 2e-2, "schedule": "cosine", "evaluations": 6},
        lambda source, target: (100, 200),
    ),
    "vectors": Recipe(_ON_VECTORS, lambda source, target: (200, 400)),
    "photos": Recipe(_ON_VECTORS | {"backbone": "resnet50"}, lambda source, target: (200, 400)),
    "small-images": Recipe(
        {"network": "conv28", "augment": "affine", "standardise": True, "lr": 4e-3, "schedule": "cosine"},
        lambda source, target: (_between(300, 5 * source, 600), _between(600, 40 * target, 1500)),
    ),
}


def _small(network: str, resize: int) -> Recipe:
    settings = {"network": network, "resize": resize, "augment": "crop", "dropout_f": 0.1, "evaluations": 50}
    colour = "auto" if network == "conv28" else "colour"
    return Recipe(settings | {"colour": colour}, lambda source, target: (max(2000, 10 * source), 50 * target))


_FINE_TUNE = {
    "network": "wide-head",
    "frozen": False,
    "resize": 256,
    "batch_size": 32,
    "lr": 2e-5,
    "augment": "flip",
    "evaluations": 20,
    "checkpoint_seconds": 120,
}

PAPER: dict[str, Recipe] = {
    "moons": Recipe(
        _MLP | {"evaluations": 40},
        lambda source, target: (2000, 2000),
        {"muda": {"passes": 50}},
    ),
    "28px": _small("conv28", 32),
    "32px": _small("conv32", 36),
    "40px": _small("conv40", 44),
    "office31": Recipe(_FINE_TUNE | {"backbone": "resnet50"}, lambda source, target: (2000, 5000)),
    "visda17": Recipe(
        _FINE_TUNE
        | {"backbone": "resnet101", "augment": "crop-flip", "optimizer": "sgd", "lr": 1e-4, "metric": "mean-class"},
        lambda source, target: (source, 5 * target),
        {"muda": {"class_balance": 0.01}},
    ),
    "minidomainnet": Recipe(
        _FINE_TUNE | {"backbone": "resnet18", "resize": 104, "image_size": 96},
        lambda source, target: (10 * source, 20 * target),
    ),
}

# The protocol that ``paper`` means for data that is not one of the paper's tasks.
NEAREST_PROTOCOL: dict[Kind, str] = {"points": "moons", "small-images": "32px", "photos": "office31"}
