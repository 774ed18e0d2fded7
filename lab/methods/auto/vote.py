"""From the candidates' proposals to one set of scores for the target, and to an account of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lab.methods.auto.candidates import CANDIDATES, FEWEST_ROWS, Proposal, Trial
from lab.metrics import shares_of

UNADAPTED = "no adaptation"
UNADAPTED_WEIGHT = 0.25  # so a divided vote does not overturn an answer that was sure
LEAST_CHANGE = 0.01  # of the answers; retraining the network would disturb about as many
SHARPENED = 0.5  # the temperature for a mean of many models, which is too modest where classes do not overlap
ASK = "If its answers are not good enough, label a few target samples and teach it them."


@dataclass(frozen=True)
class Decision:
    """The ``proposals``, of which the first is no adaptation, with ``votes`` that sum to one."""

    proposals: Sequence[Proposal]
    explanation: Sequence[str]
    scores: np.ndarray | None  # (M, K) for the network to learn; None if it learns none
    shares: np.ndarray  # (K,) the estimate of the target's mix of classes
    temperature: float | None = None  # at which the scores are calibrated, if that is known

    def findings(self) -> dict[str, Any]:
        """The summary's ``findings``."""
        return {
            "explanation": list(self.explanation),
            "candidates": [
                {"name": p.name, "weight": round(float(p.votes), 3), "reason": f"{p.reason[0].upper()}{p.reason[1:]}."}
                for p in self.proposals
            ],
            "class_shares": [round(float(share), 4) for share in self.shares],
        }


def mixture(proposals: Sequence[Proposal]) -> np.ndarray:
    """The proposals' scores, weighted by their votes."""
    return np.sum([p.votes * p.scores for p in proposals if p.scores is not None], axis=0)  # type: ignore[no-any-return]


def target_shares(trial: Trial, scores: np.ndarray) -> np.ndarray:
    """The target's mix of classes: fitted if nothing else has changed, and otherwise counted from the answers."""
    if len(scores) < FEWEST_ROWS or trial.shift.drifted:
        return shares_of(scores.argmax(axis=1), scores.shape[1])
    return trial.shift.shares if trial.shift.shares_changed else trial.source_shares


def kept(trial: Trial, reason: str, others: Sequence[Proposal]) -> Decision:
    """The decision not to adapt."""
    own = Proposal(UNADAPTED, "the evidence supports no other answers", 1, trial.unadapted)
    proposals = [own, *(replace(proposal, votes=0) for proposal in others)]
    explanation = [f"It kept the unadapted model, because {reason}.", ASK]
    return Decision(proposals, explanation, None, target_shares(trial, trial.unadapted))


def vote(trial: Trial, *more: Proposal) -> Decision:
    """Let the candidates whose assumptions hold vote, beside the unadapted model."""
    proposals = [*more, *(proposal for candidate in CANDIDATES for proposal in candidate(trial))]
    if not (total := sum(proposal.votes for proposal in proposals)):
        return kept(trial, trial.objection, proposals)
    proposals = [
        Proposal(UNADAPTED, "it always has a vote", UNADAPTED_WEIGHT, trial.unadapted),
        *(replace(p, votes=(1 - UNADAPTED_WEIGHT) * p.votes / total) for p in proposals),
    ]
    scores = mixture(proposals)
    changed = np.mean(scores.argmax(axis=1) != trial.unadapted.argmax(axis=1))
    if changed < LEAST_CHANGE:
        return kept(
            trial, "the candidates whose assumptions hold would change hardly any of its answers", proposals[1:]
        )
    explanation = [*_account(trial), f"The vote changed {changed:.0%} of the answers."]
    temperature = None if trial.objection else SHARPENED if trial.straight else 1.0
    return Decision(proposals, explanation, scores, target_shares(trial, scores), temperature)


def _account(trial: Trial) -> list[str]:
    if trial.objection:
        return [
            "The target's classes look as they did in the source, but their shares have changed.",
            "It therefore moved the answers towards the new shares, and adapted nothing else.",
        ]
    found = "The target has drifted, and the source's classes form separate groups that can be followed."
    if trial.mix_objection:
        return [
            found,
            "The target's mix of classes seems to differ from the source's, so it left out the candidates that assume "
            "the same mix, and adapted cautiously.",
        ]
    return [found, "The mix of classes seems much as it was, so it took the vote of several ways to follow them."]
