"""UAN: You, Long, Cao, Wang and Jordan, "Universal Domain Adaptation". The paper's G is the model's C."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from lab.config import Settings
from lab.methods.adversarial import discriminator, ramp, reverse_gradient
from lab.methods.base import Batch, Losses, Method
from lab.models.rejection import Rule, scaled_entropy


def normalised(weights: Tensor) -> Tensor:
    """Scale a batch's weights to [0, 1], then to a mean of 1. Equal weights all become 1."""
    weights = weights - weights.min() + 1e-6
    return weights / weights.mean()


class Uan(Method):
    """Aligns the samples that seem to belong to shared classes, and rejects those that seem not to."""

    name = "uan"
    statistics = "joint"
    balanced = True
    rejects = True

    class Options(Settings):
        """The authors' values."""

        weight: float = Field(1.0, ge=0, description="λ, the weight of the adversarial loss.")
        w0: float = Field(-0.5, ge=-1, le=1, description="A target input whose weight is below this is unknown.")
        temperature: float = Field(10.0, gt=0, description="Softmax temperature of the entropy in source weights.")
        hidden: int = Field(1024, ge=1, le=8192, description="Width of the two hidden layers of D and D′.")

    def build(self) -> None:
        """Add the adversarial discriminator D and the non-adversarial D′."""
        self.adversary, self.domain_classifier = (
            discriminator(self.model.width, self.options.hidden, 0.5) for _ in range(2)
        )

    def losses(self, batch: Batch) -> Losses:
        """E_G, E_D (which D descends and F climbs) and E_D′ (which reaches D′ alone)."""
        sizes = [len(batch.source), len(batch.target)]
        z = self.model.F(torch.cat([batch.source, batch.target]), dropout=True)
        logits_s, logits_t = self.model.C(z, dropout=True).float().split(sizes)
        d_s, d_t = self.adversary(reverse_gradient(z, self.options.weight * ramp(batch.progress))).float().split(sizes)
        like_s, like_t = self.domain_classifier(z.detach()).float().split(sizes)
        with torch.no_grad():
            w_s = normalised(scaled_entropy((logits_s / self.options.temperature).softmax(dim=1)) - like_s.sigmoid())
            w_t = normalised(like_t.sigmoid() - scaled_entropy(logits_t.softmax(dim=1)))
        return {
            "classification": cross_entropy(logits_s, batch.labels),
            "domain": (w_s * softplus(-d_s)).mean() + (w_t * softplus(d_t)).mean(),
            "similarity": softplus(-like_s).mean() + softplus(like_t).mean(),
        }

    def rule(self) -> Rule:
        """Unknown where the target weight is below w0."""
        layers = [layer for layer in self.domain_classifier.children() if isinstance(layer, nn.Linear)]
        tensors = {
            f"{name}{number}": value.detach().clone()
            for number, layer in enumerate(layers)
            for name, value in layer.named_parameters()
        }
        return Rule("uan", self.options.w0, tensors)
