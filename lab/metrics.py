"""Scores over predicted class indices."""

from typing import NamedTuple

import numpy as np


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
