"""Analyses, figures, tables and the report."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import BRIEF, moons, write_shapes

import lab
from lab import figures
from lab.analysis import curves, diagnostics, universal
from lab.analysis.boundaries import boundaries
from lab.analysis.embeddings import embedding, project
from lab.analysis.summary import comparison
from lab.errors import DataError

FOR_ANY_RUN = ["learning_curve", "disagreement", "confusion", "class_accuracy", "calibration", "class_shares"]
FOR_IMAGES = ["gradcam", "most_uncertain", "changes"]
SHORT = {"pretrain_steps": 10, "adapt_steps": 10, "lr": 3e-3}


@pytest.fixture
def unfinished_moons():
    """Its scores are far from 100%, so that two different models do not share them."""
    return moons(**SHORT)


@pytest.mark.parametrize(
    ("name", "views"),
    [
        ("moons_run", ["boundaries", "idea", *FOR_ANY_RUN]),
        ("image_run", [*FOR_ANY_RUN, *FOR_IMAGES]),
        ("universal_run", [*FOR_ANY_RUN, *FOR_IMAGES, "sample_groups", "threshold_curve", "rejected"]),
    ],
)
def test_every_view_draws(name, views, request):
    run = request.getfixturevalue(name)
    drawn = [getattr(figures, view)(run) for view in views]
    drawn += [figures.embedding(run, "pca", colour) for colour in ("domain", "class", "uncertainty", "error")]
    for figure in drawn:
        assert figure.data or figure.layout.images or "no such samples" in figure.to_json()
        type(figure)(json.loads(figure.to_json()))  # every property is one that Plotly knows


def test_the_views_agree_with_the_summary(unfinished_moons, image_run, universal_run):
    animation, summary = boundaries(unfinished_moons), unfinished_moons.summary
    assert animation["before_score"] == summary["target_accuracy_before"] < 0.95
    assert animation["frames_score"][0] == summary["target_accuracy"] < 0.95
    counts, outcomes = diagnostics.confusion(image_run).to_numpy(), diagnostics.changes(image_run)["outcome"]
    assert counts.trace() / counts.sum() == image_run.summary["target_accuracy"]
    gain = image_run.summary["target_accuracy"] - image_run.summary["target_accuracy_before"]
    assert (outcomes == "fixed").sum() - (outcomes == "broke").sum() == round(gain * 64)
    own = universal.scores_at(universal_run, universal.threshold_range(universal_run))
    assert own["h_score"].tolist() == [0, universal_run.summary["h_score"], 0]
    assert set(universal.group_table(universal_run)["group"]) == set(universal.GROUPS)


@pytest.mark.parametrize("method", ["pca", "tsne", "umap"])
def test_maps_keep_clusters_apart(method):
    threads = torch.get_num_threads()
    labels = np.arange(90) % 3
    points = project(np.random.default_rng(0).normal(8 * np.eye(40)[labels], 1), method)
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert points.shape == (90, 2) and (labels[nearest] == labels).all()
    assert torch.get_num_threads() == threads


def test_a_damaged_analysis_is_computed_again(moons_run, tmp_path):
    run = lab.load_run(shutil.copytree(moons_run.path, tmp_path / "run"))
    expected = embedding(run, "pca")["after"]
    embedding.path(run, "pca").write_bytes(b"PK damaged")
    assert embedding.cached(run, "pca") is None and np.array_equal(embedding(run, "pca")["after"], expected)


def test_a_long_curve_is_thinned_and_keeps_its_end(moons_run, tmp_path):
    run = lab.load_run(shutil.copytree(moons_run.path, tmp_path / "run"))
    run.replace_rows([{"step": step, "phase": "adapt"} for step in range(20_001)])
    table = curves.learning_curve(run)
    assert 900 < len(table) <= 1001 and table["step"].iloc[-1] == 20_000


def test_seeds_are_pooled_and_settings_are_not():
    runs = lab.sweep("moons", ["muda", "target-only"], [0, 1], passes=[3, 10], workers=1, progress=False, **BRIEF).runs
    table = comparison(runs).set_index("condition")
    assert table["seeds"].to_dict() == {"muda · passes=3": 2, "muda": 2, "target-only (oracle)": 2}
    scores = [run.summary["target_accuracy"] for run in runs if run.config.options.get("passes") == 3]
    assert table.loc["muda · passes=3", "target_accuracy_std"] == pytest.approx(np.std(scores, ddof=1))
    assert curves.mean_curves(runs).query("condition == 'muda · passes=3'")["mean"].iloc[-1] == np.mean(scores)


def test_names_stay_text_and_unlabelled_targets_are_explained(tmp_path):
    names = ("<img src=x onerror=alert(1)>", "$x$ & =1")
    source = write_shapes(tmp_path / "a", count=6, classes=names)
    run = lab.train(source=source, target=write_shapes(tmp_path / "b", True, classes=("",)), progress=False, **BRIEF)
    run.rename("<script>alert(1)</script>")
    page = figures.report_page(run)
    assert "<img src=x" not in page and "<script>alert" not in page and not re.search(r"<script[^>]* src=", page[:3000])
    assert set(figures.class_shares(run).data[0].x) == {"&lt;img src=x onerror=alert(1)&gt;", "&#36;x&#36; &amp; =1"}
    with pytest.raises(DataError, match="needs target labels"):
        figures.confusion(run)


def test_the_curve_against_commonness_keeps_settings_apart(shapes):
    request = {"labels": ["2/1/1", "3/0/1"], "lr": [1e-3, 4e-3], "workers": 1, "progress": False}
    table = universal.commonness_table(lab.sweep([shapes], ["source-only"], **request, **BRIEF).runs)
    assert table.groupby("method")["commonness"].agg(list).tolist() == [[0.5, 0.75]] * 2
    assert len(figures.commonness(table).data) == 2
