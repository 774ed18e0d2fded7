"""Playground set-ups worth seeing. A test checks that each turns out as its text says."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    """Settings that differ from the playground's defaults, whether the method gains, and why."""

    settings: dict[str, Any]
    succeeds: bool
    why: str


PRESETS = {
    "Turned moons": Preset(
        {},
        True,
        "The source's boundary cuts through the tips of the turned moons, and that is where the dropout classifiers "
        "differ. Making them agree pushes the boundary into the empty gap between the moons.",
    ),
    "Turned blobs": Preset(
        {"shape": "blobs", "rotation": 48},
        True,
        "Each turned blob straddles a boundary, with its greater part still on its own side. "
        "The cheapest way to end the doubt is to move each boundary past the smaller part, so the majority wins.",
    ),
    "Turned too far": Preset(
        {"rotation": 90},
        False,
        "So much of each moon starts on the wrong side that the classifiers already agree there, wrongly. "
        "Low uncertainty is not the same as being right, and without labels MUDA cannot tell the difference.",
    ),
    "Lopsided target": Preset(
        {"rotation": 10, "imbalance": 15},
        False,
        "One class fills the target, so normalising by the target's own statistics drags that class onto the "
        "boundary. MUDA then settles on a split through it, and ends below the model that never adapted.",
    ),
    "New classes": Preset(
        {"shape": "blobs", "rotation": 15, "new_clusters": 2, "missing_classes": 1, "method": "sieve"},
        True,
        "The target lacks one source class and holds two new clusters, so the right answer is sometimes “unknown”. "
        "Sieve rejects the neighbourhoods that are unlike every source class; switch to uan to compare.",
    ),
}
