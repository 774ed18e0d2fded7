"""DANN: Ganin and others, "Domain-Adversarial Training of Neural Networks"."""

import torch
from pydantic import Field
from torch.nn.functional import cross_entropy, softplus

from lab.config import Settings
from lab.methods.adversarial import discriminator, ramp, reverse_gradient
from lab.methods.base import Batch, Losses, Method


class Dann(Method):
    """Trains the features to fool a discriminator that tells the domains apart."""

    name = "dann"

    class Options(Settings):
        """Settings of the adversary."""

        weight: float = Field(1.0, ge=0, description="Final strength of the reversed gradient.")
        hidden: int = Field(128, ge=1, le=8192, description="Width of the discriminator's two hidden layers.")

    def build(self) -> None:
        """Add the discriminator."""
        self.discriminator = discriminator(self.model.width, self.options.hidden)

    def losses(self, batch: Batch) -> Losses:
        """The discriminator descends the domain loss. The reversal makes F climb it."""
        source, target = self.model.F(batch.source, dropout=True), self.model.F(batch.target, dropout=True)
        features = reverse_gradient(torch.cat([source, target]), self.options.weight * ramp(batch.progress))
        on_source, on_target = self.discriminator(features).float().split([len(source), len(target)])
        return {
            "classification": cross_entropy(self.model.C(source, dropout=True).float(), batch.labels),
            "domain": (softplus(-on_source).mean() + softplus(on_target).mean()) / 2,
        }
