"""What a method is: something that turns a batch into named losses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lab import config as settings
from lab.data.loaders import RawBatch, TrainingData
from lab.methods import register
from lab.models.model import Model, Statistics
from lab.models.rejection import Rule

Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """One step's data. There is no field for target labels."""

    source: Tensor
    labels: Tensor
    target: Tensor
    progress: float = 0.0  # the share of this phase that is done
    draw: RawBatch | None = None  # the target batch before augmentation, for methods that want more views


class Method(nn.Module):
    """Subclass this with a ``name`` and a ``losses`` method, and the name works wherever a built-in one does.

    The loop calls ``update`` once a step. It checkpoints every weight, buffer and optimiser made here, and sets the
    learning rates. Modules of the method's own go in ``build``.
    """

    name: ClassVar[str] = ""
    uses_target: ClassVar[bool] = True  # if not, no target batches are drawn
    statistics: ClassVar[Statistics] = "target"  # the normalisation statistics for target inputs
    balanced: ClassVar[bool] = False  # source batches draw all classes equally often
    rejects: ClassVar[bool] = False  # made for targets with new classes, so its runs are always universal
    oracle: ClassVar[bool] = False  # trains on the target's labels in place of the source's

    class Options(settings.Settings):
        """The method's own settings, which ``--set`` and the dashboard's forms pick up."""

    def __init_subclass__(cls) -> None:
        if vars(cls).get("name"):
            register(cls)

    def __init__(self, model: Model, config: settings.Config, data: TrainingData, mixed: bool = False) -> None:
        super().__init__()
        self.model, self.config, self.data, self._mixed = model, config, data, mixed
        self.options: Any = self.Options.checked(config.options if self.name == config.method else {})
        self.device = next(model.parameters()).device
        self.build()
        self.to(self.device)
        self.optimizers = [self._optimizer(weights) for weights in self.weight_sets()]

    def build(self) -> None:
        """Make the method's own modules and buffers, as attributes. ``self.data`` holds both domains' inputs."""

    def weight_sets(self) -> list[Iterable[nn.Parameter]]:
        """The weights of each optimiser. One optimiser over all of them, unless this is overridden."""
        return [self.parameters()]

    def losses(self, batch: Batch) -> Losses:
        """Named scalars whose sum is minimised. Each appears on the learning curve."""
        raise NotImplementedError

    def update(self, batch: Batch) -> Losses:
        """Take one step. Override this for a method that takes several, such as MCD."""
        with self.autocast():
            losses = self.losses(batch)
        self.descend(torch.stack(list(losses.values())).sum(), *self.optimizers)
        return losses

    def rule(self) -> Rule:
        """When a universal run answers "unknown". It is called with the model set to evaluate the target."""
        return Rule("entropy", -self.config.entropy_threshold)

    def classification(self, batch: Batch, dropout: bool = True) -> Tensor:
        """Cross-entropy on the source batch (eq. 16)."""
        return cross_entropy(self.model(batch.source, dropout), batch.labels)

    def joint_logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Logits of the source and of the target from one pass, for a method whose ``statistics`` are joint."""
        logits = self.model(torch.cat([batch.source, batch.target]), dropout=True)
        return logits[: len(batch.source)], logits[len(batch.source) :]

    def autocast(self) -> torch.autocast:
        """The run's mixed precision, for a forward pass."""
        return torch.autocast(self.device.type if self._mixed else "cpu", torch.bfloat16, enabled=self._mixed)

    def descend(self, loss: Tensor, *optimizers: torch.optim.Optimizer) -> None:
        """Step ``optimizers`` down the gradient of ``loss``."""
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()

    def _optimizer(self, weights: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        config, weights = self.config, list(weights)
        tuned = {id(w) for w in self.model.F[0].parameters()} if config.backbone and not config.frozen else set()
        groups: list[dict[str, Any]] = [
            {"params": [w for w in weights if id(w) not in tuned], "scale": 1.0},
            {"params": [w for w in weights if id(w) in tuned], "scale": config.backbone_lr_scale},
        ]
        groups = [group for group in groups if group["params"]]
        fused = self.device.type in ("cpu", "cuda")
        if config.optimizer == "adam":
            return torch.optim.Adam(groups, config.lr, weight_decay=config.weight_decay, fused=fused)
        nesterov = config.optimizer == "nesterov"
        return torch.optim.SGD(groups, config.lr, 0.9, weight_decay=config.weight_decay, nesterov=nesterov, fused=fused)
