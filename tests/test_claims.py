"""The paper's figures: each test of a claim can pass and can fail, and a figure comes with its numbers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import plotly.io
import pytest
from helpers import BRIEF

import lab
from lab.analysis.outputs import sample_table
from lab.errors import ConfigError
from lab.metrics import disagreement
from lab.paper import gallery, verdicts
from lab.paper.claims import PLANS
from lab.paper.figures import result_of


def simulated(rates):
    """Figure 9's table for twenty masks that each err at random, at these rates in turn."""
    random = np.random.default_rng(0)
    found = pd.DataFrame([disagreement(random.random((20, 500)) < rate) for rate in rates])
    return pd.DataFrame({"expectation": found["mean"], "supremum": found["sup"], "gap": found["sup"] - found["mean"]})


def test_figure_9_can_pass_and_can_fail():
    falling = simulated(np.linspace(0.2, 0.01, 8))
    assert verdicts.supremum_held(falling) is True
    assert verdicts.supremum_held(falling[::-1]) is False
    stubborn = falling.assign(supremum=0.5, gap=0.5 - falling["expectation"])  # one pair goes on disagreeing
    assert verdicts.supremum_held(stubborn) is False
    assert verdicts.supremum_held(simulated([0, 0])) is None


@pytest.mark.parametrize(
    ("gains", "held"),
    [([0.01, 0.011, 0.012], True), ([-0.01, -0.011, -0.012], False), ([0.02, -0.01, 0.01], None), ([0.02], None)],
)
def test_figure_8_needs_a_gain_beyond_the_noise_of_seeds(gains, held):
    runs = [
        SimpleNamespace(
            config=SimpleNamespace(options={"passes": passes}, seed=seed),
            summary={"target_accuracy": 0.8 + 0.05 * seed + gain * (passes == 30)},
        )
        for seed, gain in enumerate(gains)
        for passes in (3, 30)
    ]
    drawn = verdicts.passes(runs)
    assert drawn.held == held and len(drawn.numbers) == len(runs)


@pytest.mark.parametrize(("shifts", "held"), [((5, 0), True), ((5, 5), False), ((0, 0), None)])
def test_figure_5_needs_domains_that_were_apart_and_came_together(shifts, held, monkeypatch):
    random, arrays = np.random.default_rng(0), {}
    for stage, shift in zip(("before", "after"), shifts, strict=True):
        arrays |= {
            f"{stage}_{name}_features": random.normal(n * shift, 1, (900, 4))
            for n, name in enumerate(("source", "target"))
        }
    monkeypatch.setattr(verdicts, "outputs", lambda run: arrays)
    monkeypatch.setattr(verdicts, "cluster_quality", lambda run: {"before": 0.2, "after": 0.4})
    monkeypatch.setattr(verdicts, "embedding_table", lambda run: pd.DataFrame({"x": [0.0]}))
    monkeypatch.setattr(lab.figures, "embedding_grid", lambda run: None, raising=False)
    assert verdicts.features([None]).held == held


def test_figure_7_gives_no_credit_for_accuracy_alone(image_run, monkeypatch):
    samples = sample_table(image_run)
    samples = samples.assign(prediction_after=samples["label"], prediction_before=samples["label"][::2])
    monkeypatch.setattr(verdicts, "sample_table", lambda run, domain="target": samples)
    drops = pd.DataFrame({"row": range(32), "before": [0.5, 0] * 16, "after": 0.5})  # the wrong ones had none to lose
    monkeypatch.setattr(verdicts, "focus", lambda run: drops)
    assert verdicts.activations([image_run]).held is None
    drops["after"] += np.linspace(0.1, 0.2, 32)
    drawn = verdicts.activations([image_run])
    assert drawn.held and set(drawn.numbers["part"]) == {"test", "maps"}


def test_a_figure_reports_progress_holds_all_its_numbers_and_is_kept():
    heard = []
    result = lab.paper_figure(1, progress=False, listener=lambda share, doing: heard.append(share), **BRIEF)
    assert heard == sorted(heard) and len(set(heard)) > 2
    assert result.numbers["part"].value_counts().to_dict() == {"grid": 4096, "source": 500, "target": 500, "test": 2}
    gallery.keep_figure(result)
    gallery.keep_figure(result)
    (kept,) = gallery.made_figures()
    assert kept.record["verdict"] == result.verdict and len(plotly.io.read_json(kept.plot).data) == len(
        result.figure.data
    )


def test_shareable_samples_leave_out_images_that_may_not_be_published():
    result = result_of(2, ["synsigns-to-gtsrb", "printed-to-handwritten"], [], {}, False, shareable=True)
    assert set(result.numbers["domain"]) == {"printed", "handwritten"} and "Alpaydin" in result.caption
    with pytest.raises(ConfigError, match="may not be published"):
        lab.paper_figure(2, "synsigns-to-gtsrb", shareable=True)
    with pytest.raises(ConfigError, match="may not be published"):  # before any training
        lab.paper_figure(7, "office31-amazon-to-webcam", shareable=True)


def test_all_nine_figures_ship_with_their_numbers_and_the_present_claims():
    shipped = gallery.shipped_figures()
    assert {kept.record["number"]: kept.record["claim"] for kept in shipped} == {n: p.claim for n, p in PLANS.items()}
    assert all(kept.picture and kept.plot and kept.numbers.stat().st_size for kept in shipped)
