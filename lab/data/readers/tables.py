"""Tables as domains: their columns become vectors, matched by name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from lab.config import Column, Config, Preprocessing, Role
from lab.data.domain import ColumnRole, Domain, Split, label_type_of, some_of, with_labels
from lab.data.problem import SCALE_LIMIT, check_units
from lab.data.readers.cells import as_categories, as_numbers, as_text, column_key, find, labels_in
from lab.data.readers.labels import as_written, counts_rows, one_hot_columns, ranked_ids, row_names, with_one_label
from lab.data.readers.roles import CHOSEN, TWIN, assign_roles, given_roles
from lab.data.readers.sheets import read_chunks, read_table
from lab.errors import DataError

LEVEL_LIMIT = 100  # the commonest values of a categorical column each get a feature
CLIP = 10  # standard deviations


def _describe(frame: pd.DataFrame, name: str, role: Role, path: Path) -> Column:
    """How to encode one of the source's columns."""
    values, other, unit, _ = as_numbers(frame[name], frame.attrs.get("decimal", "."))
    present = ~np.isnan(values)
    if not (present if role == "number" else present | other).any():
        raise DataError(f"The column '{name}' of {path} holds no {role}. Give it another role with `roles`.")
    if role == "number":
        mean, std = float(values[present].mean()), float(values[present].std())
        return Column(name=name, mean=mean, scale=std or 1.0, gaps=not (present | other).all(), unit=unit)
    counts = as_categories(frame[name])[other | present].value_counts()
    return Column(name=name, levels=tuple(sorted(counts.sort_index().nlargest(LEVEL_LIMIT).index)))


def _numbers(frame: pd.DataFrame, columns: Sequence[Column], name: str) -> np.ndarray:
    """The numeric ``columns`` of ``frame``, matched by name, with NaN for gaps."""
    own = {column_key(column): column for column in frame.columns}
    if absent := [column.name for column in columns if column_key(column.name) not in own]:
        spare = own.keys() - {column_key(column.name) for column in columns}
        near = [f" Is '{own[key]}' meant?" for key in get_close_matches(column_key(absent[0]), spare, 1)]
        raise DataError(
            f"{name} lacks columns that the source has: {some_of(absent)}. Columns match by name.{''.join(near)}"
        )
    numeric = [column for column in columns if not column.levels]
    wanted = frame[[own[column_key(column.name)] for column in numeric]]
    plain = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in wanted.dtypes], dtype=bool)
    numbers = np.empty(wanted.shape)
    numbers[:, plain] = wanted.loc[:, plain].to_numpy(dtype=np.float64, na_value=np.nan)
    for place in np.flatnonzero(~plain):
        cells, usual = wanted.iloc[:, place], numeric[place].unit
        numbers[:, place], other, unit, _ = as_numbers(cells, frame.attrs.get("decimal", "."))
        if other.any():
            raise DataError(
                f"The column '{cells.name}' of {name} holds numbers, but also '{str(cells[other].iloc[0])[:40]}' "
                f"(row {cells[other].index[0] + 1:,} below the header). Correct that cell, or leave it empty."
            )
        if unit and usual and unit != usual:
            raise DataError(
                f"The column '{cells.name}' of {name} is in {unit}, and the source's in {usual}. Convert it."
            )
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _levels(frame: pd.DataFrame, column: Column) -> np.ndarray:
    """Each row's place among the column's levels, or -1. A spreadsheet drops leading zeros, so 7 is 007 too."""
    places = {level.lstrip("0") or "0": place for place, level in enumerate(column.levels) if level.isdecimal()}
    places |= {level: place for place, level in enumerate(column.levels)}
    return as_categories(frame[find(frame, column.name)]).map(places).to_numpy(dtype=float, na_value=-1)  # type: ignore


def encode(frame: pd.DataFrame, columns: Sequence[Column], name: str) -> np.ndarray:
    """Vectors of standardised numbers, then marks for their gaps, then one feature for each known category."""
    numeric = [column for column in columns if not column.levels]
    numbers = _numbers(frame, columns, name)
    scaled = (numbers - [column.mean for column in numeric]) / [column.scale for column in numeric]
    parts = [np.nan_to_num(scaled).clip(-CLIP, CLIP), np.isnan(numbers[:, [column.gaps for column in numeric]])]
    parts += [_levels(frame, column)[:, None] == np.arange(len(column.levels)) for column in columns if column.levels]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def column_values(x: np.ndarray, columns: Sequence[Column], sources: int) -> Iterator[tuple[Column, np.ndarray]]:
    """What ``encode`` kept of each column: (N,) numbers in their own units with NaN for gaps, or (N, levels) marks.

    The first ``sources`` rows are the source's. Where it had no gaps, a gap became exactly its mean, with no mark. So
    that value counts as a gap unless the source has it too.
    """
    numeric = [column for column in columns if not column.levels]
    rest = count(len(numeric))
    for place, column in enumerate(numeric):
        values = (x[:, place].astype(np.float64) * column.scale + column.mean).round(5 - int(np.log10(column.scale)))
        gaps = x[:, next(rest)] > 0 if column.gaps else (x[:, place] == 0) & x[:sources, place].all()
        yield column, np.where(gaps, np.nan, values + 0.0)
    for column in (column for column in columns if column.levels):
        yield column, x[:, [next(rest) for _ in column.levels]] > 0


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
    silent = [column.name for column in columns if column.levels and _levels(frame, column).max() < 0]
    for column, size, values in zip(numeric, usual, np.abs(numbers.T), strict=True):
        if not len(values := values[~np.isnan(values)]):
            silent.append(column.name)
        elif np.median(values) > SCALE_LIMIT * size or 0 < SCALE_LIMIT * values.max() < abs(column.mean):
            raise DataError(
                f"The column '{column.name}' of {name} is about {np.median(values):.3g}, where the source's is about "
                f"{column.mean:.3g}, as if in different units. Bring both to the same scale, or train with that "
                "column ignored (`roles`)."
            )
    return silent


def named_rows(frame: pd.DataFrame, preprocessing: Preprocessing, name: str, ids: str | None) -> Split:
    """A table's rows as vectors. Each is named by its cell in the column ``ids``, or else by its place."""
    places = frame.index.to_numpy()
    names = places.astype(object)
    if ids:
        names = as_text(frame[ids]).to_numpy(dtype=object, copy=True)
        names[names == ""] = [f"row {place}" for place in places[names == ""]]
    return Split(encode(frame, preprocessing.columns, name), None, names, places)


def read_frames(paths: Sequence[Path], config: Config, stored: Preprocessing | None = None) -> list[pd.DataFrame]:
    """Read the sources and, last, the target. What is text in the first is kept as written in the others."""
    roles = config.roles or {}
    named = [config.id_column, config.label_column, *(name for name in roles if roles[name] != "number")]
    first = read_table(paths[0], as_written(*named))
    named += [name for name, cells in first.select_dtypes("number").items() if counts_rows(name, cells)]
    named += [*first.select_dtypes(exclude=["number", "bool"]).columns, *(stored.ids if stored else ())]
    frames = [first, *(read_table(path, as_written(*named)) for path in paths[1:])]
    given = [stored and stored.label, config.label_column, *(name for name in roles if roles[name] == "label")]
    return frames if any(name and find(first, name) for name in given) else list(map(with_one_label, frames, paths))


def frame_domains(
    frames: Sequence[pd.DataFrame], paths: Sequence[Path], config: Config, stored: Preprocessing | None = None
) -> tuple[list[Domain], Preprocessing]:
    """The sources and, last, the target, which messages call ``paths``.

    The encoding is fitted on the first, unless a run has ``stored`` one.
    """
    first, target = frames[0], frames[-1]
    if len(first.columns) == 1:
        raise DataError(
            f"{paths[0]} has only the column '{first.columns[0][:60]}'. A source needs labels, and numbers or "
            "categories, in columns that are parted by commas, semicolons or tabs."
        )
    given = given_roles(first, target, config)
    if stored:
        given |= {column.name: "category" if column.levels else "number" for column in stored.columns}
        given |= {stored.label: "label"} if stored.label else {}
    roles = assign_roles(first, target, given)
    preprocessing = stored or _fitted(first, roles, paths[0], config.id_column)
    if not stored:
        silent_columns(target, preprocessing.columns, str(paths[-1]))
    label = next(column.name for column in roles if column.role == "label")
    domains = [
        _domain(path, frame, preprocessing, label, is_source=number < len(paths) - 1)
        for number, (path, frame) in enumerate(zip(paths, frames, strict=True))
    ]
    notes = (*_notes(roles), *domains[0].notes)
    return [replace(domains[0], notes=notes, columns=tuple(roles)), *domains[1:]], preprocessing


def _fitted(source: pd.DataFrame, roles: Sequence[ColumnRole], path: Path, id_column: str | None) -> Preprocessing:
    features = [column for column in roles if column.role in ("number", "category")]
    if not features:
        reasons = some_of([f"{column.name} ({column.reason})" for column in roles if column.role != "label"])
        raise DataError(
            f"{path} has no column to learn from. The lab needs numbers or categories that the target has too, and "
            f"does not read free text. Left out: {reasons or 'nothing'}."
        )
    features.sort(key=lambda column: column_key(column.name))
    chosen = [column.name for column in roles if column.role == "id" and column.reason == CHOSEN]
    ids = [*chosen, *ranked_ids(source, [column.name for column in roles if column.role == "id"])]
    return Preprocessing(
        columns=tuple(_describe(source, column.name, column.role, path) for column in features),
        ids=(id_column,) if id_column else tuple(dict.fromkeys(ids)),
        label=next(column.name for column in roles if column.role == "label"),
    )


def _notes(roles: Sequence[ColumnRole]) -> list[str]:
    """What a user who sees no preview should hear about the roles."""
    remarks: dict[str, list[str]] = {}
    for name, role, reason, _ in roles:
        if role == "label":
            remark = "Labels are read from the column"
        elif role == "id":
            remark = "Taken for ids, and not used as features"
        elif role == "ignored" and reason not in ("empty", CHOSEN):
            remark = f"Not used as features ({reason})"
        elif reason.endswith("away"):
            remark = "Used as features, but they give the label away, so remove any that is made from it"
        elif reason.startswith("whole numbers"):
            remark = "Taken for codes of categories, and not for quantities"
        else:
            continue
        remarks.setdefault(remark, []).append(name)
    label = remarks.pop(opening := "Labels are read from the column")[0]
    return [f"{opening} '{label}'.", *(f"{remark}: {some_of(names)}." for remark, names in remarks.items())]


def written_rows(path: Path, rows: np.ndarray, roles: Sequence[ColumnRole], label: str) -> pd.DataFrame:
    """The cells in ``rows`` of a table, as text, but for the labels and the columns that repeat them."""
    frame = pd.concat(chunk[chunk.index.isin(rows)] for chunk in read_chunks(path, lambda name: True)).loc[rows]
    hidden = [label, *(column.name for column in roles if column.role == "label" or column.reason == TWIN)]
    hidden += [] if find(frame, label) else one_hot_columns(frame)
    frame = frame.drop(columns=[found for name in hidden if (found := find(frame, name))])
    return frame.astype(str).where(frame.notna(), "")


def encoding_notes(frame: pd.DataFrame, path: Path) -> tuple[str, ...]:
    """A note if the file is not Unicode, since its encoding is then a guess."""
    if (encoding := frame.attrs.get("encoding", "utf")).lower().startswith("utf"):
        return ()
    return (f"{path.name} was read as {encoding}. If its letters look wrong, save it as 'CSV UTF-8'.",)


def _domain(path: Path, frame: pd.DataFrame, preprocessing: Preprocessing, label: str, is_source: bool) -> Domain:
    ids, found = row_names(frame, preprocessing.ids, [c.name for c in preprocessing.columns]), find(frame, label)
    split = named_rows(frame, preprocessing, str(path), ids)
    blank = {} if ids else {int(row): str(row) for row in np.setdiff1d(np.arange(frame.index[-1]), frame.index)}
    if not ids:
        split = replace(split, names=np.array(list(map(str, frame.index)), dtype=object) if blank else None)
    domain = Domain(path.stem, "table", (), split, split, notes=encoding_notes(frame, path), skipped=blank)
    labels = labels_in(frame[found]) if found else np.full(len(frame), "")
    domain = with_labels(domain, labels, is_source)
    if is_source:
        domain = domain.with_merged({*as_text(frame[found])[labels != ""]} - {*labels})
    if is_source and len(domain.classes) > max(50, len(domain.train) / 2):
        raise DataError(
            f"'{label}' in {path} has {len(domain.classes)} values in {len(domain.train)} rows. Is it the label "
            "column? If not, name that with `label_column`."
        )
    return replace(
        domain, label_type="text" if found in frame.attrs.get("textual", ()) else label_type_of(domain.classes)
    )
