"""The candidate for a network that sees the images themselves: ``muda-plus``, if its assumptions hold."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from lab.data.loaders import TrainingData
from lab.methods.auto.candidates import FEWEST_ROWS, SIMILAR_MIX, Proposal
from lab.methods.auto.evidence import distance
from lab.methods.auto.learning import Deciding, stay_unadapted
from lab.methods.auto.sample import Sample, vectors_and_scores
from lab.methods.auto.vote import UNADAPTED, Decision, kept
from lab.methods.base import Batch, Losses
from lab.methods.muda_plus import MudaPlus
from lab.metrics import shares_of
from lab.models.model import Model

NAME = "self-training on augmented images"
RESTORED = 0.95  # of the source's mean confidence
CHECKED_LATER = 0.05  # more change in the mix is let through, since the outcome is tested too
CLEAR_LEAD = 3  # in taught labels
TAUGHT_BATCH = 16
SURE, MOST_OVERTURNED, MOST_ADDED_CUT = 0.9, 0.2, 0.15


def propose(model: Model, data: TrainingData, sample: Sample) -> Proposal:
    """Self-training spreads its guesses over the classes, so it needs a target with much the source's mix of them.

    A new camera can also skew the answers. Normalising by the target's own statistics (AdaBN) tells the two apart:
    it mends what a camera did, and it confuses a model whose target truly lacks classes.
    """
    trial, taught, renormalised = sample.trial, sample.taught, sample.renormalised
    if len(sample.positions) < FEWEST_ROWS or not trial.shift.drifted:
        return Proposal(NAME, trial.objection)
    with torch.no_grad():
        on_source = model.objective.outputs(model.C(torch.tensor(trial.inputs.source, device=data.source.device)))
    differs = "it assumes much the source's mix of classes, and the target's differs"
    if taught:
        right = [np.sum(s[taught.positions].argmax(axis=1) == taught.labels) for s in (renormalised, trial.unadapted)]
        if abs(right[0] - right[1]) >= CLEAR_LEAD:
            suits = right[0] > right[1]
            return Proposal(NAME, "the taught labels favour the target's own statistics" if suits else differs, suits)
    if (
        distance(shares_of(trial.unadapted.argmax(axis=1), model.classes), trial.source_shares)
        <= SIMILAR_MIX + CHECKED_LATER
    ):
        return Proposal(NAME, "the target's mix of classes is much as the source's", 1)
    usual, before, after = (s.max(axis=1).mean() for s in (on_source.cpu().numpy(), trial.unadapted, renormalised))
    if after > max(before, RESTORED * usual):
        return Proposal(NAME, "the target's own statistics make the model as sure as it is on the source", 1)
    return Proposal(NAME, differs)


def accepted(proposal: Proposal, sample: Sample) -> Decision:
    """The decision to self-train."""
    explanation = [
        f"The target's images have drifted, and {proposal.reason}.",
        "It therefore taught the network to give an augmented target image the answer that it gives the clean one.",
        *["It trained on the labels that it was taught as well."] * bool(sample.taught),
    ]
    proposals = [Proposal(UNADAPTED, "it is where self-training starts"), replace(proposal, votes=1.0)]
    return Decision(proposals, explanation, None, sample.trial.source_shares)


class SelfTraining(Deciding, MudaPlus):
    """``muda-plus``, with the taught labels if there are any."""

    def build(self) -> None:
        """Keep the pre-trained model, note the answers that it is sure of, and hold the taught images."""
        scores = self.sample.trial.unadapted
        self.sure = (scores.max(axis=1) > SURE) & (scores.argmax(axis=1) == self.sample.renormalised.argmax(axis=1))
        self.pretrained = copy.deepcopy(self.model.tensors())
        super().build()
        if taught := self.data.taught:
            self.held = self.data.target.take(taught.positions)
            self.labels = nn.Buffer(torch.tensor(taught.labels), persistent=False)

    def losses(self, batch: Batch) -> Losses:
        """Its two losses. Taught images take the place of some of the source's."""
        if self.data.taught:
            count = min(TAUGHT_BATCH, len(batch.source) // 2)
            drawn = torch.randint(len(self.labels), (count,), device=self.device)
            source = torch.cat([self.held[drawn].view(self.config.augment), batch.source[count:]])
            batch = replace(batch, source=source, labels=torch.cat([self.labels[drawn], batch.labels[count:]]))
        return super().losses(batch)

    def finish(self) -> None:
        """Go back to the pre-trained model if the answers show that self-training has forced the classes apart."""
        trial, model = self.sample.trial, self.model
        guesses, before = (
            vectors_and_scores(model, self.data.target, self.sample.positions)[1].argmax(axis=1),
            trial.unadapted.argmax(axis=1),
        )
        self.decision = replace(self.decision, shares=shares_of(guesses, model.classes))
        overturned = np.sum((guesses != before) & self.sure) / max(1, self.sure.sum())
        if self.data.taught:  # labels may rightly overturn anything
            return
        if overturned > MOST_OVERTURNED:
            fault = f"overturned {overturned:.0%} of the answers that were sure"
        elif trial.cut(guesses) > trial.cut(before) + MOST_ADDED_CUT:
            fault = "gave different answers to many images that look alike"
        else:
            return
        reason = f"self-training {fault}, as it does when the target's mix of classes differs from the source's"
        self.decision = kept(trial, reason, [Proposal(NAME, f"it {fault}")])
        model.load_tensors(self.pretrained | {f"extras.{name}": value for name, value in model.extras.items()})
        stay_unadapted(model)
