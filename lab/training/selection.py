"""Which target samples to ask a person to label."""

import numpy as np

from lab.data.loaders import TrainingData
from lab.models.model import Model
from lab.training.evaluation import infer


def choose(before: Model, after: Model, data: TrainingData, count: int, allowed: np.ndarray) -> np.ndarray:
    """At most ``count`` of the ``allowed`` positions in the target: those on which the two models differ most."""
    first, second = (infer(model, data.target.clean(allowed)).scores for model in (before, after))
    return allowed[np.argsort((first * second).sum(axis=1), kind="stable")[:count]]  # type: ignore[no-any-return]
