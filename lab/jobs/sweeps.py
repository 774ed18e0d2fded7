"""Many runs: tasks × methods × seeds × settings, on local cores or GPUs, or on a Dask cluster."""

import itertools
import os
import queue
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.config import REQUEST, TUNABLE, Config
from lab.data.catalogue import DOMAINS
from lab.errors import ConfigError, LabError
from lab.methods import find_method, register
from lab.store import index
from lab.store.files import key_of, replacing
from lab.training.resolve import resolve
from lab.training.run import Run, list_runs

RUN_LIMIT = 10_000
_ONLY_ADAPTATION = ("method", "options", "code", "adapt_steps", "adapt_lr")


@dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    config: Config
    path: Path
    method: Any  # the class, which takes a user's own method along to another process
    donor: Path | None = None  # a run with the same pre-training

    @property
    def pretraining(self) -> str:
        """Equal for runs whose pre-training is."""
        return key_of(self.config.identity(*_ONLY_ADAPTATION), self.method.oracle)


@dataclass(frozen=True)
class Outcome:
    """A sweep's runs, in the order of its grid, and what went wrong with those that did not finish."""

    runs: list[Run]
    failures: dict[str, str]
    reused: int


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
    kinds = [find_method(method) if isinstance(method, str) else method and register(method) for method in methods]
    known = {key for kind in kinds if kind for key in kind.Options.model_fields}
    choices = [
        [(key, one) for one in (value if isinstance(value, list) else [value])] for key, value in settings.items()
    ]
    configs: dict[str, Config] = {}
    for task, seed, kind, *chosen in itertools.product(tasks, seeds, kinds, *choices):
        foreign = known - set(kind.Options.model_fields if kind else ()) - set(TUNABLE)
        data = {"task": task} if isinstance(task, str) else task
        config = resolve(**data, method=kind, seed=seed, **request, **{k: v for k, v in chosen if k not in foreign})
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


def _plan(configs: Sequence[Config], out: Path | None) -> list[Job]:
    """Give each config the run that already has it, finished if possible, or else a new path."""
    wanted, existing, checked = {key_of(config.identity()) for config in configs}, {}, dict[str, bool]()
    for run in list_runs(out):
        with suppress(LabError):
            key = key_of(run.config.identity())
            if key in wanted and (key not in existing or run.summary) and _same_data(run, checked):
                existing[key] = run.path
    jobs = []
    for config in configs:
        fresh = index.new_path(f"{config.task or 'own'} {config.method} seed {config.seed}")
        path = existing.get(key_of(config.identity()), out / fresh.name if out else fresh)
        jobs.append(Job(config, path, find_method(config.method)))
    return jobs


def _inherit(run: Run, donor: Run) -> None:
    """Take over the donor's pre-training. The weights come last, since they are what marks it as done."""
    with run.locked():
        if not run.weights("before").exists() and donor.weights("before").exists():
            run.replace_rows([row for row in donor.rows() if row["phase"] == "pretrain"])
            run.checkpoint.unlink(missing_ok=True)
            with replacing(run.weights("before")) as temporary:
                shutil.copyfile(donor.weights("before"), temporary)


def run_job(job: Job, progress: bool = False) -> str:
    """Train one run, or go on with it. Returns what went wrong, or nothing."""
    from lab.training.api import resume

    try:
        register(job.method)
        run = Run(job.path) if (job.path / "run.json").exists() else Run.create(job.config, job.path)
        if job.donor and (job.donor / "run.json").exists():
            _inherit(run, Run(job.donor))
        return "" if resume(run, progress).summary else "It was stopped."
    except Exception as error:  # one run's failure, of whatever kind, must not end the others
        return str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"


Runner = Callable[[Sequence[Job]], Iterator[tuple[Job, str]]]


@contextmanager
def _local(workers: int, gpus: Sequence[str]) -> Iterator[Runner]:
    """One process a worker, each with its share of the cores and one of ``gpus``. A dead one is replaced."""
    from loky import ProcessPoolExecutor, cpu_count

    def start(number: int) -> ProcessPoolExecutor:
        environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, cpu_count() // workers)))
        environment |= {"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {}
        return ProcessPoolExecutor(1, env=environment)

    pools, idle = [start(number) for number in range(workers)], queue.SimpleQueue[int]()
    for number in range(workers):
        idle.put(number)

    def one(job: Job) -> tuple[Job, str]:
        number = idle.get()
        try:
            return job, pools[number].submit(run_job, job).result()
        except Exception as error:
            pools[number] = start(number)
            return job, f"Its worker died ({type(error).__name__}), as happens when memory runs out."
        finally:
            idle.put(number)

    threads = ThreadPoolExecutor(workers)
    try:
        yield lambda jobs: (done.result() for done in as_completed([threads.submit(one, job) for job in jobs]))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(kill_workers=True)


@contextmanager
def _dask(address: str) -> Iterator[Runner]:
    """Dask gives a dead worker's run to another, which goes on from its checkpoint."""
    try:
        import distributed
    except ImportError:
        raise ConfigError('A scheduler address needs Dask. Install it with: pip install ".[dask]"') from None
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise ConfigError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None

    def runner(jobs: Sequence[Job]) -> Iterator[tuple[Job, str]]:
        futures = {client.submit(run_job, job, pure=False): job for job in jobs}
        for future in distributed.as_completed(futures):
            error = future.exception()
            yield futures[future], f"{type(error).__name__}: {error}" if error else future.result()

    with client:
        yield runner


@contextmanager
def _runner(jobs: Sequence[Job], workers: int | None, scheduler: str | None, progress: bool) -> Iterator[Runner]:
    import torch
    from loky import cpu_count

    from lab.training.device import choose_device

    if scheduler:
        with _dask(scheduler) as runner:
            yield runner
        return
    device, gpus = choose_device(jobs[0].config.device), []
    if device.type == "cuda" and ":" not in jobs[0].config.device:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(number) for number in range(torch.cuda.device_count())]
    count = min(len(jobs), workers or (len(gpus) or 1 if device.type != "cpu" else min(8, cpu_count())))
    if count == 1:
        yield lambda wave: ((job, run_job(job, progress)) for job in wave)
    else:
        with _local(count, gpus) as runner:
            yield runner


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
) -> Outcome:
    """Make sure that a finished run exists for each config."""
    jobs = _plan(configs, Path(out).expanduser().absolute() if out else None)
    todo, failures = [job for job in jobs if not (job.path / "summary.json").exists()], dict[str, str]()
    if todo:
        with _runner(todo, workers, scheduler, progress) as runner:
            finished = itertools.chain.from_iterable(map(runner, _waves(jobs, todo)))
            for count, (job, failure) in enumerate(finished, start=1):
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
    """Run every combination that has not finished yet. A list among ``settings`` is swept too.

    A task is a name, or ``{"source": ..., "target": ...}``. ``workers`` defaults to one a GPU, or one a core.
    With a ``scheduler`` address the runs go to a Dask cluster, whose workers need the same files at the same paths.
    """
    tasks, methods = ([names] if isinstance(names, str | Mapping) else names for names in (tasks, methods))
    return complete(
        grid(tasks, methods, seeds, settings, recipe=recipe, device=device), workers, scheduler, out, progress
    )
