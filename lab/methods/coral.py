"""Deep CORAL: Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation"."""

import torch
from pydantic import Field
from torch import Tensor

from lab.config import Settings
from lab.methods.alignment import both_domains, inner_products
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange
from lab.methods.reference import fine_tuning, on_features


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """The squared Frobenius distance between the covariances of two (B, D) batches, over 4 D² (eq. 1).

    It is computed from the (2B, 2B) inner products of the centred samples, so no D × D matrix is formed.
    """
    n, width = source.shape
    squares = inner_products(torch.cat([(x - x.mean(dim=0)) / (len(x) - 1) ** 0.5 for x in (source, target)])).square()
    return (squares[:n, :n].sum() + squares[n:, n:].sum() - 2 * squares[:n, n:].sum()) / (4 * width**2)


class Coral(Method):
    """Gives the two domains' activations the same covariance."""

    name = "coral"
    recipes = {
        "points": RecipeChange(options={"weight": 0.01}),  # with two classes, the logits' covariances are large
        "photos": on_features(weight=4),
        "office31": fine_tuning(1e-2, 5000, optimizer="sgd", schedule="constant"),
    }

    class Options(Settings):
        """Settings of the loss."""

        weight: float = Field(1.0, ge=0, description="λ, the weight of the CORAL loss.")

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy, and the CORAL loss on the last layer, where the paper puts it."""
        source, target = both_domains(self, batch).logits.chunk(2)
        return {
            "classification": self.model.objective.loss(source, batch.labels),
            "coral": self.options.weight * coral_loss(source, target),
        }
