"""``lab.AdaptiveClassifier``."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import BRIEF, sensor_table
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lab
from lab.data.toys import Toy

SHORT = {"pretrain_steps": 40, "network": "bottleneck", "lr": 1e-2, "batch_size": 32}


@parametrize_with_checks([lab.AdaptiveClassifier(settings=SHORT, device="cpu")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_trains_as_a_run_does_and_writes_no_file(tmp_path):
    problem = Toy().problem(0)
    x, y, target = problem.source.train.x, problem.source.train.y, problem.target.train.x
    model = lab.AdaptiveClassifier("muda", settings=BRIEF, device="cpu").fit(x, y, X_target=target)
    assert not list(tmp_path.iterdir())
    run = lab.train(source=(x, y), target=target, method="muda", device="cpu", progress=False, **BRIEF)
    np.testing.assert_allclose(model.predict_proba(target).max(axis=1), run.predict(target)["confidence"], atol=1e-6)


@pytest.mark.parametrize("names", [[10, -2, 7], ["NA", "b", "B"], [2.0, 1.0, 30.0]])
def test_a_frame_may_have_text_and_gaps_and_labels_keep_their_type(names, tmp_path):
    source, target = (sensor_table(shifted).drop(columns="label") for shifted in (False, True))
    y = pd.Series(np.repeat(names, 30))
    model = lab.AdaptiveClassifier(settings=SHORT | {"adapt_steps": 20}).fit(source, y, X_target=target)
    assert model.predict(target).dtype == y.to_numpy().dtype and model.score(target, y) > 0.85
    assert not list(tmp_path.iterdir())


def test_a_pipeline_transforms_the_target_too():
    problem = Toy().problem(0)
    x, y, target = 1000 * problem.source.train.x, problem.source.train.y, 1000 * problem.target.train.x
    model, scaler = lab.AdaptiveClassifier("muda", settings=BRIEF), StandardScaler().fit(x)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("adapt", sklearn.clone(model))]
        piped = Pipeline(steps, transform_input=["X_target"]).fit(x, y, X_target=target).predict_proba(target)
    by_hand = model.fit(scaler.transform(x), y, X_target=scaler.transform(target))
    np.testing.assert_allclose(piped, by_hand.predict_proba(scaler.transform(target)), atol=1e-4)


@pytest.mark.parametrize("method", ["uan", "target-only"])
def test_other_methods_are_refused(method):
    with pytest.raises(lab.LabError, match="not a closed-set method"):
        lab.AdaptiveClassifier(method).fit(np.eye(4), [0, 1, 0, 1])


def test_a_frame_of_only_numbers_has_roles_too():
    draw = np.random.default_rng(0)
    source = pd.DataFrame({"a": draw.normal(size=90), "time": 1.7e9 + np.arange(90), "shop": draw.integers(0, 3, 90)})
    model = lab.AdaptiveClassifier("muda", settings=BRIEF | {"roles": {"shop": "category"}})
    with pytest.warns(lab.errors.DataWarning, match="a date or a time.*: time"):
        model.fit(source, source["a"] > 0, X_target=source.assign(time=source["time"] + 1e7))
    assert {c.name: len(c.levels) for c in model.pipeline_.preprocessing.columns} == {"a": 0, "shop": 3}
    assert (model.predict(source.to_numpy()) == model.predict(source)).all()
