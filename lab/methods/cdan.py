"""CDAN+E: Long, Cao, Wang and Jordan, "Conditional Adversarial Domain Adaptation"."""

import torch
from pydantic import Field
from torch import Tensor, nn

from lab.methods.adversarial import discriminator, domain_loss, ramp, reverse_gradient
from lab.methods.alignment import both_domains
from lab.methods.base import Batch, Losses, Method
from lab.methods.dann import Dann
from lab.methods.recipes import RecipeChange
from lab.methods.reference import fine_tuning, on_features

WIDEST, PROJECTED = 4096, 1024  # the paper replaces a wider outer product by a random projection of it


class Cdan(Method):
    """Fools a discriminator that sees each feature vector together with its predicted classes."""

    name = "cdan"
    recipes = {
        "small-images": RecipeChange(options={"weight": 0.1}),
        "photos": on_features(1000),
        "office31": fine_tuning(1e-2, 20_000, {"hidden": 1024}, weight_decay=1e-3),
    }

    class Options(Dann.Options):
        """Settings of the adversary."""

        entropy_weights: bool = Field(True, description="Confident samples count more in the domain loss (CDAN+E).")

    def build(self) -> None:
        """Add the discriminator and, for a wide product, the two fixed random matrices."""
        width, classes = self.model.width, self.model.classes
        self.projects = width * classes > WIDEST
        if self.projects:
            self.r_f, self.r_g = (nn.Buffer(torch.randn(inputs, PROJECTED)) for inputs in (width, classes))
        inputs = PROJECTED if self.projects else width * classes
        self.discriminator = discriminator(inputs, self.options.hidden, normalised=True)

    def conditioned(self, features: Tensor, scores: Tensor) -> Tensor:
        """The multilinear map of features, (B, width), and softmax scores, (B, K)."""
        if self.projects:
            return (features @ self.r_f) * (scores @ self.r_g) / PROJECTED**0.5  # type: ignore[no-any-return]
        return (scores[:, :, None] * features[:, None, :]).flatten(1)

    def losses(self, batch: Batch) -> Losses:
        """As in DANN. The scores only condition the discriminator, and get no gradient from it."""
        features, logits = both_domains(self, batch)
        scores = logits.detach().softmax(dim=1)
        features = reverse_gradient(features, self.options.weight * ramp(batch.progress))
        beliefs = self.discriminator(self.conditioned(features, scores))
        weights = 1 + self.options.entropy_weights * (-torch.special.entr(scores).sum(dim=1)).exp()
        return {
            "classification": self.model.objective.loss(logits.chunk(2)[0], batch.labels),
            "domain": domain_loss(*beliefs.chunk(2), *(w / w.mean() for w in weights.chunk(2))) / 2,
        }
