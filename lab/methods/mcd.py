"""MCD: Saito, Watanabe, Ushiku and Harada, "Maximum Classifier Discrepancy for Unsupervised Domain Adaptation"."""

import copy
from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lab.config import Settings
from lab.methods.base import Batch, Losses, Method


class Mcd(Method):
    """Two classifiers learn to disagree on the target, and the features learn to make them agree."""

    name = "mcd"

    class Options(Settings):
        """Settings of the game."""

        weight: float = Field(1.0, ge=0, description="Weight of the discrepancy.")
        repeats: int = Field(4, ge=1, le=20, description="Updates of F in each step.")

    def build(self) -> None:
        """Add the second classifier: a copy of the pre-trained one, which dropout and step B then set apart."""
        self.rival = copy.deepcopy(self.model.C)

    def weight_sets(self) -> list[Iterable[nn.Parameter]]:
        """F and the classifiers take turns."""
        return [self.model.F.parameters(), [*self.model.C.parameters(), *self.rival.parameters()]]

    def both_errors(self, features: Tensor, labels: Tensor) -> Tensor:
        """The sum of the two classifiers' cross-entropies."""
        first, second = (cross_entropy(c(features, dropout=True).float(), labels) for c in (self.model.C, self.rival))
        return first + second

    def discrepancy(self, features: Tensor) -> Tensor:
        """The mean absolute difference between the two classifiers' softmax scores."""
        first, second = (c(features, dropout=True).float().softmax(dim=1) for c in (self.model.C, self.rival))
        return self.options.weight * (first - second).abs().mean()

    def update(self, batch: Batch) -> Losses:
        """The paper's steps A, B and C."""
        extract, (features, classifiers) = self.model.F, self.optimizers
        with self.autocast():  # A: everything learns the source
            errors = self.both_errors(extract(batch.source, dropout=True), batch.labels)
        self.descend(errors, features, classifiers)
        with self.autocast():  # B: the classifiers part ways on the target
            with torch.no_grad():
                source, target = extract(batch.source, dropout=True), extract(batch.target, dropout=True)
            contest = self.both_errors(source, batch.labels) - self.discrepancy(target)
        self.descend(contest, classifiers)
        for _ in range(self.options.repeats):  # C: the features reconcile them
            with self.autocast():
                discrepancy = self.discrepancy(extract(batch.target, dropout=True))
            self.descend(discrepancy, features)
        return {"classification": errors / 2, "discrepancy": discrepancy}
