"""What each of a table's columns is taken for: a number, a category, the label, an id, or nothing to learn from."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lab.config import Config, Role
from lab.data.domain import ColumnRole
from lab.data.readers.cells import Numbers, as_categories, as_numbers, as_text, column_key, find, labels_in
from lab.data.readers.labels import counts_rows, label_column, label_twins, named_like_id, words_of
from lab.errors import ConfigError, unknown

CHOSEN, TWIN = "your choice", "the labels again"
FEW = 30  # distinct values, up to which a mixture of numbers and words is a category
CODE_LIMIT = 200  # distinct whole numbers, up to which they may be codes
_TIME_WORDS = {"date", "time", "timestamp", "datetime", "ts", "epoch", "year", "yr", "month", "week", "day", "period"}
_STAMP_WORDS = {*_TIME_WORDS, "t", "unix", "utc", "stamp", "created", "updated", "at", "when", "start", "end"}
_AMOUNT_WORDS = {"count", "n", "num", "per", "score", "size", "length", "lines", "total", "mean", "avg", "rate"}
_AMOUNT_WORDS |= {"duration", "response", "reaction", "cycle", "rise", "lead", "wait", "travel", "processing"}
_CODE_WORDS = {"code", "type", "category", "cat", "kind", "zip", "zipcode", "postcode", "postal", "plz"}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WRITTEN_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|\d\d?/\d\d?/\d\d|(19|20)\d\d-[01]\d|"
    rf"\d\d?[ -]{_MONTH}[ ,-]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ t,].*)?"
)
_PACKED_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(\d\d){0,3})?"  # yyyymm, up to yyyymmddhhmmss
_UNIX_YEARS = (0.946e9, 2.209e9)  # 2000 to 2040, in seconds
_SERIAL_YEARS = (36_526, 51_136)  # the same, in a spreadsheet's days
Verdict = tuple[Role, str]


def given_roles(source: pd.DataFrame, target: pd.DataFrame, config: Config) -> dict[str, Role]:
    """The roles that the user chose, by the source's spelling of each column."""
    chosen: dict[str, Role] = {}
    flags: dict[str | None, Role] = {config.id_column: "id", config.label_column: "label"}
    for name, role in (dict(config.roles or {}) | {name: role for name, role in flags.items() if name}).items():
        if found := find(source, name):
            chosen[found] = role
        elif role not in ("id", "ignored") or not find(target, name):
            raise unknown(f"{role} column" if role in ("id", "label") else "column", name, source.columns[:200])
    if len(labels := [name for name, role in chosen.items() if role == "label"]) > 1:
        raise ConfigError(f"Only one column can hold the labels, but {' and '.join(labels)} both have that role.")
    return chosen


def assign_roles(source: pd.DataFrame, target: pd.DataFrame, given: Mapping[str, Role]) -> list[ColumnRole]:
    """The role of each of the source's columns, with the reason. Of the target, only features are looked at."""
    chosen = next((name for name, role in given.items() if role == "label"), None)
    label = label_column(source, target, chosen, list(given))
    labels, twins = labels_in(source[label]), label_twins(source, label)
    classes = np.where(labels == "", -1, pd.factorize(labels)[0])
    theirs, indexes = {column_key(name): cells for name, cells in target.items()}, source.attrs.get("indexes", ())
    marks = source.attrs.get("decimal", "."), target.attrs.get("decimal", ".")

    def judge(name: str, cells: pd.Series) -> Verdict:
        if name in given:
            return given[name], CHOSEN
        if name == label:
            return "label", "found by its name, or because the target withholds it"
        if cells.isna().all():
            return "ignored", "empty"
        ours = as_numbers(cells, marks[0])
        measured = "id" not in words_of(name) and (ours.values % 1 > 0).mean() > 0.5  # as a refractive index is
        if name in indexes or (named_like_id(name) and not measured):
            return "id", "the data frame's index" if name in indexes else "named like an id"
        if twins.get(name):
            return "ignored", TWIN
        new = theirs.get(column_key(name))
        others = as_numbers(cells[:0] if new is None else new, marks[1])
        if name not in source.attrs.get("categorical", ()) and _is_date(name, cells, ours, others):
            return "ignored", "a date or a time, which says when and not what"
        if counts_rows(name, cells) and not ours.unit:
            return "id", "its values count off or name the rows"
        role, reason = _kind(name, cells, ours, others, classes, name in source.attrs.get("categorical", ()))
        if role != "ignored" and (silence := _silence(role, cells, new, others)):
            return "ignored", silence
        return role, reason + ("; it gives the label away" if name in twins and role != "ignored" else "")

    return [ColumnRole(name, *judge(name, cells), _example(cells)) for name, cells in source.items()]


def _example(cells: pd.Series) -> str:
    return ", ".join(str(cell).strip()[:30] for cell in dict.fromkeys(cells[:50].dropna()[:3]))


def _kind(name: str, cells: pd.Series, ours: Numbers, theirs: Numbers, classes: np.ndarray, declared: bool) -> Verdict:
    """What the values make of a column that is no label, id or date."""
    present = ~np.isnan(ours.values)
    distinct, words = len(np.unique(ours.values[present])), cells[ours.other].nunique()
    if distinct + words <= 1 and (present | ours.other).all():
        return "ignored", "constant in the source"
    if declared:
        return "category", "its type is category"
    if (present | ours.other).sum() == 1:
        return "ignored", "empty but for one cell"
    if distinct + words == 1:
        return "category", "one value, or none"
    mixed = ours.bounded or theirs.bounded or max(ours.other.sum(), theirs.other.sum()) > 1  # one may be a slip
    if distinct and mixed and distinct + words <= min(FEW, len(cells) / 4):
        return "category", "a few values, not all of them numbers"
    if present.sum() > ours.other.sum() or distinct > max(10, 3 * words):
        if words > 10 and ours.other.sum() > present.sum() / 4:
            return "ignored", "numbers mixed with text, or in several units"
        if reason := _why_codes(name, cells, ours.values, theirs.values, classes):
            return ("category", reason) if distinct <= len(cells) / 2 else ("ignored", "codes that hardly repeat")
        return "number", f"numbers in {ours.unit}" if ours.unit else "numbers"
    counts = as_categories(cells)[ours.other | present].value_counts()
    if counts.empty or len(counts) > max(10, counts.sum() / 2) or counts.max() == 1:
        return "ignored", "free text" if len(counts) else "empty"
    return "category", f"{len(counts):,} different texts"


def _silence(role: Role, cells: pd.Series, new: pd.Series | None, theirs: Numbers) -> str:
    """Why the target says nothing of a column, if it does not. A handful of rows cannot show that."""
    if new is None:  # a number that it lacks is more likely misnamed, and is refused later
        return "the target lacks it" if role == "category" else ""
    if len(new) >= 10 and np.isnan(theirs.values).all() and not theirs.other.any():
        return "empty in the target"
    if len(new) >= 10 and role == "category" and not _spellings(new) & _spellings(cells):
        return "all new in the target"
    return ""


def _spellings(cells: pd.Series) -> set[str]:
    return {text.lstrip("0") or "0" for text in as_categories(cells.drop_duplicates()) if text}


def _is_date(name: str, cells: pd.Series, ours: Numbers, theirs: Numbers) -> bool:
    """Written dates, Unix times, yyyymmdd, and whatever is named like a time and has moved on in the target.

    A revenue or a frequency can be as large as a Unix time, so that takes one more sign: a span between an hour and
    three years, its name, its order, or a target from another period.
    """
    values, later = ours.values[~np.isnan(ours.values)], theirs.values[~np.isnan(theirs.values)]
    if ours.other.sum() > len(values):
        return bool(as_text(cells[ours.other][:200]).str.fullmatch(_WRITTEN_DATE, case=False).mean() > 0.9)
    if not len(values := values[values != 0]) or ours.unit:  # a missing time is often 0
        return False
    low, high = values.min(), values.max()
    if per := next((per for per in (1, 1e3, 1e6, 1e9) if _UNIX_YEARS[0] < low / per < high / per < _UNIX_YEARS[1]), 0):
        if 3600 < (high - low) / per < 1e8:
            return True
        steps, (early, late) = np.diff(values), np.quantile(values, (0.1, 0.9))
        in_order = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.9
        return bool(words_of(name) & _STAMP_WORDS or in_order or not (len(later) and early < np.median(later) < late))
    if low > 190_000 and as_text(pd.Series(np.unique(values)[:500])).str.fullmatch(_PACKED_DATE).all():
        return True
    serial = _SERIAL_YEARS[0] < low < high < min(_SERIAL_YEARS[1], low + 4000)
    if serial and words_of(name) & {"date", "created", "updated"}:
        return True
    moved_on = len(later) >= 10 and np.quantile(later, 0.1) >= np.quantile(values, 0.9) and np.median(later) > high
    timely = words_of(name) & _TIME_WORDS and not words_of(name) & _AMOUNT_WORDS
    return bool(moved_on and (timely or (serial and not (values % 1).any())))


def _why_codes(name: str, cells: pd.Series, values: np.ndarray, theirs: np.ndarray, classes: np.ndarray) -> str:
    """Why whole numbers are names of categories and not quantities, if they are."""
    present, theirs = ~np.isnan(values), theirs[~np.isnan(theirs)]
    levels = np.unique(values[present])
    if len(levels) <= 2 or (levels % 1).any():
        return ""
    if words_of(name) & _CODE_WORDS and not words_of(name) & {"of", *_AMOUNT_WORDS}:
        return "whole numbers that are named like codes"
    if len(levels) > CODE_LIMIT or (len(theirs) and np.isin(theirs, levels).mean() < 0.8):
        return ""
    if not pd.api.types.is_numeric_dtype(cells) and as_text(cells[:2000]).str.fullmatch(r"0\d{2,}").any():
        return "whole numbers with leading zeros"
    known = present & (classes >= 0)
    return "whole numbers whose order says nothing of the label" * _is_unordered(values[known], classes[known])


def _is_unordered(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the class shares jump from one value to the next, as they do for codes.

    This is the lack-of-fit test of regression, on a cubic in the values' ranks. What the curve misses must be
    far beyond chance, and more than what it explains.
    """
    from scipy.special import fdtrc

    counts = np.bincount(ranks := np.unique(values, return_inverse=True)[1])
    if not 6 <= len(counts) <= len(values) / 4:
        return False
    table = np.zeros((len(counts), classes.max() + 1))
    np.add.at(table, (ranks, classes), 1)
    weights = np.sqrt(counts)[:, None]
    shares = (table / counts[:, None] - table.sum(axis=0) / len(values)) * weights
    curve = np.vander(np.linspace(-1, 1, len(counts)), 4) * weights
    missed = np.square(shares - curve @ np.linalg.lstsq(curve, shares, rcond=None)[0]).sum()
    free, rest = len(counts) - 4, len(values) - len(counts)
    noise = max(1e-9, len(values) - (table**2 / counts[:, None]).sum()) / rest
    return bool(
        fdtrc(free, rest, missed / free / noise) < 1e-6 and missed - free * noise > np.square(shares).sum() - missed
    )
