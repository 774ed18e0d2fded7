"""Decision boundaries on two-dimensional data (Figures 1 and 3)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lab.analysis.cache import analysis
from lab.config import Preprocessing
from lab.data.images import decode
from lab.data.problem import Problem
from lab.errors import DataError, DivergedError
from lab.runs.run import Run
from lab.store.files import Arrays

if TYPE_CHECKING:
    import pandas as pd

    from lab.models.model import Model

GRID = 64
MASKS = 20  # as in Figure 3c
ASPECT = np.array([1.35, 1])


def scene(problem: Problem, grid: int = GRID, notch: float = 0.0) -> Arrays:
    """Both domains' test points, and the axes of a ``grid`` by ``grid`` lattice around all points.

    With a ``notch``, the axes are centred on the origin and grow by that much at a time, so a small change of the
    data does not move them.
    """
    source, target = problem.source, problem.target
    points = np.concatenate([source.train.x, source.test.x, target.train.x, target.test.x])
    low, high = points.min(axis=0), points.max(axis=0)
    centre, reach = (low + high) / 2, max((high - low) / ASPECT) * 0.55 or 1
    if notch:
        centre, reach = np.zeros(2), notch * np.ceil((np.abs(points) / ASPECT).max() / notch + 0.1)
    xs, ys = (centre[:, None] + np.outer(ASPECT, np.linspace(-reach, reach, grid))).astype(np.float32)
    assert source.test.y is not None
    return {
        "xs": xs,
        "ys": ys,
        "classes": np.array(source.classes),
        "source": source.test.x[:2000],
        "source_labels": source.test.y[:2000],
        "target": target.test.x[:2000],
        "measure": np.array("H-score" if problem.private and target.test.y is not None else "accuracy"),
    }


def snapshot(
    model: "Model", problem: Problem, preprocessing: Preprocessing, axes: Arrays, seed: int, masks: int = MASKS
) -> Arrays:
    """The model and ``masks`` dropout classifiers over the grid, and its answers on the target.

    All come from the statistics now in place. A score is NaN if the target has no labels.
    """
    import torch

    from lab.metrics import universal_scores
    from lab.models.model import uncertainty
    from lab.training.evaluation import infer

    device, shape = next(model.parameters()).device, (len(axes["ys"]), len(axes["xs"]))
    points = np.stack(np.meshgrid(axes["xs"], axes["ys"]), axis=-1).reshape(-1, 2)
    test = problem.target.test
    grid, target = (torch.from_numpy(decode(x, preprocessing)).to(device) for x in (points, test.x))
    on_grid, on_target = infer(model, [grid]), infer(model, [target], features=True)
    with torch.no_grad():
        samples = model.sample(grid, masks, seed).cpu()
    if not np.isfinite(on_grid.scores).all():
        raise DivergedError("Training diverged with these settings. Lower the loss weight.")
    score = np.nan if test.y is None else np.mean(on_target.predictions == test.y)
    if axes["measure"] == "H-score" and test.y is not None:
        score = universal_scores(test.y, on_target.predictions, None, model.classes)["h_score"]
    return {
        "scores": on_grid.scores.T.reshape(-1, *shape),
        "uncertainty": uncertainty(samples).numpy().reshape(shape),
        "margin": (on_grid.knownness - on_grid.threshold if model.rule else on_grid.knownness + 1).reshape(shape),
        "hypotheses": samples.mT.unflatten(2, shape).numpy(),
        "predictions": on_target.predictions[:2000],
        "features": on_target.features[:2000],
        "score": np.array(score),
    }


def stacked(frames: Sequence[Arrays]) -> Arrays:
    """Snapshots as arrays named ``frames_*``, with one entry for each."""
    return {f"frames_{name}": np.stack([frame[name] for frame in frames]) for name in frames[0]}


def is_planar(run: Run) -> bool:
    """Whether a run's inputs are points in the plane."""
    return run.preprocessing.features == 2


@analysis
def boundaries(run: Run) -> Arrays:
    """A two-dimensional run's model before adaptation (``before_*``) and after it (``frames_*``, one frame)."""
    if not is_planar(run):
        raise DataError(f"Boundaries can be drawn for two-dimensional data only, which '{run.name}' does not have.")
    axes, seed = scene(run.problem), run.config.seed
    models = run.model("before"), run.model("after")
    before, after = (snapshot(model, run.problem, run.preprocessing, axes, seed) for model in models)
    return axes | {f"before_{name}": value for name, value in before.items()} | stacked([after])


def grid_table(animation: Arrays) -> "pd.DataFrame":
    """One row a grid point: its class and its uncertainty before adaptation, and at the last frame."""
    import pandas as pd

    columns = dict(zip("xy", np.meshgrid(animation["xs"], animation["ys"]), strict=True))
    for stage, (scores, spread) in {
        "before": (animation["before_scores"], animation["before_uncertainty"]),
        "after": (animation["frames_scores"][-1], animation["frames_uncertainty"][-1]),
    }.items():
        columns |= {f"class_{stage}": animation["classes"][scores.argmax(axis=0)], f"uncertainty_{stage}": spread}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})
