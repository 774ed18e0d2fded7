"""DANN: Ganin and others, "Domain-Adversarial Training of Neural Networks"."""

from pydantic import Field

from lab.config import Settings
from lab.methods.adversarial import discriminator, domain_loss, ramp, reverse_gradient
from lab.methods.alignment import both_domains
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange
from lab.methods.reference import fine_tuning, on_features


class Dann(Method):
    """Trains the features to fool a discriminator that tells the domains apart."""

    name = "dann"
    revision = 2
    recipes = {
        "photos": on_features(1000),
        "small-images": RecipeChange(options={"weight": 0.1}),
        "office31": fine_tuning(1e-2, 20_000, {"hidden": 1024}, weight_decay=1e-3),
    }

    class Options(Settings):
        """Settings of the adversary."""

        weight: float = Field(1.0, ge=0, description="Final strength of the reversed gradient.")
        hidden: int = Field(128, ge=1, le=8192, description="Width of the discriminator's two hidden layers.")

    def build(self) -> None:
        """Add the discriminator."""
        self.discriminator = discriminator(self.model.width, self.options.hidden, normalised=True)

    def losses(self, batch: Batch) -> Losses:
        """The discriminator descends the domain loss. The reversal makes F climb it."""
        features, logits = both_domains(self, batch)
        beliefs = self.discriminator(reverse_gradient(features, self.options.weight * ramp(batch.progress)))
        return {
            "classification": self.model.objective.loss(logits.chunk(2)[0], batch.labels),
            "domain": domain_loss(*beliefs.chunk(2)) / 2,
        }
