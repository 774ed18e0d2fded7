"""Regenerating the paper's figures: a sweep trains each one's runs, and ``lab.paper`` draws and judges it."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from lab.errors import ConfigError, RunError
from lab.figures.html import write_images
from lab.jobs.sweeps import Listener, complete, grid
from lab.methods import PAPER_METHOD
from lab.paper.claims import PLANS
from lab.paper.figures import Result, plan_of, result_of, tasks_for
from lab.paper.gallery import keep_figure as keep_figure
from lab.paper.gallery import write_figure


def paper_figure(
    number: int,
    task: str | None = None,
    recipe: str = "quick",
    seeds: Sequence[int] | None = None,
    device: str = "auto",
    progress: bool = True,
    workers: int | None = None,
    shareable: bool = False,
    listener: Listener | None = None,
    **settings: Any,
) -> Result:
    """Make one of the MUDA paper's figures, training only the runs that have not finished before.

    Parameters
    ----------
    number : int
        1 to 9.
    task : str, optional
        By default the paper's if its data is present, and else the nearest one that is.
    seeds : list of int, optional
        By default the figure's own.
    shareable : bool
        Show only images that may be published, with their credit. It matters for Figures 2, 4 and 7.
    listener : callable, optional
        It is called with the share of the work that is done, and a few words on what is being done.
    recipe, device, progress, workers, **settings
        As for ``lab.sweep``.

    Returns
    -------
    Result
        Its ``figure``, its ``numbers`` as a data frame, the paper's ``claim``, the ``verdict`` and the ``runs``.

    Examples
    --------
    >>> lab.paper_figure(3).verdict
    """
    tell = listener or (lambda share, doing: None)
    plan, tasks = plan_of(number), tasks_for(number, task, shareable)
    if not plan.trains:
        return result_of(number, tasks, [], {}, bool(task), shareable)
    swept = plan.settings | settings
    configs = grid(tasks[:1], [PAPER_METHOD], seeds or plan.seeds, swept, recipe=recipe, device=device)
    if any(config.adapt_steps == 0 for config in configs):
        raise ConfigError("The figures show adaptation, so adapt_steps cannot be 0.")
    outcome = complete(configs, workers, progress=progress, listener=lambda share, doing: tell(0.9 * share, doing))
    if outcome.failures:
        raise RunError(f"Figure {number} could not be made. {next(iter(outcome.failures.values()))}")
    tell(0.9, "Drawing the figure")
    return result_of(number, tasks, outcome.runs, settings, bool(task), shareable)


def write_figures(
    folder: Path, numbers: Iterable[int] = (), images: bool = True, tell: Callable[[str], None] = print, **options: Any
) -> None:
    """Write ``figure-N`` as HTML, CSV and JSON and, if Plotly can export images here, as PNG, SVG and PDF.

    ``options`` go to ``paper_figure``. Without ``numbers``, all nine figures are made. Each is also kept in the home
    folder, for the dashboard.
    """
    planar = {number: plan_of(number).tasks == ("moons",) for number in list(numbers) or PLANS}
    pictures = dict[Path, Any]()
    for number in planar:
        # One task cannot serve both the figures in the plane and those of images.
        fits = len(set(planar.values())) == 1 or planar[number] == (options.get("task") == "moons")
        result = paper_figure(number, **(options if fits else options | {"task": None}))
        pictures |= dict.fromkeys(write_figure(result, folder), result.figure)
        keep_figure(result)
        tell(f"Figure {number}, {result.title}. {result.caption} {result.verdict}")
    if images and (obstacle := write_images(pictures)):
        tell(obstacle)
