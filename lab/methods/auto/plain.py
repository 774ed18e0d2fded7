"""The unadapted model for tables: logistic regression and extra trees, which the run's network learns to imitate."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import one_hot

from lab.data.domain import fixed_sample
from lab.data.loaders import Loader, upload
from lab.methods.base import Batch, Losses, Pretraining

SOURCE_ROWS, ROWS_OF_A_CLASS = 5000, 50  # a sample of the source, and what even a rare class keeps in it
TREES = 40
NEARBY_ROWS, NOISE = 4000, 1.5  # made-up rows around the source, and their furthest distance in standard deviations
CLEARLY_BETTER = 0.7  # the ratio of errors at which the trees answer alone


def rows_of(loader: Loader, chosen: np.ndarray) -> np.ndarray:
    """The ``chosen`` vectors of ``loader``, (N, D), on the host."""
    return torch.cat(list(loader.clean(chosen))).cpu().numpy()


def source_sample(source: Loader) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a fixed sample of the source in which no class is lost, and their labels."""
    assert source.labels is not None
    labels, order = source.labels.cpu().numpy(), fixed_sample(len(source), len(source))
    rare = [order[labels[order] == label][:ROWS_OF_A_CLASS] for label in np.unique(labels)]
    chosen = np.unique(np.concatenate([order[:SOURCE_ROWS], *rare]))
    return chosen, labels[chosen]


class Plain:
    """Logistic regression and extra trees, fitted to (N, D) inputs ``x`` with class indices ``y``.

    ``held_out`` has scores for those rows, (N, K), with the trees' part taken from the trees that did not see the row.
    """

    def __init__(
        self, x: np.ndarray, y: np.ndarray, classes: int, seed: int, weights: np.ndarray | None = None
    ) -> None:
        self.classes, self.seen = classes, np.unique(y)
        self.forest = ExtraTreesClassifier(TREES, bootstrap=True, oob_score=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.linear = LogisticRegression(max_iter=100).fit(x, y, weights)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a tiny source has rows in every tree
            self.forest.fit(x, y, weights)
        linear, self.out_of_bag = self.scores_of(self.linear, x), self._widened(self.forest.oob_decision_function_)
        together, alone = (np.sum(s.argmax(axis=1) != y) for s in (linear + self.out_of_bag, self.out_of_bag))
        self.trees_share = 1.0 if alone + 2 * np.sqrt(alone + 1) < CLEARLY_BETTER * together else 0.5
        self.held_out = self._mixed(linear, self.out_of_bag)

    def scores_of(self, member: Any, x: np.ndarray) -> np.ndarray:
        """The (N, K) scores of ``linear`` or of ``forest``."""
        return self._widened(member.predict_proba(x))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Their mean scores, (N, K). A boundary that is far from straight is left to the trees."""
        return self._mixed(self.scores_of(self.linear, x), self.scores_of(self.forest, x))

    def _mixed(self, linear: np.ndarray, trees: np.ndarray) -> np.ndarray:
        return (1 - self.trees_share) * linear + self.trees_share * trees

    def _widened(self, scores: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(scores), self.classes), dtype=np.float32)
        wide[:, self.seen] = scores
        return wide


_FITTED: "WeakKeyDictionary[Loader, dict[int, Plain]]" = WeakKeyDictionary()


def plain_for(source: Loader, classes: int, seed: int) -> Plain:
    """The plain models of ``source_sample``. Both phases of a run need them, so they are kept with the loader."""
    if seed not in (fitted := _FITTED.setdefault(source, {})):
        chosen, labels = source_sample(source)
        fitted[seed] = Plain(rows_of(source, chosen), labels, classes, seed)
    return fitted[seed]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Normalise by the running statistics in this block, and leave them as they are."""
    module.eval()
    try:
        yield
    finally:
        module.train()


class Imitation(Pretraining):
    """Learns the plain models' scores, on the source and around it (knowledge distillation).

    Held-out scores cannot be overfitted as labels can. The rows around the source show the network how to carry on
    beyond it, which is where a drifted target lies. It never sees the target.
    """

    def build(self) -> None:
        """Label the source, and noisy copies of it. Rows outside the plain models' sample keep their own labels."""
        source, random = self.data.source, np.random.default_rng(self.config.seed)
        assert source.labels is not None
        plain, chosen = plain_for(source, self.model.classes, self.config.seed), source_sample(source)[0]
        answers = one_hot(source.labels, self.model.classes).float()
        answers[upload(chosen, self.device)] = upload(plain.held_out, self.device)
        rows = rows_of(source, random.choice(chosen, NEARBY_ROWS))
        reach = random.uniform(0, NOISE, (NEARBY_ROWS, 1)).astype(np.float32) * np.sqrt(rows.var(axis=0).mean())
        rows += reach * random.standard_normal(rows.shape, dtype=np.float32)
        self.answers, self.nearby, self.nearby_answers = (
            nn.Buffer(values, persistent=False) for values in (answers, torch.tensor(rows), torch.tensor(plain(rows)))
        )

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy against those scores."""
        assert batch.source_draw
        on_source = self._loss(batch.source, self.answers[batch.source_draw.indices])
        drawn = torch.randint(NEARBY_ROWS, (len(batch.source),), device=self.device)
        with evaluating(self.model):  # noisy rows would widen the statistics
            return {"classification": on_source + self._loss(self.nearby[drawn], self.nearby_answers[drawn])}

    def _loss(self, x: Tensor, answers: Tensor) -> Tensor:
        return self.model.objective.loss(self.model(x, dropout=True), answers)
