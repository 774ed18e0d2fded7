"""Things that go wrong. Each gets a clear message, and loses no finished work."""

import errno
import itertools
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BRIEF, curve, flags, moons, same_weights, shape_arrays, start_command, wait_for

import lab
from lab.analysis.outputs import outputs
from lab.data.readers.archives import unpacked
from lab.errors import ConfigError, DataError, DataWarning, DivergedError, RunError
from lab.runs import folder
from lab.runs.predictions import write_predictions
from lab.runs.storage import read_checkpoint
from lab.training.resolve import resolve

LONG = {"pretrain_steps": 150, "adapt_steps": 450, "checkpoint_seconds": 0, "evaluations": 30}


def interrupted(out, error=KeyboardInterrupt, expected=KeyboardInterrupt, **request):
    """A run that broke off while adapting."""

    class BreakOff(lab.Callback):
        def on_step(self, state):
            if state.step == 22:
                raise error

    with pytest.raises(expected) as caught:
        settings = {"pretrain_steps": 10, "adapt_steps": 20, "checkpoint_seconds": 0}
        lab.train(
            **request or {"task": "moons"}, **settings, device="cpu", progress=False, out=out, callbacks=[BreakOff()]
        )
    return lab.load_run(out), str(caught.value)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-len(content) // 5] ^= 4
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-50])


def test_kills_and_ctrl_c_at_random_moments_change_nothing(tmp_path):
    # A shell's background job ignores Ctrl-C, and passes that on to its children.
    hear_ctrl_c = None if sys.platform == "win32" else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    out, chance = tmp_path / "run", random.Random(0)
    words = ["train", "moons", "--device", "cpu", "--out", out, *flags(LONG)]
    for how in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL) if sys.platform != "win32" else (signal.SIGTERM,):
        rows = len(lab.load_run(out).rows()) if out.exists() else 0
        process = start_command(*words, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c)
        wait_for(lambda: (out / "setup.json").exists() and len(lab.load_run(out).rows()) > rows + 5)  # noqa: B023
        time.sleep(chance.uniform(0, 0.05))  # a checkpoint is saved after every step, so this often lands in one
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
        assert lab.load_run(out).status.state == ("stopped" if how == signal.SIGINT else "failed")
        words = ["resume", out]
    resumed, whole = lab.resume(out, progress=False), moons(**LONG | {"checkpoint_seconds": 60})
    assert same_weights(resumed, whole) and curve(resumed) == curve(whole)
    assert not list(out.glob(".*.partial")) and not resumed.checkpoint.exists()


@pytest.mark.parametrize("method", ["muda", "muda-plus", "sieve"])
def test_an_image_run_resumes_to_the_same_weights(method, shapes, tmp_path):
    request = {**shapes, "method": method, "batch_size": 8, "evaluations": 2}
    resumed = lab.resume(interrupted(tmp_path / "run", **request)[0], progress=False)
    assert same_weights(resumed, lab.train(**request, pretrain_steps=10, adapt_steps=20, device="cpu", progress=False))


def test_a_nan_loss_stops_the_run(tmp_path):
    with pytest.raises(DivergedError, match="NaN.*lower lr"):
        moons(lr=1e30, optimizer="sgd", out=tmp_path / "run")
    run = lab.load_run(tmp_path / "run")
    assert run.status.state == "failed" and "NaN" in run.status.reason and not run.summary


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space"), "disk is full"),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), "out of memory"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)"), "out of memory"),
        (torch.OutOfMemoryError("CUDA"), "out of memory"),
        (MemoryError(), "out of memory"),
    ],
)
def test_a_full_disk_or_device_is_explained_and_loses_nothing(error, message, tmp_path):
    run, said = interrupted(tmp_path / "run", error, RunError)
    assert message in said and message in run.status.reason
    assert same_weights(lab.resume(run, progress=False), moons(pretrain_steps=10, adapt_steps=20))


def test_a_disk_that_fills_while_saving_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    run = interrupted(tmp_path / "run")[0]
    saved = run.checkpoint.read_bytes()

    def fill(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(RunError, match="disk is full"):
        lab.resume(run, progress=False)
    assert run.checkpoint.read_bytes() == saved and read_checkpoint(run).step == 22


def test_a_processor_that_runs_out_of_memory_is_explained():
    class Greedy(lab.Method):
        name = "greedy"

        def losses(self, batch):
            return {"loss": torch.empty(2**60, dtype=torch.uint8).sum()}

    with pytest.raises(RunError, match="out of memory"):
        moons(method=Greedy, **BRIEF)


def test_a_disk_with_no_room_even_for_the_status_is_explained(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = interrupted(tmp_path / "my run")[0]
    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_json", full)
        with pytest.raises(RunError, match="disk is full") as caught:
            lab.resume(run, progress=False)
        with pytest.raises(RunError, match="No space left"):
            moons(out=tmp_path / "new", **BRIEF)
    assert shlex.split(str(caught.value).split("with: ")[1], posix=os.name != "nt")[2].strip('"') == str(run.path)
    assert lab.resume(run, progress=False).summary and moons(out=tmp_path / "new", **BRIEF).summary


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit])
def test_a_damaged_checkpoint_costs_one_phase(damage, tmp_path):
    run = interrupted(tmp_path / "run")[0]
    damage(run.checkpoint)
    with pytest.warns(DataWarning, match="damaged, so the phase"):
        resumed = lab.resume(run, progress=False)
    whole = moons(pretrain_steps=10, adapt_steps=20)
    assert same_weights(resumed, whole) and curve(resumed) == curve(whole)


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit, Path.unlink])
def test_damaged_weights_never_predict(damage):
    damage((run := moons(**BRIEF)).weights("after"))
    with pytest.raises(RunError, match="after.safetensors is missing or damaged"):
        run.predict([[0.0, 0.0]])


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit])
def test_damaged_cache_entries_are_made_again(damage, shapes, tmp_path, home):
    request = {"source": shutil.make_archive(tmp_path / "source", "zip", shapes["source"]), "target": shape_arrays()[0]}
    first = lab.train(**request, method="muda", device="cpu", progress=False, **BRIEF)
    expected = outputs(first)["after_target_confidence"]
    entries = [*home.glob("cache/checked/*.npz"), *home.glob("inputs/*/*.npz"), *first.path.glob("cache/*.npz")]
    assert len(entries) == 3
    for path in (*entries, next(unpacked(Path(request["source"])).rglob("*.png"))):
        damage(path)
    assert same_weights(first, lab.train(**request, method="muda", device="cpu", progress=False, **BRIEF))
    assert np.array_equal(outputs(lab.load_run(first.path))["after_target_confidence"], expected)


def test_two_processes_that_want_one_analysis_compute_it_once(tmp_path):
    code = """
import sys, time, numpy, lab
from lab.analysis.cache import analysis
def slow(run):
    print("computed", flush=True) or time.sleep(2)
    return {"value": numpy.array(7)}
print(analysis(slow)(lab.load_run(sys.argv[1]))["value"])
"""
    words = [sys.executable, "-c", code, moons(**BRIEF).path]
    processes = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(process.communicate()[0] for process in processes) == ["7\n", "computed\n7\n"]


def test_damaged_and_newer_runs_are_named_and_the_others_still_list():
    good, damaged, newer, undated = (moons(**BRIEF) for _ in range(4))
    (damaged.path / "run.json").write_text("{")
    (damaged.path.parent / "broken.link").write_bytes(b"\xff\xfe\x00")
    record = json.loads((newer.path / "run.json").read_text())
    (newer.path / "run.json").write_text(json.dumps({"format": 99}))
    (undated.path / "run.json").write_text(json.dumps(record | {"created": "never"}))
    assert [run.path for run in lab.list_runs()] == [good.path]
    for run, message in ((damaged, "damaged"), (undated, "damaged"), (newer, "newer uda-lab")):
        with pytest.raises(RunError, match=message):
            lab.load_run(run.path)


def test_two_processes_cannot_train_one_run(tmp_path):
    run = interrupted(tmp_path / "run")[0]
    with run.locked():
        process = start_command("resume", run.path, stderr=subprocess.PIPE, text=True)
        assert "another process" in process.communicate()[1] and process.returncode == 2
    assert run.status.state == "stopped"


def test_resuming_on_changed_data_is_refused(tmp_path):
    x, y = shape_arrays()
    np.savez(tmp_path / "a.npz", x_train=x, y_train=y)
    run = interrupted(tmp_path / "run", source=tmp_path / "a.npz", target=x, method="muda", batch_size=4)[0]
    np.savez(tmp_path / "a.npz", x_train=255 - x, y_train=y)
    with pytest.raises(RunError, match="data changed"):
        lab.resume(run, progress=False)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"task": "mnist-to-ups"}, "Did you mean 'mnist-to-usps'"),
        ({"task": "moons", "method": "mudda"}, "Did you mean 'muda'"),
        ({"task": "moons", "pases": 3}, "Did you mean 'passes'"),
        ({"task": "moons", "passes": 1}, "passes=1"),
        ({"task": "moons", "lr": "nan"}, "lr='nan'"),
        ({"task": "moons", "recipe": "papr"}, "Did you mean 'paper'"),
        ({"task": "moons", "labels": "1-1-0"}, "10/10/11"),
        ({"task": "moons", "labels": "2/1/0"}, "more than the 2 classes"),
        ({"task": "moons", "backbone": "resnet18"}, "only with images"),
        ({"task": "moons", "device": "tpu"}, "not found"),
        ({"source": "mnist"}, "both a source and a target"),
        ({"source": "moons", "target": "mnist"}, "different kinds"),
    ],
)
def test_a_bad_request_names_the_fault_and_leaves_no_folder(request_, message):
    with pytest.raises((ConfigError, DataError), match=message):
        lab.train(**request_)
    assert not lab.list_runs()


@pytest.mark.parametrize("name", ["metrics.jsonl", "before.safetensors"])
def test_resuming_names_a_file_that_has_lost_its_contents(name, tmp_path):
    run = interrupted(tmp_path / "run")[0]
    content = (run.path / name).read_bytes()
    (run.path / name).write_bytes(b"")
    with pytest.raises(RunError, match=f"{name} is missing or damaged"):
        lab.resume(run, progress=False)
    (run.path / name).write_bytes(content)
    assert same_weights(lab.resume(run, progress=False), moons(pretrain_steps=10, adapt_steps=20))


@pytest.mark.parametrize(("name", "message"), [("setup.json", "missing or damaged"), ("summary.json", "not finished")])
def test_a_finished_run_that_lost_a_file_says_so(name, message):
    ((path := moons(**BRIEF).path) / name).unlink()
    with pytest.raises(RunError, match=message):
        lab.report(path)


def test_a_sweep_repeats_a_run_whose_weights_are_damaged():
    (run,) = lab.sweep("moons", progress=False, **BRIEF).runs
    cut_short(run.weights("after"))
    assert lab.sweep("moons", progress=False, **BRIEF).reused == 0


def test_a_run_from_a_machine_with_another_device_goes_on_here(tmp_path):
    run = interrupted(tmp_path / "there")[0]
    for name in ("run.json", "setup.json"):
        (run.path / name).write_text((run.path / name).read_text().replace('"device": "cpu"', '"device": "xpu:7"'))
    with pytest.warns(DataWarning, match="began on xpu:7"):
        moved = lab.resume(run.path.rename(tmp_path / "here"), progress=False)
    assert moved.summary and [each.path for each in lab.list_runs()] == [moved.path]


def test_readers_never_take_each_other_for_the_process_of_a_dead_run():
    run = lab.Run.create(resolve("moons"))
    run.report(state="running")
    with ThreadPoolExecutor(4) as readers:
        assert set(readers.map(lambda _: run.status.state, range(200))) == {"failed"}


def test_a_reader_waits_while_windows_replaces_a_file(moons_run, monkeypatch):
    read, refusals = Path.read_bytes, itertools.cycle([True, True, False])

    def on_windows(path):
        if next(refusals):
            raise PermissionError(errno.EACCES, "The process cannot access the file")
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", on_windows)
    run = lab.load_run(moons_run.path)
    assert run.status.state == "finished" and run.rows() and run.setup


def test_predictions_survive_a_csv_that_is_open_in_excel(moons_run, tmp_path, monkeypatch):
    write_predictions(moons_run, [[[0.0, 0.0]]], held := tmp_path / "answers.csv")
    replace, earlier = Path.replace, held.read_text()

    def on_windows(path, target):
        if target == held:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", on_windows)
    monkeypatch.setattr("lab.store.files.PATIENCE", 1)
    with pytest.raises(DataError, match=r"open in another program.*answers \(2\)\.csv"):
        write_predictions(moons_run, [[[0.0, 0.0], [1.0, 1.0]]], held)
    assert held.read_text() == earlier and len((tmp_path / "answers (2).csv").read_text().splitlines()) == 3
