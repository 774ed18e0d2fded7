"""The run folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BRIEF, moons, same_weights

import lab
from lab.errors import RunError
from lab.training.resolve import resolve

STORED = Path(__file__).with_name("stored")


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
    assert moons_run.summary["target_accuracy"] == moons_run.rows()[-1]["target_accuracy"] > 0.9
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


@pytest.mark.parametrize(("name", "inputs"), [("table", "data/target.csv"), ("images", "data/street")])
def test_a_stored_run_on_a_users_files_opens_whole(name, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-1", tmp_path / "stored"))  # these runs' paths are relative
    run, expected = lab.load_run(name), pd.read_csv(f"{name}.csv", dtype={"input": str})
    pd.testing.assert_frame_equal(run.predict(inputs), expected.drop(columns="before"), atol=1e-4, check_dtype=False)
    assert run.predict(inputs, "before")["prediction"].tolist() == expected["before"].tolist()
    counts = lab.analysis.diagnostics.confusion(run).to_numpy()
    assert counts.trace() / counts.sum() == run.summary["target_accuracy"]
    assert "On your 2 labels" in lab.figures.report_page(run)


def test_a_stored_checkpoint_of_format_1_resumes(tmp_path):
    run = lab.resume(shutil.copytree(STORED / "format-1" / "stopped", tmp_path / "run"), progress=False)
    assert run.summary["steps"] == 300 and run.summary["target_accuracy"] > 0.9


def test_the_seed_decides_the_result_and_nothing_else_does(shapes):
    torch.manual_seed(5)
    state = torch.get_rng_state()
    request = {**shapes, "method": "muda", "device": "cpu", "progress": False}
    first, again, other = (lab.train(**request, **BRIEF | more) for more in ({}, {"evaluations": 6}, {"seed": 1}))
    assert same_weights(first, again) and not same_weights(first, other)
    assert torch.equal(torch.get_rng_state(), state)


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
