"""Decision boundaries on two-dimensional data (Figures 1 and 3), from a stored run or trained on the spot."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import lab
from lab.analysis.cache import analysis
from lab.config import Preprocessing
from lab.data.images import decode
from lab.data.problem import Problem
from lab.data.toys import Toy
from lab.errors import DataError, DivergedError
from lab.store.files import Arrays, cached_arrays, key_of
from lab.store.paths import cache_root
from lab.training.run import Run

if TYPE_CHECKING:
    import pandas as pd

    from lab.models.model import Model

GRID = 64
ASPECT = np.array([1.35, 1])
FRAMES = 10
CACHED_PLAYS = 200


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


def _snapshot(model: "Model", problem: Problem, form: Preprocessing, axes: Arrays, seed: int, masks: bool) -> Arrays:
    """The model over the grid, and its scores on the target. Both come from the statistics now in place."""
    import torch

    from lab.metrics import universal_scores
    from lab.models.model import uncertainty
    from lab.training.evaluate import HYPOTHESES, infer

    device = next(model.parameters()).device
    grid = torch.from_numpy(decode(np.stack(np.meshgrid(axes["xs"], axes["ys"]), axis=-1).reshape(-1, 2), form)).to(
        device
    )
    on_grid = infer(model, [grid])
    with torch.no_grad():
        samples = model.sample(grid, HYPOTHESES, seed).cpu()
    test = problem.target.test
    on_target = infer(model, [torch.from_numpy(decode(test.x, form)).to(device)])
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


def _film(axes: Arrays, before: Arrays, frames: Sequence[Arrays], steps: Sequence[int], universal: bool) -> Arrays:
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
    before, after = (
        _snapshot(run.model(s), run.problem, run.preprocessing, axes, seed, masks=True) for s in ("before", "after")
    )  # type: ignore[arg-type]
    return _film(axes, before, [after], [run.config.adapt_steps or 0], run.config.universal)


def score_table(film: Arrays) -> "pd.DataFrame":
    """The score on the target at each frame, beside the source-only model's."""
    import pandas as pd

    return pd.DataFrame(
        {"step": film["steps"], "adapted": film["frames_score"], "source_only": float(film["before_score"])}
    )


def grid_table(film: Arrays) -> "pd.DataFrame":
    """One row a grid point: its class and its uncertainty before adaptation, and at the last frame."""
    import pandas as pd

    columns = dict(zip("xy", np.meshgrid(film["xs"], film["ys"]), strict=True))
    for stage, (scores, spread) in {
        "before": (film["before_scores"], film["before_uncertainty"]),
        "after": (film["frames_scores"][-1], film["frames_uncertainty"][-1]),
    }.items():
        columns |= {f"class_{stage}": film["classes"][scores.argmax(axis=0)], f"uncertainty_{stage}": spread}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


@dataclass(frozen=True)
class Play:
    """A toy experiment. It trains in this process, in about half a second, and leaves no run behind."""

    toy: Toy
    method: str = "muda"
    seed: int = 0
    settings: tuple[tuple[str, Any], ...] = ()

    def problem(self) -> Problem:
        """The data."""
        return self.toy.problem(self.seed)

    @property
    def path(self) -> Path:
        """Where its film is cached."""
        key = key_of(lab.__version__, self.toy.model_dump(), self.method, self.seed, self.settings)
        return cache_root() / "playground" / f"{key}.npz"

    def film(self) -> Arrays:
        """The source-only model, trained for as long as the other (``before_*``), and adaptation frame by frame."""
        if not self.path.exists():
            with suppress(OSError):  # another tab may be pruning too
                for old in sorted(self.path.parent.glob("*.npz"), key=lambda file: file.stat().st_mtime)[
                    :-CACHED_PLAYS
                ]:
                    old.unlink()
        return cached_arrays(self.path, self._train)

    def _train(self) -> Arrays:
        import copy

        import torch

        from lab.models.statistics import estimate_statistics
        from lab.training.device import isolated, reseed
        from lab.training.phases import phases_of
        from lab.training.resolve import resolve
        from lab.training.setup import Pipeline, make_feeds, with_lengths

        problem, cpu = self.problem(), torch.device("cpu")
        universal = bool(self.toy.new_clusters or self.toy.missing_classes)
        config = resolve("moons", method=self.method, seed=self.seed, universal=universal, **dict(self.settings))
        config, axes = with_lengths(config, problem), scene(problem)
        pipeline = Pipeline.choose(config, problem, cpu)
        data, (pretrain, adapt) = make_feeds(problem, pipeline)[0], phases_of(config)

        def look(method: Any, masks: bool = True) -> Arrays:
            estimate_statistics(method.model, data, [method.statistics])
            method.model.use(method.statistics).rule = method.rule() if config.universal else None
            return _snapshot(method.model, problem, pipeline.form, axes, self.seed, masks)

        with isolated(cpu, threads=1):  # the network is too small to gain from a second thread
            reseed(self.seed, 0)
            model = pipeline.model(len(problem.source.classes))
            for _ in pretrain.run(pretrain.begin(model, data, config, False), 0):
                pass
            control = replace(adapt, method="source-only")
            for _ in control.run(method := control.begin(copy.deepcopy(model), data, config, False), control.start):
                pass
            before, method = look(method, masks=False), adapt.begin(model, data, config, False)
            marks = sorted({round(adapt.steps * (frame / FRAMES) ** 2) for frame in range(FRAMES + 1)})
            frames = [look(method)]
            frames += [look(method) for step, _ in adapt.run(method, adapt.start) if step - adapt.start in marks]
        film = _film(axes, before, frames, marks, config.universal)
        return {name: value.astype(np.float16) if value.ndim > 2 else value for name, value in film.items()}
