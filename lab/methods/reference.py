"""The baselines' own recipes, in the terms of their reference code. ``docs/baselines.md`` names each source."""

from typing import Any

from lab.methods.recipes import RecipeChange, between, fixed

_SGD = {"network": "relu-head", "optimizer": "nesterov", "schedule": "inverse"}


def fine_tuning(lr: float, steps: int, options: dict[str, Any] | None = None, **settings: Any) -> RecipeChange:
    """Transfer-Learning-Library's protocol for a pretrained backbone, at a method's own rate and length."""
    shared = _SGD | {"lr": lr, "backbone_lr_scale": 0.1, "dropout_c": 0.0, "augment": "crop-flip", "batch_size": 32}
    return RecipeChange(shared | settings, options or {}, fixed(0, steps))


def on_features(steps: int = 400, most: int = 5000, **options: Any) -> RecipeChange:
    """The same head and optimiser on a frozen backbone, for four passes over the target within ``steps`` and ``most``.

    Cached features cannot be augmented, so dropout on them takes that place. Without it, `dann` ends below its start.
    """
    return RecipeChange(
        _SGD | {"lr": 1e-2, "dropout_f": 0.5},
        options,
        lambda source, target: (between(200, 4 * source, 5000), between(steps, 4 * target, most)),
    )


def briefly(**options: Any) -> RecipeChange:
    """The quick recipe for small images with 600 adapting steps, for a method whose step holds several updates."""
    return RecipeChange({}, options, lambda source, target: (between(300, 5 * source, 600), 600))


def on_digits(change: RecipeChange) -> dict[str, RecipeChange]:
    """One change for each of the published protocols on digits and signs."""
    return dict.fromkeys(("28px", "32px", "40px"), change)
