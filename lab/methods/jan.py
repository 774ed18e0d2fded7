"""JAN: Long, Zhu, Wang and Jordan, "Deep Transfer Learning with Joint Adaptation Networks"."""

from pydantic import Field

from lab.config import Settings
from lab.methods.adversarial import ramp
from lab.methods.alignment import both_domains, gaussian_kernels, squared_distances, squared_mmd
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange
from lab.methods.reference import fine_tuning, on_features

SIGMA = 0.92  # of the kernel on softmax scores, as in Transfer-Learning-Library


class Jan(Method):
    """Matches the domains' joint distributions of features and predictions, so that like is pulled to like."""

    name = "jan"
    recipes = {
        "small-images": RecipeChange(options={"weight": 0.1}),
        "photos": on_features(weight=4),
        "office31": fine_tuning(3e-3, 10_000),
    }

    class Options(Settings):
        """Settings of the discrepancy."""

        weight: float = Field(1.0, ge=0, description="Final weight of the joint discrepancy.")

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy, and the discrepancy under the product of a kernel on features and one on scores."""
        features, logits = both_domains(self, batch)
        kernel = gaussian_kernels(features) * (-squared_distances(logits.softmax(dim=1)) / (2 * SIGMA**2)).exp()
        return {
            "classification": self.model.objective.loss(logits.chunk(2)[0], batch.labels),
            "discrepancy": self.options.weight * ramp(batch.progress) * squared_mmd(kernel, len(batch.source)),
        }
