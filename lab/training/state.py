"""What the loop and its callbacks share: the state of training, and a copy of it to go on from."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from lab.config import Config
from lab.data.loaders import TrainingData
from lab.errors import DivergedError
from lab.methods.base import Losses, Method, Phase
from lab.models.model import Model, Statistics
from lab.models.statistics import estimate_statistics, statistics_for_source
from lab.training.device import random_state, set_random_state

Row = dict[str, Any]


class Callback:
    """Subclass this to follow training, and pass it as ``callbacks=[...]``. Override only the hooks that you need.

    Each hook gets the ``State``. A callback that draws torch's random numbers or changes the weights changes the run.

    Examples
    --------
    >>> class Printer(lab.Callback):
    ...     def on_evaluation(self, state, row):
    ...         print(state.step, row["source_accuracy"])
    >>> run = lab.train("moons", callbacks=[Printer()])
    """

    def on_features(self, done: int, total: int) -> None:
        """Before training: a frozen backbone has encoded ``done`` of ``total`` images."""

    def on_phase_start(self, state: "State") -> None:
        """The phase's method has been built, and has taken no step in this process yet."""

    def on_step(self, state: "State") -> None:
        """A step has been taken. Its losses are in ``state.losses``."""

    def on_evaluation(self, state: "State", row: Row) -> None:
        """A point of the learning curve has been measured. ``row`` is a line of ``run.metrics``."""

    def on_phase_end(self, state: "State") -> None:
        """The phase is over, and the model's normalisation statistics have been measured."""

    def on_end(self, state: "State") -> None:
        """Training is over."""


class State:
    """Where training stands. Callbacks read it.

    Attributes
    ----------
    config : Config
        The run's settings.
    model : Model
        The network that is being trained.
    phase : Phase
        The present phase; ``method`` is its method, and ``phases`` lists them all.
    step : int
        The steps taken, over all phases.
    losses : dict of str to Tensor
        The last step's scalars, on the device. Reading a value makes the host wait for a GPU.
    history : list of dict
        One row for each evaluation so far.

    Examples
    --------
    >>> class Watch(lab.Callback):
    ...     def on_phase_end(self, state):
    ...         print(state.phase.name, state.step, list(state.losses))
    >>> run = lab.train("moons", callbacks=[Watch()])
    """

    phase: Phase
    method: Method

    def __init__(
        self, config: Config, model: Model, data: TrainingData, phases: Sequence[Phase], callbacks: Sequence[Callback]
    ) -> None:
        self.config, self.model, self.data, self.phases, self.callbacks = config, model, data, phases, callbacks
        self.step = self.first_step = 0  # the second: those taken before the present phase
        self.losses: Losses = {}
        self.history: list[Row] = []
        self.sums: Losses = {}  # of each loss, over the ``summed_steps`` since the last evaluation
        self.summed_steps = 0
        self.began = time.monotonic()

    @property
    def seconds(self) -> float:
        """The time spent on this run, in earlier processes too."""
        return round(time.monotonic() - self.began, 3)

    def notify(self, hook: str, *arguments: Any) -> None:
        """Call a hook of every callback, in order."""
        for callback in self.callbacks:
            getattr(callback, hook)(self, *arguments)

    def count_step(self, losses: Losses) -> None:
        """Note a step's losses, without reading them from the device."""
        self.step, self.summed_steps, self.losses = self.step + 1, self.summed_steps + 1, losses
        for name, loss in losses.items():
            self.sums[name] = self.sums.get(name, 0) + loss.detach()

    def log(self, phase: str, scores: Row) -> None:
        """Add a point to the learning curve, with the mean losses since the last one."""
        losses = {f"loss_{name}": total.item() / self.summed_steps for name, total in self.sums.items()}
        self.history.append({"step": self.step, "phase": phase, "seconds": self.seconds} | losses | scores)
        self.summed_steps, self.sums = 0, {}
        self.notify("on_evaluation", self.history[-1])

    def ready_for_evaluation(self, *more: Statistics, full: bool = True) -> None:
        """Measure the method's normalisation statistics and ``more``, and set a universal run's rule for unknowns."""
        own = self.method.statistics
        estimate_statistics(self.model, self.data, (*more, statistics_for_source(own), own), full)
        self.model.use(own)
        if self.config.universal:
            self.model.rule = self.method.rule()

    def check_finite(self, weights: bool = False) -> None:
        """Raise a ``DivergedError`` if a loss, or optionally a weight, is NaN or infinite."""
        for name, total in self.sums.items():
            if not total.isfinite():
                raise self.diverged(f"The {name} loss")
        if weights and not torch.stack([weight.isfinite().all() for weight in self.model.parameters()]).all():
            raise self.diverged("A weight")

    def diverged(self, what: str) -> DivergedError:
        """The error for a value that is not finite."""
        return DivergedError(
            f"{what} became NaN or infinite by step {self.step}, so the run was stopped. "
            "Start a new one with a lower lr or loss weight."
        )


@dataclass
class Checkpoint:
    """All that the next step depends on. With no ``tensors``, it stands for the start of its phase."""

    phase: str = "pretrain"
    step: int = 0
    seconds: float = 0.0
    summed_steps: int = 0
    history: list[Row] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)  # named ``<group>:<name>``
    pretrained: dict[str, Tensor] = field(default_factory=dict)  # the model that a later phase is built on

    @classmethod
    def of(cls, state: State) -> "Checkpoint":
        """The state between two steps. Its tensors are not copies, so save it before the next."""
        groups = {"method": state.method.state_dict(), "random": random_state(state.method.device), "sums": state.sums}
        for number, optimizer in enumerate(state.method.optimizers):
            for weight, values in optimizer.state_dict()["state"].items():
                groups[f"optimizer/{number}/{weight}"] = values
        tensors = {f"{group}:{name}": value for group, values in groups.items() for name, value in values.items()}
        return cls(state.phase.name, state.step, state.seconds, state.summed_steps, list(state.history), tensors)

    def phase_number(self, phases: Sequence[Phase]) -> int:
        """Which of ``phases`` it lies in, from 1."""
        return 1 + [phase.name for phase in phases].index(self.phase)

    def restore_progress(self, state: State) -> None:
        """Put the step, the learning curve, the clock and the pre-trained model back."""
        state.step, state.history, state.began = self.step, list(self.history), state.began - self.seconds
        if self.pretrained:
            state.model.load_tensors(self.pretrained)

    def restore_method(self, state: State) -> None:
        """If this lies within the state's phase, put the weights, the optimisers and the random numbers back."""
        if not self.tensors or state.phase.name != self.phase:
            return
        method, groups = state.method, defaultdict[str, dict[str, Tensor]](dict)
        for key, value in self.tensors.items():
            group, _, name = key.partition(":")
            groups[group][name] = value
        method.load_state_dict(groups["method"])
        for number, optimizer in enumerate(method.optimizers):
            prefix = f"optimizer/{number}/"
            saved = {int(key.removeprefix(prefix)): values for key, values in groups.items() if key.startswith(prefix)}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
            for weight, values in optimizer.state.items():  # a fused step assumes the weight's own memory layout
                values |= {name: torch.empty_like(weight).copy_(v) for name, v in values.items() if v.ndim}
        set_random_state(groups["random"], method.device)
        state.sums = {name: value.to(method.device) for name, value in groups["sums"].items()}
        state.summed_steps = self.summed_steps
