"""OVANet: Saito and Saenko, "OVANet: One-vs-All Network for Universal Domain Adaptation"."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, one_hot, softplus

from lab.config import Settings
from lab.methods.alignment import both_domains
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange, fixed
from lab.methods.reference import fine_tuning
from lab.models.rejection import Criterion, Rule

_HEAD: dict[str, Any] = {
    "network": "narrow-head",
    "dropout_c": 0.0,
    "batch_size": 36,
    "optimizer": "nesterov",
    "schedule": "inverse",
}


class InlierScore(Criterion):
    """The belief of the predicted class's one-vs-all classifier that the input is of that class."""

    kind = "ovanet"

    def __call__(self, x: Tensor, features: Tensor, scores: Tensor) -> Tensor:
        """From 0 to 1."""
        beliefs = linear(features, self.tensors["weight"]).sigmoid()
        return beliefs.gather(1, scores.argmax(dim=1, keepdim=True))[:, 0]


class Ovanet(Method):
    """Learns a boundary between each source class and its nearest rival, and rejects what falls outside it."""

    name = "ovanet"
    balanced = True
    rejects = True
    recipes = {
        "table": RecipeChange(_HEAD | {"lr": 1e-2}, lengths=fixed(0, 1000)),
        "photos": RecipeChange(_HEAD | {"lr": 1e-3}, lengths=fixed(0, 1000)),
        "office31": fine_tuning(1e-2, 10_000, **_HEAD),
    }

    class Options(Settings):
        """The authors' value."""

        weight: float = Field(0.1, ge=0, description="λ, the weight of the open-set entropy on the target.")

    def build(self) -> None:
        """Add the one-vs-all classifiers: for each class, one vector of weights for "in" and one for "out"."""
        self.one_vs_all = nn.Parameter(normalize(torch.randn(2, self.model.classes, self.model.width), dim=2))

    def directions(self) -> Tensor:
        """(K, width) weights that give each class's logit of "in". As in the authors' code, vectors have length 1."""
        inside, outside = normalize(self.one_vs_all, dim=2)
        return inside - outside

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy; the one-vs-all loss against the hardest other class; and the entropy on the target."""
        features, logits = both_domains(self, batch)
        source, target = linear(features, self.directions()).float().chunk(2)
        own = one_hot(batch.labels, self.model.classes).bool()
        positive, hardest = (source * own).sum(dim=1), source.masked_fill(own, -torch.inf).amax(dim=1)
        entropy = softplus(target) - target * target.sigmoid()  # of a two-way choice, from its logit
        return {
            "classification": self.model.objective.loss(logits.chunk(2)[0], batch.labels),
            "one_vs_all": (softplus(-positive) + softplus(hardest)).mean() / 2,
            "open_entropy": self.options.weight * entropy.mean(),
        }

    def rule(self) -> Rule:
        """Unknown where the predicted class's own classifier says "out". There is no threshold to choose."""
        return Rule(InlierScore.kind, 0.5, {"weight": self.directions().detach()})
