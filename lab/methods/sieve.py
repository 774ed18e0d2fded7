"""Sieve: the lab's own method for universal adaptation. ``docs/universal.md`` explains it and ablates its parts."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding_bag

from lab.config import Settings
from lab.methods.base import Batch, Losses, Method
from lab.methods.neighbourhoods import Graph, build_graph
from lab.models.dropout import Masks
from lab.models.model import frozen, uncertainty
from lab.models.rejection import Rule, scaled_entropy
from lab.models.statistics import estimate_statistics

NO_EVIDENCE, FULL_EVIDENCE = 0.60, 0.72
FLOOR = 0.1  # knownness below this quantile of the decoys is rejected in any case


def choose_threshold(knownness: Tensor, decoys: Tensor, gate: bool = True) -> Tensor:
    """A threshold for ``knownness``, each input's likeness to its nearest class, chosen without labels.

    ``decoys`` are the likenesses to the second nearest class: what the inputs would score if their own class were
    missing from the source. Otsu's cut parts the inputs in two, as it would even with no unknowns. So the lower part
    is rejected only so far as the cut is clean and that part scores no better than the decoys.
    """
    ordered, total = knownness.sort().values, len(knownness)
    sums, below = ordered.cumsum(dim=0), torch.arange(1, total, device=knownness.device)
    low, high = sums[:-1] / below, (sums[-1] - sums[:-1]) / (total - below)
    explained, cut = (below * (total - below) * (high - low) ** 2 / (total**2 * knownness.var() + 1e-12)).max(dim=0)
    above_decoys = ((low[cut] - decoys.mean()) / (high[cut] - decoys.mean() + 1e-12)).clamp(0, 1)
    evidence = (explained - above_decoys / 2 - NO_EVIDENCE) / (FULL_EVIDENCE - NO_EVIDENCE)
    share = (cut + 0.5) / (total - 1) * (evidence.clamp(0, 1) if gate else 1)
    import os

    if os.environ.get("V"):
        print(float(explained), float(above_decoys), float(cut / total), float(share))
    return torch.maximum(knownness.quantile(share), decoys.quantile(FLOOR))


class Sieve(Method):
    """Judges which target neighbourhoods lie near a source class, learns from those, and rejects the rest."""

    name = "sieve"
    statistics = "joint"
    rejects = True

    class Options(Settings):
        """Each can be turned off for an ablation."""

        rounds: int = Field(6, ge=0, le=50, description="Rounds of averaging over target neighbours.")
        gate: bool = Field(True, description="Reject only so far as there is evidence of unknown classes.")
        weight: float = Field(1.0, ge=0, description="Weight of the loss on target inputs judged shared.")
        u: float = 0
        push: float = 0
        again: int = 0

    def build(self) -> None:
        """Label the target inputs that the pre-trained model's sieve lets through."""
        guesses, shared = self._guess()
        self.guesses, self.shared = torch.nn.Buffer(guesses), torch.nn.Buffer(shared)

    def _guess(self) -> tuple[Tensor, Tensor]:
        estimate_statistics(self.model, self.data, ["joint"])
        self.model.use("joint")
        graph, likeness, threshold = self._judge()
        both = torch.cat([likeness, likeness.amax(dim=1, keepdim=True)], dim=1)
        both = embedding_bag(graph.locate(self.model, self.data.target), both)
        return both[:, :-1].argmax(dim=1), (both[:, -1] >= threshold).float()

    def _judge(self) -> tuple[Graph, Tensor, Tensor]:
        graph = build_graph(self.model, self.data)
        likeness = graph.diffuse(graph.bank, self.options.rounds) @ graph.prototypes.T
        knownness, decoys = likeness.topk(2).values.unbind(dim=1)
        return graph, likeness, choose_threshold(knownness, decoys, self.options.gate)

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy on the source, and on the target inputs judged shared against their nearest class."""
        assert batch.draw
        if (
            self.options.again
            and batch.progress
            and round(batch.progress * self.config.adapt_steps) % (self.config.adapt_steps // self.options.again) == 0
        ):
            with torch.autocast("cpu", enabled=False):
                self.guesses, self.shared = self._guess()
            self.train()
        z = self.model.F(torch.cat([batch.source, batch.target]), dropout=True)
        logits = self.model.C(z, dropout=True).float()
        source, target = logits.split([len(batch.source), len(batch.target)])
        shared = self.shared[batch.draw.indices]
        errors = cross_entropy(target, self.guesses[batch.draw.indices], reduction="none")
        L = {
            "classification": cross_entropy(source, batch.labels),
            "self_training": self.options.weight * (errors * shared).mean(),
        }
        if self.options.u:
            with frozen(self.model.C):
                s = self.model.C(z, Masks(5)).float().softmax(1).unflatten(0, (5, -1))[:, len(source) :]
            L["u"] = self.options.u * (uncertainty(s) * shared).mean()
        if self.options.push:
            L["push"] = -self.options.push * (scaled_entropy(target.softmax(1)) * (1 - shared)).mean()
        return L

    def rule(self) -> Rule:
        """Judge the target again with the model as it is now, and keep the verdicts for new inputs to borrow."""
        graph, likeness, threshold = self._judge()
        reach = graph.closeness.quantile(0.01).clamp_min(1e-3)
        tensors = {"bank": graph.bank, "knownness": likeness.amax(dim=1), "reach": reach}
        return Rule("neighbours", float(threshold), graph.space.tensors | tensors)
