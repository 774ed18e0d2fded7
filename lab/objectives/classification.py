"""Classification: cross-entropy, softmax scores, the likeliest class, and accuracy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from lab.metrics import UNKNOWN, accuracy, class_accuracies, universal_scores
from lab.objectives.base import Objective


class Classification(Objective):
    """One logit for each of K ``classes``. As a label or an answer, the index K means unknown."""

    measure = "accuracy"

    def __init__(self, classes: Sequence[str], metric: str = "accuracy") -> None:
        self.classes, self.metric, self.width = tuple(classes), metric, len(classes)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy."""
        return cross_entropy(logits.float(), labels)

    def outputs(self, logits: Tensor) -> Tensor:
        """Softmax scores."""
        return logits.softmax(dim=-1)

    def decode(self, outputs: Tensor) -> Tensor:
        """The index of the top score."""
        return outputs.max(dim=-1).indices

    def columns(self, outputs: np.ndarray, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """The class's name, and the top score."""
        names = np.array([*self.classes, UNKNOWN], dtype=object)
        return {"prediction": names[predictions], "confidence": outputs.max(axis=1)}

    def score(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        """Accuracy, averaged as ``metric`` says."""
        return accuracy(labels, predictions, self.metric)

    def details(self, labels: np.ndarray, predictions: np.ndarray, knownness: np.ndarray | None) -> dict[str, Any]:
        """Each class's accuracy where the metric is their mean, and the scores of a universal run."""
        found: dict[str, Any] = {}
        if self.metric == "mean-class":
            each = class_accuracies(labels, predictions, self.width + 1)[:-1]
            found["class_accuracy"] = [None if np.isnan(value) else float(value) for value in each]
        return found | ({} if knownness is None else universal_scores(labels, predictions, knownness, self.width))
