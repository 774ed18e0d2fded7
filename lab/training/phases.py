"""The two phases of Algorithm 1, and the steps of one. Runs, the playground and the benchmarks all train here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from lab.config import Config
from lab.data.loaders import TrainingData
from lab.methods import find_method
from lab.methods.base import Batch, Losses, Method
from lab.models.model import Model
from lab.training.device import reseed

WARM_UP = 0.05  # the share of a cosine schedule over which the rate rises


@dataclass(frozen=True)
class Phase:
    """A stretch of training with one method and fresh optimisers."""

    name: str
    number: int
    method: str
    start: int  # steps taken before it
    steps: int
    lr: float
    evaluations: int

    @property
    def end(self) -> int:
        """Steps taken once it is over."""
        return self.start + self.steps

    def evaluates_at(self, step: int) -> bool:
        """Whether the learning curve has a point once ``step`` steps are taken."""
        done = step - self.start
        return done * self.evaluations // self.steps > (done - 1) * self.evaluations // self.steps

    def begin(self, model: Model, data: TrainingData, config: Config, mixed: bool) -> Method:
        """Make the phase's method. What follows depends on the weights and the seed, and on nothing earlier."""
        reseed(config.seed, self.number)
        config = config.model_copy(update={"labels": None})  # a method is never told the split
        return find_method(self.method)(model, config, data, mixed)

    def run(self, method: Method, step: int) -> Iterator[tuple[int, Losses]]:
        """Train from ``step`` to the phase's end, yielding the steps taken and the losses after each.

        Nothing in a step reads a value back from the device.
        """
        config, data, first = method.config, method.data, step - self.start
        assert data.source.labels is not None
        sources, targets = (
            loader.shuffled(config.batch_size, (config.seed, self.number, role), first, method.balanced)
            for role, loader in enumerate((data.source, data.target))
        )
        for done in range(first, self.steps):
            if done == first or not method.model.training:  # an evaluation has switched it
                method.train()
            for optimizer in method.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = self.lr * group["scale"] * _rate(config.schedule, done, self.steps)
            source = next(sources)
            x, labels = source.view(config.augment), data.source.labels.index_select(0, source.indices)
            target = next(targets) if method.uses_target else None
            batch = Batch(x, labels, target.view(config.augment) if target else x[:0], done / self.steps, target)
            yield self.start + done + 1, method.update(batch)


def _rate(schedule: str, done: int, steps: int) -> float:
    if schedule == "constant":
        return 1.0
    if schedule == "inverse":  # UAN's
        return float((1 + done / 1000) ** -0.75)
    return min(1.0, (done + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * done / steps)) / 2


def phases_of(config: Config) -> tuple[Phase, Phase]:
    """Pre-training and adaptation, for a config whose lengths are filled in."""
    assert config.pretrain_steps is not None and config.adapt_steps is not None
    points = config.evaluations
    return (
        Phase("pretrain", 1, "source-only", 0, config.pretrain_steps, config.lr, max(1, points // 3)),
        Phase(
            "adapt", 2, config.method, config.pretrain_steps, config.adapt_steps, config.adapt_lr or config.lr, points
        ),
    )
