"""How a method says what it changes in a recipe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# Pre-training and adapting steps, from the number of batches in the source and in the target.
Lengths = Callable[[int, int], tuple[int, int]]


@dataclass(frozen=True)
class RecipeChange:
    """A method's departures from one recipe. What a user sets still outranks them.

    Parameters
    ----------
    settings : dict
        Settings, such as ``{"lr": 1e-2}``.
    options : dict
        The method's own options.
    lengths : callable, optional
        From the numbers of batches in the source and the target to the pre-training and adapting steps.

    Examples
    --------
    >>> recipes = {"table": lab.RecipeChange({"lr": 3e-3}, lengths=lambda source, target: (5 * source, 400))}
    """

    settings: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    lengths: Lengths | None = None


def fixed(pretrain: int, adapt: int) -> Lengths:
    """Lengths that do not depend on the data."""
    return lambda source, target: (pretrain, adapt)


def between(low: int, steps: int, high: int) -> int:
    """``steps``, kept within bounds."""
    return max(low, min(steps, high))
