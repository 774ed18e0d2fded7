"""Where a sweep's runs are trained: in this process, in local ones, or on a Dask cluster."""

import itertools
import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lab.config import Config
from lab.errors import ConfigError, reason_for
from lab.jobs.workers import Workers
from lab.methods import register
from lab.runs.run import Run, load_run
from lab.store.files import replacing
from lab.store.paths import cache_root


@dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    config: Config
    path: Path
    method: Any  # the class, which takes a user's own method along to another process
    pretraining: str  # equal for runs whose pre-training is
    donor: Path | None = None  # a run with the same pre-training


def _inherit(run: Run, donor: Run) -> None:
    """Take over the donor's pre-training. The weights come last, since they are what marks it as done."""
    with run.locked():
        if not run.weights("before").exists() and donor.weights("before").exists():
            run.replace_rows(donor.pretraining_rows())
            run.checkpoint.unlink(missing_ok=True)
            with replacing(run.weights("before")) as temporary:
                shutil.copyfile(donor.weights("before"), temporary)


@contextmanager
def _own_card(config: Config) -> Iterator[str | None]:
    """A GPU that no other sweep's run on this machine is on, or else one of the least busy. None if there is no choice.

    Dask's workers all see every card. Each holds a numbered lock while it trains, which the system frees if it dies.
    """
    from lab.training.device import choose_device, usable_cards

    free = ":" not in config.device and choose_device(config.device, config.network).type == "cuda"
    if not free or len(cards := usable_cards()) < 2:
        yield None
        return
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):  # each worker may list the same cards in another order
        cards.sort(key=visible.split(",").__getitem__)
    (folder := cache_root() / "cards").mkdir(parents=True, exist_ok=True)
    for slot in itertools.count():
        lock = FileLock(folder / f"{platform.node()}-{slot}.lock")
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    try:
        yield f"cuda:{cards[slot % len(cards)]}"
    finally:
        lock.release()


def run_job(job: Job, progress: bool = False, callbacks: Sequence[Any] = ()) -> str:
    """Train one run, or go on with it on the sweep's device. Returns what went wrong, or nothing."""
    from lab.runs.storage import complete

    try:
        register(job.method)
        run = load_run(job.path) if (job.path / "run.json").exists() else Run.create(job.config, job.path)
        if job.donor and (job.donor / "run.json").exists():
            _inherit(run, Run(job.donor))
        with _own_card(job.config) as run.device:
            run.move_to(job.config.device)
            complete(run, progress=progress, callbacks=callbacks)
        return "" if run.summary else "It was stopped."
    except Exception as error:  # one run's failure, of whatever kind, must not end the others
        return reason_for(error)


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    """Dask gives a dead worker's run to another, which goes on from its checkpoint."""
    try:
        import distributed
    except ImportError:
        raise ConfigError('A scheduler address needs Dask. Install it with: pip install ".[dask]"') from None
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise ConfigError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        yield client.get_executor(pure=False)


def executor_for(
    jobs: Sequence[Job], workers: int | None, scheduler: str | None
) -> AbstractContextManager[Executor | None]:
    """Where to train ``jobs``: by default one worker for each GPU or core, and None for this process alone."""
    from loky import cpu_count

    from lab.training.device import choose_device, usable_cards

    if scheduler:
        return _dask(scheduler)
    kinds, gpus = {choose_device(job.config.device, job.config.network).type for job in jobs}, []
    if "cuda" in kinds and ":" not in jobs[0].config.device:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = [visible.split(",")[card] if visible else str(card) for card in usable_cards()]
    count = min(len(jobs), workers or (min(8, cpu_count()) if kinds == {"cpu"} else len(gpus) or 1))
    cores = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, cpu_count() // count)))
    cards = [{"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {} for number in range(count)]
    return Workers([cores | card for card in cards]) if count > 1 else nullcontext()


def run_jobs(
    jobs: Sequence[Job], executor: Executor | None, progress: bool, callbacks: Sequence[Any] = ()
) -> Iterator[tuple[Job, str]]:
    """Train ``jobs``, and yield each as it ends, with what went wrong. ``callbacks`` follow those in this process."""
    if executor is None:
        yield from ((job, run_job(job, progress, callbacks)) for job in jobs)
        return
    futures = {executor.submit(run_job, job): job for job in jobs}
    for future in as_completed(futures):
        yield futures[future], reason_for(error) if (error := future.exception()) else future.result()
