"""Scores as a table's cells, and a table as Markdown, CSV or LaTeX."""

import re
from functools import partial
from pathlib import Path

import pandas as pd

from lab.errors import ConfigError, unknown
from lab.store.files import check_output, csv_text

NOT_RUN = "not run"
FORMATS = {".md": "markdown", ".csv": "csv", ".tex": "latex"}
_PREAMBLE = "% From uda-lab. It needs \\usepackage{booktabs}.\n"
_HEADS = ("| Method | Origin |", "| Method | Seeds |", "Method,Origin,", "Method,Seeds,", r"\begin{tabular}{llllr")
OPENINGS = (*_HEADS, _PREAMBLE)  # of the files that a new table may replace
_WORDS = ("Method", "Origin", "Recipe", "Seeds", "Network")  # the columns that are set flush left
_SYMBOLS = {"→": r"$\rightarrow$", "±": r"$\pm$", "³": "$^3$", "–": "--", "−": "$-$", "·": r"$\cdot$"}
_SYMBOLS |= {sign: f"${sign}$" for sign in "<>|"} | {"[": "{[}", "*": "{*}"}  # a row's end would swallow the last two


def mean_and_spread(values: pd.Series, seeds: int, percent: bool = True) -> str:
    """Scores as a cell: the mean ± the standard deviation. It says how many there are, if not one for each seed."""
    if (values := values.dropna().astype(float)).empty:
        return NOT_RUN
    parts = [values.mean(), *[values.std()] * (len(values) > 1)]
    return " ± ".join(number(part, percent) for part in parts) + (f" (n={len(values)})" if len(values) != seeds else "")


def number(value: float, percent: bool = True) -> str:
    """A fraction in percent, or else a quantity to four digits."""
    return f"{100 * value:.1f}" if percent else f"{value:.4g}"


def render(table: pd.DataFrame, file_format: str = "markdown") -> str:
    """A table of text cells as Markdown, CSV, or LaTeX for the booktabs package."""
    if file_format not in FORMATS.values():
        raise unknown("format", file_format, FORMATS.values())
    if file_format == "csv":
        return csv_text(table)
    if file_format == "latex":
        columns = "".join("l" if name in _WORDS else "r" for name in table.columns)
        text = str(table.to_latex(index=False, escape=True, column_format=columns))
        return _PREAMBLE + text.translate(str.maketrans(_SYMBOLS))
    inert = partial(re.compile(r"[|*<\[]").sub, r"\\\g<0>")
    table = table.astype(str).map(inert).rename(columns=inert)
    text = table.to_markdown(index=False, tablefmt="github", disable_numparse=True)
    return re.sub(r" +\|", " |", re.sub(r"-{4,}", " --- ", text)) + "\n"  # without padding, a changed cell is one line


def format_for(path: Path) -> str:
    """The format that a file's ending asks for. A file that holds something other than a table is refused."""
    if path.suffix.lower() not in FORMATS:
        raise ConfigError(f"The ending of {path} does not name a table's format. Use {', '.join(FORMATS)}.")
    check_output(path, *OPENINGS)
    return FORMATS[path.suffix.lower()]
