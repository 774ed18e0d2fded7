"""What an objective is."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from torch import Tensor


class Objective(ABC):
    """The meaning of a network's last layer. Nothing else in the models or the loop assumes classes."""

    measure: ClassVar[str]  # names the main score, as in ``target_accuracy``
    width: int  # of the last layer

    @abstractmethod
    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The supervised loss of the last layer's values, (B, width), as a scalar."""

    @abstractmethod
    def outputs(self, logits: Tensor) -> Tensor:
        """The last layer's values, (..., width), on the scale on which uncertainty is measured."""

    @abstractmethod
    def decode(self, outputs: Tensor) -> Tensor:
        """The answer, (...), for each row of ``outputs``."""

    @abstractmethod
    def columns(self, outputs: np.ndarray, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """What ``predict`` shows a user, from (N, width) outputs and (N,) answers."""

    @abstractmethod
    def score(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        """The main score of (N,) answers."""

    def details(self, labels: np.ndarray, predictions: np.ndarray, knownness: np.ndarray | None) -> dict[str, Any]:
        """Further scores on the target. ``knownness`` is given in a universal run."""
        return {}
