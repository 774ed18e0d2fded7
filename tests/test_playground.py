"""The playground's experiments, and what its presets say about them.

Each bound on a preset held for seeds 0 to 3 when it was set, so rounding does not decide it.
"""

import json

import numpy as np
import pytest
from helpers import moons

from lab import figures
from lab.analysis.cache import listening
from lab.analysis.playground import Play, _animation, outcome, score_table
from lab.dashboard import play_controls
from lab.dashboard.presets import PRESETS
from lab.data.toys import Toy

SHORT = {"pretrain_steps": 10, "adapt_steps": 10, "lr": 3e-3}
NEW_CLASSES = Toy(shape="blobs", new_clusters=1)


def short(toy=None, method="muda", **settings):
    return Play(toy or Toy(), method, settings=tuple((SHORT | settings).items())).animation()


def race(name, seed=0):
    values = play_controls.DEFAULTS | PRESETS[name].settings
    toy = Toy(**{key: value for key, value in values.items() if key in Toy.model_fields})
    return [Play(toy, values[lane], seed).animation() for lane in play_controls.LANES]


def uncertainty_at(animation, points, frame):
    columns, rows = (np.abs(animation[axis] - points[:, [n]]).argmin(axis=1) for n, axis in enumerate(("xs", "ys")))
    return animation["frames_uncertainty"][frame][rows, columns]


def own_loss(animation):
    return score_table(animation)["loss_uncertainty"].to_numpy()


def turned_moons(left, right):
    assert right["frames_score"][-1] > 0.98 > 0.97 > left["frames_score"][-1]
    wrong = left["frames_predictions"][-1] != left["target_labels"]
    doubt = uncertainty_at(left, left["target"], -1)
    assert doubt[wrong].mean() > 2 * doubt[~wrong].mean()


def turned_blobs(left, right):
    assert 0.55 < right["frames_score"][0] < 0.8 and right["frames_score"][-1] > 0.97
    assert 0.005 < own_loss(right)[-1] < 0.8 * own_loss(right)[1]


def turned_too_far(left, right):
    assert right["frames_score"][-1] < 0.05 and own_loss(right)[-1] < 0.9 * own_loss(right)[1]
    assert np.mean(right["frames_predictions"][-1] == (right["target_labels"] + 1) % 3) > 0.95


def lopsided_target(left, right):
    assert min(left["frames_score"][-1], right["frames_score"][0]) > 0.97
    assert max(right["frames_score"][[1, -1]]) < 0.88


def new_classes(left, right):
    assert left["measure"] == "H-score" and left["frames_score"][-1] < 0.2 and right["frames_score"][-1] > 0.9
    assert np.mean(left["frames_predictions"][-1][left["target_labels"] == 3] < 3) > 0.8


CLAIMS = {claim.__name__: claim for claim in (turned_moons, turned_blobs, turned_too_far, lopsided_target, new_classes)}


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_turns_out_as_its_text_says(name):
    CLAIMS[name.lower().replace(" ", "_")](*race(name))


def test_the_playground_begins_and_ends_where_a_run_does():
    summary, scores = moons(method="muda", **SHORT).summary, short()["frames_score"]
    assert (scores[0], scores[-1]) == (summary["target_accuracy_before"], summary["target_accuracy"])
    assert scores[0] != scores[-1] < 0.95 and short(method="source-only")["frames_score"][0] == scores[0]


def test_added_points_train_but_never_score_and_need_a_class_of_the_shape():
    toy = Toy(points=((1, 1, 0), (0, 1, -1), (0, -1, -1), (1, 0, 2)))
    problem = toy.problem(0)
    assert (len(problem.source.train), len(problem.target.train), len(problem.target.test)) == (508, 516, 500)
    assert len(Play(toy).scene()["added"]) == 3


def test_an_animation_does_not_depend_on_those_before_it_nor_on_one_that_was_cut_short():
    def interrupt(share, doing):
        raise InterruptedError

    first = short(Toy(rotation=45))
    _animation.cache_clear()
    with listening(interrupt), pytest.raises(InterruptedError):
        short(Toy(rotation=45))
    other, again = short(Toy(rotation=45), dropout_c=0.2), short(Toy(rotation=45))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["frames_scores"][0], other["frames_scores"][0])


def test_the_figure_marks_wrong_points_and_its_curves_grow():
    lanes = race("Turned too far")
    figure = figures.playground(*lanes, clickable=True)
    type(figure)(json.loads(figure.to_json()))  # every property is one that Plotly knows
    crosses = [trace for trace in figure.data if trace.marker.symbol == "x-thin" and trace.xaxis == "x2"]
    wrong = lanes[1]["frames_predictions"][-1] != lanes[1]["target_labels"]
    assert np.array_equal(crosses[0].x, lanes[1]["target"][::3][wrong[::3], 0])
    place = max(number for number, trace in enumerate(figure.data) if trace.xaxis == "x3")
    for count, frame in enumerate(figure.frames, start=1):
        assert np.array_equal(frame.data[place].y, lanes[1]["frames_score"][:count])
    assert score_table(*lanes)["loss_uncertainty"].count() == len(figure.frames) - 1


def test_without_dropout_nothing_is_painted_as_uncertain():
    (heat,) = figures.playground(short(dropout_f=0, dropout_c=0), uncertainty=True).select_traces({"type": "heatmap"})
    assert np.max(heat.z) / heat.zmax < 1e-4


def test_a_score_that_unknowns_ruin_is_explained():
    never, always = (short(NEW_CLASSES, entropy_threshold=threshold) for threshold in (1, 0))
    assert "for 0% of the new points, so its H-score is low" in outcome(never, never)
    assert "for 100% of the points of known classes" in outcome(always, always)


def test_a_method_that_stands_still_says_why():
    unshifted = Play(Toy(rotation=0), "auto").animation()
    assert "auto reports: It kept the unadapted model" in outcome(unshifted, unshifted)
