"""The playground's experiments: toy problems that train on the spot, filmed frame by frame."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import lab
from lab.analysis.boundaries import animation_of, scene, snapshot
from lab.data.problem import Problem
from lab.data.toys import Toy
from lab.store.files import Arrays, cached_arrays, key_of
from lab.store.paths import cache_root

if TYPE_CHECKING:
    from lab.models.model import Model

FRAMES = 10
CACHED_PLAYS = 200
# The pre-trained and the source-only model of the latest source. Most changes move only the target, and keep them.
_SOURCE_MODELS: dict[str, list["Model"]] = {}


@dataclass(frozen=True)
class Play:
    """A toy experiment. It trains in this process, in about a second, and leaves no run behind."""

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

    def animation(self) -> Arrays:
        """The source-only model, trained for as long as the other (``before_*``), and adaptation frame by frame."""
        if not self.path.exists():
            with suppress(OSError):  # another tab may be pruning too
                animations = sorted(self.path.parent.glob("*.npz"), key=lambda file: file.stat().st_mtime)
                for old in animations[:-CACHED_PLAYS]:
                    old.unlink()
        return cached_arrays(self.path, self._train)

    def _train(self) -> Arrays:
        import torch

        from lab.models.statistics import estimate_statistics
        from lab.training.device import isolated, reseed
        from lab.training.phases import phases_of
        from lab.training.resolve import resolve
        from lab.training.setup import Pipeline, make_loaders, with_lengths

        problem, cpu = self.problem(), torch.device("cpu")
        universal = bool(self.toy.new_clusters or self.toy.missing_classes)
        config = resolve("moons", method=self.method, seed=self.seed, universal=universal, **dict(self.settings))
        config, axes = with_lengths(config, problem), scene(problem)
        pipeline = Pipeline.choose(config, problem, cpu)
        data, (pretrain, adapt) = make_loaders(problem, pipeline)[0], phases_of(config)
        control = replace(adapt, method="source-only")

        def look(method: Any, masks: bool = True) -> Arrays:
            estimate_statistics(method.model, data, [method.statistics])
            method.model.use(method.statistics).rule = method.rule() if config.universal else None
            return snapshot(method.model, problem, pipeline.preprocessing, axes, self.seed, masks)

        def source_models() -> list["Model"]:
            reseed(self.seed, 0)
            models = [pipeline.model(len(problem.source.classes))]
            for phase in (pretrain, control):
                models.append(copy.deepcopy(models[-1]))
                for _ in phase.run(phase.begin(models[-1], data, config, False), phase.start):
                    pass
            return models[1:]

        key = key_of(problem.source.manifest(), config.identity("method", "options", "code", "universal"))
        with isolated(cpu, threads=1):  # the network is too small to gain from a second thread
            if key not in _SOURCE_MODELS:
                _SOURCE_MODELS.clear()
                _SOURCE_MODELS[key] = source_models()
            model, source_only = copy.deepcopy(_SOURCE_MODELS[key])
            before = look(control.begin(source_only, data, config, False), masks=False)
            method = adapt.begin(model, data, config, False)
            marks = sorted({round(adapt.steps * (frame / FRAMES) ** 2) for frame in range(FRAMES + 1)})
            frames = [look(method)]
            frames += [look(method) for step, _ in adapt.run(method, adapt.start) if step - adapt.start in marks]
        animation = animation_of(axes, before, frames, marks, config.universal)
        return {name: value.astype(np.float16) if value.ndim > 2 else value for name, value in animation.items()}
