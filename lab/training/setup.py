"""From a config and a problem to feeds on the device and a network to suit them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from lab.config import Config, Preprocessing
from lab.data.domain import Problem, Split
from lab.data.feeds import Feed, TrainingData
from lab.data.tasks import load_problem
from lab.errors import DataError
from lab.methods import find_method
from lab.models.backbones import Backbone, load_backbone
from lab.models.features import Encoder
from lab.models.model import Model
from lab.models.networks import SIDES, build_model
from lab.training.resolve import find_recipe

Tick = Callable[[int, int], None]


@dataclass(frozen=True)
class Pipeline:
    """Everything between raw inputs and the trained network."""

    config: Config
    form: Preprocessing
    device: torch.device
    dtype: torch.dtype
    backbone: Backbone | None = None

    @classmethod
    def choose(cls, config: Config, problem: Problem, device: torch.device, dtype: torch.dtype) -> "Pipeline":
        """The pipeline for a new run."""
        if config.backbone:
            backbone = load_backbone(config)
            return cls(config, backbone.form, device, dtype, backbone)
        if config.network not in SIDES:
            return cls(config, Preprocessing(features=problem.source.train.x.shape[1]), device, dtype)
        grey = config.colour == "grey" or (config.colour == "auto" and (problem.source.grey or problem.target.grey))
        size = SIDES[config.network]
        form = Preprocessing(
            channels=1 if grey else 3, size=size, resize=config.resize or size, standardise=config.standardise
        )
        return cls(config, form, device, dtype)

    def __post_init__(self) -> None:
        frozen = self.backbone if self.config.frozen else None
        object.__setattr__(self, "_encoder", frozen and Encoder(frozen, self.device, self.dtype))

    @property
    def encoder(self) -> Encoder | None:
        """The frozen backbone, if there is one."""
        return self._encoder  # type: ignore[attr-defined, no-any-return]

    @property
    def mixed(self) -> bool:
        """Whether training steps mix in bfloat16. The small head on frozen features gains nothing from it."""
        return self.dtype == torch.bfloat16 and self.encoder is None

    def feed(self, split: Split, labelled: bool = False, tick: Tick = lambda done, total: None) -> Feed:
        """The inputs of ``split``, ready for the network."""
        labels = split.y if labelled else None
        if self.encoder:
            features = self.encoder(split, tick)
            return Feed(features, Preprocessing(features=features.shape[1]), self.device, labels)
        return Feed(split.x, self.form, self.device, labels)

    def model(self, classes: int) -> Model:
        """A new model on the device."""
        inputs = self.backbone.width if self.backbone else self.form.features or self.form.channels
        tuned = self.backbone.network if self.backbone and not self.encoder else None
        return build_model(self.config, inputs, classes, tuned).to(self.device)


@dataclass(frozen=True)
class TestData:
    """What only evaluation sees."""

    source: Feed
    source_labels: np.ndarray
    target: Feed
    target_labels: np.ndarray | None


def make_feeds(
    problem: Problem, pipeline: Pipeline, tick: Tick = lambda done, total: None
) -> tuple[TrainingData, TestData]:
    """Put the problem on the device. This is the one place where target labels part from target inputs."""
    source, target = problem.source, problem.target
    train = TrainingData(pipeline.feed(source.train, True, tick), pipeline.feed(target.train, False, tick))
    source_test = train.source if source.test is source.train else pipeline.feed(source.test, False, tick)
    target_test = train.target if target.test is target.train else pipeline.feed(target.test, False, tick)
    assert source.test.y is not None
    return train, TestData(source_test, source.test.y, target_test, target.test.y)


def problem_for(config: Config, oracle: bool | None = None) -> Problem:
    """The config's problem. An oracle gets the target as its source, tested on samples that it does not train on."""
    problem = load_problem(config)
    if not (find_method(config.method).oracle if oracle is None else oracle):
        return problem
    if problem.target.train.y is None or problem.target.test.y is None:
        raise DataError(f"{config.method} is an oracle that needs target labels, and {config.target} has none.")
    return Problem(problem.target.held_out(), problem.target.held_out())


def with_lengths(config: Config, problem: Problem) -> Config:
    """Fill in the step counts that were left to the recipe."""
    kind = problem.target.kind if config.backbone or config.network not in SIDES else "small-images"
    recipe = find_recipe(config.task, config.recipe, kind, bool(config.backbone))
    batches = (max(1, len(domain.train) // config.batch_size) for domain in (problem.source, problem.target))
    lengths = zip(("pretrain_steps", "adapt_steps"), recipe.lengths(*batches), strict=True)
    return config.model_copy(update={key: steps for key, steps in lengths if getattr(config, key) is None})
