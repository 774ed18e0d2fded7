"""The default method: it keeps the gains, does no harm, says why, and learns from a few labels."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, shape_arrays
from sklearn.covariance import ledoit_wolf
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

import lab
from lab.methods.auto.candidates import Trial
from lab.methods.auto.discriminant import Pair, covariance
from lab.methods.auto.evidence import shift_of
from lab.methods.auto.plain import Plain
from lab.methods.auto.vote import vote
from lab.store.paths import data_root

sys.path.append(str(ROOT / "benchmarks"))
from generated import Cell, cells, generate
from harm import MOST_HARM, measure

GAS = data_root() / "field" / "gas_drift"
QUICK = {"pretrain_steps": 80, "adapt_steps": 120, "evaluations": 1, "progress": False, "device": "cpu"}
IMAGES = {"network": "conv28", "augment": "none", "batch_size": 16, "precision": "float32"}


def blobs(counts, gap, seed, shift=0.0, width=6):
    """Two Gaussian classes, ``gap`` apart in every column."""
    y = np.repeat([0, 1], counts)
    return (np.random.default_rng(seed).normal(size=(len(y), width)) + gap * y[:, None] + shift).astype("f"), y


def decide(source, target):
    """The decision from plain scikit-learn's answers, with no network, and the gain in points."""
    (x, y), (x_target, y_target), classes = source, target, source[1].max() + 1
    x, x_target = ((values - x.mean(axis=0)) / (x.std(axis=0) + 1e-6) for values in (x, x_target))
    plain = Plain(x, y, classes, seed=0)
    torch.manual_seed(0)
    decision = vote(Trial(Pair(x, y, x_target, classes), before := plain(x_target), lambda: plain, False, 0))
    after = before if decision.scores is None else decision.scores
    return decision, 100 * (np.mean(after.argmax(axis=1) == y_target) - np.mean(before.argmax(axis=1) == y_target))


def test_the_sweep_crosses_shift_shares_overlap_and_size():
    for kind in ("tables", "photos", "small-images"):
        assert len({(cell.shift, cell.shares, cell.overlap, cell.size) for cell in cells(kind)}) == 3 * 5 * 2 * 2


@pytest.mark.parametrize(
    ("cell", "least_gain"),
    [
        (Cell("tables", "none", "one", "overlapping", 600, 2), 0),
        (Cell("tables", "mild", "rare", "separate", 600, 12), -MOST_HARM),
        (Cell("tables", "severe", "sixth", "separate", 100, 12), -MOST_HARM),
        (Cell("tables", "severe", "equal", "separate", 600, 12), 10),
    ],
    ids=str,
)
def test_a_slice_of_the_sweep(cell, least_gain):
    row = measure(cell, pretrain_steps=100, adapt_steps=150)
    assert row["after"] >= row["before"] + least_gain
    assert row["after_balanced"] >= row["before_balanced"] + least_gain


def test_the_vote_does_no_harm_whatever_the_mix_of_classes():
    skewed = [cell for cell in cells("tables") if cell.size == 600 and cell.shares in ("rare", "sixth", "one")]
    gains = [decide(*generate(cell))[1] for cell in skewed if cell.shift != "mild"]
    assert min(gains) >= -MOST_HARM and np.mean(gains) > 2


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        (blobs([950, 50], 2, 0), blobs([950, 50], 2, 1), "look as they did"),
        (blobs([300, 300], 0, 0), blobs([300, 300], 0, 1), "look as they did"),
        (blobs([300, 300], 0.6, 0), blobs([50, 250], 0.6, 1, [1, -1, 1, -1, 0, 0]), "classes overlap"),
        (blobs([300, 300], 2, 0), blobs([3, 3], 2, 1, 1), "only 6 samples"),
        (blobs([20, 20], 0, 0, width=700), blobs([20, 20], 0, 1, 0.5, width=700), "classes overlap"),
        ((np.ones((40, 3), "f"), np.arange(40) % 2), (np.ones((40, 3), "f"), np.arange(40) % 2), "look as they did"),
    ],
    ids=["rare class", "noise", "overlap", "tiny target", "wide noise", "constant"],
)
def test_it_says_why_it_does_not_adapt(source, target, reason):
    findings = (decision := decide(source, target)[0]).findings()
    assert decision.scores is None and reason in findings["explanation"][0]
    assert [candidate["weight"] for candidate in findings["candidates"]] == [1, 0, 0, 0, 0]


def test_a_rare_class_is_followed_through_a_drift():
    decision, gain = decide(blobs([950, 50], 2, 0), blobs([990, 10], 2, 1, 0.9))
    assert gain > 8 and decision.scores[-10:].argmax(axis=1).all()


def test_a_target_that_lacks_a_third_of_the_classes_is_not_given_the_sources_mix():
    def domain(classes, seed, shift):
        y = np.arange(360) % classes
        return 6 * np.eye(8)[y] + np.random.default_rng(seed).normal(size=(360, 8)) + shift, y

    for classes, lacks in ((4, True), (6, False)):
        candidates = decide(domain(6, 0, 0), domain(classes, 1, 1.5))[0].findings()["candidates"]
        assert any("seems to lack some" in candidate["reason"] for candidate in candidates) == lacks


@pytest.mark.skipif(not GAS.is_dir(), reason="needs field/gas_drift under UDA_LAB_DATA")
@pytest.mark.parametrize(("first", "later", "gases"), [(1, 5, [2, 3, 4]), (6, 9, [1, 4, 5])])
def test_three_gases_under_a_severe_drift_are_not_harmed(first, later, gases):
    source, target = (pd.read_csv(GAS / f"batch{batch}.csv") for batch in (first, later))
    names = np.unique(source["label"])
    frames = source, target[target["label"].isin(names[gases])]
    domains = [(rows.drop(columns="label").to_numpy("f"), np.searchsorted(names, rows["label"])) for rows in frames]
    assert decide(*domains)[1] >= -MOST_HARM


def test_a_drift_is_seen_when_it_mimics_the_mean_and_variance_of_new_shares():
    assert shift_of(Pair(*blobs([950, 50], 2, 0), blobs([1500, 500], 2, 1, 1)[0], 2)).drifted


def test_new_shares_are_told_from_a_drift_along_the_same_line():
    source = blobs([1000, 1000], 1, 0)
    shares = shift_of(Pair(*source, blobs([1700, 300], 1, 1)[0], 2))
    assert shares.shares_changed and not shares.drifted and shares.shares[0] == pytest.approx(0.85, abs=0.05)
    assert shift_of(Pair(*source, blobs([1000, 1000], 1, 1, -0.35)[0], 2)).drifted


def test_the_covariance_is_ledoit_and_wolfs():
    x = np.random.default_rng(0).normal(size=(40, 12)) * np.arange(1, 13)
    np.testing.assert_allclose(covariance(x), ledoit_wolf(x, assume_centered=True)[0], atol=1e-5)


def test_the_unadapted_model_is_as_good_as_scikit_learn_and_is_kept_exactly():
    (x, y), (x_new, y_new) = blobs([100, 100], 0.4, 0, width=15), blobs([1000, 1000], 0.4, 1, width=15)
    run = lab.train(source=(x, y), target=(x_new, y_new), evaluations=1, progress=False, adapt_steps=10)
    models = (LogisticRegression(), ExtraTreesClassifier(random_state=0))
    plain = np.mean(sum(model.fit(x, y).predict_proba(x_new) for model in models).argmax(axis=1) == y_new)
    assert run.summary["target_accuracy_before"] > plain - 0.02
    assert run.summary["source_accuracy"] < 0.9  # the best possible on new rows is 0.78, and a memorised source gives 1
    pd.testing.assert_frame_equal(run.predict(x_new), run.predict(x_new, "before"))


def test_labels_settle_what_the_inputs_cannot_and_more_can_be_added():
    """Two classes have traded places, which no test on the inputs can see."""
    y = np.arange(400) % 4
    x, moved = (5 * np.eye(6)[places] + np.random.default_rng(0).normal(size=(400, 6)) for places in (y, y ^ (y < 2)))
    run = lab.train(source=(x, y), target=(moved, y), **QUICK)
    truth = dict(zip(run.named_target()[0].names, y, strict=True))
    first = list(run.ask(8)["input"])
    assert run.summary["target_accuracy"] < 0.55 and {truth[name] for name in first} == {0, 1, 2, 3}
    better = run.teach({name: truth[name] for name in first}, progress=False)
    assert better.summary["target_accuracy"] > 0.85 and "labels" in better.summary["findings"]["explanation"][0]
    assert len(set(better.ask(8)["input"]) - set(first)) == 8


def test_images_of_one_class_are_not_spread_over_the_others():
    x, y = shape_arrays(shifted=True, count=240)
    target = x[y == 1], y[y == 1]
    summary = lab.train(source=shape_arrays(count=96), target=target, **QUICK | IMAGES | {"adapt_steps": 20}).summary
    assert summary["target_accuracy"] > 0.95 and summary["findings"]["class_shares"][1] > 0.95
    assert "mix of classes" in summary["findings"]["candidates"][1]["reason"]


def test_self_training_that_overturns_sure_answers_is_undone(monkeypatch):
    wrong = torch.eye(4)[[0]]
    monkeypatch.setattr("lab.methods.muda_plus.MudaPlus._guess", lambda self, batch: wrong.expand(len(batch.target), 4))
    x, y = shape_arrays(count=96)
    target = (0.3 * x + np.random.default_rng(0).uniform(0, 40, x.shape)).astype(np.uint8)
    run = lab.train(source=(x, y), target=(target, y), **QUICK | IMAGES | {"adapt_steps": 60})
    assert "kept the unadapted model, because self-training overturned" in run.summary["findings"]["explanation"][0]
    pd.testing.assert_frame_equal(run.predict(target), run.predict(target, "before"))
