"""Problems whose domains have different classes: closed, partial, open-set and universal."""

from dataclasses import replace

import numpy as np

from lab.data.domain import Domain, Split
from lab.errors import ConfigError

# The classes that Office-31 shares with Caltech-256 come first in its standard split.
OFFICE31_SHARED = (
    *("back_pack", "bike", "calculator", "headphones", "keyboard"),
    *("laptop_computer", "monitor", "mouse", "mug", "projector"),
)


def split_classes(classes: tuple[str, ...], labels: str) -> tuple[list[str], list[str]]:
    """The source's and the target's classes under ``shared/source-private/target-private``."""
    shared, source_private, target_private = map(int, labels.split("/"))
    if shared + source_private + target_private > len(classes):
        raise ConfigError(f"labels={labels} asks for more than the {len(classes)} classes that there are.")
    if shared < 1 or shared + source_private < 2:
        raise ConfigError(f"labels={labels} is too few: it needs one shared class, and two classes in the source.")
    order = list(classes)
    if len(classes) == 31 and set(OFFICE31_SHARED) <= set(classes):
        order = [*OFFICE31_SHARED, *(name for name in classes if name not in OFFICE31_SHARED)]
    end = shared + source_private
    return order[:end], order[:shared] + order[end : end + target_private]


def keep_classes(domain: Domain, classes: list[str]) -> Domain:
    """The part of ``domain`` that belongs to ``classes``."""
    table = np.array([classes.index(name) if name in classes else -1 for name in domain.classes])

    def kept(split: Split) -> Split:
        if split.y is None:
            raise ConfigError(f"`labels` picks classes, and {domain.name} has no labels. Use `universal` instead.")
        return replace(split, y=table[split.y]).take(np.flatnonzero(table[split.y] >= 0))

    return replace(domain.mapped(kept), classes=tuple(classes), skipped={})
