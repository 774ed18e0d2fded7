"""The tables of report.md, from the rows that benchmarks/report.py recorded."""

from pathlib import Path

import pandas as pd

from lab.paper.cells import render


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
