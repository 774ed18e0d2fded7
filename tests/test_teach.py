"""``ask`` and ``teach``: how labels get in, and what they may touch."""

import sys

import pandas as pd
import pytest
from helpers import BRIEF, same_weights, sensor_table

import lab
from lab import cli
from lab.analysis.outputs import sample_table

pytestmark = pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")
TRUTH = sensor_table(True).set_index("id")["label"]


def train(target=None, **settings):
    target = sensor_table(True) if target is None else target
    return lab.train(source=sensor_table(), target=target, progress=False, **BRIEF | settings)


def test_rounds_add_up_and_taught_samples_leave_every_score():
    run = train(method="muda")
    weights, asked = run.weights("after").read_bytes(), run.ask(10)
    spot = sample_table(run)["input"][:36]
    assert asked["label"].isna().all() and not set(asked["input"]) & set(spot) and asked["input"].is_unique
    written = sensor_table(True).set_index("id").loc[asked["input"]]
    assert asked["site"].tolist() == written["site"].tolist()

    run.label({0: TRUTH[spot[0]]})
    better = run.teach(TRUTH[asked["input"]].to_dict(), progress=False)
    more = better.ask(5)["input"]
    best = better.teach(TRUTH[more], progress=False)
    taught = {*asked["input"], *more}
    assert len(taught) == len(best.config.taught) == 15 and run.weights("after").read_bytes() == weights

    answers = best.predict(sensor_table(True)).set_index("input")["prediction"].drop(list(taught))
    assert best.summary["target_accuracy"] == pytest.approx((answers == TRUTH[answers.index]).mean())
    assert set(sample_table(best)["input"]) == set(answers.index)
    assert best.spot_labels == run.spot_labels and sample_table(best)["input"][0] == spot[0]


def test_rows_that_share_an_id_are_taught_one_by_one():
    target = sensor_table(True).assign(id=lambda rows: [f"p{row // 3}" for row in rows.index])
    run = train(target)
    asked = run.ask(6).assign(label="oak")
    rows = [3 * int(name[1:]) + int(count[1:]) - 1 for name, count, *_ in asked["input"].str.split()]
    assert rows == run.asked_positions(6).tolist()
    assert run.teach(asked, progress=False).config.taught == dict.fromkeys(rows, "oak")
    with pytest.raises(lab.LabError, match=r"such as 'p0 \(1 of 3\)'"):
        run.teach({"p0": "oak"})


def test_a_partly_labelled_target_teaches_only_when_asked():
    few = sensor_table(True).assign(label=lambda rows: rows["label"].str.upper().where(rows.index % 10 == 0))
    run = train(few)
    assert same_weights(run, train(few.assign(label=None)))
    assert "9 labels" in lab.report(run).findings["Labels at hand"]
    assert not set(run.ask(40)["input"]) & set(few.dropna(subset="label")["id"])
    assert run.teach(progress=False).config.taught == {row: TRUTH.iloc[row] for row in range(0, 90, 10)}


def test_the_commands_take_the_sheet_back_as_a_spreadsheet_saves_it(tmp_path, monkeypatch):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["uda-lab", *map(str, words)])
        with pytest.raises(SystemExit) as leaving:
            cli.main()
        return leaving.value.code

    monkeypatch.setattr("warnings.showwarning", lambda *warning: None)
    run, sheet = train(), tmp_path / "to-label.csv"
    assert command("ask", run.path, "-n", 6, "--out", sheet) == 0
    rows = pd.read_csv(sheet)  # which drops the ids' leading zeros
    rows["label"] = [*TRUTH.iloc[rows["input"][:5]].str.title(), None]
    rows.to_csv(sheet, sep=";", index=False, encoding="utf-8-sig")
    assert command("ask", run.path, "--out", sheet) == 2
    assert command("teach", run.path, sheet, "--out", tmp_path / "better") == 0
    assert lab.load_run(tmp_path / "better").config.taught == {row: TRUTH.iloc[row] for row in rows["input"][:5]}


def test_mistakes_are_named_and_leave_no_run():
    run = train()
    mistakes = {
        "'ash' of '0003' is not a class": {"0003": "ash"},
        "is called 'x'": {"x": "oak"},
        "two different labels": {"0003": "oak", "3": "elm"},
        "no labels to teach": None,
    }
    for message, labels in mistakes.items():
        with pytest.raises(lab.LabError, match=message):
            run.teach(labels)
    assert len(lab.list_runs()) == 1
