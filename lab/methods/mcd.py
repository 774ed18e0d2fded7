"""MCD: Saito, Watanabe, Ushiku and Harada, "Maximum Classifier Discrepancy for Unsupervised Domain Adaptation"."""

import copy
from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lab.config import Settings
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange, fixed
from lab.methods.reference import on_digits, on_features


class Mcd(Method):
    """Two classifiers learn to disagree on the target, and the features learn to make them agree."""

    name = "mcd"
    revision = 2
    recipes = {
        "photos": on_features(weight=16),
        **on_digits(RecipeChange({"batch_size": 128}, lengths=fixed(2000, 20_000))),
        "office31": RecipeChange({"optimizer": "sgd", "lr": 1e-3}, lengths=fixed(2000, 20_000)),
    }

    class Options(Settings):
        """Settings of the game."""

        weight: float = Field(1.0, ge=0, description="Weight of the discrepancy.")
        repeats: int = Field(4, ge=1, le=20, description="Updates of F in each step.")

    def build(self) -> None:
        """Add the second classifier: a copy of the pre-trained one, which dropout and step B then set apart."""
        self.rival = copy.deepcopy(self.model.C)

    def weight_sets(self) -> list[Iterable[nn.Parameter]]:
        """F and the classifiers take turns."""
        return [
            self.model.F.parameters(),
            [w for name, w in self.named_parameters() if not name.startswith("model.F.")],
        ]

    def both_logits(self, features: Tensor) -> list[Tensor]:
        """The two classifiers' logits, each (B, K)."""
        return [classifier(features, dropout=True).float() for classifier in (self.model.C, self.rival)]

    def both_errors(self, features: Tensor, batch: Batch) -> Tensor:
        """The sum of the two classifiers' cross-entropies on the source."""
        first, second = (cross_entropy(logits, batch.labels) for logits in self.both_logits(features))
        return first + second

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        """The mean absolute difference between two sets of softmax scores."""
        return (first - second).abs().mean()

    def discrepancy(self, features: Tensor) -> Tensor:
        """The weighted distance between the two classifiers' softmax scores."""
        first, second = (logits.softmax(dim=-1) for logits in self.both_logits(features))
        return self.options.weight * self.distance(first, second)  # type: ignore[no-any-return]

    def losses(self, batch: Batch) -> Losses:
        """What step A minimises."""
        return {"classification": self.both_errors(self.model.F(batch.source, dropout=True), batch)}

    def update(self, batch: Batch) -> Losses:
        """The paper's steps A, B and C."""
        extract, (features, classifiers) = self.model.F, self.optimizers
        losses = super().update(batch)  # A: everything learns the source
        with self.autocast():  # B: the classifiers part ways on the target
            with torch.no_grad():
                source, target = extract(batch.source, dropout=True), extract(batch.target, dropout=True)
            contest = self.both_errors(source, batch) - self.discrepancy(target)
        self.descend(contest, classifiers)
        for _ in range(self.options.repeats):  # C: the features reconcile them
            with self.autocast():
                discrepancy = self.discrepancy(extract(batch.target, dropout=True))
            self.descend(discrepancy, features)
        return losses | {"classification": losses["classification"] / 2, "discrepancy": discrepancy}
