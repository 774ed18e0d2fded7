"""Tables 1 to 5 of the MUDA paper: the figures that it prints, apart from and above those measured here."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lab.analysis.summary import SCORES, departures, method_label
from lab.data.benchmarks.catalogue import DOMAINNET
from lab.data.benchmarks.tasks import DIGITS5
from lab.errors import unknown
from lab.runs.run import Run
from lab.store.files import csv_text
from lab.store.paths import assets

NOT_RUN = "not run"
FORMATS = ("markdown", "csv", "latex")
OPENINGS = ("| Method | Origin |", "Method,Origin,", r"\begin{tabular}{llllr")  # of a table in each format
_OFFICE = {"A": "amazon", "D": "dslr", "W": "webcam"}
_VISDA = "aeroplane bicycle bus car horse knife motorcycle person plant skateboard train truck"

# For each table: its title, and the task behind each column.
TABLES: dict[int, tuple[str, dict[str, str]]] = {
    1: (
        "Digits and traffic signs",
        {
            "S→M": "svhn-to-mnist",
            "M→U": "mnist-to-usps-sampled",
            "M*→U*": "mnist-to-usps",
            "U→M": "usps-to-mnist",
            "S→G": "synsigns-to-gtsrb",
        },
    ),
    2: (
        "Office-31",
        {f"{s}→{t}": f"office31-{_OFFICE[s]}-to-{_OFFICE[t]}" for s, t in ("AW", "DW", "WD", "AD", "DA", "WA")},
    ),
    3: ("VisDA-17, by class", dict.fromkeys(_VISDA.split(), "visda17")),
    4: (
        "Digits-five, the other four combined as the source",
        {f"→{'SYN' if name == 'syndigits' else name.upper()}": f"digits5-to-{name}" for name in DIGITS5},
    ),
    5: (
        "miniDomainNet, the other three combined as the source",
        {f"→{name.title()}": f"minidomainnet-to-{name}" for name in DOMAINNET},
    ),
}
_KEYS = ["task", "method", "recipe", "backbone", "labels", "settings", "revision", "seed"]


def records(runs: Sequence[Run]) -> pd.DataFrame:
    """One row for each finished run: what was run, on what, and its scores at the last step."""
    rows = []
    for run in runs:
        if summary := run.summary:
            config, machine = run.config, run.setup["environment"]
            backbone = f"{config.backbone}, {'frozen' if config.frozen else 'fine-tuned'}" if config.backbone else ""
            what = (run.title if config.task else f"{run.title} (own data)", method_label(run), config.recipe, backbone)
            settings = " ".join(departures(run, leave_out=("backbone", "frozen", "labels")))
            row: dict[str, Any] = dict(
                zip(_KEYS, (*what, config.labels or "", settings, config.revision, config.seed), strict=True)
            )
            wanted = (*SCORES, "target_accuracy_before", "target_accuracy_adabn", "commonness", "steps", "seconds")
            row |= {key: summary[key] for key in wanted if key in summary}
            row |= {f"class:{name}": value for name, value in summary.get("class_accuracy", {}).items()}
            rows.append(
                row | {"hardware": f"{machine['hardware']}, {machine['threads']} threads, {machine['precision']}"}
            )
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*_KEYS, "target_accuracy"])


def recorded(name: str = "*") -> pd.DataFrame:
    """The results that ship with the lab, or the file of that ``name``, in the form of ``records``."""
    texts, paths = _KEYS[:-1], sorted((assets() / "results").glob(f"{name}.csv"))
    files = [pd.read_csv(path, dtype=dict.fromkeys(texts, str)).fillna(dict.fromkeys(texts, "")) for path in paths]
    return pd.concat([records([]), *files], ignore_index=True)


def mean_and_spread(values: pd.Series, seeds: int) -> str:
    """Fractions as a cell in percent. It says how many there are, if not one for each of ``seeds``."""
    if (values := values.dropna().astype(float) * 100).empty:
        return NOT_RUN
    spread = f" ± {values.std():.1f}" if len(values) > 1 else ""
    return f"{values.mean():.1f}{spread}" + (f" (n={len(values)})" if len(values) != seeds else "")


def _measured(number: int, results: pd.DataFrame, origin: str) -> list[dict[str, str]]:
    columns = TABLES[number][1]
    results = results[results["task"].isin(columns.values()) & (results["labels"] == "")].drop_duplicates(_KEYS)
    if "rejected" in results:
        results = results[results["rejected"].isna()]  # a universal run answers another question
    rows = []
    keys = ["recipe", "backbone", "method", "settings"]
    revised = results.groupby(keys)["revision"].transform("nunique") > 1
    results = results.assign(revision=("revision " + results["revision"].astype(str)).where(revised, ""))
    for (recipe, backbone, method, settings, revision), group in results.groupby([*keys, "revision"]):
        by_seed = pd.DataFrame(index=np.unique(group["seed"]))
        for column, task in columns.items():
            scores = group[group["task"] == task].set_index("seed")
            by_seed[column] = scores.get(f"class:{column}" if number == 3 else "target_accuracy", np.nan)
        if number != 1:
            by_seed["Mean"] = by_seed.astype(float).mean(axis=1, skipna=False)
        how = "; ".join(part for part in (recipe, backbone, settings, revision) if part)
        row = {"Method": method, "Origin": origin, "Recipe": how, "Seeds": str(len(by_seed))}
        rows.append(row | {column: mean_and_spread(values, len(by_seed)) for column, values in by_seed.items()})
    return rows


def paper_table(number: int, runs: Sequence[Run] = (), shipped: bool = True) -> pd.DataFrame:
    """A table of the MUDA paper, with measured figures beside the cited ones.

    Parameters
    ----------
    number : int
        1 to 5.
    runs : list of Run
        Runs of your own, to add as rows.
    shipped : bool
        Whether to add the results that were recorded with the lab.

    Returns
    -------
    pandas.DataFrame
        Accuracy in percent, as text. A measured cell is the mean ± the standard deviation over seeds, at the last step.
        ``Origin`` says whether a row is cited or measured.

    Examples
    --------
    >>> lab.paper_table(1)
    """
    if number not in TABLES:
        raise unknown("table", str(number), map(str, TABLES))
    columns = [*TABLES[number][1], *["Mean"] * (number != 1)]
    cited = pd.read_csv(Path(__file__).with_name("cited.csv"), dtype=str, keep_default_na=False)
    rows = []
    for method, group in cited[cited["table"] == str(number)].groupby("method", sort=False):
        cells = {cell.column: cell.mean + (cell.std and f" ± {cell.std}") for cell in group.itertuples()}
        row = {"Method": method + " (oracle)" * (method == "Target-only"), "Origin": "cited", "Recipe": "", "Seeds": ""}
        rows.append(row | {column: cells.get(column, "–") for column in columns})
    measured = (_measured(number, recorded(), "recorded") if shipped else []) + _measured(
        number, records(runs), "your runs"
    )
    nothing = {"Method": "muda", "Origin": "your runs", "Recipe": "", "Seeds": "0"} | dict.fromkeys(columns, NOT_RUN)
    return pd.DataFrame(rows + (measured or [nothing]))


_SYMBOLS = str.maketrans({"→": r"$\rightarrow$", "±": r"$\pm$", "³": r"$^3$", "–": "--"})


def render(table: pd.DataFrame, file_format: str = "markdown") -> str:
    """A table of text cells as Markdown, CSV, or LaTeX for the booktabs package."""
    if file_format not in FORMATS:
        raise unknown("format", file_format, FORMATS)
    if file_format == "csv":
        return csv_text(table)
    if file_format == "latex":
        columns = "llll" + "r" * (table.shape[1] - 4)
        return str(table.to_latex(index=False, escape=True, column_format=columns)).translate(_SYMBOLS)
    inert = partial(re.compile(r"[|*<\[]").sub, r"\\\g<0>")
    table = table.astype(str).map(inert).rename(columns=inert)
    text = table.to_markdown(index=False, tablefmt="github", disable_numparse=True)
    return re.sub(r" +\|", " |", re.sub(r"-{4,}", " --- ", text)) + "\n"  # without padding, a changed cell is one line
