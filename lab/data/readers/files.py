"""A user's data as a domain: which reader a path goes to, and a path for data that is given in memory."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lab.data.depth import bits_of
from lab.data.domain import Domain
from lab.data.images import as_pixels, open_image
from lab.data.readers.archives import unpacked
from lab.data.readers.arrays import array_domain, single_labels
from lab.data.readers.datasets import is_dataset, read_dataset
from lab.data.readers.folders import folder_domain
from lab.data.readers.formats import ARRAYS, TABLES, Reading
from lab.data.readers.text import ending
from lab.errors import DataError
from lab.store.files import replacing
from lab.store.paths import home


def is_table(path: Path) -> bool:
    """Whether ``path`` is a file of rows and columns, whatever they hold."""
    return path.is_file() and ending(path) in TABLES


def are_tables(domains: Sequence[str]) -> bool:
    """Whether a problem's domains are tables of features, which ``tables`` reads together, and not lists of images."""
    paths = list(map(Path, domains))
    if not all(map(is_table, paths)):
        return False
    from lab.data.readers.listings import lists_images

    return not lists_images(paths[0])


def read_domain(path: Path, reading: Reading) -> Domain:
    """Read a folder of images, a zip of one, a list or a table of images, or an array file."""
    suffix = path.suffix.lower()
    if is_table(path):
        from lab.data.readers.listings import listing_domain

        return listing_domain(path, reading)
    if path.is_dir() or suffix == ".zip":
        return folder_domain(path if path.is_dir() else unpacked(path), path.name, reading)
    if suffix in ARRAYS:
        return array_domain(path, robust=reading.reader > 1)
    raise DataError(
        f"Cannot read {path}. Give a folder or a zip of images, or a file with one of these endings: "
        f"{' '.join([*TABLES, *ARRAYS])}."
    )


def keep(content: bytes, name: str) -> Path:
    """Save ``content`` in the home folder, so that a run made from it can be resumed and inspected."""
    path = home() / "inputs" / hashlib.sha256(content).hexdigest()[:16] / name
    if not path.exists() or path.read_bytes() != content:
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    return path


def as_array(values: Any) -> np.ndarray:
    """A tensor, a series or a list as a NumPy array that needs no pickling."""
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise DataError("These inputs differ in shape. Stack them in one array, or save them as files.") from None
    return array.astype(str) if array.dtype == object and array.ndim == 1 else array


def _labels(values: Any, count: int, name: str) -> np.ndarray:
    import pandas as pd

    if len(labels := as_array(values)) != count:
        raise DataError(f"The {name} has {count} inputs and {len(labels)} labels. Give one label each.")
    if labels.ndim == 2:
        labels = single_labels(labels, f"The {name}'s labels")
        return as_array(values.columns)[labels] if hasattr(values, "columns") and values.shape[1] > 1 else labels
    if hasattr(values, "detach") or not (gaps := pd.isna(np.asarray(values, dtype=object))).any():
        return as_array(pd.Series(values).astype(object).infer_objects()) if labels.dtype.kind == "U" else labels
    if name != "target":
        raise DataError(f"{gaps.sum()} of the {name}'s labels are missing. Leave those inputs out.")
    from lab.data.readers.cells import labels_in

    return labels_in(pd.Series(values))


def _saved_images(images: list[np.ndarray], labels: Any, name: str) -> Path:
    """Images of different sizes as files, with a list that keeps their order."""
    lines, bits = [], max((bits_of(image[None]) for image in images if image.dtype == np.uint16), default=8)
    for image, label in zip(images, [""] * len(images) if labels is None else labels, strict=True):
        open_image(as_pixels(image[None], f"The {name}", bits)[0]).save(
            content := io.BytesIO(), "PNG", compress_level=1
        )
        lines.append(f"../{keep(content.getvalue(), 'image.png').parent.name}/image.png {label}\n")
    return keep("".join(lines).encode(), f"{name}.txt")


def saved(data: Any, name: str) -> Path:
    """A file for a torch ``Dataset``, an array, a data frame, or a pair of inputs and labels."""
    x, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    if is_dataset(x):
        x, own = read_dataset(x, name)
        y = own if y is None else y
        if x[0].ndim > 1 and len({item.shape for item in x}) > 1:
            return _saved_images(x, y, name)
    x, content = x.toarray() if hasattr(x, "toarray") else x, io.BytesIO()
    if y is not None:
        y = _labels(y, len(x), name)
    if hasattr(x, "columns"):
        from lab.data.readers.sheets import write_parquet

        write_parquet(x, y, content, f"The {name}")
        return keep(content.getvalue(), f"{name}.parquet")
    if (x := as_array(x)).dtype.kind not in "buif" or x.ndim < 2:
        raise DataError(f"The {name} should be a name, a path, an array, a data frame or a torch Dataset.")
    np.savez(content, x_train=x, **({} if y is None else {"y_train": y}))  # type: ignore[arg-type]
    return keep(content.getvalue(), f"{name}.npz")
