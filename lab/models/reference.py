"""A second opinion on a network: kernel ridge regression, whose leave-one-out answers have a closed form.

A network's score on its own training samples says little, and a user's source seldom has others. The reference
classifier never answers for a sample that it has seen, so its scores are honest, and are calibrated on the source.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from lab.data.domain import fixed_sample
from lab.data.loaders import Loader
from lab.models.model import Model

SAMPLES = 1500  # of each domain; the time grows with the cube of this
RIDGE = 0.1
FEWEST_SKILL = 0.05  # the share of the labels' variance that it has to explain, to estimate class shares


@torch.no_grad()
def vectors(model: Model, loader: Loader, positions: np.ndarray | None = None) -> Tensor:
    """A fixed sample as vectors on the CPU, (N, D): the inputs themselves or, for pixels, the model's features."""
    chosen = fixed_sample(len(loader), SAMPLES) if positions is None else positions
    return torch.cat([(x if x.ndim == 2 else model.F(x)).float().cpu() for x in loader.clean(chosen)])


def kernel_ridge(x: Tensor, y: Tensor, new: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Regress (N, K) ``y`` on (N, D) ``x``, with an exponential kernel and with a linear one.

    Returns the leave-one-out answers for ``x``, (2, N, K), and the answers for ``new``, (2, M, K).
    """
    both = torch.cat([x, new]) - x.mean(dim=0)
    both /= both[: len(x)].square().sum(dim=1).mean().sqrt() + 1e-12
    kernels = torch.stack([(-torch.cdist(both, both[: len(x)]) / 2**0.5).exp(), both @ both[: len(x)].T])
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernels[:, : len(x)] + torch.diag(RIDGE / weights)))
    dual = inverse @ y
    return y - dual / inverse.diagonal(dim1=1, dim2=2)[..., None], kernels[:, len(x) :] @ dual


@dataclass(frozen=True)
class Reference:
    """The reference classifier's probabilities: (N, K) for the ``source``, and (M, K) for the ``target``."""

    source: Tensor
    target: Tensor
    informative: bool  # whether the inputs say enough about the class for a change of shares to be seen

    @classmethod
    def fit(cls, x: Tensor, labels: Tensor, classes: int, new: Tensor) -> "Reference":
        """Weigh the two kernels and the class shares so as to predict the left-out labels best (Platt scaling)."""
        shares = (torch.bincount(labels, minlength=classes) + 0.5) / (len(x) + classes / 2)
        answers = torch.cat(kernel_ridge(x, one_hot(labels, classes) - shares, new, torch.ones(len(x))), dim=1)
        terms = torch.cat([answers, shares.log().expand_as(answers[:1])]).double()
        weights = _fit_weights(terms[:, : len(x)], labels)
        source, target = torch.tensordot(weights, terms, 1).softmax(dim=1).float().split([len(x), len(new)])
        source, target = source + 1e-9, target + 1e-9
        truth = one_hot(labels, classes)
        informative = (source - truth).square().sum() < (1 - FEWEST_SKILL) * (shares - truth).square().sum()
        return cls(source, source if torch.equal(x, new) else target, bool(informative))

    @cached_property
    def ratios(self) -> Tensor:
        """How many times as common each class is in the target, (K,), by EM (Saerens, Latinne and Decaestecker).

        They are all 1 unless a likelihood-ratio test finds the shares changed.
        """
        usual, rows = self.source.mean(dim=0), len(self.target)
        same = ratios = torch.ones_like(usual)
        for _ in range(200 * self.informative):
            ratios = (ratios * (self.target.T @ (self.target @ ratios).reciprocal()) / usual + 1) / (rows + 1)
        gain = (self.target @ ratios).log().sum() / (1 + rows / len(self.source))
        return ratios if torch.special.gammaincc(torch.tensor((len(usual) - 1) / 2), gain) < 0.05 else same

    @property
    def adjusted(self) -> Tensor:
        """The target's probabilities by Bayes' rule, if only the class shares have changed."""
        return self.target * self.ratios / (self.target @ self.ratios)[:, None]


def _fit_weights(terms: Tensor, labels: Tensor) -> Tensor:
    """Newton's method on the cross-entropy, with a weak pull of the three weights towards 0, 0 and 1."""
    centre, pull = terms.new_tensor([0, 0, 1]), terms.new_tensor([0.02, 0.02, 2])

    def loss(weights: Tensor) -> Tensor:
        fit = cross_entropy(torch.tensordot(weights, terms, 1), labels, reduction="sum")
        return fit + (pull * (weights - centre) ** 2).sum() / 2

    weights = centre
    for _ in range(12):
        scores = torch.tensordot(weights, terms, 1).softmax(dim=1)
        centred = terms - (terms * scores).sum(dim=2, keepdim=True)
        gradient = pull * (weights - centre) - centred[:, torch.arange(len(labels)), labels].sum(dim=1)
        step = torch.linalg.solve((centred * scores).flatten(1) @ centred.flatten(1).T + pull.diag(), gradient)
        weights = min((weights - step * length for length in (1, 0.3, 0.1)), key=lambda tried: float(loss(tried)))
    # Where the inputs say nothing, leave-one-out answers lean away from the label. That must not be turned round.
    return weights if weights[:2].sum() > 0 else centre


def expected_accuracy(scores: Tensor, predictions: Tensor) -> float:
    """The accuracy of (N,) ``predictions``, if the (N, K) ``scores`` are the chances of each class."""
    return float(scores.gather(1, predictions[:, None]).mean())


def unseen_share(source_size: int) -> float:
    """How far a network's training accuracy is believed over the reference's, which learns from only a sample."""
    return source_size / (source_size + SAMPLES)
