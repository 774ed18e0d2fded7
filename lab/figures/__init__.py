"""Numbers in, a Plotly figure out. Pages, notebooks and files all show these same figures.

Each function takes a finished run (or several) unless it says otherwise. ``lab.analysis`` has the numbers.
"""

from importlib import import_module
from typing import Any

_FIGURES = {
    "curves": ("learning_curve", "compare_curves", "disagreement", "accuracy_against_passes", "accuracy_against_time"),
    "planes": ("boundaries", "idea"),
    "race": ("playground",),
    "maps": ("embedding", "embedding_grid"),
    "errors": ("confusion", "class_accuracy", "calibration", "class_shares"),
    "pictures": ("gradcam", "gradcam_rows", "most_uncertain", "changes", "rejected", "samples"),
    "unknowns": ("sample_groups", "threshold_curve", "commonness"),
    "report": ("overview", "drift"),
    "html": ("report_page",),
}
_HOMES = {name: module for module, names in _FIGURES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lab.figures' has no attribute {name!r}")
    return getattr(import_module(f"lab.figures.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
