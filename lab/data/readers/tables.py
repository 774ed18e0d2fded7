"""Tables as domains: their columns become vectors, matched by name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lab.config import Column, Config, Preprocessing
from lab.data.domain import Domain, Split, encode_labels, some_of
from lab.data.problem import SCALE_LIMIT, check_units
from lab.data.readers.roles import as_written, find, is_id, label_column, label_twins, labels_in, ranked_ids, row_names
from lab.data.readers.sheets import as_categories, as_numbers, as_text, column_key, read_table
from lab.errors import DataError, unknown

LEVEL_LIMIT = 100  # the commonest values of a categorical column each get a feature
CLIP = 10  # standard deviations


def _describe(name: str, column: pd.Series, mark: str) -> Column | None:
    """How to encode a column, or None if it is empty or free text."""
    values, other = as_numbers(column, mark)
    present = ~np.isnan(values)
    if present.sum() > other.sum() or len(np.unique(values[present])) > max(10, 3 * column[other].nunique()):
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
            cells = as_categories(frame[find(frame, column.name)]).to_numpy(dtype=object)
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


def silent_columns(frame: pd.DataFrame, columns: Sequence[Column], name: str) -> list[str]:
    """The columns of which ``frame`` says nothing: empty, or with none of the source's categories.

    Numbers in other units than the source's are refused. A handful of rows shows neither.
    """
    numeric = [column for column in columns if not column.levels]
    numbers = _numbers(frame, columns, name)
    usual = np.hypot([column.mean for column in numeric], [column.scale for column in numeric])
    check_units(usual, numbers)
    if len(frame) < 10:
        return []
    silent = [
        c.name for c in columns if c.levels and not as_categories(frame[find(frame, c.name)]).isin(c.levels).any()
    ]
    for column, size, values in zip(numeric, usual, np.abs(numbers.T), strict=True):
        if not len(values := values[~np.isnan(values)]):
            silent.append(column.name)
        elif np.median(values) > SCALE_LIMIT * size or 0 < SCALE_LIMIT * values.max() < abs(column.mean):
            raise DataError(
                f"The column '{column.name}' of {name} is about {np.median(values):.3g}, where the source's is about "
                f"{column.mean:.3g}, as if in different units. Bring both to the same scale, or remove the column."
            )
    return silent


def _features(source: pd.DataFrame, target: pd.DataFrame, names: Sequence[str], title: str) -> dict[str, Column]:
    """Of the source's columns ``names``, those that can serve for the target too."""
    described = (_describe(name, source[name], source.attrs.get("decimal", ".")) for name in names)
    # Text that the target lacks is a remark. A number that it lacks is more likely misnamed, and is refused.
    columns = [column for column in described if column and (not column.levels or find(target, column.name))]
    silent = silent_columns(target, columns, title)
    return {c.name: c for c in sorted(columns, key=lambda column: column_key(column.name)) if c.name not in silent}


def table_domains(paths: Sequence[Path], config: Config) -> tuple[list[Domain], Preprocessing]:
    """Read the sources and, last, the target."""
    first = read_table(paths[0], as_written(config.id_column, config.label_column))
    ids = _ids(first, config)
    text = as_written(config.id_column, config.label_column, *ids, *first.select_dtypes(exclude="number").columns)
    return frame_domains([first, *(read_table(path, text) for path in paths[1:])], paths, config)


def _ids(frame: pd.DataFrame, config: Config) -> list[str]:
    given = config.id_column and find(frame, config.id_column)
    return [name for name, cells in frame.items() if cells.notna().any() and (name == given or is_id(name, cells))]


def frame_domains(
    frames: Sequence[pd.DataFrame], paths: Sequence[Path], config: Config
) -> tuple[list[Domain], Preprocessing]:
    """The sources and, last, the target, which messages call ``paths``. The encoding is fitted on the first."""
    first = frames[0]
    filled, ids = [name for name in first.columns if first[name].notna().any()], _ids(first, config)
    if config.id_column and not any(find(frame, config.id_column) for frame in frames):
        raise unknown("id column", config.id_column, first.columns[:200])

    label = label_column(first, frames[-1], config.label_column)
    ids, twins = [name for name in ids if name != label], label_twins(first, label)
    copies = [name for name, sure in twins.items() if sure and name not in ids]
    rest = [name for name in filled if name not in {label, *ids, *copies}]
    features = _features(first, frames[-1], rest, str(paths[-1]))
    if not features:
        raise DataError(f"Apart from labels and ids, {paths[0]} and {paths[-1]} share no column to learn from.")
    remarks = {
        "Taken for ids, and not used as features": ids,
        "The labels again, and not used as features": copies,
        "Free text, or absent, empty or all new in the target, and not used as features": [
            name for name in rest if name not in features
        ],
        "Used as features, but they give the label away, so remove any that is made from it": [
            name for name in twins if name in features
        ],
    }
    notes = [f"Labels are read from the column '{label}'."]
    notes += [f"{remark}: {some_of(names)}." for remark, names in remarks.items() if names]
    best = (config.id_column,) if config.id_column else tuple(ranked_ids(first, ids))
    preprocessing = Preprocessing(columns=tuple(features.values()), ids=best)
    domains = [
        _domain(path, frame, preprocessing, label, is_source=path is not paths[-1])
        for path, frame in zip(paths, frames, strict=True)
    ]
    return [replace(domains[0], notes=(*notes, *domains[0].notes)), *domains[1:]], preprocessing


def _domain(path: Path, frame: pd.DataFrame, preprocessing: Preprocessing, label: str, is_source: bool) -> Domain:
    x, name, found = (
        encode(frame, preprocessing.columns, str(path)),
        row_names(frame, preprocessing.ids),
        find(frame, label),
    )
    split = Split(x, None, as_text(frame[name]).to_numpy(dtype=object) if name else None)
    labels = labels_in(frame[found]) if found else np.full(len(x), "")
    known, notes = labels != "", []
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
