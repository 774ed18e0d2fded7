"""What a table's cells mean: text, categories, labels and numbers, as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lab.errors import DataError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "–", "inf", "-inf", "#div/0!", "#value!")
_TRUTH = {"true": 1.0, "false": 0.0}
_MONEY = re.compile(
    r"[A-Z]{0,2}[$¢£¤¥₠-⃀]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?|zł|円|元"
)
_CELL = re.compile(
    rf"(?P<bound>[<>≤≥]=?)? ?(?P<sign>[-+]?)(?P<before>{_MONEY.pattern})? ?(?P<inner>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d., '’]*\d)?[.,]?(?:[eE][-+]?\d+)?)(?P<end>[-+]?) ?"
    r"(?P<after>(?![kKMB]$)[^\d\s.,:/_-]\D{0,11}[23]?)?"  # 5k is not 5 of a unit
)
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand and more, or one and a bit
_STYLES = {  # a number, by its decimal mark
    ".": re.compile(r"(\d+|\d{1,3}(,\d\d)*([, '’]\d{3})+)?(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"(\d+|\d{1,3}([. '’]\d{3})+)?(,\d*)?([eE][-+]?\d+)?"),
}


class Numbers(NamedTuple):
    """A column read as numbers."""

    values: np.ndarray  # NaN where a cell has none
    other: np.ndarray  # which cells hold something else
    unit: str = ""  # the currency or unit that is written in the cells
    bounded: bool = False  # some cell is like 3+ or <5, and is read as its bound


def column_key(name: Any) -> str:
    """A column's name without the case, spacing and underscores that do not make it another column."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", str(name)).strip().casefold())


def find(frame: pd.DataFrame, name: str) -> str | None:
    """The column of that name, however ``frame`` spells it."""
    if name in frame.columns:
        return name
    return next((column for column in frame.columns if column_key(column) == column_key(name)), None)


def as_text(column: pd.Series) -> pd.Series:
    """A column as trimmed text, empty where it has a gap. A whole number loses its ``.0``."""
    text = column.astype(object).where(column.notna(), "").astype(str).str.strip()
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def as_categories(column: pd.Series) -> pd.Series:
    """A column as text without the case, accent encoding or closing full stop that do not make another category."""
    return as_text(column).str.normalize("NFKC").str.casefold().str.replace(r"(?<=\w)\.$", "", regex=True)


def labels_in(column: pd.Series) -> np.ndarray:
    """A column's labels, each in its commonest spelling, or empty. ``NA`` is a class only among other such codes."""
    text = as_text(column)
    gaps = text.str.casefold().isin(("", "?", "na", "n/a", "#n/a", "nan", "null"))
    if not gaps.all() and text[~gaps].str.fullmatch("[A-Z]{2}").all():
        gaps &= text != "NA"
    spellings = text.value_counts().index.to_series()
    commonest = spellings.groupby(as_categories(spellings).to_numpy()).transform("first")
    return np.asarray(text.map(commonest).mask(gaps, ""), dtype=str)


def _plain(cell: Any) -> str:
    """A cell with one kind of space, digit and minus, and an accountant's (5) as -5."""
    text = re.sub(r"\s", " ", unicodedata.normalize("NFKC", str(cell))).strip().replace("−", "-")
    return re.sub(r"^([^\d(]{0,4})\((.*\d.*)\)$", r"-\1\2", text)


def decimal_mark(cells: Iterable[Any], separator: str | None, name: object) -> str:
    """The decimal mark of the numbers among ``cells``. ``separator`` is the file's, or None for data in memory."""
    found = (_CELL.fullmatch(_plain(cell)) for cell in cells if isinstance(cell, str) and re.search(r"\d[.,]\d", cell))
    votes, doubtful = Counter[str](), dict[str, str]()
    for match in filter(None, found):
        if not _AMBIGUOUS.fullmatch(digits := match["digits"]):
            votes.update(mark for mark, style in _STYLES.items() if style.fullmatch(digits))
        elif "," in digits and re.search("[$£¥₹]", match["before"] or ""):
            votes["."] += 1
        else:
            doubtful.setdefault(digits[-4], digits)
    if votes or separator is None:
        return max(".,", key=votes.__getitem__)
    usual, other, word = (",", ".", "point") if separator == ";" else (".", ",", "comma")
    if other in doubtful and not (separator == ";" and usual in doubtful):
        raise DataError(
            f"{doubtful[other]} in {name} could have a decimal {word} or a thousands {word}. Save plain numbers."
        )
    return usual if doubtful else "."


def _number(cell: Any, mark: str) -> tuple[float, str | None, bool]:
    """A cell's number, its unit, and whether it is a bound. The unit is None if the cell holds something else."""
    if isinstance(cell, int | float | np.number | np.bool_):
        return float(cell), "", False
    match = _CELL.fullmatch(text := _plain(cell))
    if not match or not _STYLES[mark].fullmatch(match["digits"]):
        return _TRUTH.get(text.casefold(), np.nan), "" if text.casefold() in (*_MISSING, *_TRUTH) else None, False
    value = float(re.sub(rf"[^-+\deE{mark}]", "", match["digits"]).replace(",", "."))
    value *= -1 if "-" in (match["sign"], match["inner"], match["end"]) else 1
    unit, bound = f"{match['before'] or ''} {match['after'] or ''}".strip(), bool(match["bound"] or match["end"] == "+")
    return (0.01 * value, "", bound) if unit == "%" else (value, unit, bound)  # as a workbook stores a percentage


def as_numbers(column: pd.Series, mark: str) -> Numbers:
    """A column's numbers. They may all carry one unit, and True and False are 1 and 0."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return Numbers(np.where(np.isfinite(values), values, np.nan), np.zeros(len(column), dtype=bool))
    codes, distinct = pd.factorize(column.astype(object))
    numbers, units, bounds = map(np.array, zip(*(_number(cell, mark) for cell in (*distinct, np.nan)), strict=True))
    values, units = np.where(np.isfinite(numbers), numbers, np.nan)[codes], units.astype(object)[codes]  # -1 is a gap
    unit = max(counts := Counter(units[np.abs(values) > 0]) or Counter([""]), key=counts.__getitem__)
    money = next(filter(_MONEY.fullmatch, counts), "") if not unit or _MONEY.fullmatch(unit) else None
    bare = (units == "") & (money is not None or ~(np.abs(values) > 0))  # a currency's sign may be left out
    other = ~((units == (unit := unit or money or "")) | bare | (values == 0))
    return Numbers(np.where(other, np.nan, values), other, unit, bool(bounds.any()))
