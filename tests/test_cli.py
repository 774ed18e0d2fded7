"""The command."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from helpers import BRIEF, flags, sensor_table

import lab
from lab import cli


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)  # the command replaces it; this puts it back

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["uda-lab", *map(str, words)])
        with pytest.raises(SystemExit) as leaving:
            cli.main()
        printed = capsys.readouterr()
        assert leaving.value.code == status, printed.err
        return printed.err if status == 2 else printed.out

    return run


@pytest.mark.parametrize("words", [["--help"], ["tasks"], ["runs"]])
def test_listing_loads_no_torch(words):
    lab.train("moons", progress=False, **BRIEF)
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "lab", *words], capture_output=True, text=True)
    assert done.returncode == 0 and "moons" in done.stdout + "moons" * (words == ["--help"])
    assert not [name for name in (" torch", " pandas", " streamlit") if name in done.stderr]


def test_training_needs_neither_streamlit_nor_plotly():
    code = "import sys, lab; sys.modules.update(streamlit=None, plotly=None); assert 'torch' not in sys.modules; "
    code += "from lab.cli import main; main()"
    assert subprocess.run([sys.executable, "-c", code, "train", "moons"], capture_output=True).returncode == 0


def test_train_then_list(command, tmp_path):
    assert "Target accuracy" in command("train", "moons", "--seed", 2, "--set", "M=4", "--out", "run")
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["seed"] == 2
    assert str(tmp_path / "run") in command("runs")
    assert "never overwritten" in command("train", "moons", "--out", "run", status=2)


def test_tasks_says_what_is_present_and_how_to_get_the_rest(command):
    lines = {line.split()[0]: line for line in command("tasks").splitlines() if line}
    assert lines["moons"].endswith("present") and "downloads on first use" in lines["mnist-to-usps"]
    assert "missing" in lines["visda17"] and "office31/webcam/images" in lines["office31-amazon,"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "mons"], "Did you mean 'moons'"),
        (["train", "moons", "--set", "lr"], "key=value"),
        (["train", "moons", "--set", "dropout_c=2"], "less than 1"),
        (["train"], "either a task"),
        (["resume", "nowhere"], "is not a run"),
        (["table", "6"], "Unknown table"),
        (["figures", "3", "--set", "seed=1"], "not a setting here"),
        (["figures", "12"], "Unknown figure"),
        (["sweep", "moons", "--seeds", "a"], "seed='a'"),
        (["sweep", "moons", "--set", "seeds=0,1"], "Unknown setting"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(words, message, command):
    said = command(*words, status=2)
    assert message in said and len(said.splitlines()) == 1


def test_from_two_tables_to_predictions_and_a_report(command, tmp_path):
    sensor_table().to_csv("old.csv", index=False)
    sensor_table(True).drop(columns="label").to_csv("new.csv", index=False, sep=";", decimal=",")
    words = ["train", "--source", "old.csv", "--target", "new.csv", "--out", "run"]
    assert "90 rows of 3 columns" in command(*words, "--preview") and not (tmp_path / "run").exists()
    said = command(*words)
    assert "auto" in said and "Did it help?" in said and (tmp_path / "run" / "report.html").exists()
    command("predict", "run", "new.csv", "--out", "again.csv")
    table = pd.read_csv("again.csv", dtype={"input": str})
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "run" / "predictions.csv").read_bytes()
    assert table["input"][1] == "0001" and (table["prediction"] == sensor_table()["label"]).mean() > 0.9
    assert "never changed" in command("predict", "run", "new.csv", "--out", "new.csv", status=2)
    assert "never changed" in command("report", "run", "--out", "old.csv", status=2)
    for words in (["predict", "run", "new.csv"], ["export", "run"], ["table", 1]):
        assert "never changed" in command(*words, "--out", "run/after.safetensors", status=2)
        assert "never changed" in command(*words, "--out", "old.csv", status=2)
    for words in (["predict", "run", "new.csv"], ["report", "run"], ["table", 1, "--format", "latex"]):
        assert command(*words, "--out", words[0]) == command(*words, "--out", words[0])  # its own kind is replaced
    assert "is a folder" in command("export", "run", "--out", ".", status=2)
    assert "Wrote model.onnx" in command("export", "run") and command("export", "run")


def test_sweep_and_table(command):
    words = ["sweep", "moo*", "--methods", "muda,adabn", "--seeds", "0,1", "--workers", 1, *flags(BRIEF)]
    assert "4 runs finished, 0 of them earlier" in command(*words)
    assert "6 runs finished, 4 of them earlier" in command(*words, "--set", "passes=10,3", "--results", "all.csv")
    assert pd.read_csv("all.csv")["method"].value_counts().to_dict() == {"muda": 4, "adabn": 2}
    assert "| MUDA | cited |" in command("table", 2) and command("table", 5, "--format", "csv").startswith("Method,")


def test_figures_come_with_numbers_and_provenance_and_reuse_their_runs(command, tmp_path):
    command("figures", 1, "--out", "out", "--no-images")
    said = command("figures", 3, "--out", "out", "--no-images")
    before, _, after = pd.read_csv("out/figure-3.csv", dtype={"stage": str})["target_accuracy"].dropna()
    assert f"from {before:.1%} to {after:.1%}" in said
    assert sorted(path.name for path in (tmp_path / "out").glob("figure-3.*")) == [
        f"figure-3.{e}" for e in ("csv", "html", "json", "plot.json")
    ]
    record = json.loads((tmp_path / "out" / "figure-3.json").read_text())
    assert "moons" in record["caption"] and "quick" in record["caption"] and record["environment"]["versions"]["torch"]
    assert len(lab.list_runs()) == 1
    assert "did not hold" in command("figures", 3, "--out", "out", "--no-images", "--set", "lr=1e-9")
