"""UAN: You, Long, Cao, Wang and Jordan, "Universal Domain Adaptation". The paper's G is the model's C."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lab.config import Settings
from lab.methods.adversarial import discriminator, domain_loss, ramp, reverse_gradient
from lab.methods.base import Batch, Losses, Method
from lab.methods.recipes import RecipeChange, fixed
from lab.models.rejection import Criterion, Entropy, Rule, scaled_entropy

_OPTIMISER = {"batch_size": 36, "optimizer": "nesterov", "lr": 1e-3, "schedule": "inverse"}
_HEAD = {"network": "narrow-head", "dropout_c": 0.0}
_FINE_TUNE = _OPTIMISER | _HEAD | {"backbone": "resnet50", "augment": "crop-flip", "backbone_lr_scale": 0.1}


def _weights_of(network: nn.Module) -> dict[str, Tensor]:
    """A discriminator's weights, under the names that a run stores."""
    layers = [layer for layer in network.children() if isinstance(layer, nn.Linear)]
    return {f"{name}{number}": value for number, layer in enumerate(layers) for name, value in layer.named_parameters()}


def target_weight(similarity_logits: Tensor, scores: Tensor, similarity: bool = True, entropy: bool = True) -> Tensor:
    """w_t: the domain similarity that D′ gives, (B,), minus the scaled entropy of the softmax scores, (B, K)."""
    return similarity * similarity_logits.sigmoid() - entropy * scaled_entropy(scores)


class TargetWeight(Criterion):
    """UAN's knownness, from a stored copy of D′."""

    kind = "uan"
    measures_similarity = True

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        with torch.device("meta"):  # this draws no random numbers
            hidden, width = tensors["weight0"].shape
            network = discriminator(width, hidden)
        names = dict(zip(_weights_of(network), network.state_dict(), strict=True))
        network.load_state_dict({names[name]: value for name, value in tensors.items()}, assign=True)
        self.domain_classifier = network.eval().requires_grad_(False)

    def __call__(self, x: Tensor, features: Tensor, scores: Tensor) -> Tensor:
        """The target weight."""
        return target_weight(self.domain_classifier(features), scores)


class DomainSimilarity(TargetWeight):
    """The belief of D′ alone, for the ablation."""

    kind = "uan-similarity"
    measures_similarity = False  # there is no entropy to add back

    def __call__(self, x: Tensor, features: Tensor, scores: Tensor) -> Tensor:
        """From 0 to 1."""
        return target_weight(self.domain_classifier(features), scores, entropy=False)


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
    revision = 3
    recipes = {
        "points": RecipeChange(options={"hidden": 32}),
        "table": RecipeChange(_OPTIMISER | _HEAD | {"lr": 1e-2}, {"hidden": 128}, fixed(0, 1500)),
        "small-images": RecipeChange(_OPTIMISER | {"dropout_c": 0.0}, {"hidden": 128}, fixed(0, 1000)),
        "photos": RecipeChange(_OPTIMISER | _HEAD, {"hidden": 256}, fixed(0, 1500)),
        "office31": RecipeChange(_FINE_TUNE, {"ramp_steps": 10_000}, fixed(0, 20_000)),
        "visda17": RecipeChange(_FINE_TUNE, {"ramp_steps": 10_000}, fixed(0, 30_000)),
    }

    class Options(Settings):
        """The authors' values."""

        weight: float = Field(1.0, ge=0, description="λ, the weight of the adversarial loss.")
        w0: float = Field(-0.5, ge=-1, le=1, description="A target input whose weight is below this is unknown.")
        temperature: float = Field(10.0, gt=0, description="Softmax temperature of the entropy in source weights.")
        hidden: int = Field(1024, ge=1, le=8192, description="Width of the two hidden layers of D and D′.")
        ramp_steps: int = Field(0, ge=0, description="Steps over which the reversed gradient fades in; 0: all of them.")
        terms: Literal["both", "similarity", "entropy", "none"] = Field(
            "both", description="For an ablation: the terms in the weights and the rule. none keeps the whole rule."
        )

    def build(self) -> None:
        """Add the adversarial discriminator D and the non-adversarial D′."""
        self.adversary, self.domain_classifier = (
            discriminator(self.model.width, self.options.hidden, 0.5) for _ in range(2)
        )

    def reversal(self, progress: float) -> float:
        """The strength of the reversed gradient."""
        steps = self.config.adapt_steps or 1
        return float(self.options.weight * ramp(progress * steps / (self.options.ramp_steps or steps)))

    def losses(self, batch: Batch) -> Losses:
        """E_G, E_D (which D descends and F climbs) and E_D′ (which reaches D′ alone)."""
        sizes = [len(batch.source), len(batch.target)]
        z = self.model.F(torch.cat([batch.source, batch.target]), dropout=True)
        logits_s, logits_t = self.model.C(z, dropout=True).float().split(sizes)
        d_s, d_t = self.adversary(reverse_gradient(z, self.reversal(batch.progress))).split(sizes)
        prime_s, prime_t = self.domain_classifier(z.detach()).float().split(sizes)
        with torch.no_grad():
            terms = [self.options.terms in ("both", term) for term in ("similarity", "entropy")]
            w_s = normalised(-target_weight(prime_s, (logits_s / self.options.temperature).softmax(dim=1), *terms))
            w_t = normalised(target_weight(prime_t, logits_t.softmax(dim=1), *terms))
        return {
            "classification": cross_entropy(logits_s, batch.labels),
            "domain": domain_loss(d_s, d_t, w_s, w_t),
            "similarity": domain_loss(prime_s, prime_t),
        }

    def rule(self) -> Rule:
        """Unknown where the target weight is below w0."""
        tensors = {name: value.detach().clone() for name, value in _weights_of(self.domain_classifier).items()}
        if self.options.terms == "entropy":
            return Rule(Entropy.kind, self.options.w0)
        if self.options.terms == "similarity":  # it lies between 0 and 1, and not between −1 and 0
            return Rule(DomainSimilarity.kind, self.options.w0 + 1, tensors)
        return Rule(TargetWeight.kind, self.options.w0, tensors)
