"""Learning curves, and the supremum against the expectation of disagreement (Figures 6 and 9)."""

from collections.abc import Sequence

import pandas as pd

from lab.analysis.summary import conditions
from lab.runs.run import Run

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
    """From the end of pre-training on: ``supremum``, ``expectation``, their ``gap``, and ±1.96 standard deviations.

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
    curve = learning_curve(run, None)
    if curve.empty:
        return pd.DataFrame(columns=["step", "supremum", "expectation", "low", "high", "gap"])
    curve = curve[curve["step"] >= (run.config.pretrain_steps or 0)].drop_duplicates("step", keep="last")
    mean, margin = curve["disagreement_mean"], 1.96 * curve["disagreement_std"]
    table = pd.DataFrame({"step": curve["step"], "supremum": curve["disagreement_sup"], "expectation": mean})
    table = table.assign(low=(mean - margin).clip(lower=0), high=mean + margin)
    return table.assign(gap=table["supremum"] - mean).reset_index(drop=True)


def disagreement_verdict(table: pd.DataFrame) -> str:
    """How the expectation, the supremum and the gap between them moved, from ``disagreement_curve``."""
    mean, top, gap = (
        f"from {table[name].iloc[0]:.1%} to {table[name].iloc[-1]:.1%}" for name in ("expectation", "supremum", "gap")
    )
    return f"While adapting, the expectation went {mean}, the supremum {top}, and the gap between them {gap}."
