"""``lab.train`` and ``lab.resume``."""

import errno
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch

from lab.config import Config
from lab.data.problem import Problem
from lab.errors import DataWarning, LabError, RunError
from lab.methods.base import Method
from lab.training import loop
from lab.training.device import choose_device
from lab.training.progress import Reporter, StopRequestedError
from lab.training.resolve import resolve
from lab.training.run import Run, load_run
from lab.training.setup import Networks, problem_for


def train(
    task: str | None = None,
    *,
    source: Any = None,
    target: Any = None,
    method: str | type[Method] | None = None,
    recipe: str = "quick",
    seed: int = 0,
    device: str = "auto",
    out: str | Path | None = None,
    networks: Networks | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train on a named ``task``, or from ``source`` to ``target``, and return the finished run.

    A source or target is a domain's name, a path, an array, a data frame, or a pair ``(inputs, labels)``; a list
    of sources is combined. ``networks`` are your own modules for F and C, which are copied and left unchanged.
    ``settings`` override the recipe, as in ``lr=1e-3, passes=20``; ``docs/settings.md`` lists them. The run is
    stored at ``out``, which must not exist yet, or in the home folder.
    """
    began = time.monotonic()
    settings |= {"network": "custom"} if networks else {}
    config = resolve(
        task, source=source, target=target, method=method, recipe=recipe, seed=seed, device=device, **settings
    )
    problem = problem_for(config)
    for note in problem.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return start(config, problem, out, networks, progress, began)


def start(
    config: Config,
    problem: Problem,
    out: str | Path | None = None,
    networks: Networks | None = None,
    progress: bool = True,
    began: float | None = None,
) -> Run:
    """Train a resolved ``config`` on data that has been read, so that a fault in either leaves no folder behind."""
    choose_device(config.device)
    run = Run.create(config, out)
    run.networks = networks
    return _complete(run, progress, began or time.monotonic(), problem)


def resume(run: Run | str | Path, progress: bool = True) -> Run:
    """Continue a run from its last checkpoint. On a CPU it ends with the weights of an unbroken run."""
    return _complete(
        load_run(run.path, run.networks) if isinstance(run, Run) else load_run(run), progress, time.monotonic()
    )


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
        except KeyboardInterrupt:
            run.report(state="stopped")
            if progress:
                print(f"Stopped. Continue with: uda-lab resume {run.path}", file=sys.stderr)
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
