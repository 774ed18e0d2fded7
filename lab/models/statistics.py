"""Measuring normalisation statistics on a domain's training inputs."""

from collections.abc import Iterable

import numpy as np
import torch

from lab.data.domain import fixed_sample
from lab.data.feeds import TrainingData
from lab.models.model import Model, Side

SAMPLES = 4096
QUICK_SAMPLES = 512  # for a point on the learning curve


def source_side(side: Side) -> Side:
    """The statistics for source inputs, in a model that uses those of ``side`` for target inputs."""
    return "joint" if side == "joint" else "source"


def estimate_statistics(model: Model, data: TrainingData, sides: Iterable[Side], full: bool = True) -> None:
    """Measure the statistics of each of ``sides`` on a fixed sample of unaugmented inputs."""
    limit = SAMPLES if full else QUICK_SAMPLES
    for side in dict.fromkeys(sides):
        feeds = [data.source, data.target] if side == "joint" else [getattr(data, side)]
        count = min(limit, max(map(len, feeds)))
        parts = (feed.clean(np.resize(fixed_sample(len(feed), count), count)) for feed in feeds)
        model.estimate(side, map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def target_scores(model: Model, data: TrainingData, side: Side, chosen: np.ndarray | None = None) -> torch.Tensor:
    """Softmax scores on the target's training inputs, or the ``chosen`` ones, with fresh statistics of ``side``."""
    estimate_statistics(model, data, [side])
    return torch.cat([model(x).softmax(dim=1) for x in data.target.clean(chosen)])
