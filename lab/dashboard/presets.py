"""Playground set-ups worth seeing. ``tests/test_playground.py`` checks each statement of each text."""

from typing import Any, NamedTuple

from lab.methods import PAPER_METHOD, UNIVERSAL_DEFAULT


class Preset(NamedTuple):
    """Settings that differ from the playground's defaults, and what to see. The text may name either lane's method."""

    settings: dict[str, Any]
    text: str


PRESETS = {
    "Turned moons": Preset(
        {},
        "The boundary learnt on the source cuts the tips off the turned moons, and there the thin dropout boundaries "
        "disagree. Press Play: by making them agree, {method} pushes the boundary into the gap.",
    ),
    "Turned blobs": Preset(
        {"shape": "blobs", "rotation": 48},
        "Each turned blob straddles a boundary, with its greater part on its own side, so {method} moves the boundary "
        "past the rest. Its uncertainty loss falls, but not to zero: some thin boundaries still go astray.",
    ),
    "Turned too far": Preset(
        {"shape": "blobs", "rotation": 75},
        "Now each blob lies nearer to its neighbour's place than to its own, so {method} hands it to the neighbour. "
        "Its own loss falls while nearly every point goes wrong. Without labels, that looks like success.",
    ),
    "Lopsided target": Preset(
        {"rotation": 10, "imbalance": 15},
        "One class fills the target. Normalising by the target's own statistics drags that class onto the boundary "
        "at the first step, and {method} settles on a split through it. Here it is far better not to adapt.",
    ),
    "New classes": Preset(
        {"shape": "blobs", "rotation": 15, "new_clusters": 2, "missing_classes": 1}
        | {"rival": PAPER_METHOD, "method": UNIVERSAL_DEFAULT},
        "The target holds two new clusters, whose right answer is “unknown”. {rival} gives them known classes, so its "
        "H-score is near 0. {method} rejects what is unlike every source class (grey).",
    ),
}
