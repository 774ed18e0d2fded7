"""MUDA-plus: the lab's own closed-set method. ``docs/muda-plus.md`` explains it and ablates its parts.

Like MUDA, it asks for predictions on the target that survive a disturbance. For images, the disturbed view must give
the clean view's answer. Vectors have no views, so under dropout their classes must not be confused (MCC's loss).
"""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from lab.config import Settings
from lab.data.domain import fixed_sample
from lab.methods.base import Batch, Losses, Method
from lab.methods.mcc import TEMPERATURE, class_confusion
from lab.methods.recipes import RecipeChange, between
from lab.models.model import Statistics
from lab.models.statistics import SAMPLES, target_scores

RAMP = 0.25  # the share of adaptation over which self-training fades in
MEMORY = 0.02  # how fast the mean prediction on the target follows each batch
BOOST_LIMIT = 100
SKEWED = 0.3  # the distance between the two mixes of classes at which the target's own statistics mislead
SURVIVING_SKEW = 1 / 3  # the least share of a true skew that target statistics left, in development


def estimate_prior(scores: Tensor, renormalised: Tensor, source_prior: Tensor) -> Tensor:
    """The target's mix of classes, from the unadapted model's (N, K) ``scores`` on it.

    The source's mix is assumed, and the predicted one is believed only so far as it passes two tests:

    - It lies beyond the model's own expected error. A model that is wrong on a share of the inputs can misstate the
      mix by that share.
    - It shows in the ``renormalised`` scores too, which use the target's own statistics. Those weaken a true skew,
      but they remove one that comes from noise or a colour cast, of which a model can be very sure.
    """
    skew, remaining = (
        one_hot(values.argmax(dim=1), len(source_prior)).float().mean(dim=0) - source_prior
        for values in (scores, renormalised)
    )
    error_rate = 1 - scores.amax(dim=1).mean()
    beyond_error = 1 - (error_rate / (skew.abs().sum() / 2 + 1e-6)).clamp_max(1) ** 2
    confirmed = (remaining @ skew / (SURVIVING_SKEW * skew @ skew + 1e-12)).clamp(0, 1)
    return source_prior + beyond_error * confirmed * skew


class MudaPlus(Method):
    """Makes target predictions survive a disturbance, with one set of statistics for both domains."""

    name = "muda-plus"
    statistics: ClassVar[Statistics] = "joint"
    recipes = {
        "small-images": RecipeChange(
            {"network": "conv-deep", "augment": "strong"},
            lengths=lambda source, target: (between(300, 15 * source, 600), between(600, 40 * target, 2400)),
        )
    }

    class Options(Settings):
        """Each part can be turned off for an ablation."""

        weight: float = Field(1.0, ge=0, description="Weight of the loss on the target.")
        confidence: float = Field(0.9, ge=0, lt=1, description="For images: less confident guesses are ignored.")
        rebalance: bool = Field(True, description="For images: tilt the guesses towards the target's mix of classes.")
        estimate_prior: bool = Field(True, description="For images: estimate that mix, or else assume the source's.")

    def build(self) -> None:
        """For images, settle the mix of classes that the guesses are tilted towards."""
        self.on_images, labels = not self.data.target.preprocessing.features, self.data.source.labels
        assert labels is not None
        if self.on_images:
            counts = torch.ones(self.model.classes, device=self.device)
            prior = source_prior = normalize(counts.index_add(0, labels, torch.ones_like(labels).float()), p=1, dim=0)
            if self.options.estimate_prior:
                chosen = fixed_sample(len(self.data.target), SAMPLES)
                scores = target_scores(self.model, self.data, "source", chosen)
                prior = estimate_prior(scores, target_scores(self.model, self.data, "target", chosen), source_prior)
            self.prior, self.mean_guess = nn.Buffer(prior), nn.Buffer(prior.clone())
            # A meta tensor has no value to read, so the check for stray CPU tensors takes the longer path.
            self.skewed = prior.is_meta or bool((prior - source_prior).abs().sum() / 2 > SKEWED)

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy on the source, and one loss on the target."""
        source, target = self.joint_logits(batch)
        losses = {"classification": cross_entropy(source, batch.labels)}
        if not self.on_images:
            return losses | {"confusion": self.options.weight * class_confusion(target, TEMPERATURE)}
        confidence, guesses = self._guess(batch).max(dim=1)
        errors = cross_entropy(target, guesses, reduction="none") * (confidence > self.options.confidence)
        return losses | {"self_training": self.options.weight * min(1, batch.progress / RAMP) * errors.mean()}

    @torch.no_grad()
    def _guess(self, batch: Batch) -> Tensor:
        """Scores on the clean view, with a boost for the classes that have lately been guessed too seldom.

        Alone in its batch, the target is normalised by its own statistics, which undoes much of a camera's change.
        A skewed target's would shift its classes, so it shares the batch with the source.
        """
        assert batch.draw
        clean = batch.draw.view()
        scores = self.model(torch.cat([clean, batch.source]) if self.skewed else clean)[: len(clean)].softmax(dim=1)
        self.mean_guess.lerp_(scores.mean(dim=0), MEMORY)
        boosts = (self.prior / (self.mean_guess + 1e-6)).clamp_max(BOOST_LIMIT)
        return normalize(scores * boosts, p=1) if self.options.rebalance else scores
