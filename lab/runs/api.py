"""``lab.train`` and ``lab.resume``."""

import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.config import Config
from lab.data.problem import Problem
from lab.errors import DataWarning, reason_for, shortages_explained
from lab.methods.base import Method
from lab.process import command_line
from lab.runs.run import Run, load_run
from lab.training import loop
from lab.training.device import choose_device
from lab.training.progress import Reporter, StopRequestedError
from lab.training.resolve import resolve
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
    ``settings`` override the recipe, as in ``lr=1e-3, passes=20``; ``docs/api.md`` lists them. The run is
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


def resume_queued(run: Run) -> Run:
    """``resume`` for the queue's worker: a stop that was asked for while the worker started up still holds."""
    return _complete(run, False, time.monotonic(), queued=True)


def _complete(run: Run, progress: bool, began: float, problem: Problem | None = None, queued: bool = False) -> Run:
    if run.summary:
        return run
    again = command_line("resume", run.path)
    with run.locked():
        if run.summary:  # another process finished it while this one waited
            return run
        try:
            with shortages_explained(f"Then continue with: {again}"), Reporter(run, progress) as reporter:
                if not queued:
                    run.request_stop(False)
                elif run.stop_requested:
                    raise StopRequestedError
                run.report(state="running", phase="", reason="", seconds_left=None)
                loop.train(run, problem or problem_for(run.config), reporter, began)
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
    return run
