"""Training on a problem in the plane, with a callback that takes a snapshot of the model now and then."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lab.analysis.boundaries import animation_of, scene, snapshot
from lab.config import Config
from lab.data.problem import Problem
from lab.methods import BASELINE, BUILT_IN, find_method
from lab.models.model import Model
from lab.store.files import Arrays, key_of
from lab.training.fit import fit
from lab.training.resolve import own_settings, resolve
from lab.training.setup import Pipeline, make_loaders, pretraining_key, with_lengths
from lab.training.state import Callback, Checkpoint, State

FRAMES = 10
# The source-only model of the latest source, and the end of its pre-training. Most changes move only the target.
_LATEST: dict[str, tuple[Model, Checkpoint]] = {}


class _KeepPretraining(Callback):
    def on_phase_start(self, state: State) -> None:
        weights = {name: value.clone() for name, value in state.model.tensors().items()}
        self.checkpoint = Checkpoint(state.phase.name, state.step, pretrained=weights)


class _Recorder(Callback):
    """Takes snapshots while adapting: closer together at first, when most changes."""

    def __init__(self, *scene: Any) -> None:
        self.scene, self.frames = scene, dict[int, Arrays]()

    def on_step(self, state: State) -> None:
        pretrain, *later = (phase.steps for phase in state.phases)
        marks = (round(sum(later) * (frame / FRAMES) ** 2) for frame in range(FRAMES + 1))
        if state.phase is not state.phases[0] and state.step - pretrain in marks:
            state.ready_for_evaluation()
            self.frames[state.step - pretrain] = snapshot(state.model, *self.scene)

    on_phase_start = on_step


def record(problem: Problem, method: str, seed: int, universal: bool, settings: dict[str, Any]) -> Arrays:
    """The source-only model (``before_*``), adaptation frame by frame, and the names of the method's ``options``."""
    kind = find_method(method)
    settings = own_settings(settings, kind, map(find_method, BUILT_IN))
    config: Config = resolve("moons", method=method, seed=seed, universal=universal, **settings)
    pipeline = Pipeline.choose(config := with_lengths(config, problem), problem, torch.device("cpu"))
    control, data = config.model_copy(update={"method": BASELINE, "options": {}}), make_loaders(problem, pipeline)[0]

    if (latest := _LATEST.get(key := key_of(problem.source.manifest(), control.identity()))) is None:
        model = fit(replace(pipeline, config=control), data, [keeper := _KeepPretraining()]).model
        _LATEST.clear()
        latest = _LATEST[key] = model, keeper.checkpoint
    view = (problem, pipeline.preprocessing, axes := scene(problem), seed)
    shared = pretraining_key(config) == pretraining_key(control)
    fit(pipeline, data, [recorder := _Recorder(*view)], latest[1] if shared else None)

    before, frames = snapshot(latest[0], *view, masks=False), recorder.frames
    arrays = animation_of(axes, before, list(frames.values()), list(frames), config.universal)
    arrays["options"] = np.array(list(config.options), dtype=str)
    return {name: value.astype(np.float16) if value.ndim > 2 else value for name, value in arrays.items()}
