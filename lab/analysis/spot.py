"""The spot check: accuracy measured on a few dozen target samples that a person has labelled."""

from dataclasses import dataclass

import pandas as pd

from lab.analysis.judgement import Claim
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


@dataclass(frozen=True)
class Outcome:
    """What a spot check shows: ``spot_check``'s ``scores``, and the samples that adaptation fixed and broke."""

    scores: pd.DataFrame
    fixed: int = 0
    broke: int = 0
    claim: Claim = "unsure"  # unless a sign test settles it
    done: bool = False  # a few samples may have been skipped

    @property
    def change(self) -> str:
        """What adaptation did to these samples."""
        if not self.fixed + self.broke:
            return "Adaptation fixed none of the spot check's samples, and broke none."
        chance = ", which could be chance" * (self.claim == "unsure")
        return f"Adaptation fixed {self.fixed} of the spot check's samples and broke {self.broke}{chance}."

    @property
    def words(self) -> str:
        """The scores and the change, or nothing if there are no labels."""
        if self.scores.empty:
            return ""
        count = self.scores["labels"][0]
        scores = (f"{s.accuracy:.0%} {s.stage} ({s.low:.0%} to {s.high:.0%})" for s in self.scores.itertuples())
        return f"On your {count} label{'s' * int(count > 1)}: {' and '.join(scores)}. {self.change}"


def outcome(run: Run) -> Outcome:
    """Judge the spot check's labels so far."""
    if not run.spot_labels:
        return Outcome(pd.DataFrame())
    from scipy.stats import binomtest

    before, after = _marks(run).values()
    fixed, broke = int((after & ~before).sum()), int((before & ~after).sum())
    clear = fixed + broke and binomtest(fixed, fixed + broke).pvalue < 0.05
    claim: Claim = "unsure" if not clear else "helped" if fixed > broke else "harmed"
    return Outcome(spot_check(run), fixed, broke, claim, len(after) >= 5 / 6 * len(spot_rows(run)))
