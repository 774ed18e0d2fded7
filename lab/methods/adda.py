"""ADDA: Tzeng, Hoffman, Saenko and Darrell, "Adversarial Discriminative Domain Adaptation"."""

import copy
from collections.abc import Iterable

import torch
from pydantic import Field
from torch import nn
from torch.nn.functional import softplus

from lab.config import Settings
from lab.methods.adversarial import discriminator, domain_loss
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange, fixed
from lab.methods.reference import on_digits, on_features


class Adda(Method):
    """Trains an encoder for the target alone, until its features pass for those of the frozen source encoder."""

    name = "adda"
    recipes = {
        "points": RecipeChange(options={"encoder_rate": 0.1}),
        "table": RecipeChange(options={"encoder_rate": 0.3}),
        "small-images": RecipeChange(options={"encoder_rate": 0.01}),
        "photos": on_features(encoder_rate=0.25),
        **on_digits(RecipeChange({"batch_size": 128, "lr": 1e-3, "adapt_lr": 2e-4}, lengths=fixed(10_000, 10_000))),
    }

    class Options(Settings):
        """Settings of the game."""

        hidden: int = Field(500, ge=1, le=8192, description="Width of the discriminator's two hidden layers.")
        encoder_rate: float = Field(1.0, gt=0, description="The encoder's learning rate over the discriminator's.")

    def build(self) -> None:
        """Keep the pre-trained F as the source's encoder. The model's own becomes the target's, and C stays fixed."""
        self.source_encoder = copy.deepcopy(self.model.F).requires_grad_(False)
        self.discriminator = discriminator(self.model.width, self.options.hidden)

    def weight_sets(self) -> list[Iterable[nn.Parameter]]:
        """The discriminator and the target's encoder take turns."""
        return [self.discriminator.parameters(), self.model.F.parameters()]

    def update(self, batch: Batch) -> Losses:
        """The discriminator learns the domains, and then the encoder learns from inverted labels (eq. 9)."""
        critic, encoder = self.optimizers
        for group in encoder.param_groups:
            group["lr"] *= self.options.encoder_rate
        with self.autocast():
            source, target = self.source_encoder(batch.source, dropout=True), self.model.F(batch.target, dropout=True)
            domain = domain_loss(*self.discriminator(torch.cat([source, target.detach()])).chunk(2)) / 2
        self.descend(domain, critic)
        with self.autocast():
            mapping = softplus(-self.discriminator(target).float()).mean()
        self.descend(mapping, encoder)
        return {"domain": domain, "mapping": mapping}
