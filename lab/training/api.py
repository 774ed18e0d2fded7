"""``lab.train`` and ``lab.resume``."""

import errno
import time
from collections.abc import Sequence
from typing import Any

import torch

from lab.data.domain import Problem
from lab.errors import LabError, RunError
from lab.methods.base import Method
from lab.training import loop
from lab.training.device import choose_device
from lab.training.progress import Reporter, StopRequestedError
from lab.training.resolve import Place, resolve
from lab.training.run import Run, load_run
from lab.training.setup import problem_for


def train(
    task: str | None = None,
    *,
    source: Place | Sequence[Place] | None = None,
    target: Place | None = None,
    method: str | type[Method] | None = None,
    recipe: str = "quick",
    seed: int = 0,
    device: str = "auto",
    out: Place | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train on a named ``task``, or from ``source`` to ``target``, and return the finished run.

    ``settings`` override the recipe, as in ``lr=1e-3, passes=20``; ``docs/settings.md`` lists them. The run is
    stored at ``out``, which must not exist yet, or in the home folder.
    """
    began = time.monotonic()
    config = resolve(task, source=source, target=target, method=method, recipe=recipe, seed=seed, device=device, **settings)
    choose_device(config.device)
    problem = problem_for(config)  # a fault in the request or the data leaves no folder behind
    return _complete(Run.create(config, out), progress, began, problem)


def resume(run: Run | Place, progress: bool = True) -> Run:
    """Continue a run from its last checkpoint. On a CPU it ends with the weights of an unbroken run."""
    return _complete(load_run(run.path if isinstance(run, Run) else run), progress, time.monotonic())


def _complete(run: Run, progress: bool, began: float, problem: Problem | None = None) -> Run:
    if run.summary:
        return run
    with run.locked():
        if run.summary:  # another process finished it while this one waited
            return run
        if run.status.state != "queued":
            run.request_stop(False)
        run.report(state="running", phase="", reason="", seconds_left=None)
        try:
            with Reporter(run, progress) as reporter:
                loop.train(run, problem or problem_for(run.config), reporter, began)
        except StopRequestedError:
            run.report(state="stopped")
        except KeyboardInterrupt as interrupt:
            run.report(state="stopped")
            interrupt.add_note(f"Stopped. Continue with: uda-lab resume {run.path}")
            raise
        except Exception as error:
            explained = _explained(error, run)
            run.report(state="failed", reason=str(explained or f"{type(error).__name__}: {error}"))
            if explained and explained is not error:
                raise explained from error
            raise
        finally:
            run.request_stop(False)
    return run


def _explained(error: Exception, run: Run) -> LabError | None:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return RunError("The device ran out of memory. Free some and resume, or lower batch_size or passes.")
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return RunError(f"The disk is full. Free some space, then continue with: uda-lab resume {run.path}")
    return error if isinstance(error, LabError) else None
