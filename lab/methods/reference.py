"""The baselines' own recipes, in the terms of their reference code. ``docs/baselines.md`` names each source."""

from typing import Any

from lab.methods.recipes import Lengths, RecipeChange, between, fixed

_SGD = {"network": "relu-head", "optimizer": "nesterov", "schedule": "inverse"}


def fine_tuning(lr: float, steps: int, options: dict[str, Any] | None = None, **settings: Any) -> RecipeChange:
    """Transfer-Learning-Library's protocol for a pretrained backbone, at a method's own rate and length."""
    shared = _SGD | {"lr": lr, "backbone_lr_scale": 0.1, "dropout_c": 0.0, "augment": "crop-flip", "batch_size": 32}
    return RecipeChange(shared | settings, options or {}, fixed(0, steps))


def photo_lengths(steps: int) -> Lengths:
    """The quick recipe's lengths on photographs, with at least ``steps`` of adaptation."""
    return lambda source, target: (between(200, 4 * source, 5000), between(steps, 4 * target, 5000))


def on_features(steps: int = 400, **options: Any) -> RecipeChange:
    """The same head and optimiser on a frozen backbone.

    Cached features cannot be augmented, so dropout on them takes that place. Without it, the head learns the few
    hundred target samples by heart, and aligns the domains without regard to class.
    """
    return RecipeChange(_SGD | {"lr": 1e-2, "dropout_f": 0.5}, options, photo_lengths(steps))


def on_digits(change: RecipeChange) -> dict[str, RecipeChange]:
    """One change for each of the published protocols on digits and signs."""
    return dict.fromkeys(("28px", "32px", "40px"), change)
