"""Defaults. ``quick`` has one setting for each kind of data; ``paper`` has one for each published protocol.

What a method changes in them is in its own file.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from lab.config import INPUT_SIZES
from lab.data.benchmarks.tasks import TASKS
from lab.data.domain import Kind
from lab.errors import ConfigError, unknown
from lab.methods.base import Method
from lab.methods.recipes import Lengths, RecipeChange, between, fixed


@dataclass(frozen=True)
class Recipe:
    """Settings, and the lengths of the two phases. Raise ``revision`` when a change here alters results."""

    settings: dict[str, Any]
    lengths: Lengths
    options: dict[str, Any] = field(default_factory=dict)
    revision: int = 1


_MLP = {"network": "mlp", "batch_size": 128}
_VECTORS = {"lr": 1e-3, "schedule": "cosine", "evaluations": 6}

QUICK: dict[Kind, Recipe] = {
    "points": Recipe(_MLP | {"dropout_f": 0.1, "lr": 2e-2, "schedule": "cosine", "evaluations": 6}, fixed(100, 200)),
    "table": Recipe(
        _VECTORS | {"network": "dense"},
        lambda source, target: (between(200, 5 * source, 5000), between(400, 5 * target, 5000)),
    ),
    "photos": Recipe(
        _VECTORS | {"network": "bottleneck", "backbone": "resnet50"},
        lambda source, target: (between(200, 4 * source, 5000), between(400, 4 * target, 5000)),
    ),
    "small-images": Recipe(
        {"network": "conv28", "augment": "affine", "standardise": True, "lr": 4e-3, "schedule": "cosine"},
        lambda source, target: (between(300, 5 * source, 600), between(600, 40 * target, 1500)),
    ),
}

# What has to follow when a user freezes or thaws a recipe's backbone.
WHEN_FROZEN = {"augment": "none"}
WHEN_THAWED = {"augment": "crop-flip", "backbone_lr_scale": 0.01, "batch_size": 32}


def _small(network: str, resize: int, colour: str, most: int = 10**8) -> Recipe:
    settings = {"network": network, "resize": resize, "colour": colour, "augment": "crop", "dropout_f": 0.1}
    return Recipe(
        settings | {"evaluations": 50}, lambda source, target: (max(2000, 10 * source), min(50 * target, most))
    )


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
    "moons": Recipe(_MLP | {"dropout_c": 0.5, "evaluations": 40}, fixed(2000, 2000)),
    "28px": replace(_small("conv28", 32, "auto", most=6000), revision=2),
    "32px": _small("conv32", 36, "colour"),
    "40px": _small("conv40", 44, "colour"),
    "office31": Recipe(_FINE_TUNE | {"backbone": "resnet50"}, fixed(2000, 5000)),
    "visda17": Recipe(
        _FINE_TUNE | {"backbone": "resnet101", "augment": "crop-flip", "optimizer": "sgd", "lr": 1e-4},
        lambda source, target: (source, 5 * target),
    ),
    "minidomainnet": Recipe(
        _FINE_TUNE | {"backbone": "resnet18", "resize": 104, "image_size": 96},
        lambda source, target: (10 * source, 20 * target),
    ),
}

# The protocol that ``paper`` means for data that is not one of the paper's tasks.
_NEAREST: dict[Kind, str] = {"points": "moons", "small-images": "32px", "photos": "office31"}


def recipe_kind(kinds: set[Kind], backbone: str | None, network: str | None) -> Kind:
    """The kind of data whose recipe applies. Choosing a backbone or a small network settles it for any images."""
    if not kinds <= {"small-images", "photos"}:
        return max(kinds)
    if backbone or ("photos" in kinds and network not in (*INPUT_SIZES, "custom")):
        return "photos"
    return "small-images"


def find_recipe(task: str | None, name: str, kind: Kind, method: type[Method]) -> Recipe:
    """The recipe for a task or a kind of data, with ``method``'s changes made."""
    key: str
    if name == "quick":
        key, recipe = kind, QUICK[kind]
    elif name != "paper":
        raise unknown("recipe", name, ("quick", "paper"))
    elif task and ("backbone" in PAPER[TASKS[task].protocol].settings) == (kind == "photos"):
        recipe = PAPER[key := TASKS[task].protocol]
    elif kind in _NEAREST:
        recipe = PAPER[key := _NEAREST[kind]]
    else:
        raise ConfigError("The paper has no recipe for tables. Use the quick recipe.")
    change = method.recipes.get(key, RecipeChange())
    options = {key: value for key, value in change.options.items() if key in method.Options.model_fields}
    settings, lengths = recipe.settings | change.settings, change.lengths or recipe.lengths
    return replace(recipe, settings=settings, options=options, lengths=lengths)


def revision_of(stored: str, method: type[Method]) -> str:
    """A config's revision with the method's part brought up to date. The config holds its recipe's settings itself."""
    return f"{method.revision}.{stored.partition('.')[2]}"
