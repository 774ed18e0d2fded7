"""From a request to a full config, and back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.config import TUNABLE, Config
from lab.data.catalogue import kind_of, locate
from lab.data.domain import Kind
from lab.data.tasks import TASKS, find_task
from lab.errors import ConfigError, DataError, unknown
from lab.methods import find_method
from lab.training.recipes import NEAREST_PROTOCOL, PAPER, QUICK, Recipe

if TYPE_CHECKING:
    from lab.methods.base import Method

Place = str | Path
_ALIASES = {"M": "passes", "m": "passes"}
_IMAGES = ("small-images", "photos")


def find_recipe(task: str | None, recipe: str, kind: Kind, backbone: bool) -> Recipe:
    """The recipe for a task, or for a kind of data. Any images that get a backbone are treated as photographs."""
    if recipe not in ("quick", "paper"):
        raise unknown("recipe", recipe, ("quick", "paper"))
    if backbone and kind != "photos":
        task, kind = None, "photos"
    if recipe == "quick":
        return QUICK[kind]
    if task is None and kind not in NEAREST_PROTOCOL:
        raise ConfigError(f"The paper has no recipe for {kind}. Use the quick recipe.")
    return PAPER[TASKS[task].protocol if task else NEAREST_PROTOCOL[kind]]


def _domains(task: str | None, source: Place | Sequence[Place] | None, target: Place | None) -> tuple[list[str], str]:
    if task is not None and source is None and target is None:
        found = find_task(task)
        return list(found.sources), found.target
    sources = source if isinstance(source, list | tuple) else [source]
    if task is not None or source is None or target is None or not sources:
        raise ConfigError("Give either a task, or both a source and a target. `uda-lab tasks` lists the tasks.")
    return [locate(place) for place in sources], locate(target)  # type: ignore[arg-type]


def _check_network(config: Config, kind: Kind) -> None:
    images, convolutional = kind in _IMAGES, config.network.startswith("conv")
    if config.backbone and not images:
        raise ConfigError("A backbone takes images, and this data is not images. Leave the backbone out.")
    if convolutional != (images and not config.backbone):
        remedy = "mlp, bottleneck or wide-head" if convolutional else "conv28, conv32 or conv40, or a backbone"
        raise ConfigError(f"network={config.network} does not suit this data. Choose {remedy}.")
    if config.backbone and config.frozen and config.augment != "none":
        raise ConfigError("A frozen backbone sees each image once, unaugmented. Set augment=none, or frozen=false.")
    if convolutional and config.resize and config.resize < int(config.network[4:]):
        raise ConfigError(f"resize={config.resize} is below the size that {config.network} takes. Raise it.")
    if not images and config.augment != "none":
        raise ConfigError("Only images can be augmented. Set augment=none.")


def resolve(
    task: str | None = None,
    *,
    source: Place | Sequence[Place] | None = None,
    target: Place | None = None,
    method: "str | type[Method] | None" = None,
    recipe: str = "quick",
    seed: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Config:
    """Check a request and fill in its recipe. ``settings`` are config fields and the method's own options."""
    sources, target = _domains(task, source, target)
    kinds = {kind_of(domain) for domain in (*sources, target)}
    if len(kinds) > 1 and not kinds <= set(_IMAGES):
        raise DataError(f"The source and the target hold different kinds of data: {' and '.join(sorted(kinds))}.")
    kind = kinds.pop() if len(kinds) == 1 else "photos"
    chosen = find_method(method or "muda") if method is None or isinstance(method, str) else method
    if not chosen.__dict__.get("name"):
        raise ConfigError(f"{chosen.__name__} needs a name of its own, such as name = 'my-method'.")

    own = chosen.Options.model_fields
    settings = {_ALIASES.get(key, key): value for key, value in settings.items()}
    for key, value in settings.items():
        if key not in (*TUNABLE, *own):
            raise unknown(f"setting for {chosen.name}", key, (*own, *TUNABLE))
        field = own.get(key) or Config.model_fields[key]
        if field.default is None and isinstance(value, str) and value.lower() in ("", "none"):
            settings[key] = None
    if settings.get("weights") not in (None, "random"):
        settings["weights"] = str(Path(settings["weights"]).expanduser().resolve())

    defaults = find_recipe(task, recipe, kind, bool(settings.get("backbone")) and kind in _IMAGES)
    options = defaults.options.get(chosen.name, {}) | {key: settings.pop(key) for key in own if key in settings}
    values = dict(defaults.settings)
    if task and PAPER[TASKS[task].protocol].settings.get("metric"):
        values["metric"] = PAPER[TASKS[task].protocol].settings["metric"]
    if "frozen" in settings and values.get("backbone"):
        values |= _switch_freezing(values, Config.checked({"frozen": settings["frozen"]}).frozen)
    request = {"task": task, "source": sources, "target": target, "recipe": recipe, "seed": seed, "device": device}
    options = chosen.Options.checked(options).model_dump(mode="json")
    config = Config.checked(values | settings | request | {"method": chosen.name, "options": options})
    _check_network(config, kind)
    if config.backbone:
        from lab.models.backbones import full_tag

        full_tag(config.backbone)
    return config


def _switch_freezing(values: dict[str, Any], frozen: bool) -> dict[str, Any]:
    """Defaults that must follow when a recipe's backbone is frozen or thawed."""
    if frozen == values.get("frozen", True):
        return {}
    return {"augment": "none"} if frozen else {"augment": "crop-flip", "backbone_lr_scale": 0.01, "batch_size": 32}


def request_of(config: Config) -> dict[str, Any]:
    """The fewest arguments of ``lab.train`` that give ``config``."""
    request: dict[str, Any] = {"task": config.task}
    if not config.task:
        request = {"source": config.source[0] if len(config.source) == 1 else [*config.source], "target": config.target}
    request["method"] = config.method
    request |= {key: getattr(config, key) for key in ("recipe", "seed", "device") if _changed(config, key)}
    wanted = config.flat()
    for keys in (("backbone",), ("frozen",), (*TUNABLE, *config.options)):  # the first two change other defaults
        defaults = resolve(**request).flat()
        request |= {key: wanted[key] for key in keys if wanted[key] != defaults[key]}
    return request


def _changed(config: Config, key: str) -> bool:
    return bool(getattr(config, key) != Config.model_fields[key].default)


def as_python(request: dict[str, Any]) -> str:
    """The ``lab.train`` call for a request."""
    arguments = [repr(value) if key == "task" else f"{key}={value!r}" for key, value in request.items()]
    return f"import lab\n\nrun = lab.train({', '.join(arguments)})"


def as_command(request: dict[str, Any]) -> list[str]:
    """The ``uda-lab train`` arguments for a request."""
    words = ["uda-lab", "train"]
    for key, value in request.items():
        for item in value if isinstance(value, list) else [value]:
            text = item if isinstance(item, str) else "none" if item is None else json.dumps(item)
            flag = key in ("source", "target", "method", "recipe", "seed", "device", "backbone")
            words += [text] if key == "task" else [f"--{key}", text] if flag else ["--set", f"{key}={text}"]
    return words
