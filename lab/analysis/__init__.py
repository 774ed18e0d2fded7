"""Numbers only: boundaries, embeddings, Grad-CAM and diagnostics. Each module is imported when it is first named."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_") or not find_spec(f"lab.analysis.{name}"):
        raise AttributeError(f"module 'lab.analysis' has no attribute {name!r}")
    return import_module(f"lab.analysis.{name}")
