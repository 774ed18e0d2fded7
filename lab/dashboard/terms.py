"""What the pages call the settings, and messages put into those words."""

import os
import re
from pathlib import Path

from lab.errors import in_terms
from lab.store.paths import cache_root, home

LABELS = {
    "labels": "Split of classes",
    "universal": "The target may hold new classes",
    "entropy_threshold": "Threshold for unknown",
    "label_column": "Label column",
    "id_column": "Id column",
    "dropout_f": "Dropout in F",
    "dropout_c": "Dropout in C",
    "weights": "Weights file",
    "frozen": "Freeze the backbone",
    "resize": "Size before the crop",
    "standardise": "Standardise each image",
    "augment": "Augmentation",
    "pretrain_steps": "Pre-training steps",
    "adapt_steps": "Adapting steps",
    "optimizer": "Optimiser",
    "lr": "Learning rate",
    "adapt_lr": "Rate while adapting",
    "backbone_lr_scale": "Backbone's rate factor",
    "metric": "Accuracy averaged as",
    "evaluations": "Points on the curve",
    "checkpoint_seconds": "Seconds between saves",
    "passes": "Passes M",
    "weight": "Loss weight",
}


def label(name: str) -> str:
    """What a form calls a setting."""
    return LABELS.get(name, name.replace("_", " ").capitalize())


def kept_in(folder: Path) -> str:
    """A pattern for the place below ``folder`` where the lab keeps a copy, whose name means nothing to the user."""
    return rf"{re.escape(str(folder) + os.sep)}\w+{re.escape(os.sep)}"


def uploads() -> str:
    """A pattern for the folder of an upload."""
    return kept_in(home() / "inputs")


def in_page_terms(message: object) -> str:
    """A message with fields named in place of flags and keys, and uploads by their own names."""
    text = re.sub(f"{uploads()}|{kept_in(cache_root() / 'archives')}", "", str(message))
    text = in_terms(re.sub(rf"`({'|'.join(LABELS)})`", lambda found: _field(found[1]), text), "dashboard")
    text = re.sub(r" [^.]*`uda-lab [^`]*` lists [^.]*\.", "", text)
    text = re.sub(r"--set (\w+)(=[^\s.,]+)?|(?<!\S)--([a-z][a-z-]+)", lambda found: _field(found[1] or found[3]), text)
    keys = "|".join(name for name in LABELS if "_" in name or name == "lr")
    return re.sub(rf"(?<![\w/\\'.-])({keys})(?![\w/\\'-]|\.\w)", lambda found: _field(found[1]), text)


def _field(name: str) -> str:
    return f"“{label(name.replace('-', '_'))}”"
