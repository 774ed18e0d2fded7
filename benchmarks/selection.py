"""What choosing without target labels costs: python benchmarks/selection.py RUNS

Each method's loss weight is swept from useless to harmful, with seed 0. Every score then picks one weight for each
task and method. The runs are kept in the folder RUNS, and each pick's target accuracy goes to assets/selection.csv.
"""

import sys

import pandas as pd

import lab
from lab.analysis.validation import SELECTORS
from lab.store.paths import assets

WEIGHTS = [0.03, 0.3, 3, 30]
SWEEPS = (
    (["office31-amazon-to-dslr", "office31-dslr-to-amazon"], ["muda", "dann", "jan", "mcc"], {"hold_out": True}),
    (["mnist-to-usps"], ["muda", "dann", "mcc"], {"adapt_steps": 200}),
)


def main(out: str) -> None:
    """Sweep and select."""
    tables = []
    for tasks, methods, settings in SWEEPS:
        outcome = lab.sweep(tasks, methods, weight=WEIGHTS, evaluations=1, workers=1, out=out, **settings)

        def accuracies(runs: list[lab.Run]) -> "pd.api.typing.SeriesGroupBy":
            return pd.DataFrame(run.summary for run in runs).groupby(["task", "method"])["target_accuracy"]

        picks = {selector: accuracies(outcome.select(selector)).mean() for selector in SELECTORS}
        tables.append(accuracies(outcome.runs).agg(oracle="max", random="mean").assign(**picks))
    pd.concat(tables).round(4).to_csv(assets() / "selection.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
