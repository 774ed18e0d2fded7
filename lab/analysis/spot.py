"""The spot check: accuracy measured on a few dozen target samples that a person has labelled."""

import pandas as pd

from lab.analysis.outputs import STAGES, outputs, sample_table
from lab.runs.folder import SPOT_SAMPLES
from lab.runs.run import Run

__all__ = ["spot_check"]


def spot_rows(run: Run) -> list[int]:
    """The rows of ``sample_table`` that a spot check shows. The table's order is random."""
    return list(range(min(SPOT_SAMPLES, len(outputs(run)["target_labels"]))))


def _marks(run: Run) -> dict[str, pd.Series]:
    """For each stage, whether it agrees with each label."""
    labels = pd.Series(run.spot_labels, dtype=object)
    samples = sample_table(run).loc[labels.index]
    return {stage: samples[f"prediction_{stage}"] == labels for stage in STAGES}


def spot_check(run: Run) -> pd.DataFrame:
    """Accuracy at each stage on the spot-check labels, with a 95% Wilson interval. Empty without any.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    pandas.DataFrame
        One row a stage: ``labels``, ``accuracy``, ``low`` and ``high``.

    Examples
    --------
    >>> lab.analysis.spot.spot_check(run)
    """
    from scipy.stats import binomtest

    rows = []
    for stage, right in _marks(run).items() if run.spot_labels else ():
        low, high = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
        rows.append({"stage": stage, "labels": len(right), "accuracy": right.mean(), "low": low, "high": high})
    return pd.DataFrame(rows)


def spot_verdict(run: Run) -> tuple[str, bool | None]:
    """What the labels show, and whether adaptation helped: None unless a sign test settles it."""
    if not run.spot_labels:
        return "", None
    from scipy.stats import binomtest

    before, after = _marks(run).values()
    fixed, broke = int((after & ~before).sum()), int((before & ~after).sum())
    helped = fixed > broke if fixed + broke and binomtest(fixed, fixed + broke).pvalue < 0.05 else None
    meaning = {True: "so it helped", False: "so it did harm", None: "which could be chance"}[helped]
    change = (
        f"Adaptation fixed {fixed} and broke {broke}, {meaning}." if fixed + broke else "Both get the same ones right."
    )
    scores = (f"{s.accuracy:.0%} {s.stage} ({s.low:.0%} to {s.high:.0%})" for s in spot_check(run).itertuples())
    return f"On your {len(after)} label{'s' * (len(after) > 1)}: {' and '.join(scores)}. {change}", helped
