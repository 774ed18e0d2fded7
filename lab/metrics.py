"""Scores over predicted class indices."""

from typing import NamedTuple

import numpy as np

UNKNOWN = "unknown"  # the name of the answer K


def shares_of(labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's share of (N,) class indices, (K,). Unknowns, whose index is K, are left out."""
    counts = np.bincount(labels, minlength=classes + 1)[:classes]
    return counts / max(1, counts.sum())


def class_accuracies(labels: np.ndarray, predictions: np.ndarray, classes: int) -> np.ndarray:
    """Accuracy within each of ``classes`` classes; NaN for a class with no samples."""
    totals = np.bincount(labels, minlength=classes).astype(float)
    totals[totals == 0] = np.nan
    return np.bincount(labels[labels == predictions], minlength=classes) / totals


def accuracy(labels: np.ndarray, predictions: np.ndarray, metric: str = "accuracy") -> float:
    """The share of correct predictions or, for ``mean-class``, its mean over the classes present."""
    if metric == "mean-class":
        return float(np.nanmean(class_accuracies(labels, predictions, int(labels.max()) + 1)))
    return float(np.mean(labels == predictions))


class Disagreement(NamedTuple):
    """Over all pairs of hypotheses, the share of samples on which the two differ (eq. 6)."""

    mean: float
    std: float
    sup: float


def disagreement(votes: np.ndarray) -> Disagreement:
    """Summarise ``votes`` of shape (hypotheses, samples)."""
    first, second = np.triu_indices(len(votes), k=1)
    rates = (votes[first] != votes[second]).mean(axis=1)
    return Disagreement(float(rates.mean()), float(rates.std()), float(rates.max()))


def universal_scores(
    labels: np.ndarray, predictions: np.ndarray, knownness: np.ndarray | None, classes: int
) -> dict[str, float]:
    """Scores for a target with unknowns. In ``labels`` and ``predictions``, the index ``classes`` means unknown.

    ``shared_accuracy`` is the mean over the shared classes, ``h_score`` its harmonic mean with
    ``unknown_accuracy``, and ``mean_class_accuracy`` UAN's own measure, with all unknowns as one more class.
    Where the target has no unknowns the H-score is the shared accuracy, and the other two are left out.
    """
    each = class_accuracies(labels, predictions, classes + 1)
    shared = float(np.nanmean(each[:-1])) if (labels < classes).any() else 0.0
    scores = {"h_score": shared, "shared_accuracy": shared, "mean_class_accuracy": float(np.nanmean(each))}
    if not np.isnan(unknown := float(each[-1])):
        scores |= {"h_score": 2 * shared * unknown / (shared + unknown or 1), "unknown_accuracy": unknown}
        if knownness is not None and (labels < classes).any():
            from sklearn.metrics import roc_auc_score

            scores["auroc"] = float(roc_auc_score(labels < classes, knownness))
    return scores
