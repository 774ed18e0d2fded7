"""``lab.train`` and ``lab.resume``."""

import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lab.config import Config
from lab.data.problem import Problem
from lab.errors import DataWarning
from lab.methods.base import Method
from lab.runs.run import Run, load_run
from lab.runs.storage import complete
from lab.training.device import choose_device
from lab.training.resolve import resolve
from lab.training.setup import Networks, problem_for
from lab.training.state import Callback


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
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train on a named task, or from a source to a target, and store the run.

    Parameters
    ----------
    task : str, optional
        A name from ``uda-lab tasks``. Leave it out if you give ``source`` and ``target``.
    source, target : optional
        A domain's name, a path, a data frame, a torch ``Dataset``, an array of vectors (N, D) or images
        (N, H, W, C), or a pair ``(inputs, labels)``. A list of sources is combined. The target's labels only score.
    method : str or type, optional
        A method's name, ``"file.py:Class"``, or a subclass of ``Method``.
    recipe : str
        ``"quick"`` or ``"paper"``. It supplies the settings that you leave out.
    seed : int
        Seeds the weights, the batches, the augmentation and dropout.
    device : str
        ``"auto"``, ``"cpu"``, ``"mps"``, ``"cuda"`` or ``"cuda:N"``.
    out : str or Path, optional
        A new folder for the run. By default it goes into the home folder.
    networks : pair of torch.nn.Module, optional
        Your own F and C, which are copied and left unchanged.
    callbacks : list of Callback
        They follow training.
    progress : bool
        Whether to show a progress bar.
    **settings
        Settings and the method's options, such as ``lr=1e-3, passes=20``.

    Returns
    -------
    Run
        The finished run.

    Examples
    --------
    >>> run = lab.train("moons", method="muda", passes=20)
    >>> run.summary["target_accuracy"]
    """
    began = time.monotonic()
    settings |= {"network": "custom"} if networks else {}
    config = resolve(
        task, source=source, target=target, method=method, recipe=recipe, seed=seed, device=device, **settings
    )
    problem = problem_for(config)
    for note in problem.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return start(config, problem, out, networks, progress=progress, callbacks=callbacks, began=began)


def start(
    config: Config, problem: Problem, out: str | Path | None = None, networks: Networks | None = None, **options: Any
) -> Run:
    """Train a resolved ``config`` on data that has been read, so that a fault in either leaves no folder behind."""
    choose_device(config.device, config.network)
    run = Run.create(config, out)
    run.networks = networks
    complete(run, problem, networks, **options)
    return run


def resume(
    run: Run | str | Path, progress: bool = True, callbacks: Sequence[Callback] = (), device: str | None = None
) -> Run:
    """Continue a run from its last checkpoint. On a CPU it ends with the weights of an unbroken run.

    Parameters
    ----------
    run : Run, str or Path
        The run, or its folder. A finished one is left as it is.
    progress : bool
        Whether to show a progress bar.
    callbacks : list of Callback
        They follow the rest of training.
    device : str, optional
        Where the run goes on, from now on. By default, its own device.

    Returns
    -------
    Run
        The finished run.

    Examples
    --------
    >>> lab.resume(run.path).summary["steps"]
    """
    run = load_run(run.path, run.networks) if isinstance(run, Run) else load_run(run)
    if device and not run.summary:
        choose_device(device, run.config.network)
        run.move_to(device)
    complete(run, networks=run.networks, progress=progress, callbacks=callbacks)
    return run
