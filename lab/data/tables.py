"""Tables as domains: finding the label and id columns, and turning the others into vectors by name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lab.config import Column, Config
from lab.data.domain import Domain, Split, encode_labels, some_of
from lab.data.problem import check_units
from lab.data.sheets import as_categories, as_numbers, as_text, column_key, read_table
from lab.errors import DataError, unknown

LEVEL_LIMIT = 100  # the commonest values of a categorical column each get a feature
CLIP = 10  # standard deviations
_LABELS = ("label", "labels", "class", "class_name", "class_label", "target")
_IDS = ("id", "index", "idx", "uid", "uuid", "row", "file", "filename", "file_name", "path", "sample", "name")


def _find(frame: pd.DataFrame, name: str) -> str | None:
    return next((column for column in frame.columns if column_key(column) == column_key(name)), None)


def _label_column(source: pd.DataFrame, target: pd.DataFrame, given: str | None) -> str:
    if given:
        if not (found := _find(source, given)):
            raise unknown("label column", given, source.columns[:200])
        return found
    in_target = set(map(column_key, target.columns))
    only_in_source = [name for name in source.columns if column_key(name) not in in_target and not _named_like_id(name)]
    # A name settles it, unless the name could as well be a feature's and another column looks like the label.
    named = [name for name in source.columns if column_key(name) in _LABELS]
    sure = [name for name in named if column_key(name) != "target" or len(only_in_source) != 1]
    lacking = [name for name in only_in_source if name in named or not named]
    for candidates in (sure, lacking):
        if len(candidates) == 1:
            return str(candidates[0])
    raise DataError(f"Which column holds the labels? Give --label-column, one of: {some_of(list(source.columns))}.")


def _named_like_id(name: str) -> bool:
    key = column_key(name)
    return (
        key in _IDS
        or key.endswith("_id")
        or key.startswith(("unnamed:", "id_"))
        or bool(re.search(r"[a-z](Id|ID)$", name))
    )


def _is_id(name: str, column: pd.Series) -> bool:
    """Whether a column names rows: by its name, or as distinct whole numbers that look like serial numbers."""
    if _named_like_id(name):
        return True
    if len(column) < 20 or not pd.api.types.is_numeric_dtype(column) or column.isna().any():
        return False
    values = column.to_numpy(dtype=np.float64)
    if (values != np.round(values)).any() or not column.is_unique:
        return False
    numbered = bool(re.search(r"(id|no|nr|num|number|code|key)\.?$", column_key(name)))
    return bool(numbered or column.is_monotonic_increasing or np.ptp(values) < 2 * len(values))


def _describe(name: str, column: pd.Series, mark: str) -> Column | None:
    """How to encode a column, or None if it is empty or free text."""
    values, other = as_numbers(column, mark)
    present = ~np.isnan(values)
    if present.sum() > other.sum():
        mean, std = float(values[present].mean()), float(values[present].std())
        return Column(name=name, mean=mean, scale=std or 1.0, gaps=not (present | other).all())
    counts = as_categories(column)[other | present].value_counts()
    if counts.empty or len(counts) > max(10, counts.sum() / 2):
        return None
    return Column(name=name, levels=tuple(sorted(counts.sort_index().nlargest(LEVEL_LIMIT).index)))


def _numbers(frame: pd.DataFrame, columns: Sequence[Column], name: str) -> np.ndarray:
    """The numeric ``columns`` of ``frame``, matched by name, with NaN for gaps."""
    own = {column_key(column): column for column in frame.columns}
    if absent := [column.name for column in columns if column_key(column.name) not in own]:
        raise DataError(f"{name} lacks columns that the source has: {some_of(absent)}. Columns match by name.")
    wanted = frame[[own[column_key(column.name)] for column in columns if not column.levels]]
    plain = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in wanted.dtypes], dtype=bool)
    numbers = np.empty(wanted.shape)
    numbers[:, plain] = wanted.loc[:, plain].to_numpy(dtype=np.float64, na_value=np.nan)
    for place in np.flatnonzero(~plain):
        cells = wanted.iloc[:, place]
        numbers[:, place], other = as_numbers(cells, frame.attrs.get("decimal", "."))
        if other.any():
            raise DataError(
                f"The column '{cells.name}' of {name} holds numbers, but also '{cells[other].iloc[0]}'. "
                "Correct that cell, or leave it empty."
            )
    return np.where(np.isfinite(numbers), numbers, np.nan)


def encode(frame: pd.DataFrame, columns: Sequence[Column], name: str) -> np.ndarray:
    """Vectors of standardised numbers, then marks for their gaps, then one feature for each known category."""
    numeric = [column for column in columns if not column.levels]
    numbers = _numbers(frame, columns, name)
    scaled = (numbers - [column.mean for column in numeric]) / [column.scale for column in numeric]
    parts = [np.nan_to_num(scaled).clip(-CLIP, CLIP), np.isnan(numbers[:, [column.gaps for column in numeric]])]
    for column in columns:
        if column.levels:
            cells = as_categories(frame[_find(frame, column.name)]).to_numpy(dtype=object)
            parts.append(cells[:, None] == np.array(column.levels, dtype=object))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def decode(x: np.ndarray, columns: Sequence[Column]) -> pd.DataFrame:
    """The reverse of ``encode``, as text for a person to read."""
    numeric, features = [column for column in columns if not column.levels], iter(x.T.astype(np.float64))
    cells = {c.name: np.char.mod("%.6g", (next(features) * c.scale + c.mean).round(4) + 0.0) for c in numeric}
    cells |= {column.name: np.where(next(features), "", cells[column.name]) for column in numeric if column.gaps}
    for column in columns:
        if column.levels:
            cells[column.name] = np.select([next(features) > 0 for _ in column.levels], column.levels, "")
    return pd.DataFrame(cells)


def id_column(frame: pd.DataFrame, given: str | None) -> str | None:
    """The column that names the rows, if there is one."""
    if given:
        return _find(frame, given)
    named = sorted(filter(_named_like_id, frame.columns), key=lambda name: column_key(name) != "id")
    return next((name for name in named if frame[name].notna().any()), None)


def as_written(*names: str | None) -> Callable[[str], bool]:
    """Which columns to read as text, so that 007 keeps its zeros: ids, labels, and those in ``names``."""
    keys = {*_LABELS, *(column_key(name) for name in names if name)}
    return lambda name: column_key(name) in keys or _named_like_id(name)


def check_table_units(frame: pd.DataFrame, columns: Sequence[Column], name: str) -> None:
    """Refuse a table whose numbers are in other units than the source's."""
    numeric = [column for column in columns if not column.levels]
    check_units(np.hypot([c.mean for c in numeric], [c.scale for c in numeric]), _numbers(frame, columns, name))


def table_domains(paths: Sequence[Path], config: Config) -> tuple[list[Domain], tuple[Column, ...]]:
    """Read the sources and, last, the target. The encoding is fitted on the sources alone."""
    frames = [read_table(paths[0], as_written(config.id_column, config.label_column))]
    text = as_written(config.id_column, config.label_column, *frames[0].select_dtypes(exclude="number").columns)
    frames += [read_table(path, text) for path in paths[1:]]
    first, label = frames[0], _label_column(frames[0], frames[-1], config.label_column)
    if config.id_column and not any(_find(frame, config.id_column) for frame in frames):
        raise unknown("id column", config.id_column, first.columns[:200])
    given_id = config.id_column and _find(first, config.id_column)
    rest = [name for name in first.columns if name != label and first[name].notna().any()]
    ids = [name for name in rest if name == given_id or _is_id(name, first[name])]
    described = {
        name: _describe(name, first[name], first.attrs.get("decimal", ".")) for name in rest if name not in ids
    }
    # Text that the target lacks is a remark. A number that it lacks is more likely misnamed, and is refused below.
    described |= {name: None for name, c in described.items() if c and c.levels and not _find(frames[-1], name)}
    columns = tuple(sorted(filter(None, described.values()), key=lambda column: column_key(column.name)))
    if not columns:
        raise DataError(f"{paths[0]} has no column to learn from, apart from its label and ids.")
    check_table_units(frames[-1], columns, str(paths[-1]))

    notes = [f"Labels are read from the column '{label}'."]
    notes += [f"Taken for ids, and not used as features: {some_of(ids)}."] if ids else []
    if unused := [name for name, column in described.items() if not column]:
        notes.append(f"Free text or absent from the target, and not used as features: {some_of(unused)}.")
    domains = [
        _domain(path, frame, columns, label, config.id_column, is_source=path is not paths[-1])
        for path, frame in zip(paths, frames, strict=True)
    ]
    return [replace(domains[0], notes=(*notes, *domains[0].notes)), *domains[1:]], columns


def _domain(
    path: Path, frame: pd.DataFrame, columns: Sequence[Column], label: str, given_id: str | None, is_source: bool
) -> Domain:
    x, name, found = encode(frame, columns, str(path)), id_column(frame, given_id), _find(frame, label)
    split = Split(x, None, as_text(frame[name]).to_numpy(dtype=object) if name else None)
    labels = as_text(frame[found]).to_numpy(dtype=str) if found else np.full(len(x), "")
    known, notes = ~np.isin(labels, ("", "?")), []
    classes: tuple[str, ...] = ()
    if known.all() or (is_source and known.any()):
        classes, y = encode_labels(labels[known])
        split = replace(split.take(np.flatnonzero(known)), y=y)
        if is_source and len(classes) > max(50, len(y) / 2):
            raise DataError(f"'{label}' in {path} has {len(classes)} values in {len(y)} rows. Is it the label column?")
    if known.any() and not known.all():
        outcome = "they are left out" if is_source else "it is read as unlabelled"
        notes.append(f"{(~known).sum()} rows of {path.name} have no label, so {outcome}.")
    return Domain(path.stem, "table", classes, split, split, notes=tuple(notes))
