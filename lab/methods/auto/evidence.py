"""What the source's labels and the target's inputs show, for the candidates to test their assumptions against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, stats
from scipy.optimize import nnls
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.extmath import randomized_svd

from lab.methods.auto.discriminant import Discriminant, Pair, class_means
from lab.methods.auto.plain import Plain
from lab.metrics import shares_of

WIDEST = 256  # wider vectors are cut to their principal components
TESTED_COMPONENTS, SHAPED_COMPONENTS = 32, 2
WAVE = 2.0  # radians for each standard deviation
SIGNIFICANCE = 0.01
FOLDS = 4
FEWEST_OF_A_CLASS = 5  # rows, below which a class's errors say nothing
NEIGHBOURS = 10
SPREAD, SPREAD_ROUNDS = 0.9, 10  # the neighbours' part in a row's scores, and how far it reaches


def overlap_of(labels: np.ndarray, guesses: np.ndarray, classes: int) -> float:
    """The share of a class that is taken for the one class most like it, averaged over the classes."""
    confusion = np.bincount(labels * classes + guesses, minlength=classes**2).reshape(classes, classes)
    counts = confusion.sum(axis=1)
    np.fill_diagonal(confusion, 0)
    counted = counts >= FEWEST_OF_A_CLASS
    return float(np.mean(confusion.max(axis=1)[counted] / counts[counted])) if counted.sum() > 1 else 1.0


def distance(shares: np.ndarray, others: np.ndarray) -> float:
    """The total variation between two mixes of classes: the share of samples that would have to change class."""
    return float(np.abs(shares - others).sum() / 2)


def hellinger(shares: np.ndarray, others: np.ndarray) -> float:
    """The Hellinger distance between two mixes of classes. It counts a missing class for more than a smaller one."""
    return float(np.linalg.norm(np.sqrt(shares) - np.sqrt(others)) / np.sqrt(2))


def components(x: np.ndarray, count: int) -> np.ndarray:
    """(N, D) rows in at most ``count`` of their principal components."""
    x = x - x.mean(axis=0)
    return x @ randomized_svd(x, min(count, *x.shape), n_iter=2, random_state=0)[2].T  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Shift:
    """The outcome of fitting the target as the source's classes in new shares."""

    shares: np.ndarray  # (K,) the best fit
    shares_changed: bool  # it fits significantly better than the source's shares
    drifted: bool  # and yet it does not fit


def shift_of(pair: Pair) -> Shift:
    """Chi-squared tests on the means of the main components of both domains, and of their squares.

    A drift from one class towards another can match both, so the shape along the first components is compared too.
    """
    scores = components(np.concatenate([pair.source, pair.target]), TESTED_COMPONENTS).astype(np.float64)
    scores = scores[:, scores.std(axis=0) >= 1e-3 * scores[:, 0].std()]
    scores = (scores / (scores.std(axis=0) + 1e-12)).clip(-3, 3)  # a few outliers are no drift
    waves = [wave(WAVE * scores[:, :SHAPED_COMPONENTS]) for wave in (np.sin, np.cos)]
    source, target = np.split(np.concatenate([scores, scores**2, *waves], axis=1), [len(pair.source)])
    means, counts = class_means(source, pair.labels, pair.classes), np.bincount(pair.labels, minlength=pair.classes)
    squares, prior = (source - means[pair.labels]) ** 2, counts / counts.sum()
    pooled = FEWEST_OF_A_CLASS / (counts + FEWEST_OF_A_CLASS)[:, None]
    variances = (1 - pooled) * class_means(squares, pair.labels, pair.classes) + pooled * squares.mean(axis=0) + 1e-9
    shares, observed = prior, target.mean(axis=0)
    for _ in range(2):  # the errors depend on the shares
        errors = np.sqrt((shares / len(target) + shares**2 / counts.clip(1)) @ variances)
        system = np.vstack([(means - observed).T / errors[:, None], np.full(pair.classes, 1e4)])  # they sum to one
        shares = nnls(system, np.r_[np.zeros(len(errors)), 1e4], maxiter=100 * pair.classes)[0] * (counts > 0)
        shares = shares / shares.sum() if shares.any() else prior
    misfits, unchanged = (((mix @ means - observed) / errors) ** 2 for mix in (shares, prior))
    changed = stats.chi2.sf(unchanged.sum() - misfits.sum(), pair.classes - 1) < SIGNIFICANCE
    chance = min(stats.chi2.sf(misfits.sum(), len(errors)), len(errors) * stats.chi2.sf(misfits.max(), 1))
    return Shift(shares, bool(changed), bool(chance < SIGNIFICANCE))


@dataclass(frozen=True)
class Evidence:
    """Samples of both domains, and tests on them that are made when first asked for."""

    inputs: Pair
    unadapted: np.ndarray  # (M, K) the scores of the run's "before" on the target
    fitted: Callable[[], Plain]  # the plain models of the source
    embeddings: bool  # the inputs are a backbone's features, whose lengths mean little
    seed: int

    @property
    def wide(self) -> bool:
        """Whether there are too many columns for the rows to give their covariance."""
        rows = len(self.inputs.source) + len(self.inputs.target)
        return self.embeddings or self.inputs.source.shape[1] > min(WIDEST, rows / 2)

    @cached_property
    def pair(self) -> Pair:
        """The inputs as the candidates see them: wide ones are reduced."""
        if not self.wide:
            return self.inputs
        x, count = np.concatenate([self.inputs.source, self.inputs.target]), len(self.inputs.source)
        if self.embeddings:
            x = x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
        x = components(x / (np.sqrt(x[:count].var(axis=0).mean()) + 1e-12), min(WIDEST, max(2, len(x) // 4)))
        return Pair(x[:count], self.inputs.labels, x[count:], self.inputs.classes)

    @cached_property
    def source_shares(self) -> np.ndarray:
        """The source's mix of classes, (K,)."""
        return shares_of(self.inputs.labels, self.inputs.classes)

    @cached_property
    def shift(self) -> Shift:
        """Whether the class shares have changed, and whether anything else has."""
        return shift_of(self.pair)

    @cached_property
    def linear_overlap(self) -> float:
        """``overlap_of`` the source's classes, for a cross-validated linear discriminant."""
        x, y, classes = self.pair.source, self.pair.labels, self.pair.classes
        folds, guesses = np.empty_like(y), np.empty_like(y)
        folds[np.lexsort((np.random.default_rng(0).random(len(y)), y))] = np.arange(len(y)) % FOLDS
        for fold in np.unique(folds):
            out = folds == fold
            guesses[out] = Discriminant(x[~out], y[~out], classes)(x[out]).argmax(axis=1)
        return overlap_of(y, guesses, classes)

    @cached_property
    def overlap(self) -> float:
        """The same for that or for the trees, whichever is less. Both take all classes to be equally common."""
        if self.wide:
            return self.linear_overlap
        guesses = (self.fitted().out_of_bag / (self.source_shares + 1e-12)).argmax(axis=1)
        return min(self.linear_overlap, overlap_of(self.pair.labels, guesses, self.pair.classes))

    @cached_property
    def neighbours(self) -> sparse.csr_matrix:
        """(M, M), with a one wherever two target rows are each among the other's nearest."""
        x = self.pair.target
        if self.wide:  # by angle about the source's centre, since the target's moves with its mix of classes
            x = x - self.pair.source.mean(axis=0)
            x = x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
        graph = kneighbors_graph(x, min(NEIGHBOURS, len(x) // 4))
        return graph.minimum(graph.T)

    def cut(self, guesses: np.ndarray) -> float:
        """The share of neighbours that (M,) ``guesses`` put in different classes."""
        first, second = self.neighbours.nonzero()
        return float(np.mean(guesses[first] != guesses[second])) if len(first) else 0.0

    def spread(self, scores: np.ndarray) -> np.ndarray:
        """(M, K) ``scores``, each row's blended with its neighbours' (Zhou and others' label spreading)."""
        links, blended = self.neighbours + sparse.identity(len(scores)), scores
        for _ in range(SPREAD_ROUNDS):
            blended = (1 - SPREAD) * scores + SPREAD * (links @ blended) / np.asarray(links.sum(axis=1))
        return blended
