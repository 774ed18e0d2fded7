"""Making one of the paper's figures: choosing its task, drawing it, and saying whether its claim held."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from lab.data.benchmarks.catalogue import availability
from lab.data.benchmarks.tasks import find_task
from lab.errors import ConfigError, unknown
from lab.figures.theme import Figure
from lab.paper.claims import PLANS, Plan
from lab.paper.samples import CREDITS, credit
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


def tasks_for(number: int, task: str | None, shareable: bool) -> list[str]:
    """The ``task`` that a user has chosen, or else the figure's present ones, less those that it may not show."""
    plan, tasks = plan_of(number), [task] if task else present_tasks(number)
    if shareable and plan.draw_shareable and not (tasks := [t for t in tasks if find_task(t).target in CREDITS]):
        raise ConfigError(f"The target images of {task} may not be published. Choose another task.")
    return tasks


def plan_of(number: int) -> Plan:
    """How the figure of that number is made."""
    if number not in PLANS:
        raise unknown("figure", str(number), map(str, PLANS))
    return PLANS[number]


def _domains(tasks: list[str], shareable: bool) -> list[str]:
    """The domains that a figure of samples shows."""
    names = dict.fromkeys(name for task in map(find_task, tasks) for name in (*task.sources, task.target))
    if not (shown := [name for name in names if name in CREDITS or not shareable]):
        raise ConfigError(f"The images of {', '.join(names)} may not be published. Choose another task.")
    return shown


def result_of(
    number: int, tasks: list[str], runs: list[Run], settings: dict[str, Any], chosen: bool, shareable: bool = False
) -> Result:
    """Draw a figure from its finished ``runs`` or, if it shows samples, ``tasks`` that may be ``chosen``."""
    plan = plan_of(number)
    if plan.trains:
        config, stand_in = runs[0].config, f" (the paper uses {plan.tasks[0]})" * (tasks[0] != plan.tasks[0])
        used = ", ".join(map(str, sorted({run.config.seed for run in runs})))
        changes = "".join(f", {key}={value}" for key, value in settings.items())
        caption = (
            f"Task {tasks[0]}{stand_in}; {config.method}, {config.recipe} recipe{changes}; seed {used}; last step."
        )
        caption += credit([*config.source, config.target]) if plan.draw_shareable else ""
        drawn = ((shareable and plan.draw_shareable) or plan.draw)(runs)
    else:
        # The task that needs no download stands in only when there is little else to show.
        domains = _domains(tasks if shareable else tasks[:-1] or tasks, shareable)
        stand_in = f" (the paper's {plan.tasks[0]} is not here)" * (not chosen and plan.tasks[0] not in tasks)
        why = ", whose images may be published, stand in for the paper's" if shareable else stand_in
        caption, drawn = f"The domains {', '.join(domains)}{why}.{credit(domains)}", plan.draw(domains)
    held = None if drawn.held is None else bool(drawn.held)
    opening = {
        None: "These runs cannot settle it. " * plan.trains,
        True: "The claim held. ",
        False: "The claim did not hold. ",
    }
    verdict = opening[held] + drawn.finding
    return Result(number, plan.title, plan.claim, drawn.figure, drawn.numbers, verdict, held, caption, runs)
