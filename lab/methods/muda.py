"""MUDA: Lee and Lee, "Unsupervised Domain Adaptation Based on the Predictive Uncertainty of Models".

The line numbers are those of Algorithm 1. The loop does line 1 (pre-training) and lines 2 to 4 (the batches).
"""

from pydantic import Field

from lab.config import Settings
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange
from lab.models.model import frozen, uncertainty


class Muda(Method):
    """Moves the features until MC-dropout classifiers agree on the target."""

    name = "muda"
    recipes = {"moons": RecipeChange(options={"passes": 50}), "visda17": RecipeChange(options={"class_balance": 0.01})}

    class Options(Settings):
        """The dropout rates belong to the network: ``dropout_f`` and ``dropout_c``."""

        passes: int = Field(10, ge=2, le=200, description="M, the number of MC-dropout passes.")
        weight: float = Field(1.0, ge=0, description="Weight of the uncertainty loss.")
        class_balance: float = Field(0.0, ge=0, description="Weight of the class-balance loss (VisDA-17).")

    def losses(self, batch: Batch) -> Losses:
        """One backward pass serves lines 13 and 14: C is frozen while the target passes through it."""
        losses = {"classification": self.classification(batch, dropout=False)}  # line 5
        with frozen(self.model.C):
            scores = self.model.sample(batch.target, self.options.passes)  # lines 6 to 10: (M, B, K)
        losses["uncertainty"] = self.options.weight * uncertainty(scores).mean()  # lines 11 and 12
        if self.options.class_balance:
            losses["class_balance"] = -self.options.class_balance * (scores.mean(dim=(0, 1)) + 1e-6).log().mean()
        return losses
