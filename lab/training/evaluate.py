"""Measuring a model. Nothing here changes its weights or draws from training's random numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lab.config import Config
from lab.data.domain import fixed_sample
from lab.data.feeds import Feed
from lab.metrics import accuracy, disagreement
from lab.models.dropout import Dropout, Masks
from lab.models.model import Model, Side, uncertainty
from lab.models.statistics import source_side
from lab.store.folder import Row
from lab.training.setup import TestData

HYPOTHESES = 20  # fixed dropout masks, as in Figure 3c
CURVE_SAMPLES = 1000
DISAGREEMENT_SAMPLES = 500
STACKED_PIXELS = 2**20  # bounds the memory of a stacked batch when F has dropout


@dataclass(frozen=True)
class Outputs:
    """What a model says about N inputs."""

    scores: np.ndarray  # (N, K) softmax with dropout off
    uncertainty: np.ndarray  # (N,) eq. 15 over the fixed masks
    votes: np.ndarray  # (HYPOTHESES, N) the class that each fixed mask picks
    features: np.ndarray  # (N, width), or (N, 0) if they were not asked for


@torch.no_grad()
def infer(model: Model, batches: Iterable[Tensor], seed: int, features: bool = False) -> Outputs:
    """Run ``model``, in evaluation mode, over ``batches``. An input's result does not depend on its batch."""
    drops_in_f = any(isinstance(layer, Dropout) and layer.rate for layer in model.F)
    parts: list[tuple[Tensor, ...]] = []
    for batch in batches:
        size = max(1, STACKED_PIXELS // (HYPOTHESES * batch[0].numel())) if drops_in_f else len(batch)
        for x in batch.split(size):
            z, masks = model.F(x), Masks(HYPOTHESES, seed)
            samples = model.C(model.F(x, masks) if drops_in_f else z, masks).softmax(dim=1)
            samples = samples.unflatten(0, (-1, len(x))).expand(HYPOTHESES, -1, -1)
            row = (model.C(z).softmax(dim=1), uncertainty(samples), samples.max(dim=2).indices.T, z if features else z[:, :0].clone())
            parts.append(tuple(value.cpu() for value in row))
    scores, spread, votes, vectors = (torch.cat(column).numpy() for column in zip(*parts, strict=True))
    return Outputs(scores, spread, votes.T, vectors)


@torch.no_grad()
def _accuracy(model: Model, feed: Feed, labels: np.ndarray, config: Config, full: bool) -> float:
    chosen = np.arange(len(feed)) if full else fixed_sample(len(feed), CURVE_SAMPLES)
    predictions = torch.cat([model(x).argmax(dim=1) for x in feed.clean(chosen)])
    return accuracy(labels[chosen], predictions.cpu().numpy(), config.metric)


def evaluate(model: Model, test: TestData, config: Config, side: Side, full: bool) -> Row:
    """One point of the learning curve, with the statistics of ``side`` for target inputs.

    A ``full`` evaluation uses all test samples, and the others a fixed choice of them.
    """
    row: Row = {"statistics": side}
    row["source_accuracy"] = _accuracy(model.use(source_side(side)), test.source, test.source_labels, config, full)
    model.use(side)
    if test.target_labels is not None:
        row["target_accuracy"] = _accuracy(model, test.target, test.target_labels, config, full)
    outputs = infer(model, test.target.clean(fixed_sample(len(test.target), DISAGREEMENT_SAMPLES)), config.seed)
    row["uncertainty"] = float(outputs.uncertainty.mean())
    return row | {f"disagreement_{name}": value for name, value in disagreement(outputs.votes)._asdict().items()}
