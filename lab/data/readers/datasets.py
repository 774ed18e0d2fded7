"""A torch ``Dataset`` as plain inputs and labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from lab.data.images import image_pixels
from lab.errors import DataError


def is_dataset(data: Any) -> bool:
    """Whether ``data`` is a torch ``Dataset``. Asking loads no torch."""
    return any(base.__module__ == "torch.utils.data.dataset" for base in type(data).__mro__)


def _unwrapped(dataset: Any) -> Any:
    return _unwrapped(dataset.dataset) if hasattr(dataset, "dataset") else dataset  # as in a Subset


def _normalisations(transform: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The mean and the standard deviation of each of torchvision's ``Normalize`` steps, last first."""
    for step in reversed(getattr(transform, "transforms", ())):
        yield from _normalisations(step)
    if hasattr(transform, "mean") and hasattr(transform, "std"):
        yield np.float32(transform.mean).reshape(-1, 1, 1), np.float32(transform.std).reshape(-1, 1, 1)


def read_dataset(dataset: Any, name: str) -> tuple[list[np.ndarray], list[Any] | None]:
    """The inputs and the labels, if any, of a ``Dataset`` whose items are ``x``, ``(x,)`` or ``(x, label)``.

    The lab normalises images itself, so torchvision's ``Normalize`` is undone. An ``ImageFolder`` numbers only the
    classes that it holds, so its labels become its folders' names.
    """
    base, inputs, labels = _unwrapped(dataset), [], []
    normalisations = list(_normalisations(getattr(base, "transform", None)))
    indexed = hasattr(dataset, "__len__") and not hasattr(dataset, "__iter__")
    for item in map(dataset.__getitem__, range(len(dataset))) if indexed else dataset:
        x, *rest = item if isinstance(item, tuple | list) else (item,)
        if len(rest) > 1 or isinstance(x, dict):
            raise DataError(f"Each item of the {name}'s Dataset should be an input, or a pair of input and label.")
        x = image_pixels(x) if isinstance(x, Image.Image) else np.asarray(x)
        for mean, std in normalisations:
            x = (x * std + mean).round(5).clip(min=0)
        inputs.append(x)
        labels += [np.asarray(label).tolist() for label in rest]
    if not inputs:
        raise DataError(f"The {name}'s Dataset is empty.")
    if hasattr(base, "find_classes") and not base.target_transform:
        labels = [base.classes[label] for label in labels]
    return inputs, labels or None
