"""Arrays as a domain: an ``.npz`` file with ``x_train`` and, optionally, ``y_train``, ``x_test`` and ``y_test``."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from lab.data.depth import bits_of
from lab.data.domain import SMALL_SIZE, Domain, Kind, Split, encode_labels, label_type_of, with_labels
from lab.data.images import as_pixels
from lab.errors import DataError

BYTE_LIMIT = 16 * 2**30


def as_vectors(array: np.ndarray, name: str) -> np.ndarray:
    """Return (N, D) numbers as float32."""
    if not np.isfinite(vectors := array.astype(np.float32)).all():
        raise DataError(f"{name} holds values that are not finite. Fill them in, or give a table, which may have gaps.")
    return vectors


def single_labels(labels: np.ndarray, name: str) -> np.ndarray:
    """One label an input, from a column of them or from one-hot rows."""
    if labels.ndim != 2 or labels.shape[1] == 1:
        return labels.reshape(-1)
    if not np.isin(labels, (0, 1)).all() or (labels.sum(axis=1) != 1).any():
        raise DataError(f"{name} are rows that are not one-hot. Give each input exactly one class.")
    return labels.argmax(axis=1)  # type: ignore[no-any-return]


def _label_names(labels: np.ndarray, count: int, name: str) -> np.ndarray:
    if labels.ndim not in (1, 2) or len(labels) != count:
        raise DataError(f"{name} has shape {labels.shape}, but there are {count} inputs. Give one label each.")
    if (labels := single_labels(labels, f"The labels {name}")).dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == np.round(labels))).all():
            raise DataError(f"{name} holds numbers that are not whole. Give class numbers or class names.")
        labels = labels.astype(np.int64)
    return labels.astype(str)


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        size, single = path.stat().st_size, path.suffix.lower() == ".npy"
        if not single:
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
        if size > BYTE_LIMIT:
            raise DataError(f"{path} holds more than {BYTE_LIMIT // 2**30} GiB. Give image files, which stream.")
        if single:
            return {"x": np.load(path, allow_pickle=False)}
        with np.load(path, allow_pickle=False) as arrays:
            return {key.lower() if len(arrays) > 1 else "x": arrays[key] for key in arrays.files}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"Cannot read {path} ({error}). Save plain arrays with numpy.savez.") from None


def one_channel(array: np.ndarray) -> np.ndarray:
    """Signals of one channel, (N, T, 1) or (N, 1, T), as the vectors that they are. Other arrays pass through."""
    return array.reshape(len(array), -1) if array.ndim == 3 and 1 in array.shape[1:] else array


def array_domain(path: Path, bits: int | None = None, robust: bool = True) -> Domain:
    """Read an ``.npz`` file, as ``domain_of_arrays`` describes, or an ``.npy`` file of unlabelled inputs."""
    return domain_of_arrays(_read(path), path, bits, robust)


def domain_of_arrays(arrays: dict[str, np.ndarray], path: Path, bits: int | None = None, robust: bool = True) -> Domain:
    """Images or vectors, which messages call ``path``. Without ``x_test``, the training inputs are tested too.

    Unless ``bits`` is given, all uint16 images get the depth of the brightest, so that a dark one stays dark.
    """
    endings = [ending for ending in ("_train", "_test") if f"x{ending}" in arrays] or [""]
    if f"x{endings[0]}" not in arrays:
        raise DataError(f"{path} holds {', '.join(arrays) or 'nothing'}. It needs x_train, and y_train as labels.")
    deep = [x for ending in endings if (x := arrays[f"x{ending}"]).dtype == np.uint16 and x.ndim > 2]
    bits = bits or max((bits_of(x, robust) for x in deep), default=8)
    inputs, names = [], []
    for ending in endings:
        x, y, where = one_channel(arrays[f"x{ending}"]), arrays.get(f"y{ending}"), f"{ending} in {path}"
        if x.dtype.kind not in "buif":
            raise DataError(f"x{where} does not hold numbers.")
        inputs.append(as_vectors(x, f"x{where}") if x.ndim == 2 else as_pixels(x, f"x{where}", bits, robust))
        names.append(None if y is None else _label_names(y, len(x), f"y{where}"))
    if inputs[0].ndim != inputs[-1].ndim or (inputs[0].ndim == 2 and inputs[0].shape[1] != inputs[-1].shape[1]):
        raise DataError(f"x_train and x_test in {path} differ in shape: {inputs[0].shape} and {inputs[-1].shape}.")

    classes, labels = encode_labels(np.concatenate([np.array([], str), *(n for n in names if n is not None)]))
    ends = (labels[: len(inputs[0])], labels[len(labels) - len(inputs[-1]) :])
    splits = [Split(x, None if given is None else y) for x, given, y in zip(inputs, names, ends, strict=False)]
    first, *rest = inputs[0].shape[1:]
    kind: Kind
    if rest:
        kind = "small-images" if min(first, rest[0]) <= SMALL_SIZE else "photos"
    else:
        kind = "points" if first == 2 else "table"
    domain = Domain(path.stem, kind, classes, splits[0], splits[-1], grey=rest[-1:] == [1], bits=bits)
    if "" in classes and len(splits) == 1:
        return with_labels(domain.unlabelled(), np.array(classes)[labels], is_source=False)
    written = np.asarray(arrays.get(f"y{endings[0]}", "")).dtype.kind in "US"
    return domain if written else replace(domain, label_type=label_type_of(classes))
