"""New inputs for a trained model, in the forms that people have them, a chunk at a time."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lab.config import Preprocessing
from lab.data.depth import kind_of_values, windowed
from lab.data.domain import Split, as_objects, some_of
from lab.data.images import SUFFIXES, as_pixels, image_pixels, open_image
from lab.data.problem import check_units
from lab.data.readers.archives import unpacked
from lab.data.readers.arrays import array_domain, as_vectors, one_channel
from lab.data.readers.datasets import is_dataset, read_dataset
from lab.data.readers.files import as_array, is_table, read_domain
from lab.data.readers.folders import list_files
from lab.data.readers.formats import ARRAYS, Reading
from lab.data.readers.survey import as_trained, relative
from lab.errors import DataError, DataWarning
from lab.store.paths import user_path

CHUNK = 2048


def read_inputs(inputs: Any, preprocessing: Preprocessing) -> Iterator[Split]:
    """Chunks of ``inputs``, each input named by its path, its id or its position."""
    if isinstance(inputs, str | Path) and not (inputs := user_path(inputs)).exists():
        raise DataError(f"{inputs} does not exist. Check the path.")
    if is_dataset(inputs):
        inputs = read_dataset(inputs, "input")[0]
    count = 0
    splits: Iterable[Split] = [inputs]
    if not isinstance(inputs, Split):
        splits = _tables(inputs, preprocessing) if preprocessing.columns else [_whole(inputs, preprocessing)]
    for split in splits:
        if split.names is None:
            split = replace(split, names=np.arange(count, count + len(split)))
        count += len(split)
        for start in range(0, len(split), CHUNK):
            yield split.take(slice(start, start + CHUNK))
    if not count:
        raise DataError("There are no inputs to predict on.")


def _tables(inputs: Any, preprocessing: Preprocessing) -> Iterator[Split]:
    """A frame keeps every row. So does a file without ids, so that the answers can be pasted beside it."""
    from lab.data.readers.labels import as_written, row_names
    from lab.data.readers.sheets import read_chunks, tidy
    from lab.data.readers.tables import named_rows, silent_columns

    columns, count = preprocessing.columns, 0
    if isinstance(inputs, Path) and is_table(inputs):
        text = as_written(*preprocessing.ids, *(column.name for column in columns if column.levels))
        frames, name = read_chunks(inputs, text), str(inputs)
    elif hasattr(inputs, "columns"):
        frames, name = iter([tidy(inputs, "The data frame")]), "the data frame"
    else:
        raise DataError("This run was trained on a table. Give a table file or a data frame with the same columns.")
    silent: list[str] = []
    for frame in filter(len, frames):
        if not count:
            ids = row_names(frame, preprocessing.ids, [column.name for column in columns])
            silent = silent_columns(frame, columns, name)
        elif silent:
            silent = silent_columns(frame, [column for column in columns if column.name in silent], name)
        split = replace(named_rows(frame, preprocessing, name, ids), blank=frame.isna().all(axis=1).to_numpy())
        blank = np.setdiff1d(np.arange(count, count := frame.index[-1] + 1), frame.index).tolist()
        yield split if ids else split.with_blanks(dict(zip(blank, blank, strict=True)))
    if silent:
        note = f"The model relies on these, but in {name} they are empty or all new: {some_of(silent)}."
        warnings.warn(note, DataWarning, stacklevel=2)


def _whole(inputs: Any, preprocessing: Preprocessing) -> Split:
    split = _from_path(inputs, preprocessing) if isinstance(inputs, Path) else _from_memory(inputs, preprocessing)
    if preprocessing.features and split.x.shape[1:] != (preprocessing.features,):
        raise DataError(
            f"This run takes rows of {preprocessing.features} numbers, and the input has shape {split.x.shape}."
        )
    if preprocessing.features and preprocessing.standardise:
        check_units(np.hypot(preprocessing.mean, preprocessing.std), split.x)
    if not preprocessing.features and split.x.ndim == 2:
        raise DataError("This run takes images, and the input holds rows of numbers.")
    return split


def _from_path(path: Path, preprocessing: Preprocessing) -> Split:
    if path.suffix.lower() in ARRAYS and path.is_file():
        return array_domain(path, preprocessing.bits, preprocessing.reader > 1).test
    if preprocessing.features:
        raise DataError(f"This run takes rows of {preprocessing.features} numbers. Give an array, or an .npy file.")
    if path.suffix.lower() in SUFFIXES and path.is_file():
        images = names = [str(path)]
    elif is_table(path):
        from lab.data.readers.listings import read_listing

        names = relative(images := read_listing(path)[0], path.parent)
    elif path.is_dir() or path.suffix.lower() == ".zip":
        images, others = list_files(folder := path if path.is_dir() else unpacked(path))
        if others:
            warnings.warn(f"Not images, and left out: {some_of(others)}.", DataWarning, stacklevel=2)
        names = relative(images, folder)
    else:
        return read_domain(path, Reading()).test
    return Split(as_objects([as_trained(image, preprocessing) for image in images]), None, as_objects(names))


def _from_memory(inputs: Any, preprocessing: Preprocessing) -> Split:
    if preprocessing.features:
        if (array := one_channel(np.atleast_2d(as_array(inputs)))).dtype.kind not in "buif":
            raise DataError("This run takes rows of numbers.")
        return Split(as_vectors(array, "The input"))
    if hasattr(inputs, "columns"):
        raise DataError("This run takes images. Give the data frame's column of paths, or a table file of them.")
    if isinstance(inputs, Image.Image):
        inputs = [inputs]
    if hasattr(inputs, "detach") or (isinstance(inputs, np.ndarray) and inputs.dtype.kind in "buif"):
        array = as_array(inputs)
        single = array.ndim == 2 or (
            array.ndim == 3 and (array.shape[-1] in (1, 3, 4) or len(array) == preprocessing.channels)
        )
        return Split(_pixels(array[None] if single else array, preprocessing))
    names = [str(item) if isinstance(item, str | Path) else row for row, item in enumerate(inputs)]
    return Split(as_objects([_image(item, preprocessing) for item in inputs]), None, as_objects(names))


def _image(item: Any, preprocessing: Preprocessing) -> str | np.ndarray:
    if isinstance(item, str | Path):
        return as_trained(str(item), preprocessing)
    robust = preprocessing.reader > 1
    if isinstance(item, Image.Image):
        item = image_pixels(item) if robust and item.mode[0] in "IF" else np.asarray(open_image(item).convert("RGB"))
        if item.dtype == np.uint8:
            return item
    return _pixels(as_array(item)[None], preprocessing)[0]  # type: ignore[no-any-return]


def _pixels(images: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """A stack of images as uint8. Deep ones get the window or the depth that the target had."""
    if images.dtype != np.uint8 and kind_of_values(images) in preprocessing.windows:
        images = np.stack([windowed(image, preprocessing.windows) for image in images])
    return as_pixels(images, "The input", preprocessing.bits, preprocessing.reader > 1)
