"""Which of a table's columns hold its labels, and which name its rows. Neither kind may become a feature."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from lab.data.domain import some_of
from lab.data.readers.sheets import as_categories, as_text, column_key
from lab.errors import DataError, unknown

_LABELS = ("label", "labels", "class", "class_name", "class_label", "target")
_ALSO_FEATURES = ("class", "target")  # as in a ticket's class, or a sales target
_IDS = ("id", "index", "idx", "uid", "uuid", "row", "file", "filename", "file_name", "path", "sample", "name")


def find(frame: pd.DataFrame, name: str) -> str | None:
    """The column of that name, however ``frame`` spells it."""
    return next((column for column in frame.columns if column_key(column) == column_key(name)), None)


def label_column(source: pd.DataFrame, target: pd.DataFrame, given: str | None) -> str:
    """The source's column of labels, if it is given or obvious."""
    if given:
        if not (found := find(source, given)):
            raise unknown("label column", given, source.columns[:200])
        return found
    in_target = set(map(column_key, target.columns))
    only_in_source = [name for name in source.columns if column_key(name) not in in_target and not _named_like_id(name)]
    # A name settles it, unless the name could as well be a feature's and another column looks like the label.
    named = [name for name in source.columns if column_key(name) in _LABELS]
    rival = len(only_in_source) == 1 and 1 < source[only_in_source[0]].nunique() <= len(source) / 2
    sure = [name for name in named if column_key(name) not in _ALSO_FEATURES or not rival]
    lacking = [name for name in only_in_source if name in named or not named]
    for candidates in (sure, lacking):
        if len(candidates) == 1:
            return str(candidates[0])
    raise DataError(f"Which column holds the labels? Give --label-column, one of: {some_of(list(source.columns))}.")


def label_twins(frame: pd.DataFrame, label: str) -> dict[str, bool]:
    """The other columns whose values pair off with the labels, and for each whether it is surely the label again.

    It is if it has the same values, or a name such as ``label_name``. Any other may be an honest, perfect feature.
    """
    known = frame[frame[label].notna()]
    labels, twins = as_categories(known[label]), {}
    classes = labels.nunique()
    for name in known.columns[known.head(2 * classes + 100).nunique() <= 2 * classes].drop(label, errors="ignore"):
        values = as_categories(known[name])
        if 1 < values.nunique() == classes == len(set(zip(values, labels, strict=True))) and len(known) >= 2 * classes:
            words = {"label", "class", "target", column_key(label)}
            twins[name] = values.equals(labels) or bool(words & set(column_key(name).split("_")))
    return twins


def labels_in(column: pd.Series) -> np.ndarray:
    """A column's labels, each in its commonest spelling, or empty. ``NA`` is a class only among other such codes."""
    text = as_text(column)
    gaps = text.str.casefold().isin(("", "?", "na", "n/a", "#n/a", "nan", "null"))
    if text[~gaps].str.fullmatch("[A-Z]{2}").all():
        gaps &= text != "NA"
    spellings = text.value_counts().index.to_series()
    commonest = spellings.groupby(as_categories(spellings).to_numpy()).transform("first")
    return np.asarray(text.map(commonest).mask(gaps, ""), dtype=str)


def _named_like_id(name: str) -> bool:
    key = column_key(name)
    affixed = key.endswith("_id") or key.startswith(("unnamed:", "id_")) or re.search(r"[a-z](Id|ID)$", name)
    return key in _IDS or bool(affixed)


def is_id(name: str, column: pd.Series) -> bool:
    """Whether a column names rows: by its name, as distinct words, or as distinct numbers that look like serials."""
    if _named_like_id(name):
        return True
    if len(column) < 20 or not column.is_unique or column.isna().any():
        return False
    if not pd.api.types.is_numeric_dtype(column):
        return bool(column.astype(str).str.fullmatch(r"[^\W\d][\w.-]*").all())
    values = column.to_numpy(dtype=np.float64)
    numbered = re.search(r"(id|no|nr|num|number|code|key)\.?$", column_key(name))
    serial = numbered or column.is_monotonic_increasing or np.ptp(values) < 2 * len(values)
    return bool(serial and (values == np.round(values)).all())


def ranked_ids(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of ``names`` that tell the rows apart, best first. A column called ``id`` always counts."""
    useful = [name for name in names if column_key(name) == "id" or frame[name].dropna().is_unique]
    return sorted(useful, key=lambda name: (column_key(name) != "id", column_key(name).startswith("unnamed:")))


def row_names(frame: pd.DataFrame, ids: Sequence[str]) -> str | None:
    """The column that names the rows: the first of ``ids`` that ``frame`` has, or else one that is named like an id."""
    found = (*(find(frame, name) for name in ids), *ranked_ids(frame, list(filter(_named_like_id, frame.columns))))
    return next((name for name in found if name and frame[name].notna().any()), None)


def as_written(*names: str | None) -> Callable[[str], bool]:
    """Which columns to read as text, so that 007 keeps its zeros: ids, labels, and those in ``names``."""
    keys = {*_LABELS, *(column_key(name) for name in names if name)}
    return lambda name: column_key(name) in keys or _named_like_id(name)
