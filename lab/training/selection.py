"""Which target samples to ask a person to label."""

import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from lab.data.domain import fixed_sample
from lab.data.loaders import TrainingData
from lab.methods.auto.evidence import components
from lab.models.model import Model
from lab.training.evaluation import infer

CONSIDERED = 3000  # samples, or more if many labels are asked for
COMPONENTS = 64


def _scaled(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=0)) / (np.sqrt(x.var(axis=0).sum()) + 1e-12)  # type: ignore[no-any-return]


def choose(before: Model, after: Model, data: TrainingData, count: int, allowed: np.ndarray) -> np.ndarray:
    """Pick the target samples whose labels would say most about the rest.

    The target is clustered by the adapted model's features and by both models' answers, so that samples on which the
    two differ, or are unsure, form groups of their own. The most typical sample of each group is picked, since one
    label can then confirm or correct the whole group. Groups that already have a taught label come last.

    Parameters
    ----------
    before, after : Model
        The run's two models, set to evaluate the target.
    data : TrainingData
        Its inputs, and the labels that it has been taught.
    count : int
        How many to pick, at most the number of ``allowed`` ones.
    allowed : ndarray of shape (N,)
        The positions in the target to pick from.

    Returns
    -------
    ndarray of shape (count,)
        Positions in the target, the largest group's first.
    """
    allowed = allowed[fixed_sample(len(allowed), max(CONSIDERED, 2 * count))]
    taught = data.taught.positions[:CONSIDERED] if data.taught else allowed[:0]
    positions = np.concatenate([allowed, taught])
    first, second = infer(before, data.target.clean(positions)), infer(after, data.target.clean(positions), None, True)
    answers = np.concatenate([first.scores, second.scores], axis=1)
    x = components(np.concatenate([_scaled(second.features), _scaled(answers)], axis=1), COMPONENTS)
    groups = min(count + min(len(taught), 5 * count), len(x))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # duplicate rows leave groups empty
        clusters = KMeans(groups, n_init=3 if groups <= 100 else 1, random_state=0).fit(x)
    sizes, labelled = (np.bincount(part, minlength=groups) for part in np.split(clusters.labels_, [len(allowed)]))
    wanted = np.argsort(-sizes / (1 + labelled) ** 4, kind="stable")[:count]
    return allowed[linear_sum_assignment(clusters.transform(x[: len(allowed)])[:, wanted].T)[1]]  # type: ignore[no-any-return]
