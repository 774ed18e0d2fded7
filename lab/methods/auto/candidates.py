"""Ways to adapt vectors. Each tests its own assumptions, and proposes scores for the target or says why it cannot.

To add one, write a function from a ``Trial`` to ``Proposal``s, and list it in ``CANDIDATES``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.special import softmax

from lab.methods.auto.confusion import least_confused
from lab.methods.auto.evidence import Evidence, distance, hellinger
from lab.metrics import shares_of

SELF_TRAINING = "self-training"
FEWEST_ROWS = 30  # in the target
MOST_OVERLAP = 0.1  # above it, the gaps between groups of samples are not where the classes meet
CURVED = 0.03  # the overlap that a straight boundary may add
SIMILAR_MIX = 0.4  # in total variation
MOST_HELLINGER = 1 / 3  # which a mix reaches by lacking a fifth of the source, where total variation lets it pass
MOST_AMBIGUITY = 0.9
CUT_TOLERANCE = 0.03
FIT_SCALE = 0.3  # nats a row, within which two labellings fit about as well
SCALE_FLOOR = 0.05  # added to standard deviations, so that a nearly constant column is not blown up


@dataclass(frozen=True)
class Proposal:
    """A candidate's scores for the target, (M, K), and its ``votes``: none if its assumptions fail.

    ``reason`` says why, as a clause. A candidate that was ruled out before it was formed has no scores.
    """

    name: str
    reason: str
    votes: float = 0.0
    scores: np.ndarray | None = None


class Trial(Evidence):
    """The evidence, and the tests that several candidates share."""

    @cached_property
    def objection(self) -> str:
        """Why groups of target samples cannot be taken for drifted classes, if there is a reason."""
        if (count := len(self.inputs.target)) < FEWEST_ROWS:
            return f"the target has only {count} sample{'s' * (count > 1)}, too few to show how it differs"
        if not self.shift.drifted:
            return "the target's classes look as they did in the source"
        if self.overlap > MOST_OVERLAP:
            return (
                f"the source's classes overlap ({self.overlap:.0%} of a class is taken for the one most like it), "
                "so without labels a drift cannot be told from a change in the class shares"
            )
        return ""

    @cached_property
    def straight(self) -> bool:
        """Whether a linear discriminant can be fitted, and parts the source's classes about as well as trees do."""
        return not self.wide and self.linear_overlap <= min(MOST_OVERLAP, self.overlap + CURVED)

    @cached_property
    def followed(self) -> dict[str, list[np.ndarray]]:
        """The target's scores after self-training from each plain model's answers, in several ways."""
        pair, plain = self.pair, self.fitted()
        centre, centred = pair.source.mean(axis=0), pair.target - pair.target.mean(axis=0)
        scales = (pair.source.std(axis=0) + SCALE_FLOOR) / (pair.target.std(axis=0) + SCALE_FLOOR)
        rescaled = replace(pair, target=centred * scales + centre)
        ways = {
            SELF_TRAINING: (pair.target, pair),
            f"{SELF_TRAINING} from a centred start": (centred + centre, pair),
            f"{SELF_TRAINING} from a rescaled start": (rescaled.target, pair),
            f"{SELF_TRAINING} on the rescaled target": (rescaled.target, rescaled),
        }
        return {
            name: [data.follow(plain.scores_of(member, start)) for member in (plain.linear, plain.forest)]
            for name, (start, data) in ways.items()
        }

    @cached_property
    def mixes(self) -> tuple[np.ndarray, np.ndarray]:
        """The target's mix of classes under each of L labellings, (L, K), and their (L,) weights by how they fit."""
        formed = [*chain(*self.followed.values())] if self.straight else [self.spread(self.unadapted)]
        labellings = [scores.argmax(axis=1) for scores in formed]
        weights = softmax([self.pair.tightness(guesses) / FIT_SCALE for guesses in labellings])
        return np.array([shares_of(guesses, self.pair.classes) for guesses in labellings]), weights

    def mix_change(self, measure: Callable[[np.ndarray, np.ndarray], float]) -> float:
        """How far the target's mix of classes seems to be from the source's, by the labellings that fit best."""
        mixes, weights = self.mixes
        return float(weights @ [measure(mix, self.source_shares) for mix in mixes])

    @cached_property
    def mix_objection(self) -> str:
        """Why the target cannot be taken to have the source's mix of classes, if there is a reason."""
        assumption = "it assumes the source's mix of classes"
        if self.mix_change(distance) > SIMILAR_MIX:
            return f"{assumption}, and the target's differs"
        if not self.straight:
            return ""
        if self.mix_change(hellinger) > MOST_HELLINGER:
            return f"{assumption}, and the target seems to lack some"
        forced = np.sum([*chain(*self.followed.values())], axis=0)
        if self.parts_neighbours(forced):
            return f"{assumption}, and forcing that mix on the target parts neighbours"
        fit, unadapted_fit = (self.pair.tightness(scores.argmax(axis=1)) for scores in (forced, self.unadapted))
        if fit < unadapted_fit - FIT_SCALE:
            return f"{assumption}, and forcing that mix on the target fits worse than no adaptation"
        return ""

    def parts_neighbours(self, scores: np.ndarray) -> bool:
        """Whether (M, K) ``scores`` put more neighbours in different classes than the unadapted model does."""
        return self.cut(scores.argmax(axis=1)) > self.cut(self.unadapted.argmax(axis=1)) + CUT_TOLERANCE


def new_shares(trial: Trial) -> Iterator[Proposal]:
    """Bayes' rule with the target's class shares, taken half way, so that no class is ruled out."""
    name = "new class shares"
    if len(trial.inputs.target) < FEWEST_ROWS:
        yield Proposal(name, trial.objection)
    elif trial.shift.drifted:
        yield Proposal(name, "the inputs have changed in ways that new class shares do not explain")
    elif not trial.shift.shares_changed:
        yield Proposal(name, "the class shares show no change")
    else:
        scores = trial.unadapted * (1 + trial.shift.shares / (trial.source_shares + 1e-12))
        reason = "the target looks like the source's classes in other shares"
        yield Proposal(name, reason, 1, scores / scores.sum(axis=1, keepdims=True))


def self_training(trial: Trial) -> Iterator[Proposal]:
    """Follow each class to where it has drifted. Centring and rescaling first presume the source's mix of classes."""
    if reason := trial.objection or "it needs straight boundaries, and more rows than columns" * (not trial.straight):
        yield Proposal(SELF_TRAINING, reason)
        return
    for name, members in trial.followed.items():
        scores = np.mean(members, axis=0)
        if not trial.mix_objection:
            yield Proposal(name, "straight boundaries part the classes, and the mix is much as it was", 1, scores)
        elif name != SELF_TRAINING:
            yield Proposal(name, trial.mix_objection, 0, scores)
        else:  # with few classes to compare, a group of samples is easily given the wrong name
            labellings = [member.argmax(axis=1) for member in members]
            clear = [trial.pair.ambiguity(guesses)[guesses, None] < MOST_AMBIGUITY for guesses in labellings]
            scores = np.where(np.all(clear, axis=0), scores, trial.unadapted)
            yield Proposal(name, "it changes only the groups of samples that are clearly nearest one class", 1, scores)


def neighbours(trial: Trial) -> Iterator[Proposal]:
    """Give neighbours in the target the same answer. This assumes nothing about the mix of classes."""
    name = "agreement among neighbours"
    if reason := trial.objection or "self-training does the same with more evidence" * trial.straight:
        yield Proposal(name, reason)
    else:
        yield Proposal(name, "the classes form separate groups", 1, trial.spread(trial.unadapted))


def least_confusion(trial: Trial) -> Iterator[Proposal]:
    """MCC's loss, which uses every class. If the target lacks some, it cuts through groups of samples to fill them."""
    name = "least class confusion"
    if reason := trial.objection or trial.mix_objection:
        yield Proposal(name, reason)
        return
    runs, votes = (3, 2) if trial.wide else (1, 1)  # wide inputs have few other voters to steady it
    scores = np.eye(trial.pair.classes)[[least_confused(trial.pair, trial.wide) for _ in range(runs)]].mean(axis=0)
    if trial.parts_neighbours(scores):
        yield Proposal(name, "it parts more neighbours than the unadapted model does", 0, scores)
    else:
        yield Proposal(name, "the mix is much as it was, and it keeps neighbours together", votes, scores)


CANDIDATES: list[Callable[[Trial], Iterator[Proposal]]] = [new_shares, self_training, neighbours, least_confusion]
