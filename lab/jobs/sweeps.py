"""Many runs: tasks × methods × seeds × settings, skipping those that are done and sharing their pre-training."""

import fnmatch
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from safetensors import SafetensorError, safe_open

from lab.analysis.validation import select
from lab.config import REQUEST, Config
from lab.data.benchmarks.catalogue import DOMAINS
from lab.data.benchmarks.tasks import TASKS
from lab.errors import ConfigError, LabError
from lab.jobs.runners import Job, executor_for, run_jobs
from lab.methods import find_method, requested_method
from lab.paper.comparison import compare
from lab.paper.records import records
from lab.process import phase_label
from lab.runs import index
from lab.runs.folder import Stage
from lab.runs.run import Run, list_runs
from lab.store.files import key_of
from lab.store.paths import user_path
from lab.training.callbacks import ProgressCallback
from lab.training.resolve import own_settings, resolve
from lab.training.setup import pretraining_key

RUN_LIMIT = 10_000
Listener = Callable[[float, str], None]  # hears the share of the work that is done, and what is being done


@dataclass(frozen=True)
class Outcome:
    """A sweep's runs, in the order of its grid, and what went wrong with those that did not finish."""

    runs: list[Run]
    failures: dict[str, str]
    reused: int

    def select(self, by: str = "ensv") -> list[Run]:
        """For each task and method, the runs of the setting that a score prefers. No target label is used.

        Parameters
        ----------
        by : str
            ``"ensv"``, ``"snd"``, ``"infomax"``, ``"iwv"``, ``"dev"`` or ``"source"``. The last three need a source
            with a test split, or the setting ``hold_out=True``.

        Returns
        -------
        list of Run
            One for each task, method and seed.

        Examples
        --------
        >>> lab.sweep("moons", "muda", weight=[0.1, 1, 10], workers=1).select("ensv")
        """
        return select(self.runs, by)

    def table(self, select: str | None = None, against: str | None = None) -> pd.DataFrame:
        """Methods × tasks: the mean ± the standard deviation over seeds, with paired tests.

        Parameters
        ----------
        select : str, optional
            Show only each method's runs that this score prefers, as in ``select``.
        against : str, optional
            The row or method that the others are tested against. By default it is no adaptation.

        Returns
        -------
        pandas.DataFrame
            Text cells. ``lab.paper.cells.render`` writes them as Markdown, CSV or LaTeX.

        Examples
        --------
        >>> lab.sweep("moons", ["source-only", "muda"], seeds=[0, 1], workers=1).table()
        """
        if select:
            return compare(records(self.select(select)).assign(settings=""), against)
        return compare(records(self.runs), against)


class _Listening(ProgressCallback):
    """Tells a listener which share of ``total`` runs is done, counting the one in training by its steps."""

    def __init__(self, listener: Listener, total: int) -> None:
        super().__init__()
        self.listener, self.total, self.finished = listener, total, 0

    def show(self, phase: str, step: int, steps: int, seconds_left: float | None) -> None:
        share = (self.finished + (phase != "features") * step / max(1, steps)) / self.total
        self.listener(share, f"{phase_label(phase)}, run {self.finished + 1} of {self.total}")


def _requests(task: str | Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [{"task": name} for name in fnmatch.filter(TASKS, task) or [task]] if isinstance(task, str) else [task]


def grid(
    tasks: Iterable[str | Mapping[str, Any]],
    methods: Iterable[Any],
    seeds: Iterable[int],
    settings: Mapping[str, Any],
    **request: Any,
) -> list[Config]:
    """Every combination. A list in ``settings`` is swept, and a method's option applies to the methods that have it."""
    if taken := set(settings) & set(REQUEST):
        raise ConfigError(f"'{taken.pop()}' is not a setting here. It has an option or an argument of its own.")
    kinds = [method and requested_method(method) for method in methods]
    choices = [
        [(key, one) for one in (value if isinstance(value, list) else [value])] for key, value in settings.items()
    ]
    configs: dict[str, Config] = {}
    for data, seed, kind, *chosen in itertools.product(itertools.chain(*map(_requests, tasks)), seeds, kinds, *choices):
        config = resolve(
            **data, method=kind, seed=seed, **request, **own_settings(dict(chosen), kind, filter(None, kinds))
        )
        configs[key_of(config.identity())] = config
        if len(configs) > RUN_LIMIT:
            raise ConfigError(f"A sweep can have at most {RUN_LIMIT:,} runs. Split it up.")
    return list(configs.values())


def _same_data(run: Run, checked: dict[str, bool]) -> bool:
    """Whether a user's files are still those that ``run`` saw. Named domains do not change."""
    weights = Path(run.config.weights or "")
    if weights.is_file() and weights.stat().st_mtime > run.created.timestamp():
        return False
    if not run.setup or all(name in DOMAINS for name in (*run.config.source, run.config.target)):
        return True
    if (key := key_of(run.setup["data"])) not in checked:
        checked[key] = False
        with suppress(LabError):
            checked[key] = bool(Run(run.path).problem)
    return checked[key]


def _has_weights(run: Run) -> bool:
    """Whether both files of weights are there, and of the size that their headers give."""
    with suppress(SafetensorError, OSError):
        return all(safe_open(run.weights(stage), "numpy").keys() for stage in get_args(Stage))
    return False


def _plan(configs: Sequence[Config], out: Path | None) -> list[Job]:
    """Give each config the run that already has it, finished if possible, or else a new path."""
    wanted, existing, checked = {key_of(config.identity()) for config in configs}, {}, dict[str, bool]()
    for run in list_runs(out):
        with suppress(LabError):
            key = key_of(run.config.identity())
            better = key in wanted and (_has_weights(run) if run.summary else key not in existing)
            if better and _same_data(run, checked):
                existing[key] = run.path
    jobs = []
    for config in configs:
        fresh = index.new_path(f"{config.task or 'own'} {config.method} seed {config.seed}")
        path = existing.get(key_of(config.identity()), out / fresh.name if out else fresh)
        jobs.append(Job(config, path, find_method(config.method), pretraining_key(config)))
    return jobs


def _waves(jobs: Sequence[Job], todo: Sequence[Job]) -> list[list[Job]]:
    """First the runs that need no other, and then those that take over one's pre-training."""
    donors = {job.pretraining: job.path for job in jobs if (job.path / "before.safetensors").exists()}
    first, second, ready = list[Job](), list[Job](), set(donors)
    for job in todo:
        donor = donors.setdefault(job.pretraining, job.path)
        wave = first if donor == job.path or job.pretraining in ready else second
        wave.append(job if donor == job.path else replace(job, donor=donor))
    return [first, second]


def complete(
    configs: Sequence[Config],
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    listener: Listener = lambda share, doing: None,
) -> Outcome:
    """Make sure that a finished run exists for each config."""
    jobs = _plan(configs, user_path(out).absolute() if out else None)
    todo, failures = [job for job in jobs if not (job.path / "summary.json").exists()], dict[str, str]()
    if todo:
        with executor_for(todo, workers, scheduler) as executor:
            listening = _Listening(listener, len(todo))
            waves = (run_jobs(wave, executor, progress, [listening]) for wave in _waves(jobs, todo))
            for count, (job, failure) in enumerate(itertools.chain.from_iterable(waves), start=1):
                listening.finished = count
                listener(count / len(todo), f"Finished {count} of {len(todo)} runs")
                name = " ".join(
                    f"{key}={value}" for key, value in (job.config.request() | {"seed": job.config.seed}).items()
                )
                failures |= {name: failure} if failure else {}
                if progress:
                    print(f"[{count}/{len(todo)}] {name}: {failure or 'finished'}", flush=True)
    runs = [Run(job.path) for job in jobs if (job.path / "summary.json").exists()]
    return Outcome(runs, failures, len(jobs) - len(todo))


def sweep(
    tasks: str | Iterable[str | Mapping[str, Any]],
    methods: Iterable[Any] = (None,),
    seeds: Iterable[int] = (0,),
    *,
    recipe: str = "quick",
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Outcome:
    """Run every combination of tasks, methods, seeds and settings that has not finished yet.

    Parameters
    ----------
    tasks : str or list
        Each is a name, a pattern such as ``"office31-*"``, or ``{"source": ..., "target": ...}``.
    methods : list of str or type
        By default, each task's own.
    seeds : list of int
        One run is made for each.
    recipe, device : str
        As in ``lab.train``.
    workers : int, optional
        Runs at a time; by default one a GPU, or one a core.
    scheduler : str, optional
        The address of a Dask cluster, whose workers have the same files at the same paths.
    out : str or Path, optional
        A folder for the runs.
    progress : bool
        Whether to show progress.
    **settings
        As in ``lab.train``. A list of values is swept.

    Returns
    -------
    Outcome
        Its ``runs`` are in the order of the grid, and its ``failures`` say what went wrong with the others.
        ``table()`` compares the methods, and ``select()`` chooses among the settings without target labels.

    Examples
    --------
    >>> lab.sweep("moons", ["muda"], workers=1, passes=[2, 10]).runs
    """
    tasks, methods = ([names] if isinstance(names, str | Mapping) else names for names in (tasks, methods))
    return complete(
        grid(tasks, methods, seeds, settings, recipe=recipe, device=device), workers, scheduler, out, progress
    )
