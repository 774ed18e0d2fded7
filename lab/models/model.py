"""A feature extractor F and a classifier C, with normalisation statistics for each domain."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from lab.errors import ConfigError
from lab.models.dropout import Block, Dropout, Masks, Stack
from lab.models.rejection import Rule
from lab.objectives.base import Objective

Statistics = Literal["source", "target", "joint"]  # joint: batches that hold both domains


class Model(nn.Module):
    """``C(F(x))`` gives logits, whose meaning is the ``objective``'s. ``width`` is the length of a feature vector.

    While training, batch normalisation uses each batch's own statistics, and a batch holds one domain. For
    evaluation, ``estimate`` measures a domain's statistics on clean inputs and ``use`` puts them in place.
    """

    def __init__(self, extractor: Stack, classifier: Stack, width: int, objective: Objective) -> None:
        super().__init__()
        self.F, self.C, self.width, self.objective = extractor, classifier, width, objective
        self.classes = objective.width
        self.statistics: dict[str, dict[str, Tensor]] = {}
        self.rule: Rule | None = None  # when to answer "unknown", in a universal run
        self.extras: dict[str, Tensor] = {}  # what a method stores with the weights, such as a ``temperature``

    def forward(self, x: Tensor, dropout: bool = False) -> Tensor:
        """Logits, (B, K)."""
        return self.C(self.F(x, dropout), dropout).float()

    def sample(self, x: Tensor, passes: int, seed: int | None = None) -> Tensor:
        """The objective's outputs in ``passes`` MC-dropout passes, (M, B, K). A ``seed`` fixes each pass's masks."""
        masks = Masks(passes, seed)
        return masks.by_pass(self.objective.outputs(self.C(self.F(x, masks), masks).float()))

    def calibrated(self, logits: Tensor) -> Tensor:
        """The objective's outputs for a user: at the stored ``temperature``, if there is one."""
        return self.objective.outputs(logits / self.extras.get("temperature", 1))

    @property
    def drops_in_f(self) -> bool:
        """Whether F has dropout, so that MC-dropout passes cannot share its output."""
        return any(isinstance(layer, Block) or (isinstance(layer, Dropout) and layer.rate) for layer in self.F)

    def _norms(self) -> dict[str, _BatchNorm]:
        return {
            name: layer
            for name, layer in self.named_modules()
            if isinstance(layer, _BatchNorm) and layer.track_running_stats
        }

    def _running(self) -> dict[str, Tensor]:
        kinds = ("running_mean", "running_var")
        return {f"{name}.{kind}": getattr(layer, kind) for name, layer in self._norms().items() for kind in kinds}

    @torch.no_grad()
    def estimate(self, kind: Statistics, batches: Iterable[Tensor]) -> None:
        """Measure the statistics of ``kind`` on shuffled, unaugmented ``batches``, with dropout off."""
        self.eval()
        norms = list(self._norms().values())
        for layer in norms:
            layer.reset_running_stats()
            layer.train()
        for seen, x in enumerate(batches if norms else (), start=1):
            for layer in norms:
                layer.momentum = 1 / seen  # a plain mean over the batches
            self(x)
        self.eval()
        self.statistics[kind] = {name: value.clone() for name, value in self._running().items()}

    @torch.no_grad()
    def use(self, kind: Statistics) -> "Model":
        """Switch to evaluation with the statistics of ``kind``."""
        for name, value in self._running().items():
            value.copy_(self.statistics[kind][name])
        return self.eval()

    def tensors(self) -> dict[str, Tensor]:
        """The weights, the statistics as ``statistics.<kind>.<name>``, the rule and the extras, for safetensors."""
        tensors = {name: value for name, value in self.state_dict().items() if not self._is_running(name)}
        for kind, values in self.statistics.items():
            tensors |= {f"statistics.{kind}.{name}": value for name, value in values.items()}
        tensors |= self.rule.stored() if self.rule else {}
        tensors |= {f"extras.{name}": value for name, value in self.extras.items()}
        return {name: value.detach().cpu().contiguous() for name, value in tensors.items()}

    def load_tensors(self, tensors: dict[str, Tensor]) -> None:
        """The reverse of ``tensors``."""
        own = self.state_dict()
        shapes = {name: value.shape for name, value in tensors.items() if name.startswith(("F.", "C."))}
        if shapes != {name: value.shape for name, value in own.items() if not self._is_running(name)}:
            raise ConfigError("These networks are not those that the run was trained on. Give the same layers.")
        self.load_state_dict({name: value if self._is_running(name) else tensors[name] for name, value in own.items()})
        self.rule = Rule.load(tensors, device := next(self.parameters()).device)
        self.extras = {key[7:]: value.to(device) for key, value in tensors.items() if key.startswith("extras.")}
        self.statistics = {
            kind: {name: tensors[f"statistics.{kind}.{name}"] for name in self._running()}
            for kind in get_args(Statistics)
            if all(f"statistics.{kind}.{name}" in tensors for name in self._running())
        }

    @staticmethod
    def _is_running(name: str) -> bool:
        return name.endswith(("running_mean", "running_var", "num_batches_tracked"))


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Let gradients flow through ``module`` but not into its weights, for whatever is computed in this block."""
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    for weight in weights:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


def uncertainty(scores: Tensor) -> Tensor:
    """The norm of the predictive standard deviation (eqs. 13 to 15): (M, B, K) softmax scores to (B,).

    The variance has divisor M. Written as a norm, its gradient at zero variance is zero and not infinite.
    """
    return torch.linalg.vector_norm(scores - scores.mean(dim=0), dim=(0, 2)) / len(scores) ** 0.5


def digest(tensors: Iterable[Tensor]) -> str:
    """A digest of the values in ``tensors``, which are on the CPU."""
    total = hashlib.sha256()
    for tensor in tensors:
        total.update(tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()[:32]
