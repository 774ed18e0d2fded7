"""Training on a problem in the plane, with a callback that keeps the model now and then."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lab.analysis.boundaries import snapshot, stacked
from lab.analysis.cache import progress
from lab.data.images import decode
from lab.data.loaders import TrainingData
from lab.data.problem import Problem
from lab.methods import BASELINE, BUILT_IN, find_method
from lab.models.model import Statistics
from lab.models.statistics import statistics_for_source
from lab.store.files import Arrays, key_of
from lab.training.device import isolated
from lab.training.fit import fit
from lab.training.resolve import own_settings, resolve
from lab.training.setup import Pipeline, make_loaders, pretraining_key, with_lengths
from lab.training.state import Callback, Checkpoint, State

FRAMES = 10  # after the first
MASKS = 10
KEPT = 8


@dataclass
class _Frame:
    step: int  # counted from the end of pre-training
    tensors: dict[str, Tensor]
    statistics: Statistics = "source"
    losses: dict[str, float] = field(default_factory=dict)
    explanation: str = ""  # in the last frame: what the method says it did


# Most changes move only the target, and leave these as they are: the end of pre-training, and all of the baseline.
_KEPT: dict[str, tuple[Checkpoint, list[_Frame]]] = {}


def _marks(steps: int) -> list[int]:
    """The steps that get a frame. They are closer together at first, when most changes."""
    return [round(steps * (frame / FRAMES) ** 2) for frame in range(FRAMES + 1)]


class _Recorder(Callback):
    """Keeps the model at the end of pre-training, at each mark after it, and at the end."""

    def __init__(self) -> None:
        self.frames, self.losses = list[_Frame](), list[dict[str, Tensor]]()

    def on_phase_start(self, state: State) -> None:
        if state.phase is state.phases[1]:
            self.marks, self.first = _marks(sum(phase.steps for phase in state.phases[1:])), state.step

    def on_step(self, state: State) -> None:
        progress(0.5, "Training")
        if state.phase is not state.phases[0]:
            self.losses.append({name: loss.detach() for name, loss in state.losses.items()})
            if state.step - self.first in self.marks[:-1]:
                state.ready_for_evaluation()
                self._keep(state)

    def on_phase_end(self, state: State) -> None:
        if state.phase is state.phases[0]:
            self.frames.append(_Frame(0, weights := _copy(state)))
            self.checkpoint = Checkpoint(state.phases[1].name, state.step, pretrained=weights)

    def on_end(self, state: State) -> None:
        self._keep(state)
        self.frames[-1].explanation = next(iter(state.method.findings().get("explanation", ())), "")

    def _keep(self, state: State) -> None:
        names = dict.fromkeys(name for losses in self.losses for name in losses)
        means = {name: float(torch.stack([s[name] for s in self.losses if name in s]).mean()) for name in names}
        self.frames.append(_Frame(state.step - self.first, _copy(state), state.method.statistics, means))
        self.losses = []


def _copy(state: State) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in state.model.tensors().items()}


def _train(pipeline: Pipeline, data: TrainingData, source: Any) -> list[_Frame]:
    """The frames of the pipeline's method, with as little trained anew as can be."""
    config, recorder = pipeline.config, _Recorder()
    control = config.model_copy(update={"method": BASELINE, "options": {}, "code": "", "revision": ""})
    if pretraining_key(config) != pretraining_key(control):
        fit(pipeline, data, [recorder])
        return recorder.frames
    if (kept := _KEPT.get(key := key_of(source, control.identity()))) is None:
        fit(replace(pipeline, config=control), data, [baseline := _Recorder()])
        if len(_KEPT) >= KEPT:
            _KEPT.clear()
        kept = _KEPT[key] = baseline.checkpoint, baseline.frames
    checkpoint, frames = kept
    if config.method == BASELINE:
        return frames
    fit(pipeline, data, [recorder], checkpoint)
    return [frames[0], *recorder.frames]


def _flattened(features: list[np.ndarray]) -> np.ndarray:
    """Each frame's (N, D) features on their two principal axes, turned to lie as near the frame before as they can."""
    maps: list[np.ndarray] = []
    for x in features:
        x = (x - x.mean(axis=0)).astype(np.float64)
        points = x @ np.linalg.eigh(x.T @ x)[1][:, :-3:-1]
        if maps:  # orthogonal Procrustes
            left, _, right = np.linalg.svd(points.T @ maps[-1])
            points = points @ left @ right
        maps.append(points)
    return np.stack(maps).astype(np.float32)


def record(problem: Problem, axes: Arrays, method: str, seed: int, universal: bool, settings: dict[str, Any]) -> Arrays:
    """Train ``method``, and return what ``Play.animation`` describes."""
    settings = own_settings(settings, find_method(method), map(find_method, BUILT_IN))
    config = with_lengths(resolve("moons", method=method, seed=seed, universal=universal, **settings), problem)
    pipeline = Pipeline.choose(config, problem, torch.device("cpu"))
    frames = _train(pipeline, make_loaders(problem, pipeline)[0], problem.source.manifest())
    if len(frames) <= FRAMES:  # a method with few steps or none stands still in between
        later = [[frame for frame in frames if frame.step <= mark][-1] for mark in _marks(frames[-1].step)[1:]]
        frames = [frames[0], *later]

    source, pictures, features = torch.from_numpy(decode(problem.source.test.x, pipeline.preprocessing)), [], []
    with isolated(pipeline.device, pipeline.threads), torch.no_grad():
        model = pipeline.model()
        for frame in frames:
            progress(0.9, "Drawing")
            model.load_tensors(frame.tensors)
            of_source = model.use(statistics_for_source(frame.statistics)).F(source).numpy()
            pictures.append(snapshot(model.use(frame.statistics), problem, pipeline.preprocessing, axes, seed, MASKS))
            features.append(np.concatenate([of_source, pictures[-1].pop("features")]))
    names = list(dict.fromkeys(name for frame in frames for name in frame.losses))
    assert problem.target.test.y is not None
    return (axes | stacked(pictures)) | {
        "method": np.array(method),
        "explanation": np.array(frames[-1].explanation),
        "steps": np.array([frame.step for frame in frames]),
        "target_labels": problem.target.test.y,
        "loss_names": np.array(names, dtype=str),
        "frames_losses": np.array([[frame.losses.get(name, np.nan) for name in names] for frame in frames]),
        "frames_features": _flattened(features),
    }
