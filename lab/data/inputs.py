"""New inputs for a trained model, in the forms that people have them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lab.config import Preprocessing
from lab.data.domain import as_objects
from lab.data.images import as_pixels, open_image
from lab.data.readers import as_vectors, image_files, read_domain
from lab.errors import DataError


def read_inputs(inputs: Any, form: Preprocessing) -> tuple[Sequence[Any], np.ndarray]:
    """Return a name for each input (its path or its position), and the inputs as a ``Split`` holds them."""
    if isinstance(inputs, str | Path):
        path = Path(inputs).expanduser()
        if not path.exists():
            raise DataError(f"{path} does not exist. Check the path.")
        if path.suffix.lower() == ".npz":
            return read_inputs(read_domain(path).test.x, form)
        inputs = image_files(path) if path.is_dir() else [path]
    elif isinstance(inputs, Image.Image):
        inputs = [inputs]
    elif hasattr(inputs, "detach"):
        inputs = inputs.detach().cpu().numpy()
    if len(inputs) == 0:
        raise DataError("There are no inputs to predict on.")
    if form.features:
        return range(len(inputs := _vectors(inputs, form.features))), inputs
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "buif":
        single = inputs.ndim == 2 or (inputs.ndim == 3 and inputs.shape[-1] in (1, 3, 4))
        pixels = as_pixels(inputs[None] if single else inputs, "The input")
        return range(len(pixels)), pixels
    names = [str(item) if isinstance(item, str | Path) else row for row, item in enumerate(inputs)]
    return names, as_objects([_image(item) for item in inputs])


def _vectors(inputs: Any, length: int) -> np.ndarray:
    array = np.atleast_2d(np.asarray(inputs))
    if array.dtype.kind not in "buif" or array.shape[1:] != (length,):
        raise DataError(f"This run takes rows of {length} numbers, not {array.dtype} of shape {array.shape}.")
    return as_vectors(array, "The input")


def _image(item: Any) -> str | np.ndarray:
    if isinstance(item, str | Path):
        return str(item)
    if isinstance(item, Image.Image):
        item = open_image(item).convert("RGB")
    image: np.ndarray = as_pixels(np.asarray(item)[None], "An input")[0]
    return image
