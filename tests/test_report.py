"""The report, calibration, and the warning about drift."""

import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import precision_score, recall_score

import lab
from lab.analysis import diagnostics, drift, spot
from lab.analysis.outputs import sample_table
from lab.errors import DriftWarning
from lab.models.reference import RIDGE, kernel_ridge

pytestmark = pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")


def blobs(counts, seed, gap=1.2, offset=0.0):
    y = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(size=(len(y), 6)) + y[:, None] * gap + offset, y


def train(source, target, method="adabn", **settings):
    short = {"pretrain_steps": 60, "adapt_steps": 0, "evaluations": 1}
    return lab.train(source=source, target=target, method=method, progress=False, **short | settings)


def test_leave_one_out_answers_equal_those_of_a_model_that_was_refitted():
    x, y = (torch.randn(20, width, generator=torch.Generator().manual_seed(width)) for width in (3, 2))
    weights = torch.linspace(0.5, 2, 20)
    z = ((x - x.mean(0)) / x.var(0, correction=0).sum().sqrt()).numpy()
    refitted = KernelRidge(alpha=RIDGE).fit(z[1:], y[1:].numpy(), weights[1:].numpy()).predict(z[:1])
    np.testing.assert_allclose(kernel_ridge(x, y, x[:0], weights)[0][1, :1], refitted, atol=1e-3)


def test_harm_to_a_target_of_one_class_is_called_harm():
    run = train(blobs([300, 300], 1), blobs([300, 0], 10))
    report = lab.report(run)
    assert run.summary["target_accuracy"] < run.summary["target_accuracy_before"] - 0.2
    assert report.claim == "harmed" and report.verdict.startswith("No")
    assert report.accuracy_range[0] < run.summary["target_accuracy"] < report.accuracy_range[1]
    assert lab.analysis.trust.class_shares(run)["estimated"][0] > 0.95
    assert report.estimates["before"] - report.estimates["after"] <= report.changed


def test_undoing_an_offset_between_separate_classes_is_called_help():
    random, y = np.random.default_rng(0), np.arange(480) % 4
    source, target = (random.normal(6 * np.eye(6)[y] + shift) for shift in (0, [3, -3, 3, -3, 0, 0]))
    run = train((source, y), (target, y))
    assert run.summary["target_accuracy"] > run.summary["target_accuracy_before"] + 0.15
    assert lab.report(run).claim == "helped" and not lab.report(run).estimates


def test_the_range_is_narrow_with_a_rare_class_and_no_shift():
    run = train(blobs([950, 50], 0), blobs([950, 50], 9))
    (low, high), truth = lab.report(run).accuracy_range, run.summary["target_accuracy"]
    assert low < truth <= high < low + 0.1 and lab.report(run).claim == "unsure"


def test_a_network_that_has_learnt_noise_by_heart_is_not_believed():
    random = np.random.default_rng(0)
    source, target = ((random.normal(size=(rows, 40)), random.integers(0, 2, rows)) for rows in (200, 1000))
    run = train(source, target, pretrain_steps=120)
    low, high = lab.report(run).accuracy_range
    assert run.summary["source_accuracy"] > 0.9 and low < 0.5 < high < 0.7
    assert run.predict(target[0])["confidence"].mean() < 0.6


def test_confidence_is_near_the_accuracy_where_classes_overlap():
    target = blobs([600, 600], 1, gap=0.55)
    run = train(blobs([100, 100], 0, gap=0.55), target, "muda-plus", pretrain_steps=150, adapt_steps=50)
    answers = run.predict(target[0])
    assert answers["confidence"].mean() == pytest.approx(run.summary["target_accuracy"], abs=0.06)
    with torch.no_grad():
        logits = run.model()(next(run.pipeline.loader(run.problem.target.train).clean()))
    assert logits.softmax(dim=1).amax(dim=1).mean() > run.summary["target_accuracy"] + 0.12
    assert answers["prediction"][: len(logits)].tolist() == logits.argmax(dim=1).tolist()


def test_the_judgement_ignores_the_targets_labels():
    source, (x, y) = blobs([100, 100], 0), blobs([150, 50], 1)
    assert lab.report(train(source, (x, y))) == lab.report(train(source, x))


def test_a_far_or_tiny_target_gets_no_range():
    source = blobs([100, 100], 0)
    for target in (blobs([100, 100], 1, offset=5), blobs([5, 5], 1)):
        report = lab.report(train(source, target))
        assert report.accuracy_range is None and "cannot be told" in report.findings["Accuracy on the target"]


def test_the_report_notices_a_collapse():
    class Collapse(lab.Method):
        name = "collapse"

        def losses(self, batch):
            return {"loss": -self.model(batch.target).log_softmax(dim=1)[:, 0].mean()}

    report = lab.report(lab.train("moons", method=Collapse, progress=False))
    assert report.claim != "helped" and "same class" in report.findings["Signs of collapse"]


def test_rejecting_most_of_a_target_is_a_warning_sign():
    report = lab.report(train(blobs([50, 50], 0), blobs([50, 50], 1), universal=True, entropy_threshold=0))
    assert 'Most of the target, 100%, is answered "unknown".' in report.warning_signs
    assert (report.claim, report.accuracy_range) == ("unsure", None)


def test_columns_are_ranked_by_drift_and_shown_in_their_own_units():
    def table(seed, moved):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {"steady": random.normal(size=400), "<b>mass</b>": random.normal(1500 + 200 * moved, 50, 400)}
        )
        frame["site"] = random.choice(["north", "south"], 400, p=[0.5 + 0.4 * moved, 0.5 - 0.4 * moved])
        frame["age"] = np.where(random.random(400) < 0.1 + 0.2 * moved, np.nan, random.integers(1, 4, 400) / 2)
        return frame.assign(label=np.where(frame["steady"] > 0, "up", "down"))

    run = train(table(0, 0), table(1, 1), pretrain_steps=5)
    columns = dict(list(drift.column_drift(run).groupby("column", sort=False)))
    assert list(columns) == ["<b>mass</b>", "site", "age", "steady"]
    assert 1350 < float(columns["<b>mass</b>"]["value"].iloc[0]) < 1450
    assert columns["age"]["value"].tolist() == ["0.5", "1", "1.5", "(empty)"]
    assert columns["site"]["target"].tolist() == pytest.approx([0.9, 0.1], abs=0.04)
    assert "<b>mass" not in lab.figures.report_page(run)


def test_gaps_that_only_the_target_has_are_shown_as_gaps():
    source = pd.DataFrame({"dose": [0.5, 1.5, 4.5] * 20, "mass": np.arange(60) % 7 / 3, "label": ["a", "b"] * 30})
    run = train(source, source.assign(dose=source["dose"].mask(source.index < 30)), pretrain_steps=5)
    rows = drift.column_drift(run).query("column == 'dose'")
    assert rows["value"].tolist() == ["0.5", "1.5", "4.5", "(empty)"] and rows["target"].iloc[-1] == 0.5


def test_the_least_source_like_images_are_the_odd_ones():
    random = np.random.default_rng(0)
    x, y = random.integers(0, 60, (2, 60, 16, 16, 1), dtype=np.uint8), np.arange(60) % 2
    x[:, y == 1, 4:12, 4:12] += 150
    x[1, :16, :, ::3] = 255
    run = train((x[0], y), x[1], pretrain_steps=20, batch_size=16)
    names, found = sample_table(run)["input"].astype(int), drift.extremes(run)
    assert names[found["least_rows"]].max() < 16 <= names[found["most_rows"]].min()


def test_precision_and_recall_agree_with_scikit_learn(image_run):
    samples, table = sample_table(image_run), diagnostics.precision_and_recall(image_run)
    for name, score in {"precision": precision_score, "recall": recall_score}.items():
        expected = score(samples["label"], samples["prediction_before"], average=None, zero_division=np.nan)
        np.testing.assert_allclose(table[f"{name} before"], expected)


def test_predict_warns_only_of_data_well_beyond_the_target():
    run = train(blobs([200, 200], 0), blobs([200, 200], 1, offset=1))
    with warnings.catch_warnings(action="error", category=DriftWarning):
        for counts in ([200, 200], [0, 300], [3, 3]):
            run.predict(blobs(counts, 2, offset=1)[0])
    for offset in (6, [1, 1, 1, 1, 1, 8]):
        with pytest.warns(DriftWarning, match="unlike the target"):
            run.predict(blobs([50, 50], 2, offset=np.array(offset))[0])


def test_a_spot_check_is_kept_and_gives_an_interval(image_run, tmp_path):
    run = lab.load_run(shutil.copytree(image_run.path, tmp_path / "run"))
    samples = sample_table(run).head(30)
    wrong = next(name for name in run.classes if name != samples["prediction_after"][0])
    run.label(samples["prediction_after"].to_dict() | {0: wrong})
    after = spot.spot_check(lab.load_run(run.path)).iloc[-1]
    assert after[["accuracy", "low", "high"]].tolist() == pytest.approx([29 / 30, 0.8333, 0.9941], abs=1e-4)
    report = lab.report(run)
    assert report.verdict.startswith("Your spot check measured 97%") and "On your 30 labels" in report.lines()[1]
    assert report.accuracy_range == (after["low"], after["high"])


def test_a_clear_spot_check_decides_the_verdict_and_its_samples_are_not_shown_as_changes():
    class Contrary(lab.Method):
        name = "contrary"

        def losses(self, batch):
            return {"loss": self.classification(replace(batch, labels=1 - batch.labels))}

    run = lab.train("moons", method=Contrary, progress=False)
    run.label(sample_table(run)["label"][spot.spot_rows(run)].to_dict())
    assert lab.report(run).claim == "harmed" and "No, it did harm" in lab.report(run).verdict
    assert lab.analysis.diagnostics.reported_changes(run).index.min() == len(spot.spot_rows(run))
