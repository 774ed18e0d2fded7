"""The queue and sweeps, with real processes."""

import os
import subprocess
import sys
import time

import psutil
import pytest
from helpers import BRIEF, curve, same_weights, shape_arrays, wait_for

import lab
from lab.jobs import background_figures, queue
from lab.jobs.workers import Workers
from lab.runs.storage import complete, read_checkpoint
from lab.training.resolve import resolve

SLOW = {"adapt_steps": 2500, "checkpoint_seconds": 0.1, "device": "cpu"}


def worker_of(run):
    log, processes = str(run.path / "worker.log"), psutil.process_iter(["open_files"])
    return next(process for process in processes if log in [file.path for file in process.info["open_files"] or ()])


def test_the_queue_runs_in_order_stops_resumes_and_reports_a_death():
    endless = resolve("moons", **SLOW | {"adapt_steps": 100_000})  # so that no machine finishes before the kill
    first, second = queue.submit(endless), queue.submit(resolve("moons", **BRIEF))
    assert queue.submit(endless).path == first.path and len(lab.list_runs()) == 2
    wait_for(lambda: first.status.step > 100)
    assert second.status.state == "queued" and first.status.seconds_left is not None
    queue.stop(second)
    queue.stop(first)
    wait_for(lambda: first.status.state == "stopped")
    stopped_at = first.status.step
    assert second.status.state == "stopped" and not second.setup

    queue.enqueue(first)
    queue.enqueue(second)
    wait_for(lambda: first.status.state == "running" and first.status.step > stopped_at)
    worker_of(first).kill()
    wait_for(lambda: "worker" in first.status.reason)
    assert first.status.state == "failed"
    wait_for(lambda: second.summary)
    assert read_checkpoint(lab.load_run(first.path)).step >= stopped_at


def test_a_stop_that_comes_as_the_worker_starts_is_not_lost():
    run = lab.Run.create(resolve("moons", **BRIEF))
    run.report(state="queued")
    queue.stop(run)
    complete(run, progress=False, queued=True)
    assert run.status.state == "stopped" and not run.setup
    assert lab.resume(run, progress=False).status.state == "finished"


def test_stopping_a_figure_stops_its_run_and_leaves_a_failed_one_failed():
    killed = lab.Run.create(resolve("moons", **BRIEF))
    killed.report(state="running")
    background_figures.start(3, **SLOW | {"adapt_steps": 100_000})
    try:
        wait_for(lambda: any(run.checkpoint.exists() for run in lab.list_runs()))
    finally:
        background_figures.stop()
    states = {run.path == killed.path: (run.status.state, run.status.reason) for run in lab.list_runs()}
    assert states == {True: ("failed", lab.Run.VANISHED), False: ("stopped", "")}


def test_a_queued_run_outlives_the_process_that_queued_it():
    code = "from lab.jobs.queue import submit; from lab.training.resolve import resolve; submit(resolve('moons'))"
    subprocess.run([sys.executable, "-c", code], check=True)
    (run,) = lab.list_runs()
    assert wait_for(lambda: run.summary)["target_accuracy"] > 0.9


def test_a_sweep_shares_pretraining_skips_what_is_done_and_survives_a_failure():
    request = {"device": "cpu", "progress": False, "workers": 1, **BRIEF}
    outcome = lab.sweep("moons", ["muda", "dann"], [0, 1], passes=[3, 5], **request)
    assert (len(outcome.runs), outcome.reused, outcome.failures) == (6, 0, {})
    assert len({run.rows()[0]["seconds"] for run in outcome.runs if run.config.seed == 0}) == 1  # pre-trained once
    alone = lab.train("moons", method="dann", seed=1, device="cpu", progress=False, **BRIEF)
    assert same_weights(outcome.runs[-1], alone) and curve(outcome.runs[-1]) == curve(alone)

    again = lab.sweep(["visda17", "moo*"], ["muda"], [0, 2], passes=3, **request)
    assert (len(again.runs), again.reused, len(again.failures)) == (2, 1, 2)
    assert all("was not found" in reason for reason in again.failures.values())


def test_a_sweep_notices_changed_files_and_changed_code(tmp_path):
    import numpy as np

    x, y = shape_arrays()
    reused = []
    for pixels, edited in ((x, False), (x, False), (255 - x, False), (255 - x, True)):

        class Mine(lab.Method):
            name = "mine"
            losses = (
                (lambda s, b: {"loss": 2 * s.classification(b)})
                if edited
                else (lambda s, b: {"loss": s.classification(b)})
            )

        np.savez(tmp_path / "a.npz", x_train=pixels, y_train=y)
        task = {"source": tmp_path / "a.npz", "target": tmp_path / "a.npz"}
        reused.append(lab.sweep([task], [Mine], progress=False, **BRIEF).reused)
    assert reused == [0, 1, 0, 0]


def test_a_helper_that_holds_a_data_set_stays_warm():
    def hold():
        import builtins

        builtins.held = bytearray(b"x") * 400_000_000
        time.sleep(1.1)  # loky looks at most once a second

    with Workers() as pool:
        first = pool.submit(os.getpid).result()
        pool.submit(hold).result()
        assert pool.submit(os.getpid).result() == first


def test_local_workers_take_a_users_method_and_outlive_a_dead_one():
    class Fatal(lab.Method):
        name = "fatal"

        def losses(self, batch):
            if self.config.seed == 0:
                psutil.Process().kill()
            return {"classification": self.classification(batch)}

    outcome = lab.sweep("moons", [Fatal], [0, 1, 2], workers=2, progress=False, **BRIEF)
    assert [run.config.seed for run in outcome.runs] == [1, 2] and "worker died" in str(outcome.failures)


@pytest.mark.filterwarnings("ignore")
def test_a_sweep_on_dask_survives_a_killed_worker(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import LocalCluster

    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        ThreadPoolExecutor() as pool,
    ):
        settings = SLOW | {
            "pretrain_steps": 10,
            "adapt_steps": 600,
            "checkpoint_seconds": 0.3,
            "evaluations": 1,
            "progress": False,
        }
        sweep = pool.submit(lab.sweep, "moons", ["muda"], [0, 1], scheduler=cluster.scheduler_address, **settings)
        wait_for(lambda: any(run.status.state == "running" and run.status.step > 10 for run in lab.list_runs()))
        busy = next(worker for worker in cluster.scheduler.workers.values() if worker.processing)
        psutil.Process(busy.pid).kill()
        outcome = sweep.result(timeout=120)
    assert not outcome.failures and len(outcome.runs) == len(lab.list_runs()) == 2
    assert all(same_weights(run, lab.train("moons", seed=run.config.seed, **settings)) for run in outcome.runs)


def test_a_change_in_a_helper_or_a_constant_of_a_method_is_noticed():
    source = """
import lab, torch
def scale():
    return 2
class Mine(lab.Method):
    name, sharpness = "mine", 3
    @torch.no_grad()
    def guess(self, x):
        return x.argmax() * scale()
"""
    digests = set()
    for old, new in (("", ""), ("", ""), ("argmax", "argmin"), ("return 2", "return 4"), (", 3", ", 5")):
        exec(source.replace(old, new), names := {"__name__": "script"})
        digests.add(resolve("moons", method=names["Mine"]).code)
    assert len(digests) == 4
