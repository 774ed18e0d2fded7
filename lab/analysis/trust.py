"""Did adaptation help? What can be said without target labels, and with a few from a spot check."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lab.analysis.cache import analysis, progress
from lab.analysis.embeddings import principal_components
from lab.analysis.outputs import STAGES, outputs, sample_table
from lab.analysis.spot import spot_verdict
from lab.analysis.universal import source_beliefs
from lab.data.domain import some_of
from lab.runs.run import Run, as_run
from lab.store.files import Arrays

# The estimate of accuracy is linear in ``signals``. benchmarks/estimate.py fits it on some benchmark pairs, and
# measures its mean absolute error on the others.
WEIGHTS = (-0.08, 1.06)
ERROR, GAIN_ERROR = 0.081, 0.025  # of the accuracy, and of its change through adaptation
NEIGHBOURS = 0.25  # as a share of the predicted class, so that the estimate does not rise with the number of samples
DIRECTIONS = 10  # among hundreds of features, some direction tells almost any two domains apart


def _shares(indices: np.ndarray, classes: int) -> np.ndarray:
    counts = np.bincount(indices, minlength=classes + 1)[:classes]
    return counts / max(1, counts.sum())


def signals(arrays: Arrays, stage: str, classes: int) -> np.ndarray:
    """What the estimate of a stage's target accuracy rests on: 1, and the consistency of its predictions.

    That is how often neighbours in the *unadapted* model's features get the same class, beyond chance (Cohen's kappa).
    The uncertainty and confidence that adaptation optimises play no part, and one class for everything scores 0.
    """
    features = arrays["before_target_features"].astype(np.float32)
    choices = arrays[f"{stage}_target_nearest"][: len(features)]
    features -= features.mean(axis=0)
    features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-9
    alike = choices[np.argsort(-features @ features.T, axis=1)] == choices[:, None]
    counts = np.maximum(1, np.round(NEIGHBOURS * (alike.sum(axis=1, keepdims=True) - 1)))
    agreement = np.mean((alike[:, 1:] & (np.arange(len(choices) - 1) < counts)).sum(axis=1, keepdims=True) / counts)
    chance = np.sum(_shares(choices, classes) ** 2)
    return np.array([1, max(0, agreement - chance) / (1 - chance + 1e-9)])


@analysis
def evidence(run: Run) -> Arrays:
    """For each stage: its ``signals``, and how well a linear classifier tells the domains apart in its features."""
    arrays, found = outputs(run), Arrays()
    progress(0.8, "Comparing the domains")
    for stage in STAGES:
        source, target = (arrays[f"{stage}_{domain}_features"] for domain in ("source", "target"))
        both = principal_components(np.concatenate([source, target]), DIRECTIONS)
        said_source = source_beliefs(both[: len(source)], both[len(source) :]) > 0.5
        told_apart = (said_source[: len(source)].mean() + 1 - said_source[len(source) :].mean()) / 2
        found |= {
            f"{stage}_told_apart": np.array(told_apart),
            f"{stage}_signals": signals(arrays, stage, len(run.classes)),
        }
    return found


def class_shares(run: Run) -> pd.DataFrame:
    """Each class's share of the ``source``, and of the target's predictions ``before`` and ``after``."""
    arrays, classes = outputs(run), len(run.classes)
    shares = {stage: _shares(arrays[f"{stage}_target_predictions"], classes) for stage in STAGES}
    return pd.DataFrame({"class": run.classes, "source": _shares(arrays["source_labels"], classes)} | shares)


def _warning_signs(run: Run, changed: float) -> list[str]:
    shares, summary, signs = class_shares(run), run.summary, []
    swollen = shares[shares["after"] > 0.15 + np.maximum(1.5 * shares["source"], shares["before"])]["class"]
    emptied = shares[(shares["after"] < 0.1 * shares["before"]) & (shares["before"] > 0.5 * shares["source"])]["class"]
    if len(swollen):
        signs.append(f"Adaptation piled predictions onto: {some_of(swollen.tolist())}.")
    if len(emptied):
        signs.append(f"Adaptation all but stopped predicting: {some_of(emptied.tolist())}.")
    if shares["after"].max() > max(0.9, shares["source"].max() + 0.1):
        signs.append("Nearly every target sample gets the same class.")
    if (loss := summary["source_accuracy_before"] - summary["source_accuracy"]) > 0.05:
        signs.append(f"Accuracy on the source fell by {loss * 100:.0f} points.")
    if changed > 0.5 and not run.config.universal:
        signs.append("More than half of the predictions changed.")
    return signs


@dataclass(frozen=True)
class Report:
    """A judgement of one run that uses no target labels, other than those of a spot check."""

    verdict: str
    findings: dict[str, str]
    warning_signs: list[str]
    estimates: dict[str, float]  # of target accuracy at each stage; empty for a universal run
    helped: bool | None = None  # if a spot check has settled it

    def lines(self) -> list[str]:
        """For a terminal."""
        return [f"Did it help? {self.verdict}", *(f"- {name}: {text}" for name, text in self.findings.items())]


def _verdict(estimates: dict[str, float], changed: float, signs: list[str], helped: bool | None) -> str:
    before, after = (estimates.get(stage, 0.0) for stage in STAGES)
    if helped is not None:
        return "Yes, by your spot check." if helped else "No. By your spot check it did harm."
    if signs:
        return "Take care: there are signs that adaptation went wrong. Do a spot check before you rely on it."
    if changed < 0.02:
        return f"It made little difference: {changed:.1%} of the predictions changed."
    if abs(after - before) > 2 * GAIN_ERROR:
        likely = "Probably" if after > before else "Probably not"
        return f"{likely}: the estimate moved from {before:.0%} to {after:.0%}. A spot check can confirm it."
    return "This cannot be told without labels, though nothing looks wrong. A spot check of a few dozen will show."


def report(run: Run | str | Path) -> Report:
    """Say whether adaptation helped, without target labels other than those of a spot check.

    Parameters
    ----------
    run : Run, str or Path
        A finished run of any method, or its folder.

    Returns
    -------
    Report
        The judgement, and what it rests on.

    Examples
    --------
    >>> lab.report(run).verdict
    """
    run = as_run(run)
    run.require()
    found, samples = evidence(run), sample_table(run)
    changed = float((samples["prediction_before"] != samples["prediction_after"]).mean())
    signs = _warning_signs(run, changed)
    estimates = {stage: float(np.clip(found[f"{stage}_signals"] @ WEIGHTS, 0, 1)) for stage in STAGES}
    apart = {stage: float(found[f"{stage}_told_apart"]) for stage in STAGES}
    gap = "hardly differ" if apart["before"] < 0.65 else "differ" if apart["before"] < 0.9 else "are far apart"
    uncertainty = {stage: samples[f"uncertainty_{stage}"].mean() for stage in STAGES}
    findings = {
        "Estimated target accuracy": f"{estimates['before']:.0%} before and {estimates['after']:.0%} after. On "
        f"benchmarks that it was not fitted on, this estimate was off by {ERROR * 100:.0f} points on average.",
        "Distance": f"In the model's features, the domains {gap}. A linear classifier tells them apart "
        f"{apart['before']:.0%} of the time before adaptation and {apart['after']:.0%} after (50% is chance).",
        "Changed predictions": f"{changed:.1%} of {len(samples):,} target samples.",
        "Uncertainty": f"{uncertainty['before']:.3f} before and {uncertainty['after']:.3f} after. This is no evidence "
        "either way, since a model can be sure and yet wrong.",
        "Signs of collapse": " ".join(signs) or "None found.",
    }
    if run.config.universal:
        estimates = {}
        findings["Estimated target accuracy"] = "None, since the estimate assumes that the target has no new classes."
        findings["Answered unknown"] = f"{run.summary['rejected']:.1%} of the target."
    if run.summary["oracle"]:
        del findings["Estimated target accuracy"]
        return Report("This run is an oracle: it trained on the target's labels, and did not adapt.", findings, [], {})
    spot, helped = spot_verdict(run)
    findings |= {"Spot check": spot} if spot else {}
    return Report(_verdict(estimates, changed, signs, helped), findings, signs, estimates, helped)
