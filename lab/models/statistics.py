"""Measuring normalisation statistics on a domain's training inputs."""

from collections.abc import Iterable

import numpy as np
import torch

from lab.data.domain import fixed_sample
from lab.data.loaders import TrainingData
from lab.models.model import Model, Statistics

SAMPLES = 4096
QUICK_SAMPLES = 512  # for a point on the learning curve


def statistics_for_source(statistics: Statistics) -> Statistics:
    """The statistics for source inputs, in a model that uses those of ``statistics`` for target inputs."""
    return "joint" if statistics == "joint" else "source"


def estimate_statistics(model: Model, data: TrainingData, kinds: Iterable[Statistics], full: bool = True) -> None:
    """Measure the statistics of each of ``kinds`` on a fixed sample of unaugmented inputs."""
    limit = SAMPLES if full else QUICK_SAMPLES
    for statistics in dict.fromkeys(kinds):
        loaders = [data.source, data.target] if statistics == "joint" else [getattr(data, statistics)]
        count = min(limit, max(map(len, loaders)))
        parts = (loader.clean(np.resize(fixed_sample(len(loader), count), count)) for loader in loaders)
        model.estimate(statistics, map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def target_scores(
    model: Model, data: TrainingData, statistics: Statistics, chosen: np.ndarray | None = None
) -> torch.Tensor:
    """The outputs on the target's training inputs, or the ``chosen`` ones, with ``statistics`` measured afresh."""
    estimate_statistics(model, data, [statistics])
    return torch.cat([model.objective.outputs(model(x)) for x in data.target.clean(chosen)])
