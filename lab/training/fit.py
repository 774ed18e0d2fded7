"""The one training loop. It works in memory; evaluation, progress and storage are callbacks."""

import math
import time
from collections.abc import Iterator, Sequence

from lab.data.loaders import TrainingData
from lab.methods.base import Batch, Method
from lab.training.device import isolated, reseed
from lab.training.setup import Pipeline, phases_of
from lab.training.state import Callback, Checkpoint, State

WARM_UP = 0.05  # the share of a cosine schedule over which the rate rises
CHECK_SECONDS = 0.5  # between looks at the losses, each of which makes the host wait for the device


def fit(
    pipeline: Pipeline, data: TrainingData, callbacks: Sequence[Callback] = (), checkpoint: Checkpoint | None = None
) -> State:
    """Train a new model through the phases of the config's method, or go on from a ``checkpoint``.

    Returns the final state, whose ``model`` is set to evaluate the target.
    """
    config, start = pipeline.config, checkpoint or Checkpoint()
    with isolated(pipeline.device, pipeline.threads):
        reseed(config.seed, 0)
        state = State(config, pipeline.model(), data, phases_of(config), callbacks)
        start.restore_progress(state)
        end = 0
        for number, phase in enumerate(state.phases, start=1):
            first, end = end, end + phase.steps
            if number < start.phase_number(state.phases):
                continue
            reseed(config.seed, number)  # so a phase depends on the weights and the seed, and on nothing earlier
            hidden = config.model_copy(update={"labels": None})  # a method is never told the split of classes
            method = phase.method(state.model, hidden, data, pipeline.mixed)
            state.phase, state.method, state.first_step, checked = phase, method, first, time.monotonic()
            start.restore_method(state)
            state.notify("on_phase_start")

            for batch in batches(method, number, state.step - first, phase.steps):
                set_rate(method, (phase.lr or config.lr) * _rate(config.schedule, state.step - first, phase.steps))
                state.count_step(method.update(batch))
                if time.monotonic() - checked >= CHECK_SECONDS:
                    state.check_finite()
                    checked = time.monotonic()
                state.notify("on_step")

            state.check_finite(weights=True)
            state.ready_for_evaluation("source", "target")
            method.finish()
            state.notify("on_phase_end")
        state.model.use(state.method.statistics)
        state.notify("on_end")
    return state


def batches(method: Method, phase_number: int, first: int, steps: int) -> Iterator[Batch]:
    """A phase's batches from its step ``first`` on, with the method in training mode for each.

    Their order depends only on the seed, the phase and the step. Nothing is read back from the device.
    """
    config, data = method.config, method.data
    assert data.source.labels is not None
    sources, targets = (
        loader.shuffled(config.batch_size, (config.seed, phase_number, number), first, method.balanced)
        for number, loader in enumerate((data.source, data.target))
    )
    for done in range(first, steps):
        if done == first or not method.model.training:  # an evaluation has switched it
            method.train()
        source = next(sources) if method.uses_source else None
        target = next(targets) if method.uses_target else None
        views = [raw.view(config.augment) for raw in (source, target) if raw]
        labels = data.source.labels.index_select(0, source.indices) if source else data.source.labels[:0]
        x_source, x_target = views[0] if source else views[0][:0], views[-1] if target else views[0][:0]
        yield Batch(x_source, labels, x_target, done / steps, target, source)


def set_rate(method: Method, rate: float) -> None:
    """Set the learning rate of all the method's optimisers. A fine-tuned backbone has its own factor on it."""
    for optimizer in method.optimizers:
        for group in optimizer.param_groups:
            group["lr"] = rate * group["scale"]


def _rate(schedule: str, done: int, steps: int) -> float:
    if schedule == "constant":
        return 1.0
    if schedule == "inverse":  # DANN's; as in UAN's code, it stops falling after 10,000 steps
        return float((1 + min(done, 10_000) / 1000) ** -0.75)
    return min(1.0, (done + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * done / steps)) / 2
