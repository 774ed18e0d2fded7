"""From a config and a problem to feeds on the device and a network to suit them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import nn

from lab.config import INPUT_SIZES, READER, Config, Preprocessing
from lab.data.augment import on_device
from lab.data.benchmarks.catalogue import DOMAINS
from lab.data.domain import Split, scored_positions
from lab.data.images import open_image
from lab.data.loaders import Loader, Taught, TrainingData
from lab.data.loading import kinds_of, load_problem
from lab.data.problem import UNLEARNED, Problem
from lab.errors import ConfigError, DataError
from lab.methods import find_method
from lab.methods.base import Method, Phase, Pretraining
from lab.models.backbones import Backbone, load_backbone
from lab.models.custom import custom_model
from lab.models.features import Encoder
from lab.models.model import Model
from lab.models.networks import build_model
from lab.objectives.base import Objective
from lab.objectives.classification import Classification
from lab.store.files import key_of
from lab.training.device import choose_dtype, reuse_freed_memory
from lab.training.recipes import find_recipe, recipe_kind
from lab.training.state import Callback

Tick = Callable[[int, int], object]
Networks = tuple[nn.Module, nn.Module]  # a user's own F and C


@dataclass(frozen=True)
class Pipeline:
    """Everything between raw inputs and the trained network."""

    config: Config
    preprocessing: Preprocessing
    device: torch.device
    dtype: torch.dtype
    objective: Objective
    backbone: Backbone | None = None
    networks: Networks | None = None
    threads: int | None = None  # for training; by default torch's own count
    cached: bool = True  # whether a frozen backbone's features are kept on disk

    @classmethod
    def choose(
        cls,
        config: Config,
        problem: Problem,
        device: torch.device,
        networks: Networks | None = None,
        cached: bool = True,
    ) -> "Pipeline":
        """The pipeline for a new run."""
        backbone = load_backbone(config) if config.backbone else None
        preprocessing = _whole_view(backbone, config) if backbone else _preprocessing_for(config, problem)
        reading = {"bits": problem.target.bits, "windows": problem.target.windows, "reader": READER}
        preprocessing = preprocessing.model_copy(update=reading | {"label_type": problem.source.label_type})
        objective, dtype = Classification(problem.source.classes, config.metric), choose_dtype(config, device)
        threads = 1 if config.network == "mlp" else None  # that network is too small to gain from a second
        return cls(config, preprocessing, device, dtype, objective, backbone, networks, threads, cached)

    @cached_property
    def encoder(self) -> Encoder | None:
        """The frozen backbone, if there is one."""
        if not self.backbone or not self.config.frozen:
            return None
        return Encoder(replace(self.backbone, preprocessing=self.preprocessing), self.device, self.dtype)

    @property
    def mixed(self) -> bool:
        """Whether training steps mix in bfloat16. The small head on frozen features gains nothing from it."""
        return self.dtype == torch.bfloat16 and self.encoder is None

    def loader(self, split: Split, labelled: bool = False, tick: Tick = lambda done, total: None) -> Loader:
        """The inputs of ``split``, ready for the network."""
        labels = split.y if labelled else None
        if self.encoder:
            features = self.encoder(split, tick) if self.cached else self.encoder.compute(split.x)
            return Loader(features, Preprocessing(features=features.shape[1]), self.device, labels)
        return Loader(split.x, self.preprocessing, self.device, labels)

    def model(self) -> Model:
        """A new model on the device."""
        reuse_freed_memory()
        preprocessing = self.preprocessing
        if self.networks:
            example = torch.zeros(
                (2, preprocessing.features)
                if preprocessing.features
                else (2, preprocessing.channels, preprocessing.size, preprocessing.size)
            )
            return custom_model(self.networks, example, self.objective, self.config.dropout_c).to(self.device)
        inputs = self.backbone.width if self.backbone else preprocessing.features or preprocessing.channels
        tuned = copy.deepcopy(self.backbone.network) if self.backbone and not self.encoder else None
        return on_device(build_model(self.config, inputs, self.objective, tuned), self.device)


def _whole_view(backbone: Backbone, config: Config) -> Preprocessing:
    """Benchmarks get the backbone's own centre crop. In a user's photograph the object may be anywhere."""
    own = backbone.preprocessing
    if config.resize or all(name in DOMAINS for name in (*config.source, config.target)):
        return own
    return own.model_copy(update={"fit": "squash", "resize": own.resize if "crop" in config.augment else own.size})


def _preprocessing_for(config: Config, problem: Problem) -> Preprocessing:
    source, target = problem.source, problem.target
    if not (source.has_images or problem.table.columns or config.network == "custom" or config.source[0] in DOMAINS):
        x = source.train.x
        mean, std = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
        std = np.where(np.ptp(x, axis=0), std, UNLEARNED)
        return Preprocessing(features=len(mean), mean=tuple(mean), std=tuple(std), standardise=True)
    if not source.has_images:
        return problem.table.model_copy(update={"features": source.train.x.shape[1]})
    grey = config.colour == "grey" or (config.colour == "auto" and (source.grey or target.grey))
    size = INPUT_SIZES.get(config.network) or config.image_size or min(224, *open_image(source.train.x[0]).size)
    resize = max(size, config.resize or 0)
    return Preprocessing(channels=1 if grey else 3, size=size, resize=resize, standardise=config.standardise)


@dataclass(frozen=True)
class TestData:
    """What only evaluation sees."""

    source: Loader
    source_labels: np.ndarray
    target: Loader
    target_labels: np.ndarray | None
    scored: np.ndarray  # see ``scored_positions``


def make_loaders(
    problem: Problem, pipeline: Pipeline, callbacks: Sequence[Callback] = ()
) -> tuple[TrainingData, TestData]:
    """Put the problem on the device. This is the one place where target labels part from target inputs."""

    def tick(done: int, total: int) -> None:
        for callback in callbacks:
            callback.on_features(done, total)

    source, target, given = problem.source, problem.target, pipeline.config.taught
    taught = Taught(np.array([*given]), np.array([*map(source.classes.index, given.values())])) if given else None
    loaders = pipeline.loader(source.train, True, tick), pipeline.loader(target.train, False, tick)
    train = TrainingData(*loaders, taught, source.train.domains)
    source_test = train.source if source.test is source.train else pipeline.loader(source.test, False, tick)
    target_test = train.target if target.test is target.train else pipeline.loader(target.test, False, tick)
    assert source.test.y is not None
    return train, TestData(
        source_test, source.test.y, target_test, target.test.y, scored_positions(target, pipeline.config)
    )


def problem_for(config: Config, oracle: bool | None = None, stored: Preprocessing | None = None) -> Problem:
    """The config's problem. An oracle gets the target as its source, tested on samples that it does not train on."""
    problem = load_problem(config, stored)
    if not (find_method(config.method).oracle if oracle is None else oracle):
        return problem
    if problem.target.train.y is None or problem.target.test.y is None:
        raise DataError(f"{config.method} is an oracle that needs target labels, and {config.target} has none.")
    if problem.private:
        raise DataError(
            f"{config.method} cannot learn classes that the source lacks. Leave out `labels` and `universal`."
        )
    return replace(problem, source=problem.target.held_out(), target=problem.target.held_out())


def with_lengths(config: Config, problem: Problem) -> Config:
    """Fill in the step counts that were left to the recipe."""
    kind = recipe_kind({problem.source.kind, problem.target.kind}, config.backbone, config.network)
    recipe = find_recipe(config.task, config.recipe, kind, find_method(config.method))
    batches = (max(1, len(domain.train) // config.batch_size) for domain in (problem.source, problem.target))
    lengths = zip(("pretrain_steps", "adapt_steps"), recipe.lengths(*batches), strict=True)
    config = config.model_copy(update={key: steps for key, steps in lengths if getattr(config, key) is None})
    return config if phases_of(config)[0].steps else config.model_copy(update={"pretrain_steps": 0})


def phases_of(config: Config) -> list[Phase]:
    """The phases of the config's method. The first is always ``pretrain``; it has no steps if the method skips it."""
    phases = find_method(config.method).phases(config)
    phases = [Phase("pretrain", Pretraining, 0)] * (not phases or phases[0].name != "pretrain") + phases
    if len(phases) < 2 or len({"adabn", *(phase.name for phase in phases)}) <= len(phases):
        raise ConfigError(f"{config.method} needs a phase after 'pretrain', and a name of its own for each phase.")
    return phases


def pretraining_key(config: Config) -> str:
    """Equal for configs whose pre-training is, so that it can be done once."""
    method = find_method(config.method)
    if method.phases.__func__ is not Method.phases.__func__:  # type: ignore[attr-defined]
        return key_of(config.identity())
    shared = config.identity("method", "options", "code", "revision", "adapt_steps", "adapt_lr")
    kind = recipe_kind(kinds_of([*config.source, config.target]), config.backbone, config.network)
    lengths = find_recipe(config.task, config.recipe, kind, method).lengths
    return key_of(shared, method.oracle, [lengths(2**power, 2**power)[0] for power in range(16)])
