"""MUDA-plus: the lab's own closed-set method. ``docs/muda-plus.md`` explains it and ablates its parts.

MUDA asks dropout masks to agree with each other. This asks a disturbed prediction to agree with a steadier one:
for an image, the prediction on its clean view; for a vector, the consensus of its neighbours in the target.
"""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding_bag, normalize, one_hot

from lab.config import Settings
from lab.data.domain import fixed_sample
from lab.data.feeds import Draw, upload
from lab.methods.base import Batch, Losses, Method
from lab.methods.neighbourhoods import BANK, build_graph
from lab.models.statistics import target_scores

RAMP = 0.25  # the share of adaptation over which the target's loss fades in
MEMORY = 0.02  # how fast the mean prediction on target images follows each batch


def estimate_prior(scores: Tensor, source_prior: Tensor) -> Tensor:
    """The target's mix of classes, from the unadapted model's (N, K) ``scores`` on it.

    A model that is wrong on a share of the inputs can misstate the mix by at most that share. So if the predicted mix
    is within the model's own doubt of the source's, the source's is assumed. The further beyond that it lies, the
    more the predicted mix is believed.
    """
    confidence, choices = scores.max(dim=1)
    predicted = one_hot(choices, scores.shape[1]).float().mean(dim=0)
    distance = (predicted - source_prior).abs().sum() / 2
    return predicted.lerp(source_prior, ((1 - confidence.mean()) / (distance + 1e-6)).clamp_max(1) ** 2)


class MudaPlus(Method):
    """Self-training on steadied, gently rebalanced guesses, with one set of statistics for both domains."""

    name = "muda-plus"
    statistics = "joint"

    class Options(Settings):
        """Each part can be turned off for an ablation."""

        weight: float = Field(1.0, ge=0, description="Weight of the loss on the target.")
        confidence: float = Field(0.0, ge=0, lt=1, description="Guesses that are less sure than this are ignored.")
        boost: float = Field(3.0, ge=1, description="The most that rebalancing may multiply a class's score by.")
        neighbours: float = Field(0.8, ge=0, lt=1, description="For vectors: the neighbours' share in a guess.")
        rounds: int = Field(5, ge=1, le=100, description="For vectors: how often the guesses are made afresh.")
        estimate_prior: bool = Field(True, description="Estimate the target's mix of classes, or assume the source's.")

    def build(self) -> None:
        """Note the source's mix of classes and, for vectors, each target input's neighbours."""
        labels, target, classes = self.data.source.labels, self.data.target, self.model.classes
        assert labels is not None
        counts = torch.ones(classes, device=self.device).index_add(0, labels, torch.ones_like(labels).float())
        scores = target_scores(self.model, self.data, "source", fixed_sample(len(target), BANK))
        prior = estimate_prior(scores, counts / counts.sum()) if self.options.estimate_prior else counts / counts.sum()
        self.prior = nn.Buffer(prior)
        self.on_vectors = bool(target.form.features)
        if self.on_vectors:
            self.graph = build_graph(self.model, self.data)
            self.nearest = self.graph.locate(self.model, target)
            self.guesses = nn.Buffer(torch.zeros(len(target), classes))
        else:
            self.mean_guess = nn.Buffer(self.prior.clone())

    def update(self, batch: Batch) -> Losses:
        """Take a step, after new guesses if a round begins here."""
        if self.on_vectors and self.begins_round(batch, self.options.rounds):
            self.guesses.copy_(self._consensus())
            self.train()
        return super().update(batch)

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy on the source, and on the target against its confident guesses."""
        assert batch.draw
        guesses = self.guesses[batch.draw.indices] if self.on_vectors else self._clean_view(batch.draw)
        confidence, labels = guesses.max(dim=1)
        source, target = self.joint_logits(batch)
        errors = cross_entropy(target, labels, reduction="none") * (confidence > self.options.confidence)
        return {
            "classification": cross_entropy(source, batch.labels),
            "self_training": self.options.weight * min(1, batch.progress / RAMP) * errors.mean(),
        }

    @torch.no_grad()
    def _clean_view(self, draw: Draw) -> Tensor:
        scores = self.model(draw.view()).softmax(dim=1)
        self.mean_guess.lerp_(scores.mean(dim=0), MEMORY)
        return normalize(scores * (self.prior / (self.mean_guess + 1e-6)).clamp_max(self.options.boost), p=1)

    @torch.no_grad()
    def _consensus(self) -> Tensor:
        scores = target_scores(self.model, self.data, "joint")
        own = spread = scores[upload(fixed_sample(len(scores), BANK), self.device)]
        for _ in range(10):
            spread = own.lerp(embedding_bag(self.graph.nearest, spread), self.options.neighbours)
        scores = scores.lerp(embedding_bag(self.nearest, spread), self.options.neighbours)
        boosts = torch.ones_like(self.prior)
        for _ in range(10):
            boosts = boosts * self.prior / (normalize(scores * boosts, p=1).mean(dim=0) + 1e-6)
            boosts = (boosts / boosts.median()).clamp(1 / self.options.boost, self.options.boost)
        return normalize(scores * boosts, p=1)
