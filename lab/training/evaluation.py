"""Measuring a model. Nothing here changes its weights or draws from training's random numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lab.config import Config
from lab.data.domain import fixed_sample
from lab.data.loaders import Loader
from lab.metrics import accuracy, class_accuracies, disagreement, universal_scores
from lab.models.dropout import Masks
from lab.models.model import Model, Statistics, uncertainty
from lab.models.statistics import statistics_for_source
from lab.runs.folder import Row
from lab.training.setup import TestData

HYPOTHESES = 20  # fixed dropout masks, as in Figure 3c
CURVE_SAMPLES = 1000
DISAGREEMENT_SAMPLES = 500
CPU_IMAGES, CPU_ROWS = 64, 128  # at a time, so that feature maps and stacked passes stay in the processor's cache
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
        size = len(batch)
        if stacks:
            size = max(1, STACKED_PIXELS // (HYPOTHESES * batch[0].numel()))
        elif batch.is_cpu and (batch.ndim > 2 or seed is not None):
            size = CPU_IMAGES if batch.ndim > 2 else CPU_ROWS
        for x in batch.split(size):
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


def evaluate(
    model: Model, test: TestData, config: Config, statistics: Statistics, full: bool, source: float | None = None
) -> Row:
    """One point of the learning curve, with the statistics of ``statistics`` for target inputs.

    A ``full`` evaluation uses all test samples, and the others a fixed choice of them. ``source`` is the accuracy
    on the source, if that is known already.
    """

    def chosen(loader: Loader) -> np.ndarray:
        return fixed_sample(len(loader), len(loader) if full else CURVE_SAMPLES)

    if source is None:
        answers = infer(
            model.use(statistics_for_source(statistics)), test.source.clean(chosen(test.source))
        ).scores.argmax(axis=1)
        source = accuracy(test.source_labels[chosen(test.source)], answers, config.metric)
    row: Row = {"statistics": statistics, "source_accuracy": source}
    first, rest = np.split(chosen(test.target), [DISAGREEMENT_SAMPLES])
    sampled = infer(model.use(statistics), test.target.clean(first), config.seed)
    if model.rule or test.target_labels is not None:
        parts = [sampled, infer(model, test.target.clean(rest))] if len(rest) else [sampled]
        predictions = np.concatenate([part.predictions for part in parts])
        if model.rule:
            row["rejected"] = float(np.mean(predictions == model.classes))
        if test.target_labels is not None:
            labels = test.target_labels[chosen(test.target)]
            row["target_accuracy"] = accuracy(labels, predictions, config.metric)
            if full and config.metric == "mean-class":
                each = class_accuracies(labels, predictions, model.classes + 1)[:-1]
                row["class_accuracy"] = [None if np.isnan(value) else float(value) for value in each]
            if model.rule:
                knownness = np.concatenate([part.knownness for part in parts])
                row |= universal_scores(labels, predictions, knownness, model.classes)
    row["uncertainty"] = float(sampled.uncertainty.mean())
    return row | {f"disagreement_{name}": value for name, value in disagreement(sampled.votes.T)._asdict().items()}
