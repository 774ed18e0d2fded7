"""Table files as people save them, read into data frames: CSV and its kin, workbooks, Parquet and JSON.

A frame's index counts the rows below the header, blank ones included. Its ``attrs`` hold what the cells do not show:
the ``decimal`` mark, a text file's ``encoding``, and the columns that were ``indexes``, ``categorical`` or ``textual``.
"""

import csv
import io
import json
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
from clevercsv import Sniffer

from lab.data.readers.cells import as_numbers, as_text, column_key, decimal_mark
from lab.data.readers.formats import JSON, WORKBOOKS
from lab.data.readers.text import ending, open_text
from lab.errors import DataError

COLUMN_LIMIT = 20_000
WORKBOOK_BYTES = 2**30  # unpacked
CHUNK_CELLS = 2_000_000
_HEAD_LINES = 200  # that show the decimal mark
_TOP_LINES = 40  # that show the separator and the header
Wanted = Callable[[str], bool]


def _header_row(rows: Sequence[Sequence[Any]]) -> int:
    """The first row that is nearly as full as the table is wide. Those above it are titles."""
    filled = [sum(bool(str(cell).strip()) for cell in row if not pd.isna(cell)) for row in rows[:_TOP_LINES]]
    widest = max(filled, default=0)
    return next((row for row, count in enumerate(filled) if count >= max(min(2, widest), 0.8 * widest - 1)), 0)


def _names(header: Sequence[Any], path: Path | str) -> list[str]:
    if len(header) > COLUMN_LIMIT:
        raise DataError(f"{path} has {len(header):,} columns; the limit is {COLUMN_LIMIT:,}.")
    names = [("" if pd.isna(name) else str(name).strip()) or f"Unnamed: {n}" for n, name in enumerate(header)]
    if twice := [key for key, count in Counter(map(column_key, names)).items() if count > 1]:
        raise DataError(f"{path} has two columns called '{twice[0]}'. Its header row must name each column once.")
    return names


def _head_rows(path: Path) -> tuple[list[list[str]], str]:
    """The first rows of a text file, and the separator that parts their cells."""
    with open_text(path) as file:
        lines = [*islice(iter(lambda: file.readline(2**22), ""), _HEAD_LINES)]
    dialect = Sniffer().sniff(
        "".join(line if len(line) < 300 else line[:300] + "\n" for line in lines[:_TOP_LINES]), ",;\t|"
    )
    separator = (dialect and dialect.delimiter) or ","
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True)), separator


def _is_padded(cell: str) -> bool:
    return cell[:1] == "0" and cell[1:2].isdecimal()


def _text_chunks(path: Path, text: Wanted, cells: int) -> Iterator[pd.DataFrame]:
    rows, separator = _head_rows(path)
    if not any(rows):
        raise DataError(f"{path} is empty.")
    names, below = _names(rows[start := _header_row(rows)], path), rows[start + 1 :]
    mark = decimal_mark((cell for row in below for cell in row[:200]), separator, path)
    padded = {name for row in below for name, cell in zip(names, row, strict=False) if _is_padded(cell)}
    options = {"skipinitialspace": True, "skip_blank_lines": False, "index_col": False, "low_memory": False}
    options |= {"keep_default_na": False, "na_values": [""], "chunksize": max(10, cells // len(names))}  # type: ignore
    kept = {name: str for name in names if text(name) or name in padded}
    with open_text(path) as file:
        for chunk in pd.read_csv(
            file, sep=separator, decimal=mark, skiprows=start + 1, names=names, dtype=kept, **options
        ):
            chunk.attrs = {"decimal": mark, "encoding": file.encoding}  # type: ignore[attr-defined]
            yield chunk


def _workbook(path: Path) -> pd.DataFrame:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > WORKBOOK_BYTES:
                raise DataError(
                    f"{path} unpacks to more than {WORKBOOK_BYTES // 2**30} GiB. Save it as CSV or Parquet."
                )
    sheets = pd.read_excel(path, sheet_name=None, header=None, engine="calamine", keep_default_na=False, na_values=[""])
    tables = {name: sheet for name, sheet in sheets.items() if sheet.shape[0] > 1 and sheet.shape[1] > 1} or sheets
    if len(tables) != 1:
        raise DataError(f"{path} should have one sheet with a table, but has: {', '.join(tables)}.")
    (cells,) = tables.values()
    start = _header_row(cells.head(_HEAD_LINES).to_numpy().tolist())
    frame = cells.iloc[start + 1 :].set_axis(_names(cells.iloc[start].tolist(), path), axis=1).infer_objects()
    frame.attrs["decimal"] = decimal_mark(frame.head(_HEAD_LINES).to_numpy().ravel(), "", path)
    return frame


def _json_chunks(path: Path) -> Iterator[pd.DataFrame]:
    with open_text(path) as file:
        lines = filter(str.strip, file)
        is_array = (first := next(lines, "[]")).lstrip().startswith("[")
        records = iter(json.loads(first + file.read())) if is_array else map(json.loads, chain([first], lines))
        names = pd.Index([])  # a record may leave out a key
        while batch := list(islice(records, 20_000)):
            frame = pd.json_normalize(batch).map(
                lambda cell: ", ".join(map(str, cell)) if isinstance(cell, list) else cell
            )
            yield tidy(frame.reindex(columns=(names := names.union(frame.columns, sort=False))), path)


def _parquet_chunks(path: Path, cells: int) -> Iterator[pd.DataFrame]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        declared = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
        categorical = {column["name"] for column in declared if column["pandas_type"] == "categorical"}
        for batch in file.iter_batches(max(10, cells // max(1, file.metadata.num_columns))):
            frame = batch.to_pandas()
            yield tidy(frame.astype(dict.fromkeys(categorical & {*frame.columns}, "category")), path)


def tidy(frame: pd.DataFrame, name: Path | str) -> pd.DataFrame:
    """A frame in memory as if it had been read from a file. A named index becomes a column."""
    indexes = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(indexes or None, drop=not indexes).reset_index(drop=True)
    frame = frame.set_axis(_names(list(frame.columns), name), axis=1)
    categorical, frame.attrs = frame.select_dtypes("category").columns, {}
    frame = frame.assign(**{column: frame[column].astype(object) for column in categorical}).infer_objects()
    words = frame.select_dtypes(exclude=["number", "bool"]).head(_HEAD_LINES)
    frame.attrs = {
        "decimal": decimal_mark(words.to_numpy().ravel(), None, name),
        "indexes": tuple(frame.columns[: len(indexes)]),
        "categorical": tuple(categorical),
        "textual": tuple(column for column, cells in words.items() if pd.api.types.infer_dtype(cells) == "string"),
    }
    return frame


def _chunks(path: Path, text: Wanted, cells: int) -> Iterator[pd.DataFrame]:
    if ending(path) in WORKBOOKS:
        yield _workbook(path)
    elif ending(path) == ".parquet":
        yield from _parquet_chunks(path, cells)
    else:
        yield from _json_chunks(path) if ending(path) in JSON else _text_chunks(path, text, cells)


def read_chunks(path: Path, text: Wanted, cells: int | None = None) -> Iterator[pd.DataFrame]:
    """The samples in a table, so many ``cells`` at a time. Columns for which ``text`` is true are kept as written."""
    chunks, count = _chunks(path, text, cells or CHUNK_CELLS), 0
    while True:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)  # rows longer than the header
                warnings.simplefilter("ignore", DeprecationWarning)  # between pandas and its engines
                chunk = next(chunks, None)
        except DataError:
            raise
        except UnicodeError:
            raise DataError(f"The encoding of {path} cannot be told. Save it as 'CSV UTF-8'.") from None
        except Exception as error:  # each format's library has its own errors
            raise DataError(f"Cannot read {path} as a table: {str(error).strip()[:200]}") from None
        if chunk is None:
            return
        chunk.index = pd.RangeIndex(count, count := count + len(chunk))
        if len(chunk := chunk[_is_data(chunk)]):
            yield chunk


def _is_data(chunk: pd.DataFrame) -> pd.Series:
    """Which rows are samples: not empty, a closing total, a Markdown fence, or only dashes or units."""
    filled, bracketed = chunk.notna(), pd.Series(0, chunk.index)
    for name in chunk.select_dtypes(exclude="number").columns:
        text = chunk[name].astype(str).str.strip()
        filled[name] &= text.ne("")
        bracketed += filled[name] & text.str.fullmatch(r"[(\[](.*[^\d])?[23]?[)\]]|`{3}\w*|[-–]+")
    total = chunk.iloc[:, 0].astype(str).str.fullmatch(r"\s*(grand )?(totals?|sum):?\s*", case=False)
    data = filled.sum(axis=1) > bracketed
    closing = total & (total.sum() == 1) & (data[::-1].cumsum()[::-1] == 1)
    if chunk.index[:2].tolist() == [0, 1]:  # units under the header: words, each above a number
        first, second = (as_text(chunk.iloc[row][filled.iloc[0]]) for row in (0, 1))
        if first.str.fullmatch(r"[^\d<>]{1,12}[23]?").all() and second.str.fullmatch(r"([-+]?\d.*)?").all():
            data.iloc[0] &= second.eq("").all() or not as_numbers(first, ".").other.any() or filled.iloc[0].all()
    return data & ~closing


def read_table(path: Path, text: Wanted = lambda name: True) -> pd.DataFrame:
    """A whole table."""
    if not (chunks := list(read_chunks(path, text))):
        raise DataError(f"{path} has no rows below its header.")
    frame = pd.concat(chunks)
    frame.attrs = chunks[0].attrs
    return frame


def write_parquet(frame: pd.DataFrame, labels: Any, file: io.BytesIO, name: str) -> None:
    """Save a frame, with ``labels`` if there are any, so that it reads back as ``tidy`` gives it."""
    frame = tidy(frame, name) if labels is None else tidy(frame, name).assign(label=labels)
    words = frame.select_dtypes(exclude=["number", "bool"])
    frame = frame.astype({name: "string" for name in words if pd.api.types.infer_dtype(words[name]) != "boolean"})
    frame = frame.astype(dict.fromkeys(frame.attrs["categorical"], "category"))
    (frame.set_index([*indexes]) if (indexes := frame.attrs["indexes"]) else frame).to_parquet(
        file, index=bool(indexes)
    )
