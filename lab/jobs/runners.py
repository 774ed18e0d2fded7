"""Where a sweep's runs are trained: in this process, in local ones, or on a Dask cluster."""

import os
import queue
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.config import Config
from lab.errors import ConfigError, reason_for
from lab.methods import register
from lab.process import helper_pool
from lab.runs.run import Run
from lab.store.files import key_of, replacing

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
    from lab.runs.api import resume

    try:
        register(job.method)
        run = Run(job.path) if (job.path / "run.json").exists() else Run.create(job.config, job.path)
        if job.donor and (job.donor / "run.json").exists():
            _inherit(run, Run(job.donor))
        return "" if resume(run, progress).summary else "It was stopped."
    except Exception as error:  # one run's failure, of whatever kind, must not end the others
        return reason_for(error)


Runner = Callable[[Sequence[Job]], Iterator[tuple[Job, str]]]


@contextmanager
def _local(workers: int, gpus: Sequence[str]) -> Iterator[Runner]:
    """One process a worker, each with its share of the cores and one of ``gpus``. A dead one is replaced."""
    from loky import ProcessPoolExecutor, cpu_count

    def start(number: int) -> ProcessPoolExecutor:
        environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, cpu_count() // workers)))
        environment |= {"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {}
        return helper_pool(environment)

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
            yield futures[future], reason_for(error) if error else future.result()

    with client:
        yield runner


@contextmanager
def runner_for(jobs: Sequence[Job], workers: int | None, scheduler: str | None, progress: bool) -> Iterator[Runner]:
    """A function that trains jobs, and yields each with what went wrong. By default, one worker a GPU or core."""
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
