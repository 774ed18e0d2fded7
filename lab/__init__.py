"""Learn, study and apply unsupervised domain adaptation.

    import lab
    run = lab.train("mnist-to-usps", method="muda", seed=0)
    run.summary

Each name is imported when it is first used, so ``import lab`` loads no torch.
"""

import os
import sys
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

if sys.platform == "darwin":  # what Apple's GPUs lack then runs on the CPU; torch reads this as it loads
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

_NAMES = {
    "train": "lab.runs.api",
    "resume": "lab.runs.api",
    "Run": "lab.runs.run",
    "load_run": "lab.runs.run",
    "list_runs": "lab.runs.run",
    "sweep": "lab.jobs.sweeps",
    "export": "lab.runs.export",
    "report": "lab.analysis.trust",
    "paper_figure": "lab.jobs.figures",
    "paper_table": "lab.paper.tables",
    "Method": "lab.methods.base",
    "Batch": "lab.methods.base",
    "Phase": "lab.methods.base",
    "RecipeChange": "lab.methods.recipes",
    "Callback": "lab.training.state",
    "State": "lab.training.state",
    "TensorBoard": "lab.training.callbacks",
    "AdaptiveClassifier": "lab.estimators",
    "Settings": "lab.config",
    "LabError": "lab.errors",
}
_PARTS = ("analysis", "data", "figures", "methods", "metrics", "models")
__all__ = [*_NAMES, *_PARTS]


def __getattr__(name: str) -> Any:
    if name in _NAMES:
        return getattr(import_module(_NAMES[name]), name)
    if name in _PARTS:
        return import_module(f"lab.{name}")
    raise AttributeError(f"module 'lab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
