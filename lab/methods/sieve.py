"""Sieve: the lab's own method for universal adaptation. ``docs/universal.md`` explains it and ablates its parts."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lab.config import Settings
from lab.data.domain import fixed_sample
from lab.methods.base import Batch, Losses, Method
from lab.methods.neighbourhoods import BANK, Graph, Neighbours, build_graph, embed
from lab.models.rejection import Criterion, Rule, scaled_entropy
from lab.models.statistics import estimate_statistics, target_scores

# Where evidence of unknowns begins and where it is full. Features that were trained on the source's classes push
# the decoys down, so they have a lower range than features that were not.
EVIDENCE = {False: (0.60, 0.72), True: (0.43, 0.50)}
FLOOR = 0.1  # knownness below this quantile of the decoys is rejected in any case


def otsu(values: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The best cut into two groups: the share below it, the share of variance explained, and the groups' means."""
    sums, total = values.sort().values.cumsum(dim=0), len(values)
    below = torch.arange(1, total, device=values.device)
    low, high = sums[:-1] / below, (sums[-1] - sums[:-1]) / (total - below)
    explained, cut = (below * (total - below) * (high - low) ** 2 / (total**2 * values.var() + 1e-12)).max(0, True)
    return (cut[0] + 0.5) / (total - 1), explained[0], low[cut][0], high[cut][0]


def evidence_of_unknowns(knownness: Tensor, decoys: Tensor, learned: bool) -> Tensor:
    """From 0 to 1: how surely the target holds unknown classes.

    ``knownness`` is each input's similarity to its nearest class, and ``decoys`` to its second nearest: what it would
    score if its own class were missing from the source. Any scores can be cut in two, so a cut is evidence only so
    far as it is clean, and its lower group scores no better than the decoys.
    """
    (_, explained, low, high), (none, full) = otsu(knownness), EVIDENCE[learned]
    above_decoys = ((low - decoys.mean()) / (high - decoys.mean() + 1e-12)).clamp(0, 1)
    return ((explained - above_decoys / 2 - none) / (full - none)).clamp(0, 1)


def choose_threshold(knownness: Tensor, decoys: Tensor, evidence: Tensor) -> Tensor:
    """The threshold that rejects the lower group, or as much of it as ``evidence`` supports."""
    floor = decoys.quantile(FLOOR)
    return torch.where(evidence > 0, torch.maximum(knownness.quantile(otsu(knownness)[0] * evidence), floor), floor)


class NeighboursKnownness(Criterion):
    """The mean knownness of the nearest inputs in a stored sample of the target."""

    kind = "neighbours"

    def __call__(self, x: Tensor, features: Tensor, scores: Tensor) -> Tensor:
        """The neighbours' knownness, reduced for an input that is further from them than stored inputs mostly are.

        One that is further than any stored input is judged by its own cosine to the source's classes. It may be of a
        class that the target lacked.
        """
        vectors = embed(x if x.ndim == 2 else features, self.tensors)
        near, (usual, least) = Neighbours.of(vectors, self.tensors["bank"]), self.tensors["reach"].unbind()
        closeness = near.cosines.mean(dim=1)
        borrowed = (self.tensors["knownness"][near.places] * near.weights).sum(dim=1)
        own = (vectors @ self.tensors["prototypes"].T).amax(dim=1)
        return torch.where(closeness < least - 1e-3, own, borrowed * (closeness / usual).clamp(0.0, 1.0) ** 2)


class Sieve(Method):
    """Judges which target neighbourhoods lie near a source class, learns from those, and rejects the rest."""

    name = "sieve"
    statistics = "joint"
    rejects = True

    class Options(Settings):
        """Each part can be turned off for an ablation."""

        smoothing: int = Field(6, ge=0, le=50, description="Rounds of averaging over target neighbours.")
        gate: bool = Field(True, description="Reject only so far as there is evidence of unknown classes.")
        weight: float = Field(1.0, ge=0, description="Weight of the loss on target inputs judged shared.")
        doubt: float = Field(0.3, ge=0, description="For images: weight of raising the entropy of those rejected.")

    def build(self) -> None:
        """Weigh the evidence once, before adaptation can feed on its own verdicts, and judge the target."""
        self.learned = not self.data.target.preprocessing.features  # neighbours are sought in F's output
        estimate_statistics(self.model, self.data, ["joint"])
        graph, similarities = self._compare()
        knownness, decoys = similarities.topk(2).values.T
        evidence = evidence_of_unknowns(knownness, decoys, self.learned)
        self.evidence = nn.Buffer(evidence if self.options.gate else torch.ones_like(evidence))
        self.guesses, self.shared = map(nn.Buffer, self._judge(graph, similarities))

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy on the source, and on the target inputs judged shared against their guesses."""
        assert batch.draw
        source, target = self.joint_logits(batch)
        shared = self.shared[batch.draw.indices]
        errors = cross_entropy(target, self.guesses[batch.draw.indices], reduction="none")
        losses = {
            "classification": cross_entropy(source, batch.labels),
            "self_training": self.options.weight * (errors * shared).mean(),
        }
        if self.learned:
            losses["entropy"] = self.options.doubt * ((1 - scaled_entropy(target.softmax(dim=1))) * (1 - shared)).mean()
        return losses

    def rule(self) -> Rule:
        """Judge the target with the model as it is now, and keep the verdicts for new inputs to borrow."""
        graph, similarities = self._compare()
        closeness = graph.own.cosines.mean(dim=1)
        reach = torch.stack([closeness.quantile(0.01).clamp_min(1e-3), closeness.min()])
        tensors = {
            "bank": graph.bank,
            "knownness": similarities.amax(dim=1),
            "reach": reach,
            "prototypes": graph.prototypes,
        }
        return Rule(NeighboursKnownness.kind, float(self._threshold(similarities)), graph.space | tensors)

    def _compare(self) -> tuple[Graph, Tensor]:
        """The target's graph, and each of its neighbourhoods' cosine to each class."""
        graph = build_graph(self.model, self.data)
        return graph, graph.diffuse(graph.bank, self.options.smoothing) @ graph.prototypes.T

    def _threshold(self, similarities: Tensor) -> Tensor:
        knownness, decoys = similarities.topk(2).values.T
        return choose_threshold(knownness, decoys, self.evidence)

    def _judge(self, graph: Graph, similarities: Tensor) -> tuple[Tensor, Tensor]:
        """For every target input: a guess at its class, and 1 if it is judged shared."""
        nearest, support = graph.locate(self.model, self.data.target), similarities
        if self.learned:  # a network that has learned the classes from pixels names them better than their means do
            chosen = fixed_sample(len(self.data.target), BANK)
            support = graph.diffuse(target_scores(self.model, self.data, "target", chosen), 2)
        knownness = nearest.mean(similarities.amax(dim=1, keepdim=True))[:, 0]
        return nearest.mean(support).argmax(dim=1), (knownness >= self._threshold(similarities)).float()
