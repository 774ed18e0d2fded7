"""Linear discriminant analysis, and self-training with it. Classes are Gaussians that share one covariance."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from lab.metrics import shares_of

ROUNDS = 6  # over which the target is taken in; two more let it settle
SETTLING = 15  # steps that fit one offset for the whole target
LEAST_SHRINKAGE = 0.01


def class_means(x: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """Each class's mean, (K, D). A class with no rows has zeros."""
    members = np.eye(classes, dtype=x.dtype)[y]
    return members.T @ x / members.sum(axis=0).clip(1)[:, None]  # type: ignore[no-any-return]


def covariance(residuals: np.ndarray) -> np.ndarray:
    """The covariance of centred (N, D) rows, shrunk towards a sphere by Ledoit and Wolf's rule.

    scikit-learn's version has no floor, which nearly equal columns need, and takes three matrix products to this one.
    """
    count, width = residuals.shape
    sample = (residuals.T @ residuals).astype(np.float64) / count
    level, size = np.trace(sample) / width, np.sum(sample**2)
    noise = (np.mean(np.einsum("ij,ij->i", residuals, residuals).astype(np.float64) ** 2) - size) / count
    shrinkage = np.clip(noise / max(size - width * level**2, 1e-12), LEAST_SHRINKAGE, 1)
    return (1 - shrinkage) * sample + (shrinkage * level + 1e-6) * np.eye(width)  # type: ignore[no-any-return]


class Discriminant:
    """The classes of (N, D) rows ``x`` with class indices ``y``."""

    def __init__(self, x: np.ndarray, y: np.ndarray, classes: int) -> None:
        self.means = class_means(x, y, classes)
        self.weights = cho_solve(cho_factor(covariance(x - self.means[y])), self.means.T)
        self.offsets = np.where(shares_of(y, classes), -0.5 * np.sum(self.means.T * self.weights, axis=0), -1e9)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row under each class, up to a constant for the row, (N, K)."""
        return x @ self.weights.astype(x.dtype) + self.offsets  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Pair:
    """A labelled source, (N, D) and (N,), and a target, (M, D)."""

    source: np.ndarray
    labels: np.ndarray
    target: np.ndarray
    classes: int

    def follow(self, scores: np.ndarray) -> np.ndarray:
        """The target's (M, K) scores after self-training from ``scores``, with each class's surest rows first.

        Source and target rows of a class share a mean, so the drift between them counts as noise, and the
        discriminant turns away from it. The schedule is that of Wang and Breckon's selective pseudo-labelling.
        """
        source_shares = shares_of(self.labels, self.classes)
        for done in range(1, ROUNDS + 3):
            guesses, top = scores.argmax(axis=1), np.sort(scores, axis=1)[:, -2:]
            order = np.lexsort((top[:, 0] - top[:, 1], guesses))
            counts = np.bincount(guesses, minlength=self.classes)
            ranks = np.arange(len(order)) - (np.cumsum(counts) - counts)[guesses[order]]
            surest = order[ranks < counts[guesses[order]] * done / ROUNDS]
            x, y = np.concatenate([self.source, self.target[surest]]), np.concatenate([self.labels, guesses[surest]])
            shares, discriminant = counts / len(order), Discriminant(x, y, self.classes)
            scores = (fits := discriminant(self.target)) + np.log(source_shares + shares + 1e-12)
        centre = self.target.mean(axis=0)
        for _ in range(SETTLING):  # by EM: a drift from one class towards another is not undone by turning away
            shares = softmax(scores, axis=1).mean(axis=0)
            offset = (centre - shares @ discriminant.means) @ discriminant.weights
            scores = fits - offset + np.log(source_shares + shares + 1e-12)
        return softmax(scores, axis=1)  # type: ignore[no-any-return]

    def tightness(self, guesses: np.ndarray) -> float:
        """How well the classes fit with the target so labelled: the log-likelihood for each target row, in nats."""
        x, y = np.concatenate([self.source, self.target]), np.concatenate([self.labels, guesses])
        residuals = x - class_means(x, y, self.classes)[y]
        floor = (LEAST_SHRINKAGE / 2 * x.var(axis=0).mean() + 1e-6) * np.eye(x.shape[1])  # one for all labellings
        return float(-0.5 * np.linalg.slogdet(residuals.T @ residuals / len(x) + floor)[1] * len(x) / len(guesses))

    def ambiguity(self, guesses: np.ndarray) -> np.ndarray:
        """For each class, (K,): its target rows' distance from it in the source, over that from the next class.

        The drift of the other classes counts as noise, so a drift that they share is discounted, and a group of rows
        cannot vouch for itself.
        """
        means, moved = (
            class_means(x, y, self.classes) for x, y in ((self.source, self.labels), (self.target, guesses))
        )
        residuals = np.concatenate([self.source - means[self.labels], self.target - moved[guesses]])
        within, drifts = covariance(residuals), moved - means
        here, there = (np.bincount(y, minlength=self.classes) for y in (self.labels, guesses))
        weights, ratios = here * there / (here + there).clip(1) / len(residuals), np.ones(self.classes)
        spread = within + (drifts.T * weights) @ drifts
        for label in np.flatnonzero(there):
            others, gaps = spread - weights[label] * np.outer(drifts[label], drifts[label]), moved[label] - means
            distances = np.sum(gaps.T * cho_solve(cho_factor(others), gaps.T), axis=0)
            ratios[label] = np.sqrt(distances[label] / (np.delete(distances, label).min() + 1e-12))
        return ratios
