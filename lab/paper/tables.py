"""Tables 1 to 5 of the MUDA paper: the figures that it prints, apart from and above those measured here."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lab.data.benchmarks.catalogue import DOMAINNET
from lab.data.benchmarks.tasks import DIGITS5
from lab.errors import unknown
from lab.paper.cells import NOT_RUN as NOT_RUN
from lab.paper.cells import mean_and_spread
from lab.paper.cells import render as render
from lab.paper.comparison import UNADAPTED, unadapted
from lab.paper.records import KEYS, recorded, records
from lab.runs.run import Run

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


def _measured(number: int, results: pd.DataFrame, origin: str) -> list[dict[str, str]]:
    columns = TABLES[number][1]
    results = results[results["task"].isin(columns.values()) & (results["labels"] == "")].drop_duplicates(KEYS)
    if "rejected" in results:
        results = results[results["rejected"].isna()]  # a universal run answers another question
    if number != 3:  # a run keeps each class's accuracy for its last step only
        results = pd.concat([unadapted(results), results], ignore_index=True)
    rows = []
    keys = ["recipe", "backbone", "method", "settings"]
    revised = results.groupby([*keys, "task"])["revision"].transform("nunique") > 1
    results = results.assign(revision=("revision " + results["revision"].astype(str)).where(revised, ""))
    groups = sorted(results.groupby([*keys, "revision"]), key=lambda item: (*item[0][:2], item[0][2] != UNADAPTED))
    for (recipe, backbone, method, settings, revision), group in groups:
        by_seed = pd.DataFrame(index=np.unique(group["seed"]))
        for column, task in columns.items():
            scores = group[group["task"] == task].set_index("seed")
            by_seed[column] = scores.get(f"class:{column}" if number == 3 else "target_accuracy", np.nan)
        if number != 1:
            by_seed["Mean"] = by_seed.astype(float).mean(axis=1, skipna=False)
        networks = ", ".join(sorted(set(group["network"]) - {""}))
        how = "; ".join(part for part in (recipe, backbone, networks, settings, revision) if part)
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
