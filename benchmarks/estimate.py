"""Fit the report's estimate of target accuracy, and measure its error: python benchmarks/estimate.py FOLDER ...

The folders hold finished closed-set runs with target labels. Runs of seed 0 are used, before and after adaptation.
Pairs of domains are dealt alternately, in sorted order, to the fit and to the test, and each pair counts equally.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import lab
from lab.analysis.outputs import outputs
from lab.analysis.trust import signals

METHODS = ("muda", "muda-plus")


def main() -> None:
    """Print the weights, and the error on each pair."""
    rows = []
    for run in (run for folder in sys.argv[1:] for run in lab.list_runs(Path(folder))):
        if (
            run.config.seed == 0
            and run.config.method in METHODS
            and "target_accuracy" in run.summary
            and not run.config.universal
        ):
            for stage, key in (("before", "target_accuracy_before"), ("after", "target_accuracy")):
                found = signals(outputs(run), stage, len(run.classes))
                rows.append(
                    {"pair": run.title, "run": run.path, "stage": stage, "truth": run.summary[key], "signals": found}
                )
    table = pd.DataFrame(rows)
    table["fit"] = table["pair"].isin(sorted(set(table["pair"]))[::2])
    fit, x = table[table["fit"]], np.stack(table["signals"])
    shares = 1 / fit.groupby("pair")["pair"].transform("size")
    model = Ridge(alpha=1e-3).fit(x[table["fit"], 1:], fit["truth"], sample_weight=shares)
    weights = np.round([model.intercept_, *model.coef_], 2)
    table["estimate"] = (x @ weights).clip(0, 1)
    table["error"] = (table["estimate"] - table["truth"]).abs()
    by_pair = table.groupby(["fit", "pair"])[["truth", "estimate", "error"]].mean()
    print(f"WEIGHTS = {tuple(weights.tolist())}\n{(100 * by_pair).round(1)}")
    print(f"Mean absolute error on the pairs that were left out: {by_pair.loc[False, 'error'].mean():.3f}")
    gains = table[~table["fit"]].groupby("run")[["truth", "estimate"]].agg(lambda both: both.iloc[1] - both.iloc[0])
    print(f"The same for the gain from adaptation: {(gains['truth'] - gains['estimate']).abs().mean():.3f}")


if __name__ == "__main__":
    main()
