"""Measuring a model. Nothing here changes its weights or draws from training's random numbers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lab.data.domain import fixed_sample
from lab.methods import find_method
from lab.metrics import disagreement
from lab.models.dropout import Masks
from lab.models.model import Model, Statistics, uncertainty
from lab.models.novelty import unusual
from lab.models.statistics import statistics_for_source
from lab.training.setup import TestData
from lab.training.state import Callback, Row, State

HYPOTHESES = 20  # fixed dropout masks, as in Figure 3c
CURVE_SAMPLES = 1000
DISAGREEMENT_SAMPLES = 500
CPU_IMAGES, CPU_ROWS = 64, 128  # at a time, so that feature maps and stacked passes stay in the processor's cache
STACKED_PIXELS = 2**20  # bounds the memory of a stacked batch when F has dropout


@dataclass(frozen=True)
class Outputs:
    """What a model says about N inputs. Parts that were not asked for are empty."""

    scores: np.ndarray  # (N, K) the calibrated outputs, with dropout off
    decoded: np.ndarray  # (N,) the answer, were nothing rejected
    knownness: np.ndarray  # (N,) what the model's rule for unknowns looks at; zeros without a rule
    unusual: np.ndarray  # (N,) whether it is unlike the run's target
    uncertainty: np.ndarray  # (N,) eq. 15 over the fixed masks
    votes: np.ndarray  # (N, HYPOTHESES) the class that each fixed mask picks
    features: np.ndarray  # (N, width)
    threshold: float

    @property
    def predictions(self) -> np.ndarray:
        """Class indices, with K for unknown."""
        return np.where(self.knownness < self.threshold, self.scores.shape[1], self.decoded)


@torch.no_grad()
def infer(model: Model, batches: Iterable[Tensor], seed: int | None = None, features: bool = False) -> Outputs:
    """Run ``model``, in evaluation mode, over ``batches``. With a ``seed``, its fixed-mask hypotheses run too.

    An input's result does not depend on its batch.
    """
    columns: list[list[Tensor]] = [[] for _ in range(7)]
    stacks, objective = seed is not None and model.drops_in_f, model.objective
    for batch in batches:
        size = len(batch)
        if stacks:
            size = max(1, STACKED_PIXELS // (HYPOTHESES * batch[0].numel()))
        elif batch.is_cpu and (batch.ndim > 2 or seed is not None):
            size = CPU_IMAGES if batch.ndim > 2 else CPU_ROWS
        for x in batch.split(size):
            outputs = objective.outputs(logits := model.C(z := model.F(x)))
            knownness = model.rule.knownness(x, z, outputs) if model.rule else x.new_zeros(len(x))
            row = [model.calibrated(logits), objective.decode(outputs), knownness]
            row.append(unusual(model.extras, x if x.ndim == 2 else z))
            if seed is None:
                row += [x.new_zeros(0), x.new_zeros(0, HYPOTHESES)]
            else:
                masks = Masks(HYPOTHESES, seed)
                samples = masks.by_pass(objective.outputs(model.C(model.F(x, masks) if stacks else z, masks)))
                row += [uncertainty(samples), objective.decode(samples).T]
            for column, value in zip(columns, [*row, z if features else x.new_zeros(0)], strict=True):
                column.append(value)  # fetched at the end, so that the host never waits for a GPU on the way
    arrays: list[Any] = [torch.cat(column).cpu().numpy() for column in columns]
    return Outputs(*arrays, threshold=model.rule.threshold if model.rule else -np.inf)  # type: ignore[misc]


class Evaluation(Callback):
    """Measures the learning curve on ``test``. This is the only callback that is given the target's labels."""

    def __init__(self, test: TestData) -> None:
        self.test = test

    def on_step(self, state: State) -> None:
        """Measure a point, on a fixed sample, at each of the config's ``evaluations``."""
        done, steps, points = state.step - state.first_step, state.phase.steps, state.config.evaluations
        points = max(1, points // 3) if state.phase is state.phases[0] else points
        if done < steps and done * points // steps > (done - 1) * points // steps:
            state.check_finite()
            state.ready_for_evaluation(full=False)
            self._measure(state, state.phase.name, state.method.statistics, CURVE_SAMPLES)

    def on_phase_end(self, state: State) -> None:
        """Measure on all test samples and, after pre-training, what target statistics alone would give."""
        self._measure(state, state.phase.name, state.method.statistics)
        if state.phase is state.phases[0]:
            self._measure(state, "adabn", "target")

    def _measure(self, state: State, phase: str, statistics: Statistics, most: int | None = None) -> None:
        model, test, objective = state.model, self.test, state.model.objective
        on_source, on_target = f"source_{objective.measure}", f"target_{objective.measure}"
        if phase == "adabn":  # the source's statistics are as they were
            source = state.history[-1][on_source]
        else:
            chosen = fixed_sample(len(test.source), most or len(test.source))
            answers = infer(model.use(statistics_for_source(statistics)), test.source.clean(chosen)).decoded
            source = objective.score(test.source_labels[chosen], answers)
        row: Row = {"statistics": statistics, on_source: source}
        first, rest = np.split(chosen := test.scored[:most], [DISAGREEMENT_SAMPLES])
        sampled = infer(model.use(statistics), test.target.clean(first), state.config.seed)
        if model.rule or test.target_labels is not None:
            parts = [sampled, infer(model, test.target.clean(rest))] if len(rest) else [sampled]
            predictions = np.concatenate([part.predictions for part in parts])
            knownness = np.concatenate([part.knownness for part in parts]) if model.rule else None
            row |= {"rejected": float(np.mean(predictions == model.classes))} if model.rule else {}
            if test.target_labels is not None:
                row[on_target] = objective.score(labels := test.target_labels[chosen], predictions)
                row |= objective.details(labels, predictions, knownness)
        row["uncertainty"] = float(sampled.uncertainty.mean())
        if not math.isfinite(row["uncertainty"]):
            raise state.diverged("The network's output")
        state.log(phase, row | {f"disagreement_{k}": v for k, v in disagreement(sampled.votes.T)._asdict().items()})


def summarise(state: State, classes: Sequence[str], commonness: float | None) -> dict[str, Any]:
    """A run's result: the scores at the last step, each beside its value at the end of pre-training."""
    last, config = {row["phase"]: row for row in state.history}, state.config
    before, adabn, after = last["pretrain"], last["adabn"], state.history[-1]
    summary = {key: getattr(config, key) for key in ("task", "method", "recipe", "seed", "metric")}
    summary |= {"oracle": find_method(config.method).oracle, "steps": state.step, "seconds": state.seconds}
    for key, value in after.items():
        if isinstance(value, float) and not key.startswith(("seconds", "loss_", "disagreement_")):
            summary |= {key: value, f"{key}_before": before[key]}
    if config.universal and commonness is not None:
        summary["commonness"] = commonness
    if "class_accuracy" in after:
        summary["class_accuracy"] = dict(zip(classes, after["class_accuracy"], strict=True))
    if (key := f"target_{state.model.objective.measure}") in adabn:
        summary[f"{key}_adabn"] = adabn[key]
    return summary | ({"findings": findings} if (findings := state.method.findings()) else {})
