"""Making one of the paper's figures: choosing its task, training its runs, and saying whether its claim held."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lab.data.benchmarks.catalogue import availability
from lab.data.benchmarks.tasks import find_task
from lab.errors import ConfigError, RunError, unknown
from lab.figures.theme import Figure
from lab.jobs.sweeps import complete, grid
from lab.paper.claims import PLANS
from lab.runs.run import Run


@dataclass(frozen=True)
class Result:
    """A regenerated figure."""

    number: int
    title: str
    claim: str
    figure: Figure
    numbers: pd.DataFrame
    verdict: str
    held: bool | None
    caption: str
    runs: list[Run]

    def provenance(self) -> dict[str, Any]:
        """All that the figure came from, without paths of this machine."""
        runs = [{"config": run.config.model_dump(mode="json"), "summary": run.summary} for run in self.runs]
        shared = {key: self.runs[0].setup[key] for key in ("data", "backbone", "environment")} if self.runs else {}
        words = {key: getattr(self, key) for key in ("number", "title", "caption", "claim", "verdict", "held")}
        return words | shared | {"runs": runs}


def present_tasks(number: int) -> list[str]:
    """The tasks of a figure whose data is on this machine, best first."""
    found = {task: find_task(task) for task in PLANS[number].tasks}
    return [
        name for name, task in found.items() if all(availability(d) == "present" for d in (*task.sources, task.target))
    ]


def paper_figure(
    number: int,
    task: str | None = None,
    recipe: str = "quick",
    seeds: Sequence[int] | None = None,
    device: str = "auto",
    progress: bool = True,
    workers: int | None = None,
    **settings: Any,
) -> Result:
    """Make Figure ``number``, training only the runs that have not finished before.

    Without a ``task``, it takes the paper's if the data is present, and else the nearest one that is.
    """
    if number not in PLANS:
        raise unknown("figure", str(number), map(str, PLANS))
    plan, runs = PLANS[number], list[Run]()
    tasks = [task] if task else present_tasks(number)
    if plan.trains:
        configs = grid(tasks[:1], ["muda"], seeds or plan.seeds, plan.settings | settings, recipe=recipe, device=device)
        if any(config.adapt_steps == 0 for config in configs):
            raise ConfigError("The figures show adaptation, so adapt_steps cannot be 0.")
        outcome = complete(configs, workers, progress=progress)
        if outcome.failures:
            raise RunError(f"Figure {number} could not be made. {next(iter(outcome.failures.values()))}")
        runs, stand_in = outcome.runs, f" (the paper uses {plan.tasks[0]})" * (tasks[0] != plan.tasks[0])
        used = ", ".join(map(str, sorted({run.config.seed for run in runs})))
        changes = "".join(f", {key}={value}" for key, value in settings.items())
        caption = f"Task {tasks[0]}{stand_in}; muda, {recipe} recipe{changes}; seed {used}; last step."
    else:
        tasks = tasks[:-1] or tasks  # the task that needs no download stands in only when nothing else is here
        stand_in = f" (the paper's {plan.tasks[0]} is not here)" * (not task and plan.tasks[0] not in tasks)
        caption = f"Domains of {', '.join(tasks)}{stand_in}."
    drawn = plan.draw(runs if plan.trains else tasks)
    held = None if drawn.held is None else bool(drawn.held)
    verdict = {None: "", True: "The claim held. ", False: "The claim did not hold. "}[held] + drawn.finding
    return Result(number, plan.title, plan.claim, drawn.figure, drawn.numbers, verdict, held, caption, runs)
