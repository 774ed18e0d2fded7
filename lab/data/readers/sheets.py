"""Table files as people save them, read into data frames: CSV, TSV, Parquet and xlsx."""

import csv
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lab.errors import DataError

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx")
COLUMN_LIMIT = 20_000
WORKBOOK_BYTES = 2**30  # unpacked
CHUNK_CELLS = 2_000_000
_HEAD_LINES = 200
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "–")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand and more, or one and a bit
_STYLES = {  # a number, by its decimal mark
    ".": re.compile(r"[-+]?(\d+|\d{1,3}([, '’]\d{3})+)?(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d+|\d{1,3}([. '’]\d{3})+)?(,\d*)?([eE][-+]?\d+)?"),
}


def column_key(name: Any) -> str:
    """A column's name without the case, spacing and underscores that do not make it another column."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def _header_row(rows: Sequence[Sequence[Any]]) -> int:
    """The first row that is nearly as full as the table is wide. Those above it are titles."""
    filled = [sum(bool(str(cell).strip()) for cell in row if not pd.isna(cell)) for row in rows]
    widest = max(filled, default=0)
    return next((row for row, count in enumerate(filled) if count >= max(min(2, widest), 0.8 * widest - 1)), 0)


def _decimal_mark(cells: list[str], separator: str, path: Path) -> str:
    marked = [cell.strip(" %\xa0") for cell in map(str.strip, cells) if re.search(r"\d[.,]\d", cell)]
    clear = [cell for cell in marked if not _AMBIGUOUS.fullmatch(cell)]
    votes = Counter({mark: sum(bool(style.fullmatch(cell)) for cell in clear) for mark, style in _STYLES.items()})
    if votes.total():
        return votes.most_common(1)[0][0]
    doubtful = next((cell for cell in marked if "," in cell and _AMBIGUOUS.fullmatch(cell)), None)
    if doubtful and separator != ";":
        raise DataError(f"{doubtful} in {path} could have a decimal comma or a thousands comma. Save plain numbers.")
    if not doubtful and separator == ";" and (dotted := next(filter(_AMBIGUOUS.fullmatch, marked), None)):
        raise DataError(f"{dotted} in {path} could have a decimal point or a thousands point. Save plain numbers.")
    return "," if doubtful else "."


def _text_chunks(path: Path, text: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, _HEAD_LINES))
    parsed = {separator: list(csv.reader(head, delimiter=separator)) for separator in ";\t|,"}

    def fit(separator: str) -> tuple[bool, int, int]:  # a true separator splits most rows, and the header, alike
        rows = [row for row in parsed[separator] if any(cell.strip() for cell in row)]
        width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        return width > 1, count, width

    separator = max(parsed, key=fit)
    rows = parsed[separator]
    if not fit(separator)[0]:
        raise DataError(f"{path} has no columns. Separate them with commas, semicolons or tabs.")
    start = _header_row(rows)
    names = _names(rows[start], path)
    mark = _decimal_mark([cell for row in rows[start + 1 :] for cell in row[:200]], separator, path)
    with pd.read_csv(
        path,
        encoding="utf-8-sig",
        sep=separator,
        decimal=mark,
        skiprows=start + 1,
        names=names,
        index_col=False,
        dtype={name: str for name in names if text(name)},
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        chunksize=CHUNK_CELLS // len(names),
    ) as chunks:
        for chunk in chunks:
            chunk.attrs["decimal"] = mark
            yield chunk


def _names(header: Sequence[Any], path: Path | str) -> list[str]:
    if len(header) > COLUMN_LIMIT:
        raise DataError(f"{path} has {len(header):,} columns; the limit is {COLUMN_LIMIT:,}.")
    names = [("" if pd.isna(name) else str(name).strip()) or f"Unnamed: {n}" for n, name in enumerate(header)]
    if twice := [key for key, count in Counter(map(column_key, names)).items() if count > 1]:
        raise DataError(f"{path} has two columns called '{twice[0]}'. Its header row must name each column once.")
    return names


def _workbook(path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > WORKBOOK_BYTES:
            raise DataError(f"{path} unpacks to more than {WORKBOOK_BYTES // 2**30} GiB. Save it as CSV or Parquet.")
    sheets = pd.read_excel(path, sheet_name=None, header=None, engine="calamine", keep_default_na=False, na_values=[""])
    tables = {name: sheet for name, sheet in sheets.items() if sheet.shape[0] > 1 and sheet.shape[1] > 1}
    if len(tables) != 1:
        raise DataError(f"{path} should have one sheet with a table, but has: {', '.join(tables) or 'none'}.")
    (cells,) = tables.values()
    start = _header_row(cells.head(_HEAD_LINES).to_numpy().tolist())
    frame = cells.iloc[start + 1 :].set_axis(_names(cells.iloc[start].tolist(), path), axis=1).infer_objects()
    written = frame.head(_HEAD_LINES).to_numpy().ravel()
    frame.attrs["decimal"] = _decimal_mark([cell for cell in written if isinstance(cell, str)], "", path)
    return frame


def _chunks(path: Path, text: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    if path.suffix.lower() == ".xlsx":
        yield _workbook(path)
    elif path.suffix.lower() == ".parquet":
        from pyarrow.parquet import ParquetFile

        with ParquetFile(path) as file:
            for batch in file.iter_batches(CHUNK_CELLS // max(1, file.metadata.num_columns)):
                yield tidy(batch.to_pandas(), path)
    else:
        yield from _text_chunks(path, text)


def tidy(frame: pd.DataFrame, name: Path | str) -> pd.DataFrame:
    """A frame with text column names, in which a named index is a column like any other."""
    frame = frame.reset_index(drop=frame.index.names == [None])
    return frame.set_axis(_names(list(frame.columns), name), axis=1)


def read_chunks(path: Path, text: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    """The rows of a table, some thousands at a time. Columns for which ``text`` is true are kept as written."""
    chunks = _chunks(path, text)
    while True:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)  # rows longer than the header
                chunk = next(chunks, None)
        except UnicodeDecodeError:
            raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or as xlsx.") from None
        except DataError:
            raise
        except Exception as error:  # each format's library has its own errors
            raise DataError(f"Cannot read {path} as a table: {str(error).strip()[:200]}") from None
        if chunk is None:
            return
        if len(chunk := chunk[_is_data(chunk)]):
            yield chunk


def _is_data(chunk: pd.DataFrame) -> pd.Series:
    """Which rows are samples: not empty, a closing total, a Markdown fence, or only dashes or bracketed units."""
    filled, bracketed = chunk.notna(), pd.Series(0, chunk.index)
    for name in chunk.select_dtypes(exclude="number").columns:
        text = chunk[name].astype(str).str.strip()
        filled[name] &= text.ne("")
        bracketed += filled[name] & text.str.fullmatch(r"[(\[].*[)\]]|`{3}\w*|[-–]+")
    total = chunk.iloc[:, 0].astype(str).str.fullmatch(r"\s*(grand )?(totals?|sum):?\s*", case=False)
    data = filled.sum(axis=1) > bracketed
    closing = total & (total.sum() == 1) & (data[::-1].cumsum()[::-1] == 1)
    return data & ~closing


def read_table(path: Path, text: Callable[[str], bool]) -> pd.DataFrame:
    """A whole table."""
    if not (chunks := list(read_chunks(path, text))):
        raise DataError(f"{path} has no rows below its header.")
    return pd.concat(chunks, ignore_index=True)


def as_text(column: pd.Series) -> pd.Series:
    """A column as trimmed text, empty where it has a gap. A whole number loses its ``.0``."""
    text = column.astype(object).where(column.notna(), "").astype(str).str.strip()
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def as_categories(column: pd.Series) -> pd.Series:
    """A column as text without the case, accent encoding or closing full stop that do not make another category."""
    return as_text(column).str.normalize("NFKC").str.casefold().str.replace(r"(?<=\w)\.$", "", regex=True)


def as_numbers(column: pd.Series, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """A column's numbers, NaN where it has none, and which of its cells hold something other than a number."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan), np.zeros(len(column), dtype=bool)
    codes, distinct = pd.factorize(column.astype(object))
    numbers, other = np.full(len(distinct) + 1, np.nan), np.zeros(len(distinct) + 1, dtype=bool)  # code -1 is a gap
    for code, cell in enumerate(distinct):
        text = re.sub(r"\s", " ", unicodedata.normalize("NFKC", str(cell))).strip().replace("−", "-")
        text, scale = (text[:-1].strip(), 0.01) if text.endswith("%") else (text, 1)  # as a workbook stores it
        if isinstance(cell, int | float | np.number):
            numbers[code] = cell
        elif re.search(r"^[-+]?[.,]?\d", text) and _STYLES[mark].fullmatch(text):
            numbers[code] = scale * float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        else:
            other[code] = text.casefold() not in _MISSING
    return np.where(np.isfinite(numbers), numbers, np.nan)[codes], other[codes]
