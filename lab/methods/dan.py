"""DAN: Long, Cao, Wang and Jordan, "Learning Transferable Features with Deep Adaptation Networks"."""

from pydantic import Field

from lab.config import Settings
from lab.methods.adversarial import ramp
from lab.methods.alignment import both_domains, gaussian_kernels, squared_mmd
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange
from lab.methods.reference import fine_tuning, on_features


class Dan(Method):
    """Pulls the two domains' feature distributions together, as measured by a kernel."""

    name = "dan"
    revision = 2
    recipes = {
        "small-images": RecipeChange(options={"weight": 0.1}),
        "photos": on_features(weight=4),
        "office31": fine_tuning(3e-3, 10_000),
    }

    class Options(Settings):
        """Settings of the discrepancy."""

        weight: float = Field(1.0, ge=0, description="Final weight of the discrepancy.")

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy, and the discrepancy summed over two layers: F's output and the logits."""
        features, logits = both_domains(self, batch)
        discrepancy = squared_mmd(gaussian_kernels(features) + gaussian_kernels(logits), len(batch.source))
        return {
            "classification": self.model.objective.loss(logits.chunk(2)[0], batch.labels),
            "discrepancy": self.options.weight * ramp(batch.progress) * discrepancy,
        }
