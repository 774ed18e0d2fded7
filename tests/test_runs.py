"""The run folder, and what happens to a run when things go wrong."""

import errno
import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BRIEF, curve, flags, same_weights, shape_arrays, start_command, wait_for

import lab
from lab.errors import ConfigError, DataError, DivergedError, RunError
from lab.training import checkpoint, phases
from lab.training.resolve import resolve

STORED = Path(__file__).with_name("stored")
LONG = {"pretrain_steps": 150, "adapt_steps": 450, "checkpoint_seconds": 0, "evaluations": 30}


def moons(**settings):
    return lab.train("moons", device="cpu", progress=False, **settings)


def interrupted(out, monkeypatch, error=KeyboardInterrupt, expected=KeyboardInterrupt, **request):
    """A run that broke off while adapting."""
    rate = phases._rate

    def break_off(schedule, done, steps):
        if (done, steps) == (12, 20):
            raise error
        return rate(schedule, done, steps)

    with monkeypatch.context() as patch, pytest.raises(expected) as caught:
        patch.setattr(phases, "_rate", break_off)
        settings = {"pretrain_steps": 10, "adapt_steps": 20, "checkpoint_seconds": 0}
        lab.train(**request or {"task": "moons"}, **settings, device="cpu", progress=False, out=out)
    return lab.load_run(out), str(caught.value)


def test_the_folder_holds_all_that_the_design_lists(moons_run):
    names = {path.name for path in moons_run.path.iterdir()}
    assert {
        "run.json",
        "setup.json",
        "summary.json",
        "metrics.jsonl",
        "before.safetensors",
        "after.safetensors",
    } <= names
    assert {"classes", "preprocessing", "data", "backbone", "environment"} <= set(moons_run.setup)
    wanted = {"seconds", "source_accuracy", "target_accuracy", "target_accuracy_before", "target_accuracy_adabn"}
    assert wanted <= set(json.loads((moons_run.path / "summary.json").read_text()))
    assert moons_run.summary["target_accuracy"] == moons_run.rows()[-1]["target_accuracy"] > 0.97
    assert moons_run.metrics["disagreement_sup"].notna().all()


def test_each_domain_keeps_its_own_statistics(moons_run):
    source, target = (moons_run.model("after", domain).F[1].running_var for domain in ("source", "target"))
    assert not torch.allclose(source, target)
    test = moons_run.problem.target.test
    for stage, key in (("after", "target_accuracy"), ("before", "target_accuracy_before")):
        assert (moons_run.predict(test.x, stage)["prediction"].astype(int) == test.y).mean() == moons_run.summary[key]


@pytest.mark.parametrize("name", ["moons", "universal"])
def test_a_stored_run_of_format_1_opens_and_predicts(name, tmp_path):
    run = lab.load_run(shutil.copytree(STORED / "format-1" / name, tmp_path / name))
    expected = pd.read_csv(STORED / "format-1" / f"{name}.csv", dtype={"prediction": str})
    found = run.predict(expected[["x", "y"]].to_numpy())
    assert found["prediction"].tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(found[["confidence", "uncertainty"]], expected[["confidence", "uncertainty"]], atol=1e-4)
    assert run.status.state == "finished" and run.classes == ["0", "1"]
    assert len(lab.figures.learning_curve(run).data) >= 4 and len(lab.figures.boundaries(run).data) > 9


def test_a_stored_checkpoint_of_format_1_resumes(tmp_path):
    run = lab.resume(shutil.copytree(STORED / "format-1" / "stopped", tmp_path / "run"), progress=False)
    assert run.summary["steps"] == 300 and run.summary["target_accuracy"] > 0.97


def test_the_seed_decides_the_result_and_nothing_else_does(shapes):
    torch.manual_seed(5)
    state = torch.get_rng_state()
    request = {**shapes, "method": "muda", "device": "cpu", "progress": False}
    first, again, other = (lab.train(**request, **BRIEF | more) for more in ({}, {"evaluations": 6}, {"seed": 1}))
    assert same_weights(first, again) and not same_weights(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_kills_and_ctrl_c_at_random_moments_change_nothing(tmp_path):
    out, chance = tmp_path / "run", random.Random(0)
    words = ["train", "moons", "--device", "cpu", "--out", out, *flags(LONG)]
    for how in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL) if sys.platform != "win32" else (signal.SIGTERM,):
        rows = len(lab.load_run(out).rows()) if out.exists() else 0
        process = start_command(*words, stderr=subprocess.PIPE, text=True)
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
def test_an_image_run_resumes_to_the_same_weights(method, shapes, tmp_path, monkeypatch):
    request = {**shapes, "method": method, "batch_size": 8, "evaluations": 2}
    resumed = lab.resume(interrupted(tmp_path / "run", monkeypatch, **request)[0], progress=False)
    assert same_weights(resumed, lab.train(**request, pretrain_steps=10, adapt_steps=20, device="cpu", progress=False))


def test_a_nan_loss_stops_the_run(tmp_path):
    with pytest.raises(DivergedError, match="NaN.*lower lr"):
        moons(lr=1e30, optimizer="sgd", out=tmp_path / "run")
    run = lab.load_run(tmp_path / "run")
    assert run.status.state == "failed" and "NaN" in run.status.reason and not run.summary


def test_nothing_is_overwritten(moons_run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    before = (moons_run.path / "summary.json").read_bytes()
    for out in (moons_run.path, tmp_path / "mine", tmp_path / "mine" / "notes.txt"):
        with pytest.raises(RunError, match="never overwritten"):
            moons(out=out)
    lab.resume(moons_run)
    assert (moons_run.path / "summary.json").read_bytes() == before


def test_deleting_a_run_spares_other_files(tmp_path):
    run = moons(out=tmp_path / "run", **BRIEF)
    (run.path / "notes.txt").write_text("keep")
    run.rename("<b>mine</b>")
    assert [found.name for found in lab.list_runs()] == ["<b>mine</b>"]
    run.delete()
    assert [path.name for path in run.path.iterdir()] == ["notes.txt"] and not lab.list_runs()


@pytest.mark.parametrize(
    ("error", "message"),
    [(OSError(errno.ENOSPC, "No space"), "disk is full"), (torch.OutOfMemoryError("CUDA"), "out of memory")],
)
def test_a_full_disk_or_device_is_explained_and_loses_nothing(error, message, tmp_path, monkeypatch):
    run, said = interrupted(tmp_path / "run", monkeypatch, error, RunError)
    assert message in said and message in run.status.reason
    assert same_weights(lab.resume(run, progress=False), moons(pretrain_steps=10, adapt_steps=20))


def test_a_disk_that_fills_while_saving_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    run = interrupted(tmp_path / "run", monkeypatch)[0]
    saved = run.checkpoint.read_bytes()

    def fill(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(RunError, match="disk is full"):
        lab.resume(run, progress=False)
    assert run.checkpoint.read_bytes() == saved and checkpoint.Checkpoint(run.checkpoint).position.step == 22


def test_a_damaged_checkpoint_costs_one_phase(tmp_path, monkeypatch):
    run = interrupted(tmp_path / "run", monkeypatch)[0]
    run.checkpoint.write_bytes(run.checkpoint.read_bytes()[:-50])
    with pytest.raises(RunError, match="damaged. Delete it"):
        lab.resume(run, progress=False)
    run.checkpoint.unlink()
    resumed, whole = lab.resume(run, progress=False), moons(pretrain_steps=10, adapt_steps=20)
    assert same_weights(resumed, whole) and curve(resumed) == curve(whole)


def test_damaged_and_newer_runs_are_named_and_the_others_still_list():
    good, damaged, newer = (moons(**BRIEF) for _ in range(3))
    (damaged.path / "run.json").write_text("{")
    (damaged.path.parent / "broken.link").write_bytes(b"\xff\xfe\x00")
    record = json.loads((newer.path / "run.json").read_text())
    (newer.path / "run.json").write_text(json.dumps(record | {"format": 99}))
    assert [run.path for run in lab.list_runs()] == [good.path]
    for run, message in ((damaged, "damaged"), (newer, "newer uda-lab")):
        with pytest.raises(RunError, match=message):
            lab.load_run(run.path)


def test_two_processes_cannot_train_one_run(tmp_path, monkeypatch):
    run = interrupted(tmp_path / "run", monkeypatch)[0]
    with run.locked():
        process = start_command("resume", run.path, stderr=subprocess.PIPE, text=True)
        assert "another process" in process.communicate()[1] and process.returncode == 2
    assert run.status.state == "stopped"


def test_resuming_on_changed_data_is_refused(tmp_path, monkeypatch):
    x, y = shape_arrays()
    np.savez(tmp_path / "a.npz", x_train=x, y_train=y)
    run = interrupted(tmp_path / "run", monkeypatch, source=tmp_path / "a.npz", target=x, method="muda", batch_size=4)[
        0
    ]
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


@pytest.mark.parametrize(
    "request_",
    [
        {"task": "moons", "M": 20, "dropout_f": 0.2, "seed": 3},
        {"task": "visda17", "method": "uan", "recipe": "paper", "labels": "6/3/3"},
        {"task": "office31-dslr-to-amazon", "backbone": "resnet18", "frozen": False, "batch_size": 64},
        {"task": "mnist-to-usps", "backbone": "resnet50"},
        {"source": ["mnist", "svhn"], "target": "usps", "universal": True, "method": "muda"},
    ],
)
def test_a_configs_request_gives_the_same_config(request_):
    config = resolve(**request_)
    assert resolve(**config.request()) == config


def test_the_bar_shows_time_left(capsys):
    lab.train("moons", **BRIEF)
    assert "12/12 0:00 left" in capsys.readouterr().err
