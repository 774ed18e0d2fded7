"""Training into a run's folder. The folder is one more callback of the loop."""

import json
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch

from lab.data.problem import Problem
from lab.errors import ConfigError, DataWarning, RunError, damaged, reason_for, shortages_explained
from lab.methods import find_method, method_names
from lab.process import command_line
from lab.runs.folder import RunFolder
from lab.runs.inputs import record_inputs
from lab.runs.tensors import read_tensors, write_tensors
from lab.training.calibration import Calibration
from lab.training.callbacks import ProgressBar, ProgressCallback
from lab.training.device import choose_device, environment, nearest_device, stored_dtype
from lab.training.evaluation import Evaluation, summarise
from lab.training.fit import fit
from lab.training.recipes import revision_of
from lab.training.setup import Networks, Pipeline, make_loaders, phases_of, problem_for, with_lengths
from lab.training.state import Callback, Checkpoint, Row, State


class StopRequestedError(Exception):
    """The run was asked to stop."""


class Storage(ProgressCallback):
    """Keeps a run's folder current: its status, learning curve, checkpoint, weights and summary."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__()
        self.run, self._saved = run, time.monotonic()

    def show(self, phase: str, step: int, steps: int, seconds_left: float | None) -> None:
        """Write the status."""
        self.run.report(state="running", phase=phase, step=step, steps=steps, seconds_left=seconds_left)

    def on_features(self, done: int, total: int) -> None:
        """Feature extraction can be stopped at any point, since its results are cached."""
        if self.due and self.run.stop_requested:
            raise StopRequestedError
        super().on_features(done, total)

    def on_step(self, state: State) -> None:
        """Save a checkpoint when one is due, or when the run is asked to stop."""
        stopping = self.due and self.run.stop_requested
        if stopping or time.monotonic() - self._saved >= state.config.checkpoint_seconds:
            state.check_finite(weights=True)
            write_checkpoint(self.run, Checkpoint.of(state))
            self._saved = time.monotonic()
        if stopping:
            self.on_phase_start(state)
            raise StopRequestedError
        super().on_step(state)

    def on_evaluation(self, state: State, row: Row) -> None:
        """Append the row."""
        self.run.append(row)

    def on_phase_end(self, state: State) -> None:
        """Save the pre-trained model."""
        super().on_phase_end(state)
        if state.phase is state.phases[0]:
            write_tensors(self.run.weights("before"), state.model.tensors())

    def on_end(self, state: State) -> None:
        """Save the adapted model, and mark the run as finished."""
        write_tensors(self.run.weights("after"), state.model.tensors())
        self.run.finish(summarise(state, self.run.classes, self.run.setup["commonness"]))


def write_checkpoint(run: RunFolder, checkpoint: Checkpoint) -> None:
    """Save a checkpoint. Its learning curve is in the folder already, so only the length is noted."""
    position = {key: getattr(checkpoint, key) for key in ("phase", "step", "seconds", "summed_steps")}
    sums = [name.removeprefix("sums:") for name in checkpoint.tensors if name.startswith("sums:")]
    position |= {"rows": len(checkpoint.history), "sums": sums}
    write_tensors(run.checkpoint, checkpoint.tensors, json.dumps(position))


def read_checkpoint(run: RunFolder) -> Checkpoint:
    """Where a run goes on from: its checkpoint, or else the end of a pre-training that it has done or been given."""
    rows, found = run.rows(), Checkpoint()
    if run.checkpoint.exists():
        try:
            tensors, text = read_tensors(run.checkpoint)
            position = json.loads(text)
        except (RunError, ValueError):
            note = f"{run.checkpoint} is damaged, so the phase that it was in is repeated."
            warnings.warn(note, DataWarning, stacklevel=2)
        else:
            if len(rows) < (count := position.pop("rows")):
                raise damaged(run.path / "metrics.jsonl")
            in_order = {name: tensors[name] for name in map("sums:{}".format, position.pop("sums"))} | tensors
            found = Checkpoint(**position, history=rows[:count], tensors=in_order)
    done = run.pretraining_rows()
    if found.phase == "pretrain" and done and run.weights("before").exists():
        found = Checkpoint(phases_of(run.config)[1].name, done[-1]["step"], done[-1]["seconds"], history=done)
    return found if found.phase == "pretrain" else replace(found, pretrained=read_tensors(run.weights("before"))[0])


def _record_setup(run: RunFolder, pipeline: Pipeline, problem: Problem) -> None:
    method = find_method(run.config.method)
    setup: dict[str, Any] = {
        "classes": list(problem.source.classes),
        "preprocessing": pipeline.preprocessing.model_dump(mode="json"),
        "backbone": pipeline.backbone and pipeline.backbone.record(),
        "data": {"source": problem.source.manifest(), "target": problem.target.manifest()},
        "statistics": method.statistics,
        "oracle": method.oracle,
        "commonness": problem.commonness,
        "notes": problem.notes,
        "environment": environment(pipeline.device, pipeline.dtype, pipeline.threads),
    }
    stored = run.setup
    if changed := [key for key in ("classes", "data", "backbone") if stored and stored[key] != setup[key]]:
        raise RunError(f"The {changed[0]} changed since {run.path} began. Restore it, or start a new run.")
    if stored and run.config.revision != pipeline.config.revision:
        note = f"{run.config.method} has been revised since this run began, so the run starts again with its settings."
        warnings.warn(note, DataWarning, stacklevel=2)
        run.checkpoint.unlink(missing_ok=True)
        run.weights("before").unlink(missing_ok=True)
    if not stored or run.config.revision != pipeline.config.revision:
        record_inputs(run, problem)
        run.begin(pipeline.config, setup)


def _train(run: RunFolder, problem: Problem, networks: Networks | None, shown: list[Callback], began: float) -> None:
    earlier = run.setup.get("environment")
    device = (nearest_device if earlier else choose_device)(run.device or run.config.device, run.config.network)
    if moved := earlier and torch.device(earlier["device"]).type != device.type:
        warnings.warn(f"This run began on {earlier['device']}, and goes on on {device}.", DataWarning, stacklevel=2)
    config = with_lengths(run.config, problem)
    config = config.model_copy(update={"revision": revision_of(config.revision, find_method(config.method))})
    pipeline = Pipeline.choose(config, problem, device, networks)
    if earlier:  # the thread count decides the order of sums
        dtype = stored_dtype(config, device, earlier)
        pipeline = replace(pipeline, threads=earlier["threads"], preprocessing=run.preprocessing, dtype=dtype)
    _record_setup(run, pipeline, problem)
    if moved:
        now = environment(device, pipeline.dtype, pipeline.threads)
        run.begin(run.config, run.setup | {"environment": now, "began_in": run.setup.get("began_in", earlier)})
    callbacks = [Storage(run), *shown]
    data, test = make_loaders(problem, pipeline, callbacks)
    checkpoint = read_checkpoint(run)
    checkpoint.seconds += time.monotonic() - began
    run.replace_rows(checkpoint.history)  # later rows are about to be made again
    fit(pipeline, data, [Calibration(), Evaluation(test), *callbacks], checkpoint)


def complete(
    run: RunFolder,
    problem: Problem | None = None,
    networks: Networks | None = None,
    progress: bool = True,
    callbacks: Sequence[Callback] = (),
    began: float | None = None,
    queued: bool = False,
) -> None:
    """Take ``run`` from wherever it stands to its end, and record in its status why it did not get there.

    ``began`` is when the work started, on the monotonic clock. For a ``queued`` run, an earlier stop still holds.
    """
    if run.summary:
        return
    if run.config.code and run.config.method not in method_names():
        raise ConfigError(
            f"This run uses your own method '{run.config.method}', and a run stores no code. Define the class first, "
            "or give --method my_file.py:MyMethod."
        )
    again, began = command_line("resume", run.path), began or time.monotonic()
    with run.locked():
        if run.summary:  # another process finished it while this one waited
            return
        try:
            with shortages_explained(f"Then continue with: {again}"), ExitStack() as stack:
                bar = [stack.enter_context(ProgressBar())] if progress else []
                if not queued:
                    run.request_stop(False)
                elif run.stop_requested:
                    raise StopRequestedError
                run.report(state="running", phase="", reason="", seconds_left=None)
                problem = problem or problem_for(run.config, stored=run.preprocessing if run.setup else None)
                _train(run, problem, networks, [*bar, *callbacks], began)
        except StopRequestedError:
            run.report(state="stopped")
        except KeyboardInterrupt:
            run.report(state="stopped")
            if progress:
                print(f"Stopped. Continue with: {again}", file=sys.stderr)
            raise
        except Exception as error:
            with suppress(OSError):  # there may be no room even for this
                run.report(state="failed", reason=reason_for(error))
            raise
        finally:
            run.request_stop(False)
