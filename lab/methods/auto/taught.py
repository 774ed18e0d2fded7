"""What a few labels from the target add: they choose among the candidates, and they train one more."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.metrics import pairwise_distances

from lab.data.loaders import Taught
from lab.methods.auto.candidates import MOST_OVERLAP, Proposal, Trial
from lab.methods.auto.plain import Plain
from lab.methods.auto.vote import SHARPENED, Decision, mixture, target_shares
from lab.metrics import shares_of

TAUGHT_WEIGHT = 0.5  # of all the labels together, beside the source's 1
SECOND_CHANCE = 0.02  # the prior weight of a candidate whose assumptions seemed to fail
TRUST = 0.5  # in the chosen candidates, beside the refitted models
MORE_TRUST = 2 / 3  # with overlapping classes or wide inputs, where a few labels add less
RENAMED_WEIGHT = 0.75
WIDE_SCALE = 2.5  # the root of the total variance at which logistic regression's usual penalty suits wide inputs


def shifted(scores: np.ndarray, taught: Taught) -> np.ndarray:
    """(M, K) ``scores`` with an offset for each class that is fitted to the labels, under a standard normal prior."""
    logits, wanted = np.log(scores + 1e-3), np.eye(scores.shape[1])[taught.labels]

    def loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        fit = log_softmax(logits[taught.positions] + offsets, axis=1)
        return offsets @ offsets / 2 - np.sum(wanted * fit), offsets + np.sum(np.exp(fit) - wanted, axis=0)

    return softmax(logits + minimize(loss, np.zeros(scores.shape[1]), jac=True, method="L-BFGS-B").x, axis=1)  # type: ignore[no-any-return]


def refitted(trial: Trial, taught: Taught) -> np.ndarray:
    """The target's scores from the plain models, when the labels join their training."""
    pair, count = trial.pair, len(taught.labels)
    scale = WIDE_SCALE / (np.sqrt(pair.source.var(axis=0).sum()) + 1e-12) if trial.wide else 1
    x, y = np.concatenate([pair.source, pair.target[taught.positions]]), np.concatenate([pair.labels, taught.labels])
    weights = np.r_[np.ones(len(pair.labels)), np.full(count, max(1, TAUGHT_WEIGHT * len(pair.labels) / count))]
    return Plain(scale * x, y, pair.classes, trial.seed, weights)(scale * pair.target)


def renamed(scores: np.ndarray, guesses: np.ndarray, taught: Taught) -> np.ndarray:
    """Correct ``scores`` for each guessed class that most of its labels, and at least two, give one other name.

    A class may have moved to where another lay in the source, whose many rows would outweigh the labels in training.
    """
    scores, classes = scores.copy(), scores.shape[1]
    for guess in np.unique(guesses[taught.positions]):
        shares = shares_of(labels := taught.labels[guesses[taught.positions] == guess], classes)
        if len(labels) > 1 and shares.argmax() != guess and shares.max() > 0.5:
            unmoved = (guesses == guess) & (scores.argmax(axis=1) == guess)
            scores[unmoved] = (1 - RENAMED_WEIGHT) * scores[unmoved] + RENAMED_WEIGHT * shares
    return scores


def teach(trial: Trial, untaught: Decision, taught: Taught) -> Decision:
    """Weigh the candidates by their errors on the labels, and let the refitted models answer where they still err."""
    count, proposals = len(taught.labels), []
    for proposal in untaught.proposals:
        if proposal.scores is not None:
            errors = int(np.sum(proposal.scores[taught.positions].argmax(axis=1) != taught.labels))
            reason = f"it gets {count - errors} of the {count} labels right"
            proposal = replace(proposal, reason=reason, votes=np.log(proposal.votes or SECOND_CHANCE) - errors)
        proposals.append(proposal)
    weights = softmax([-np.inf if p.scores is None else p.votes for p in proposals])
    proposals = [replace(proposal, votes=weight) for proposal, weight in zip(proposals, weights, strict=True)]
    chosen = shifted(mixture(proposals), taught)

    trust = np.array(MORE_TRUST)
    if separate := trial.overlap <= MOST_OVERLAP:  # an error is then no accident, and its neighbours share it
        nearest = pairwise_distances(trial.pair.target, trial.pair.target[taught.positions]).argmin(axis=1)
        trust = (MORE_TRUST if trial.wide else TRUST) * (chosen[taught.positions].argmax(axis=1) == taught.labels)[
            nearest, None
        ]
    scores = trust * chosen + (1 - trust) * refitted(trial, taught)
    scores = renamed(scores, chosen.argmax(axis=1), taught) if separate else scores
    scores[taught.positions] = np.eye(trial.pair.classes)[taught.labels]
    best = max(proposals, key=lambda proposal: proposal.votes)
    proposals = [replace(proposal, votes=proposal.votes * trust.mean()) for proposal in proposals]
    proposals.append(Proposal("training on the labels", "it learns the labels beside the source's", 1 - trust.mean()))
    changed = np.mean(scores.argmax(axis=1) != trial.unadapted.argmax(axis=1))
    explanation = [
        f"The labels that it was taught favour the candidate '{best.name}': {best.reason}.",
        "It fitted the class shares to those labels, and trained on them and the source together.",
        f"That changed {changed:.0%} of the unadapted model's answers.",
    ]
    return Decision(proposals, explanation, scores, target_shares(trial, scores), SHARPENED if separate else 1.0)
