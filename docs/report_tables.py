"""The tables of report.md and auto.md, from the rows that their benchmarks recorded."""

from pathlib import Path

import pandas as pd

from lab.paper.cells import render
from lab.store.paths import assets


def field() -> str:
    """Each pair of real tables under ``auto``, and the mean calibration errors."""
    table = pd.read_csv(assets() / "results" / "auto" / "field.csv").groupby("pair", sort=False).mean()
    table.loc["Mean"] = table.mean()
    table = table.map("{:.1f}".format)
    stages = {"before": "Before", "auto": "`auto`", "taught": "Taught"}
    names = {"plain": "Plain"} | stages | {f"{key}_balanced": f"{name}, balanced" for key, name in stages.items()}
    errors = [table[f"{stage}_calibration"].iloc[-1] for stage in stages]
    words = "The expected calibration error averages {} points before, {} after `auto`, and {} after teaching.\n"
    return (
        render(table[list(names)].rename(columns=names).rename_axis("Pair").reset_index())
        + "\n"
        + words.format(*errors)
    )


def _checked_reports() -> pd.DataFrame:
    table = pd.read_csv(Path(__file__).parents[1] / "benchmarks" / "results" / "report.csv")
    return table.assign(design=table["design"].map({True: "used in the design", False: "left out"}))


def _mean(values: pd.Series) -> str:
    return f"{100 * values.mean():.0f}" if len(values) else "–"


def claims() -> str:
    """How the report's claims held up."""
    rows = []
    for (design, method), runs in _checked_reports().groupby(["design", "method"]):
        gain = runs["after"] - runs["before"]
        said = runs["claim"].map({"helped": 1, "harmed": -1, "unsure": 0})
        right, large = said * gain > 0, gain.abs() > 0.1
        counts = {"Runs": len(runs), "Claims": (said != 0).sum(), "Wrong": ((said != 0) & ~right).sum()}
        found = {"Changes of over 10 points that were called": f"{(right & large).sum()} of {large.sum()}"}
        rows.append({"Data sets": design, "Method": f"`{method}`"} | counts | found)
    return render(pd.DataFrame(rows))


def ranges() -> str:
    """How the report's ranges held up, and the errors of three point estimates."""
    rows = []
    for (design, shift), runs in _checked_reports().groupby(["design", "shift"]):
        given = runs.dropna(subset="low")
        row = {"Data sets": design, "Shift": shift, "Runs": len(runs), "With a range": len(given)}
        row["Held, %"] = _mean(given["after"].between(given["low"], given["high"]))
        row["Width"] = _mean(given["high"] - given["low"])
        names = {"reference": "Error: reference", "atc": "ATC", "cot": "COT"}
        rows.append(row | {name: _mean((runs[key] - runs["after"]).abs()) for key, name in names.items()})
    return render(pd.DataFrame(rows))


def confidence() -> str:
    """The calibration error with and without the temperature."""
    rows = [
        {"Data sets": design, "Method": f"`{method}`"}
        | {"Calibration error": f"{_mean(runs['plain_ece'])} → {_mean(runs['ece'])}"}
        | {"Errors with 0.99 or more, %": f"{_mean(runs['plain_sure_errors'])} → {_mean(runs['sure_errors'])}"}
        for (design, method), runs in _checked_reports().groupby(["design", "method"])
    ]
    return render(pd.DataFrame(rows))
