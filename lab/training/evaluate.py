"""Measuring a model. Nothing here changes its weights or draws from training's random numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lab.config import Config
from lab.data.domain import fixed_sample
from lab.data.feeds import Feed
from lab.metrics import accuracy, class_accuracies, disagreement, universal_scores
from lab.models.dropout import Masks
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
    """What a model says about N inputs. Parts that were not asked for are empty."""

    scores: np.ndarray  # (N, K) softmax with dropout off
    knownness: np.ndarray  # (N,) what the model's rule for unknowns looks at; zeros without a rule
    uncertainty: np.ndarray  # (N,) eq. 15 over the fixed masks
    votes: np.ndarray  # (N, HYPOTHESES) the class that each fixed mask picks
    features: np.ndarray  # (N, width)
    threshold: float

    @property
    def predictions(self) -> np.ndarray:
        """Class indices, with K for unknown."""
        return np.where(self.knownness < self.threshold, self.scores.shape[1], self.scores.argmax(axis=1))


@torch.no_grad()
def infer(model: Model, batches: Iterable[Tensor], seed: int | None = None, features: bool = False) -> Outputs:
    """Run ``model``, in evaluation mode, over ``batches``. With a ``seed``, its fixed-mask hypotheses run too.

    An input's result does not depend on its batch.
    """
    columns: list[list[Tensor]] = [[], [], [], [], []]
    stacks = seed is not None and model.drops_in_f
    for batch in batches:
        for x in batch.split(max(1, STACKED_PIXELS // (HYPOTHESES * batch[0].numel())) if stacks else len(batch)):
            scores = model.C(z := model.F(x)).softmax(dim=1)
            row = [scores, model.rule.knownness(x, z, scores) if model.rule else x.new_zeros(len(x))]
            if seed is None:
                row += [x.new_zeros(0), x.new_zeros(0, HYPOTHESES)]
            else:
                masks = Masks(HYPOTHESES, seed)
                samples = masks.by_pass(model.C(model.F(x, masks) if stacks else z, masks).softmax(dim=1))
                row += [uncertainty(samples), samples.max(dim=2).indices.T]
            for column, value in zip(columns, [*row, z if features else x.new_zeros(0)], strict=True):
                column.append(value.cpu())
    scores_, knownness, spread, votes, vectors = (torch.cat(column).numpy() for column in columns)
    return Outputs(scores_, knownness, spread, votes, vectors, model.rule.threshold if model.rule else -np.inf)


def evaluate(model: Model, test: TestData, config: Config, side: Side, full: bool) -> Row:
    """One point of the learning curve, with the statistics of ``side`` for target inputs.

    A ``full`` evaluation uses all test samples, and the others a fixed choice of them.
    """

    def chosen(feed: Feed) -> np.ndarray:
        return np.arange(len(feed)) if full else fixed_sample(len(feed), CURVE_SAMPLES)

    source = infer(model.use(source_side(side)), test.source.clean(chosen(test.source))).scores.argmax(axis=1)
    row: Row = {"statistics": side}
    row["source_accuracy"] = accuracy(test.source_labels[chosen(test.source)], source, config.metric)
    model.use(side)
    if model.rule or test.target_labels is not None:
        target = infer(model, test.target.clean(chosen(test.target)))
        if model.rule:
            row["rejected"] = float(np.mean(target.predictions == model.classes))
        if test.target_labels is not None:
            labels = test.target_labels[chosen(test.target)]
            row["target_accuracy"] = accuracy(labels, target.predictions, config.metric)
            if full and config.metric == "mean-class":
                each = class_accuracies(labels, target.predictions, model.classes + 1)[:-1]
                row["class_accuracy"] = [None if np.isnan(value) else float(value) for value in each]
            row |= universal_scores(labels, target.predictions, target.knownness, model.classes) if model.rule else {}
    sampled = infer(model, test.target.clean(fixed_sample(len(test.target), DISAGREEMENT_SAMPLES)), config.seed)
    row["uncertainty"] = float(sampled.uncertainty.mean())
    return row | {f"disagreement_{name}": value for name, value in disagreement(sampled.votes.T)._asdict().items()}
