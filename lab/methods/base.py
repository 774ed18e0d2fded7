"""What a method is: something that turns a batch into named losses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lab import config as settings
from lab.data.loaders import RawBatch, TrainingData
from lab.methods import register
from lab.methods.recipes import RecipeChange
from lab.models.model import Model, Statistics
from lab.models.rejection import Rule

Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """One step's data. There is no field for target labels.

    Attributes
    ----------
    source, target : Tensor
        Inputs, (B, D) or (B, C, H, W). A domain that the method does not use has B = 0.
    labels : Tensor
        The source's class indices, (B,).
    progress : float
        The share of this phase that is done.
    draw, source_draw : RawBatch
        The target's and the source's batch before augmentation. ``.view(augment)`` gives another view of it, and
        ``.indices`` its places in the domain.

    Examples
    --------
    >>> import torch
    >>> batch = lab.Batch(torch.randn(8, 2), torch.zeros(8, dtype=torch.long), torch.randn(8, 2))
    """

    source: Tensor
    labels: Tensor
    target: Tensor
    progress: float = 0.0
    draw: RawBatch | None = None
    source_draw: RawBatch | None = None


@dataclass(frozen=True)
class Phase:
    """A stretch of training with one method and fresh optimisers.

    Parameters
    ----------
    name : str
        What the learning curve calls it. The model at the end of ``"pretrain"`` is the run's "before".
    method : type
        The subclass of ``Method`` that takes its steps.
    steps : int
        Its length.
    lr : float, optional
        Its learning rate; by default the setting ``lr``.

    Examples
    --------
    >>> class Direct(lab.Method):
    ...     name = "direct"
    ...
    ...     @classmethod
    ...     def phases(cls, config):  # no pre-training
    ...         return [lab.Phase("adapt", cls, config.adapt_steps)]
    """

    name: str
    method: "type[Method]"
    steps: int
    lr: float | None = None


class Method(nn.Module):
    """Subclass this with a ``name`` and a ``losses`` method, and the name works wherever a built-in one does.

    The loop calls ``update`` once a step. It checkpoints every weight, buffer and optimiser made here, and sets the
    learning rates. Modules of the method's own go in ``build``.

    Attributes
    ----------
    model : Model
        ``model(x, dropout)`` gives logits, (B, K). ``model.F`` and ``model.C`` are its two parts, and
        ``model.sample(x, M)`` gives the softmax scores of M dropout passes, (M, B, K).
    options : Settings
        The values of the method's ``Options``. ``config`` has the run's other settings.
    data : TrainingData
        ``data.source`` and ``data.target`` hold each domain's inputs; ``.clean()`` goes through them in batches.
    recipes : dict of str to RecipeChange
        The method's changes to the recipe for a kind of data (``"points"``, ``"table"``, ``"photos"``,
        ``"small-images"``) or for a published protocol (such as ``"office31"``).
    revision : int
        Raise it when a change to a built-in method alters results, so that sweeps do not reuse older runs.

    Examples
    --------
    >>> class Confident(lab.Method):
    ...     name = "confident"
    ...
    ...     def losses(self, batch):
    ...         top = self.model(batch.target).softmax(dim=1).amax(dim=1)
    ...         return {"classification": self.classification(batch), "confidence": -0.1 * top.mean()}
    >>> run = lab.train("moons", method=Confident)
    """

    name: ClassVar[str] = ""
    revision: ClassVar[int] = 1
    recipes: ClassVar[dict[str, RecipeChange]] = {}
    uses_source: ClassVar[bool] = True  # if not, no source batches are drawn
    uses_target: ClassVar[bool] = True  # if not, no target batches are drawn
    statistics: ClassVar[Statistics] = "target"  # the normalisation statistics for target inputs
    balanced: ClassVar[bool] = False  # source batches draw all classes equally often
    rejects: ClassVar[bool] = False  # made for targets with new classes, so its runs are always universal
    teachable: ClassVar[bool] = False  # learns from ``data.taught``, the labels that a user hands to ``teach``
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

    @classmethod
    def phases(cls, config: settings.Config) -> list[Phase]:
        """The method's phases, in order: by default, pre-training on the source and then adaptation."""
        return [
            Phase("pretrain", Pretraining, config.pretrain_steps or 0),
            Phase("adapt", cls, config.adapt_steps or 0, config.adapt_lr),
        ]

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

    def finish(self) -> None:
        """Called after the phase's last step, with the model set to evaluate. It may fill ``model.extras``."""

    def findings(self) -> dict[str, Any]:
        """The summary's ``findings``. The report shows their ``explanation``, a list of sentences."""
        return {}

    def classification(self, batch: Batch, dropout: bool = True) -> Tensor:
        """The supervised loss on the source batch: cross-entropy (eq. 16), as a scalar."""
        return self.model.objective.loss(self.model(batch.source, dropout), batch.labels)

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
        fused = self.device.type in ("cpu", "cuda", "mps")
        if config.optimizer == "adam":
            return torch.optim.Adam(groups, config.lr, weight_decay=config.weight_decay, fused=fused)
        nesterov = config.optimizer == "nesterov"
        return torch.optim.SGD(groups, config.lr, 0.9, weight_decay=config.weight_decay, nesterov=nesterov, fused=fused)


class Pretraining(Method):
    """The supervised loss on the source, and nothing else."""

    uses_target = False
    statistics: ClassVar[Statistics] = "source"

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy on the source."""
        return {"classification": self.classification(batch)}
