"""SAFN: Xu, Li, Yang and Lin, "Larger Norm More Transferable: An Adaptive Feature Norm Approach"."""

from pydantic import Field

from lab.config import Settings
from lab.methods.alignment import last_hidden
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange
from lab.methods.reference import fine_tuning, on_features


class Safn(Method):
    """Lengthens the feature vectors of both domains step by step, since short ones are classified badly."""

    name = "safn"
    recipes = {
        "small-images": RecipeChange(options={"weight": 0.2}),
        "photos": on_features(),
        "office31": fine_tuning(1e-3, 10_000, dropout_c=0.5, optimizer="sgd", schedule="constant"),
    }

    class Options(Settings):
        """The paper's values."""

        weight: float = Field(0.05, ge=0, description="λ, the weight of the norm loss.")
        step: float = Field(1.0, ge=0, description="Δr: each norm is drawn towards itself plus this.")

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy, and the norm loss on the last layer's input. Its value is constant; its gradient is not."""
        (source, logits), (target, _) = (
            last_hidden(self.model.C, self.model.F(x, dropout=True)) for x in (batch.source, batch.target)
        )
        keep = (1 - self.config.dropout_c) ** 0.5  # the paper's dropout preserves the L2 norm, not the mean
        norms = [keep * hidden.norm(dim=1) for hidden in (source, target)]
        growth = sum((norm.detach() + self.options.step - norm).square().mean() for norm in norms)
        return {"classification": self.model.objective.loss(logits, batch.labels), "norm": self.options.weight * growth}
