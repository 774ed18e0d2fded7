"""The report: did adaptation help? What can be said without target labels, and with a few from a spot check."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lab.analysis import judgement, spot
from lab.analysis.evidence import evidence
from lab.analysis.outputs import STAGES, outputs
from lab.data.domain import some_of
from lab.metrics import shares_of
from lab.runs.run import Run, as_run
from lab.store.files import Arrays

__all__ = ["class_shares"]

LITTLE = 0.02  # the share of changed predictions below which adaptation made little difference


@dataclass(frozen=True)
class Report:
    """A judgement of one run. ``report`` describes its attributes."""

    claim: judgement.Claim
    accuracy_range: tuple[float, float] | None
    verdict: str
    findings: dict[str, str]
    warning_signs: list[str]
    changed: float
    estimates: dict[str, float]

    def lines(self) -> list[str]:
        """For a terminal."""
        return [f"Did it help? {self.verdict}", *(f"- {name}: {text}" for name, text in self.findings.items())]


def class_shares(run: Run) -> pd.DataFrame:
    """Each class's share of the ``source``, its ``estimated`` share of the target, and of the predictions.

    The estimate comes from the reference classifier by EM. Where the inputs have drifted, EM would mistake that for a
    change of shares, so it is the method's own if it has one, and otherwise that of the adapted model's predictions.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    pandas.DataFrame
        K rows of ``class``, ``source``, ``estimated``, ``before`` and ``after``.

    Examples
    --------
    >>> lab.analysis.trust.class_shares(run)
    """
    arrays, classes, found = outputs(run), len(run.classes), evidence(run)
    shares = {stage: shares_of(arrays[f"{stage}_target_predictions"], classes) for stage in STAGES}
    estimated = found["shares"] if not judgement.drift(found) else run.summary.get("findings", {}).get("class_shares")
    known = {"class": run.classes, "source": shares_of(arrays["source_labels"], classes)}
    return pd.DataFrame(known | {"estimated": shares["after"] if estimated is None else estimated} | shares)


def _warning_signs(run: Run) -> list[str]:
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
    if summary.get("rejected", 0) > 0.5:
        signs.append(f'Most of the target, {summary["rejected"]:.0%}, is answered "unknown".')
    return signs


def _drift_words(run: Run, found: Arrays) -> str:
    shares = class_shares(run)
    if judgement.drift(found):
        return (
            f"The inputs have drifted. A classifier tells the target from the source {(1 + found['distance']) / 2:.0%} "
            "of the time, where 50% is chance, even once their class shares are matched."
        )
    moved = shares.loc[(shares["estimated"] - shares["source"]).abs().idxmax()]
    if abs(moved["estimated"] - moved["source"]) < 0.05:
        blind = " But they say so little about the class that a change in the class shares would go unseen."
        return f"The target's inputs look like the source's.{'' if found['informative'] else blind}"
    return (
        f"Only the class shares seem to differ. The largest change is in '{moved['class']}', from "
        f"{moved['source']:.0%} of the source to about {moved['estimated']:.0%} of the target."
    )


def _accuracy_words(run: Run, bounds: tuple[float, float] | None, measured: bool) -> str:
    if bounds:
        how = "by the spot check, with 95% confidence" if measured else "as far as can be told without labels"
        return f"Between {bounds[0]:.0%} and {bounds[1]:.0%}, {how}."
    why = "The target may hold new classes" if run.config.universal else "The target is too small or too different"
    return f"{why}, so this cannot be told without labels. A spot check measures it."


def _verdict(claim: judgement.Claim, reason: str, changed: float, signs: list[str]) -> str:
    if claim != "unsure":
        return f"{'Yes' if claim == 'helped' else 'No, it did harm'}. {reason}"
    if signs:
        return f"Take care. {signs[0]} Check a few predictions before you rely on them."
    if not changed:
        return "It changed no prediction, so it neither helped nor did harm."
    if changed < LITTLE:
        return f"It made little difference: {changed:.1%} of the predictions changed."
    return (
        f"That cannot be told yet: {changed:.0%} of the predictions changed, and only labels can show which are right."
    )


def report(run: Run | str | Path) -> Report:
    """Say whether adaptation helped, without target labels other than those of a spot check.

    Parameters
    ----------
    run : Run, str or Path
        A finished run of any method, or its folder.

    Returns
    -------
    Report
        Its ``claim`` is ``"helped"``, ``"harmed"`` or ``"unsure"``. Its ``accuracy_range`` is (low, high) after
        adaptation, as fractions, or None if nothing can be known. ``verdict``, ``findings`` and ``warning_signs``
        say it in words. ``changed`` is the share of predictions that changed, which no gain or loss can exceed.
        ``estimates`` has the accuracy ``before`` and ``after`` if a spot check or the lack of drift gives them.

    Examples
    --------
    >>> report = lab.report(run)
    >>> report.claim, report.accuracy_range
    """
    run = as_run(run)
    run.require()
    arrays, found, taught = outputs(run), evidence(run), bool(run.config.taught)
    changed = float((arrays["before_target_predictions"] != arrays["after_target_predictions"]).mean())
    if run.summary["oracle"]:
        verdict = "This run is an oracle: it trained on the target's labels, and did not adapt."
        return Report("unsure", None, verdict, {}, [], changed, {})
    claim: judgement.Claim = "unsure"
    signs, reason, bounds, estimates = _warning_signs(run), "", None, {}
    if not run.config.universal:
        (claim, reason), bounds = judgement.claim(found, taught), judgement.accuracy_range(found, taught)
        if bounds and not judgement.drift(found):
            before, after = (float(found[f"{stage}_estimates"][0]) for stage in STAGES)
            estimates = {"before": float(np.clip(before, after - changed, after + changed)), "after": after}
    check = spot.outcome(run)
    if check.claim != "unsure" or {"helped": check.fixed < check.broke, "harmed": check.fixed > check.broke}.get(claim):
        claim, reason = check.claim, check.change
    verdict = _verdict(claim, reason, changed, signs)
    if check.done:
        scores = check.scores.set_index("stage")
        bounds, estimates = (scores["low"]["after"], scores["high"]["after"]), scores["accuracy"].to_dict()
        verdict = verdict if claim != "unsure" or changed < LITTLE else check.change
        verdict = f"Your spot check measured {estimates['after']:.0%} accuracy. {verdict}"
    findings = {
        "Spot check": check.words,
        "What the method did": " ".join(run.summary.get("findings", {}).get("explanation", ())),
        "Accuracy on the target": _accuracy_words(run, bounds, check.done),
        "The two domains": _drift_words(run, found),
        "Changed predictions": f"{changed:.1%} of {len(arrays['target_labels']):,}, so accuracy has moved by at most "
        f"{changed * 100:.1f} points."
        if changed
        else "None.",
        "Answered unknown": f"{run.summary['rejected']:.1%} of the target." if run.config.universal else "",
        "Signs of collapse": " ".join(signs) or "None found.",
        "Labels at hand": _labels_at_hand(run, int(arrays.get("partial_labels", 0))),
    }
    findings = {name: text for name, text in findings.items() if text}
    return Report(claim, bounds, verdict, findings, signs, changed, estimates)


def _labels_at_hand(run: Run, count: int) -> str:
    unused = count and not run.config.taught and not run.config.universal
    return f"The target has {count:,} labels, which this run did not use. You can teach them to it." if unused else ""
