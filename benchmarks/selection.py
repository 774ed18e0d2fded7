"""What choosing without target labels costs: python benchmarks/selection.py RUNS...

The candidates are the trials that tune.py has left in the folders RUNS. Every score picks one for each task and
method, and each pick's target accuracy goes to assets/selection.csv.
"""

import sys
from pathlib import Path

import pandas as pd

import lab
from lab.analysis.validation import ON_SOURCE, SELECTORS, select
from lab.store.paths import assets


def accuracies(runs: list[lab.Run]) -> "pd.api.typing.SeriesGroupBy":
    """Target accuracies by task and method."""
    return pd.DataFrame(run.summary for run in runs).groupby(["task", "method"])["target_accuracy"]


def main(*folders: str) -> None:
    """Select among each folder's runs, by the scores that its source allows."""
    tables = []
    for folder in folders:
        runs = [run for run in reversed(lab.list_runs(Path(folder))) if run.summary]
        held_out = runs[0].problem.source.test is not runs[0].problem.source.train
        picks = {by: accuracies(select(runs, by)).mean() for by in SELECTORS if held_out or by not in ON_SOURCE}
        tables.append(accuracies(runs).agg(oracle="max", random="mean").assign(**picks))
    pd.concat(tables).round(4).to_csv(assets() / "selection.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
