"""The one typed config. It drives validation, ``--set``, the dashboard's forms and the reference docs."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from lab.errors import ConfigError

Augment = Literal["none", "crop", "flip", "crop-flip", "affine", "strong"]
Network = Literal[
    "mlp",
    "conv28",
    "conv32",
    "conv40",
    "conv-deep",
    "dense",
    "bottleneck",
    "relu-head",
    "wide-head",
    "narrow-head",
    "custom",
]
Role = Literal["number", "category", "label", "id", "ignored"]
LabelType = Literal["text", "integer", "float", "boolean"]
READER = 2  # reader 1 knew fewer image formats, read one page of a file, and judged each file's depth by one pixel
INPUT_SIZES = {"conv28": 28, "conv32": 32, "conv40": 40, "conv-deep": 32}  # the small networks' inputs, in px


class Settings(BaseModel):
    """Validated, immutable settings: a pydantic model. A method declares its options by subclassing this.

    Each field becomes a keyword of ``lab.train`` and a key of ``--set``.

    Examples
    --------
    >>> from pydantic import Field
    >>> class Options(lab.Settings):
    ...     weight: float = Field(0.3, ge=0, description="Weight of the loss on the target.")
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validate ``values``, reporting the first fault as a ``ConfigError``."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            where = f" {fault['loc'][0]}={fault['input']!r}" if fault["loc"] else ""
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "string_pattern_mismatch":
                message = "write three numbers, such as 10/10/11"
            raise ConfigError(f"Bad setting{where}: {message}.") from None


class Request(Settings):
    """What to run."""

    task: str | None = Field(None, description="A named task; empty when source and target are given.")
    source: tuple[str, ...] = Field((), description="Labelled domains, as names or paths. Several are combined.")
    target: str = Field("", description="The domain to adapt to, as a name or a path.")
    method: str = Field("muda", description="The adaptation method.")
    recipe: Literal["quick", "paper"] = Field("quick", description="Where the defaults come from.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the weights, batches, augmentation and dropout.")
    device: str = Field("auto", description="auto, cpu, mps, cuda or cuda:N.")
    options: dict[str, Any] = Field({}, description="The method's own settings.")
    changed: tuple[str, ...] = Field((), description="The settings that differ from the recipe.")
    code: str = Field("", description="A digest of the method's code, if it is a user's own.")
    revision: str = Field("1.1", description="The revisions of the method and of the recipe, as method.recipe.")
    taught: dict[int, str] = Field({}, description="The labels given to teach, by position in the target.")


class LabelSettings(Settings):
    """Label sets and tables."""

    labels: str | None = Field(
        None, pattern=r"^\d{1,5}/\d{1,5}/\d{1,5}$", description="Classes: shared/source-private/target-private."
    )
    universal: bool = Field(False, description="The target may hold new classes, so predictions can be unknown.")
    entropy_threshold: float = Field(
        0.5, ge=0, le=1, description="Entropy over log K above which a method with no rule of its own says unknown."
    )
    label_column: str | None = Field(None, description="A table's column of labels; empty: found by its name.")
    id_column: str | None = Field(None, description="A table's column of row names; empty: found by its name.")
    roles: dict[str, Role] | None = Field(
        None, description="Roles of a table's columns, by name: number, category, label, id or ignored."
    )

    @field_validator("roles", mode="before")
    @classmethod
    def _roles_from_text(cls, value: Any) -> Any:
        """Take JSON, or ``shop=category,time=ignored``, as the command gives them."""
        if isinstance(value, str) and not value.startswith("{"):
            return {part.rpartition("=")[0].strip(): part.rpartition("=")[2].strip() for part in value.split(",")}
        return (json.loads(value) if isinstance(value, str) else value) or None


class NetworkSettings(Settings):
    """The network."""

    network: Network = Field("mlp", description="The layers of F and C (on top of the backbone, if there is one).")
    dropout_f: float = Field(0.0, ge=0, lt=1, description="Dropout rate in the feature extractor F.")
    dropout_c: float = Field(0.4, ge=0, lt=1, description="Dropout rate in the classifier C.")
    backbone: str | None = Field(None, description="resnet18, resnet50, dinov2-small or any timm name.")
    weights: str | None = Field(None, description="A local weights file for the backbone, or 'random'.")
    frozen: bool = Field(True, description="Train on the backbone's cached features instead of fine-tuning it.")


class ImageSettings(Settings):
    """Images."""

    image_size: int | None = Field(
        None, ge=16, le=1024, description="Input size in pixels for a backbone; empty: its own."
    )
    resize: int | None = Field(None, ge=16, le=1024, description="Size of the square that images get before the crop.")
    colour: Literal["auto", "grey", "colour"] = Field(
        "auto", description="Channels of a small network; auto is grey if the target or every source is."
    )
    standardise: bool = Field(False, description="Give each small image zero mean and unit variance.")
    augment: Augment = Field("none", description="Random change made to each training image, in both domains.")


class OptimisationSettings(Settings):
    """Optimisation."""

    pretrain_steps: int | None = Field(None, ge=0, le=10**8, description="Source steps; empty: set by data size.")
    adapt_steps: int | None = Field(None, ge=0, le=10**8, description="Adapting steps; empty: set by data size.")
    batch_size: int = Field(64, ge=2, le=8192, description="Samples a step from each domain.")
    optimizer: Literal["adam", "sgd", "nesterov"] = Field(
        "adam", description="Adam, or SGD with (Nesterov) momentum 0.9."
    )
    lr: float = Field(2e-4, gt=0, description="Learning rate while pre-training.")
    adapt_lr: float | None = Field(None, gt=0, description="Learning rate while adapting; empty: same as lr.")
    backbone_lr_scale: float = Field(1.0, gt=0, description="Factor on the rate of a fine-tuned backbone.")
    weight_decay: float = Field(5e-4, ge=0, description="L2 penalty on the weights.")
    schedule: Literal["constant", "cosine", "inverse"] = Field(
        "constant", description="Course of the rate in each phase."
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="auto mixes in bfloat16 for image networks, where the hardware has it."
    )


class ReportingSettings(Settings):
    """Reporting."""

    metric: Literal["accuracy", "mean-class"] = Field("accuracy", description="How accuracy is averaged.")
    hold_out: bool = Field(
        False, description="Keep a fifth of a source with no test split out of training, to validate."
    )
    evaluations: int = Field(12, ge=1, le=10**6, description="Points on the learning curve while adapting.")
    checkpoint_seconds: float = Field(10.0, ge=0, description="Time between checkpoints.")


GROUPS = (LabelSettings, NetworkSettings, ImageSettings, OptimisationSettings, ReportingSettings)


class Config(ReportingSettings, OptimisationSettings, ImageSettings, NetworkSettings, LabelSettings, Request):
    """All that decides a run: a request, and every group of settings under its flat keys.

    A recipe fills in what the user leaves out.
    """

    @model_validator(mode="after")
    def _weights_need_a_backbone(self) -> Self:
        if self.weights and not self.backbone:
            raise ValueError("weights needs a backbone to load them into, such as backbone=resnet18")
        return self

    def flat(self) -> dict[str, Any]:
        """Every setting under the name that ``--set`` uses, the method's own included."""
        return self.model_dump(exclude=set(_DERIVED)) | self.options

    def request(self) -> dict[str, Any]:
        """The fewest arguments of ``lab.train`` that give this config."""
        flat = self.flat()
        sources = self.source[0] if len(self.source) == 1 else list(self.source)
        data = {"task": self.task} if self.task else {"source": sources, "target": self.target}
        usual = {
            key: flat[key] for key in ("recipe", "seed", "device") if flat[key] != Config.model_fields[key].default
        }
        return data | {"method": self.method} | usual | {key: flat[key] for key in self.changed}

    def identity(self, *ignored: str) -> dict[str, Any]:
        """What decides the result, leaving out ``ignored``. It is the same before and after a run has started."""
        filled = {key: None for key in ("pretrain_steps", "adapt_steps") if key not in self.changed}
        return self.model_dump(exclude={"changed", "device", "checkpoint_seconds", *ignored}) | {
            key: value for key, value in filled.items() if key not in ignored
        }


_DERIVED = ("options", "changed", "code", "revision", "taught")
REQUEST = ("task", "source", "target", "method", "recipe", "seed", "device")
TUNABLE = tuple(name for group in GROUPS for name in group.model_fields)


class Column(Settings):
    """One column of a table: categorical if it has ``levels``, else numeric."""

    name: str
    levels: tuple[str, ...] = ()
    mean: float = 0.0
    scale: float = 1.0
    gaps: bool = False  # the source had gaps here, so a feature marks them
    unit: str = ""  # the currency or unit that the source's cells carry


class Preprocessing(Settings):
    """How a raw input becomes a network's input. A run stores it, and predicts with it."""

    features: int | None = None  # the length of a vector; None for images
    columns: tuple[Column, ...] = ()  # if the vector comes from a table
    ids: tuple[str, ...] = ()  # the table's columns that can name its rows, best first
    label: str = ""  # the table's column of labels
    label_type: LabelType = "text"  # what ``predict`` gives the classes back as
    channels: int = 3
    bits: int = 8  # a uint16 array has at least the depth that the target's had
    windows: dict[str, tuple[float, float]] = {}  # the values of the target's deep files that become black and white
    reader: int = 1  # the revision of the readers that the run began with
    resize: int = 0  # an image is brought to this square ...
    fit: Literal["squash", "center"] = "squash"  # ... by stretching, or by scaling and trimming its longer side
    size: int = 0  # ... and then cropped to this one
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.5,)
    std: tuple[float, ...] = (0.5,)
    standardise: bool = False  # an image by its own values; a vector by ``mean`` and ``std``


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Turn ``key=value`` texts into a dictionary. The config converts the values."""
    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise ConfigError(f"'{assignment}' is not a setting. Write it as key=value, such as lr=0.001.")
        values[key.strip().replace("-", "_")] = value.strip()
    return values
