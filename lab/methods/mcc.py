"""MCC: Jin, Wang, Long and Wang, "Minimum Class Confusion for Versatile Domain Adaptation"."""

import torch
from pydantic import Field
from torch import Tensor

from lab.config import Settings
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange
from lab.methods.reference import fine_tuning

TEMPERATURE = 2.5


def class_confusion(logits: Tensor, temperature: float) -> Tensor:
    """The mean share of each class's score that co-occurs with other classes. Confident samples count more."""
    scores = (logits / temperature).softmax(dim=1)
    weights = 1 + (-torch.special.entr(scores.detach()).sum(dim=1, keepdim=True)).exp()
    # Only the diagonal and the row sums of the K×K confusion matrix are needed, and a row of scores sums to 1.
    return 1 - ((weights * scores**2).sum(dim=0) / ((weights * scores).sum(dim=0) + 1e-8)).mean()


class Mcc(Method):
    """Lowers the tendency to hesitate between pairs of classes on the target."""

    name = "mcc"
    revision = 2
    recipes = {
        "photos": RecipeChange(options={"weight": 4}),
        "office31": fine_tuning(5e-3, 20_000, batch_size=36, weight_decay=1e-3),
    }

    class Options(Settings):
        """Settings of the confusion loss."""

        weight: float = Field(1.0, ge=0, description="Weight of the confusion loss.")
        temperature: float = Field(TEMPERATURE, gt=0, description="Softmax temperature.")

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy, and class confusion on the target."""
        confusion = class_confusion(self.model(batch.target, dropout=True), self.options.temperature)
        return {"classification": self.classification(batch), "confusion": self.options.weight * confusion}
