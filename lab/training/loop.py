"""The one training loop: pre-train, adapt, evaluate, checkpoint and resume, all through the run's folder."""

import math
import time
import warnings
from dataclasses import replace
from typing import Any

import torch

from lab.data.problem import Problem
from lab.errors import DataWarning, DivergedError, RunError, damaged
from lab.methods import find_method
from lab.methods.base import Method
from lab.models.model import Statistics
from lab.models.statistics import estimate_statistics, statistics_for_source
from lab.runs.checkpoint import Checkpoint, Position, read_tensors, save_checkpoint, write_tensors
from lab.runs.folder import Stage
from lab.runs.run import Run
from lab.training.device import choose_device, environment, isolated, nearest_device, reseed
from lab.training.evaluation import evaluate
from lab.training.phases import Phase, phases_of
from lab.training.progress import PRETRAIN_STEP_COST, Reporter, StopRequestedError
from lab.training.setup import Pipeline, make_loaders, with_lengths

_SCORES = (
    *("source_accuracy", "target_accuracy", "uncertainty", "rejected"),
    *("h_score", "shared_accuracy", "unknown_accuracy", "mean_class_accuracy", "auroc"),
)


def train(run: Run, problem: Problem, reporter: Reporter, began: float) -> None:
    """Take ``run`` from wherever it stands to its end. ``began`` is when the work started, on the monotonic clock."""
    device = (nearest_device if run.setup else choose_device)(run.config.device)
    if run.setup and torch.device(before := run.setup["environment"]["device"]).type != device.type:
        warnings.warn(f"This run began on {before}, and goes on on {device}.", DataWarning, stacklevel=2)
    threads = 1 if run.config.network == "mlp" else None  # that network is too small to gain from a second
    with isolated(device, run.setup.get("environment", {}).get("threads", threads)):
        _Training(run, problem, device, reporter, began).complete()


class _Training:
    def __init__(self, run: Run, problem: Problem, device: torch.device, reporter: Reporter, began: float) -> None:
        self.run, self.reporter, self.began = run, reporter, began
        self.config = config = with_lengths(run.config, problem)
        self.kind = find_method(config.method)
        self.pipeline = Pipeline.choose(config, problem, device, run.networks)
        self._record_setup(problem)
        self.data, self.test = make_loaders(problem, self.pipeline, reporter.features)
        reseed(config.seed, 0)
        self.model = self.pipeline.model(len(problem.source.classes))
        self.pretrain, self.adapt = phases_of(config)
        self.position = Position()

    def _record_setup(self, problem: Problem) -> None:
        pipeline = self.pipeline
        setup: dict[str, Any] = {
            "classes": list(problem.source.classes),
            "preprocessing": pipeline.preprocessing.model_dump(mode="json"),
            "backbone": pipeline.backbone and pipeline.backbone.record(),
            "data": {"source": problem.source.manifest(), "target": problem.target.manifest()},
            "statistics": self.kind.statistics,
            "oracle": self.kind.oracle,
            "commonness": problem.commonness,
            "notes": problem.notes,
            "environment": environment(pipeline.device, pipeline.dtype),
        }
        if not (stored := self.run.setup):
            self.run.begin(self.config, setup)
        elif changed := [key for key in ("classes", "data", "backbone") if stored[key] != setup[key]]:
            raise RunError(f"The {changed[0]} changed since {self.run.path} began. Restore it, or start a new run.")

    def complete(self) -> None:
        checkpoint = Checkpoint.find(self.run.checkpoint)
        if not self.run.weights("before").exists() and not (checkpoint and checkpoint.position.phase == "adapt"):
            self._train(self.pretrain, checkpoint, "source", "before")
        else:  # pre-training is done: by this run, or by one that shared it
            self.model.load_tensors(read_tensors(self.run.weights("before"))[0])
            if not checkpoint or checkpoint.position.phase != "adapt":
                rows = [row for row in self.run.rows() if row["phase"] == "pretrain"]
                if not rows or rows[-1]["step"] != self.pretrain.end:
                    raise damaged(self.run.path / "metrics.jsonl")
                self._rewind(Position(step=self.pretrain.end, rows=len(rows), seconds=rows[-1]["seconds"]))
        self._train(self.adapt, checkpoint, self.kind.statistics, "after")
        self.run.finish(self._summary())

    def _train(self, phase: Phase, checkpoint: Checkpoint | None, statistics: Statistics, stage: Stage) -> None:
        fresh = not checkpoint or checkpoint.position.phase != phase.name
        if fresh and phase is self.adapt:
            self.position.phase = phase.name
            self._evaluate("adabn", "target", True)  # what target statistics alone would give
        method = phase.begin(self.model, self.data, self.config, self.pipeline.mixed)
        if checkpoint and not fresh:
            checkpoint.restore(method)
            self._rewind(checkpoint.position)
        elif phase is self.pretrain:
            self._rewind(Position())

        position, saved = self.position, time.monotonic()
        self._report(phase)
        for position.step, losses in phase.run(method, position.step):  # noqa: B020
            position.summed_steps += 1
            for name, loss in losses.items():
                position.sums[name] = position.sums.get(name, 0) + loss.detach()
            if position.step < phase.end and phase.evaluates_at(position.step):
                self._check_finite()
                estimate_statistics(self.model, self.data, (statistics_for_source(statistics), statistics), full=False)
                self._evaluate(phase.name, statistics, False, method)
            if time.monotonic() - saved >= self.config.checkpoint_seconds:
                self._checkpoint(method)
                saved = time.monotonic()
            if self.reporter.due:
                self._check_finite()
                self._report(phase)
                if self.run.stop_requested:
                    self._checkpoint(method)
                    raise StopRequestedError
        self._report(phase)
        self._check_finite(weights=True)
        estimate_statistics(self.model, self.data, ("source", "target", statistics))
        self._evaluate(phase.name, statistics, True, method)
        write_tensors(self.run.weights(stage), self.model.tensors())

    def _evaluate(self, phase: str, statistics: Statistics, full: bool, method: Method | None = None) -> None:
        if method and self.config.universal:
            self.model.use(statistics)
            self.model.rule = method.rule()
        position = self.position
        losses = {f"loss_{name}": total.item() / position.summed_steps for name, total in position.sums.items()}
        known = self.run.rows()[-1]["source_accuracy"] if phase == "adabn" else None  # the source's side is unchanged
        scores = evaluate(self.model, self.test, self.config, statistics, full, known)
        if not math.isfinite(scores["uncertainty"]):
            raise self._diverged("The network's output")
        self.run.append({"step": position.step, "phase": phase, "seconds": self._seconds()} | losses | scores)
        position.rows += 1
        position.summed_steps, position.sums = 0, {}

    def _checkpoint(self, method: Method) -> None:
        self._check_finite(weights=True)
        save_checkpoint(self.run.checkpoint, method, replace(self.position, seconds=self._seconds()))

    def _rewind(self, position: Position) -> None:
        self.position = position
        if len(rows := self.run.rows()) < position.rows:
            raise damaged(self.run.path / "metrics.jsonl")
        self.run.replace_rows(rows[: position.rows])

    def _seconds(self) -> float:
        return round(self.position.seconds + time.monotonic() - self.began, 3)

    def _report(self, phase: Phase) -> None:
        ahead = (self.adapt.end - phase.end) / (PRETRAIN_STEP_COST if self.kind.uses_target else 1)
        self.reporter.report(phase.name, self.position.step, self.adapt.end, phase.end - self.position.step + ahead)

    def _check_finite(self, weights: bool = False) -> None:
        for name, total in self.position.sums.items():
            if not total.isfinite():
                raise self._diverged(f"The {name} loss")
        if weights and not torch.stack([weight.isfinite().all() for weight in self.model.parameters()]).all():
            raise self._diverged("A weight")

    def _diverged(self, what: str) -> DivergedError:
        return DivergedError(
            f"{what} became NaN or infinite by step {self.position.step}, so the run was stopped. "
            "Start a new one with a lower lr or loss weight."
        )

    def _summary(self) -> dict[str, Any]:
        last = {row["phase"]: row for row in self.run.rows()}
        before, adabn, after = last["pretrain"], last["adabn"], last["adapt"]
        summary = {key: getattr(self.config, key) for key in ("task", "method", "recipe", "seed", "metric")}
        summary |= {"oracle": self.kind.oracle, "steps": self.adapt.end, "seconds": self._seconds()}
        for key in _SCORES:
            if key in after:
                summary |= {key: after[key], f"{key}_before": before[key]}
        if self.config.universal and self.run.setup["commonness"] is not None:
            summary["commonness"] = self.run.setup["commonness"]
        if "class_accuracy" in after:
            summary["class_accuracy"] = dict(zip(self.run.classes, after["class_accuracy"], strict=True))
        if "target_accuracy" in adabn:
            summary["target_accuracy_adabn"] = adabn["target_accuracy"]
        return summary
