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
ASPECT = np.array([1.35, 1])


def scene(problem: Problem) -> Arrays:
    """Both domains' test points, and the axes of a grid around all points."""
    source, target = problem.source, problem.target
    points = np.concatenate([source.train.x, source.test.x, target.train.x, target.test.x])
    low, high = points.min(axis=0), points.max(axis=0)
    reach = max((high - low) / ASPECT) * 0.55 or 1
    xs, ys = ((low + high)[:, None] / 2 + np.outer(ASPECT, np.linspace(-reach, reach, GRID))).astype(np.float32)
    assert source.test.y is not None
    return {
        "xs": xs,
        "ys": ys,
        "classes": np.array(source.classes),
        "source": source.test.x[:2000],
        "source_labels": source.test.y[:2000],
        "target": target.test.x[:2000],
    }


def snapshot(
    model: "Model", problem: Problem, preprocessing: Preprocessing, axes: Arrays, seed: int, masks: bool = True
) -> Arrays:
    """The model over the grid, and its scores on the target. Both come from the statistics now in place."""
    import torch

    from lab.metrics import universal_scores
    from lab.models.model import uncertainty
    from lab.training.evaluation import HYPOTHESES, infer

    device = next(model.parameters()).device
    points = np.stack(np.meshgrid(axes["xs"], axes["ys"]), axis=-1).reshape(-1, 2)
    grid = torch.from_numpy(decode(points, preprocessing)).to(device)
    on_grid = infer(model, [grid])
    with torch.no_grad():
        samples = model.sample(grid, HYPOTHESES, seed).cpu()
    test = problem.target.test
    on_target = infer(model, [torch.from_numpy(decode(test.x, preprocessing)).to(device)])
    if not np.isfinite(on_grid.scores).all():
        raise DivergedError("Training diverged with these settings. Lower the loss weight.")
    score = np.nan if test.y is None else np.mean(on_target.predictions == test.y)
    if model.rule and test.y is not None:
        score = universal_scores(test.y, on_target.predictions, on_target.knownness, model.classes)["h_score"]
    values = {
        "scores": on_grid.scores.T.reshape(-1, GRID, GRID),
        "uncertainty": uncertainty(samples).numpy().reshape(GRID, GRID),
        "margin": (on_grid.knownness - on_grid.threshold if model.rule else on_grid.knownness + 1).reshape(GRID, GRID),
        "score": np.array(score),
    }
    if masks:
        values["hypotheses"] = samples.mT.unflatten(2, (GRID, GRID)).numpy()
    return values


def animation_of(
    axes: Arrays, before: Arrays, frames: Sequence[Arrays], steps: Sequence[int], universal: bool
) -> Arrays:
    """Snapshots as one set of arrays: ``before_*``, and ``frames_*`` with one entry for each of ``steps``."""
    arrays = axes | {f"before_{name}": value for name, value in before.items()}
    arrays |= {f"frames_{name}": np.stack([frame[name] for frame in frames]) for name in frames[0]}
    return arrays | {"steps": np.array(steps), "measure": np.array("H-score" if universal else "accuracy")}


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
    before, after = (snapshot(model, run.problem, run.preprocessing, axes, seed, masks=True) for model in models)
    return animation_of(axes, before, [after], [run.config.adapt_steps or 0], run.config.universal)


def score_table(animation: Arrays) -> "pd.DataFrame":
    """The score on the target at each frame, beside the source-only model's."""
    import pandas as pd

    return pd.DataFrame(
        {
            "step": animation["steps"],
            "adapted": animation["frames_score"],
            "source_only": float(animation["before_score"]),
        }
    )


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
