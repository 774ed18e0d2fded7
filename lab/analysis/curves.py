"""Learning curves, and the supremum against the expectation of disagreement (Figures 6 and 9)."""

import math
import statistics
from collections.abc import Sequence

import pandas as pd

from lab.analysis.summary import conditions
from lab.runs.run import Run
from lab.store.files import key_of

__all__ = ["learning_curve", "mean_curves", "disagreement_curve"]

POINTS = 1000  # more than a screen can show


def learning_curve(run: Run, points: int | None = POINTS) -> pd.DataFrame:
    """A run's evaluations, thinned evenly if there are very many.

    The AdaBN control is the first point of adaptation if the method goes on with target statistics, and is left
    out if not.

    Parameters
    ----------
    run : Run
        A run that has started.
    points : int, optional
        About how many to keep; None keeps all.

    Returns
    -------
    pandas.DataFrame
        One row an evaluation, with the columns of ``run.metrics``.

    Examples
    --------
    >>> lab.analysis.curves.learning_curve(run)
    """
    rows = run.rows(points)
    keep_control = run.setup.get("statistics") == "target"
    return pd.DataFrame([row for row in rows if keep_control or row["phase"] != "adabn"])


def mean_curves(runs: Sequence[Run], metric: str = "target_accuracy") -> pd.DataFrame:
    """For each condition and step: the ``mean`` and ``std`` of ``metric`` over seeds.

    Parameters
    ----------
    runs : list of Run
        Finished runs. Those that differ only in their seed form one condition.
    metric : str
        A column of ``run.metrics``.

    Returns
    -------
    pandas.DataFrame
        One row for each condition and step.

    Examples
    --------
    >>> lab.analysis.curves.mean_curves([run])
    """
    parts = []
    for name, group in conditions(runs).items():
        by_seed = {run.config.seed: run for run in sorted(group, key=lambda run: run.status.step)}
        if curves := [curve for curve in map(learning_curve, by_seed.values()) if metric in curve]:
            points = pd.concat(curves).dropna(subset=metric).groupby(["step", "phase"], sort=False)[metric]
            table = points.agg(mean="mean", std="std", seeds="count").reset_index()
            parts.append(table.sort_values("step", kind="stable").assign(condition=name))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["condition", "step", "mean", "std"])


def disagreement_curve(run: Run) -> pd.DataFrame:
    """From the end of pre-training on: ``supremum``, ``expectation``, and its band of ±1.96 standard deviations.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    pandas.DataFrame
        One row an evaluation.

    Examples
    --------
    >>> lab.analysis.curves.disagreement_curve(run)
    """
    curve = learning_curve(run, None)  # thinning could hide a breach
    if curve.empty:
        return pd.DataFrame(columns=["step", "supremum", "expectation", "low", "high", "inside"])
    curve = curve[curve["step"] >= (run.config.pretrain_steps or 0)].drop_duplicates("step", keep="last")
    mean, margin = curve["disagreement_mean"], 1.96 * curve["disagreement_std"]
    table = pd.DataFrame({"step": curve["step"], "supremum": curve["disagreement_sup"], "expectation": mean})
    table = table.assign(low=(mean - margin).clip(lower=0), high=mean + margin)
    return table.assign(inside=table["supremum"] <= table["high"] + 1e-12).reset_index(drop=True)


def disagreement_verdict(table: pd.DataFrame) -> str:
    """How the two moved, and whether the supremum stayed inside the band, as the paper says it does."""
    inside, total = int(table["inside"].sum()), len(table)
    mean, top = (
        f"from {table[name].iloc[0]:.1%} to {table[name].iloc[-1]:.1%}" for name in ("expectation", "supremum")
    )
    course = f"While adapting, the expectation went {mean} and the supremum {top}."
    if inside == total:
        return f"{course} The supremum stayed inside the 95% band at all {total} evaluations."
    return f"{course} The supremum was above the 95% band at {total - inside} of {total} evaluations."


def by_passes(runs: Sequence[Run]) -> pd.DataFrame:
    """For MUDA runs that differ in M and seed: the mean and spread of accuracy, and of a step's milliseconds.

    A run that was made earlier may have had other hardware or more threads. Then its time is left out.
    """
    rows, usual = [], statistics.mode(key_of(run.setup["environment"]) for run in runs)
    for run in runs:
        start = next(row["seconds"] for row in run.rows() if row["phase"] == "adabn")
        step = 1000 * (run.summary["seconds"] - start) / max(1, run.config.adapt_steps or 0)
        step = step if key_of(run.setup["environment"]) == usual else math.nan
        rows.append({"passes": run.config.options["passes"], "accuracy": run.summary["target_accuracy"], "ms": step})
    columns = {"accuracy": ("accuracy", "mean"), "accuracy_std": ("accuracy", "std"), "seeds": ("accuracy", "size")}
    columns |= {"milliseconds": ("ms", "mean"), "milliseconds_std": ("ms", "std")}
    return pd.DataFrame(rows).groupby("passes").agg(**columns).reset_index()
