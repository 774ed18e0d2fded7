"""From a request to a full config, and back."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.config import INPUT_SIZES, REQUEST, TUNABLE, Config
from lab.data.benchmarks.tasks import TASKS, find_task
from lab.data.domain import Kind
from lab.data.loading import kinds_of, locate
from lab.errors import ConfigError, DataError, unknown
from lab.methods import default_method, requested_method
from lab.methods.digest import code_digest
from lab.process import command_line
from lab.store.paths import user_path
from lab.training.recipes import WHEN_FROZEN, WHEN_THAWED, find_recipe, recipe_kind

if TYPE_CHECKING:
    from lab.methods.base import Method

_ALIASES = {"M": "passes", "m": "passes"}
_IMAGES = {"small-images", "photos"}


def _domains(task: str | None, source: Any, target: Any) -> tuple[list[str], str]:
    if task is not None and source is None and target is None:
        found = find_task(task)
        return list(found.sources), found.target
    several = isinstance(source, list) or (isinstance(source, tuple) and all(isinstance(s, str | Path) for s in source))
    sources = list(source) if several else [source]
    if task is not None or source is None or target is None or not sources:
        raise ConfigError("Give either a task, or both a source and a target. `uda-lab tasks` lists the tasks.")
    return [locate(each, "source") for each in sources], locate(target, "target")


def _check_network(config: Config, images: bool) -> None:
    convolutional = config.network in INPUT_SIZES
    if config.backbone and (not images or config.network == "custom"):
        raise ConfigError("A backbone goes only with images, and with the lab's own networks. Leave it out.")
    if config.network != "custom" and convolutional != (images and not config.backbone):
        remedy = "mlp, dense, bottleneck or wide-head" if convolutional else f"{', '.join(INPUT_SIZES)}, or a backbone"
        raise ConfigError(f"network={config.network} does not suit this data. Choose {remedy}.")
    if config.backbone and config.frozen and config.augment != "none":
        raise ConfigError("A frozen backbone sees each image once, unaugmented. Set augment=none, or frozen=false.")
    if convolutional and config.resize and config.resize < INPUT_SIZES[config.network]:
        raise ConfigError(f"resize={config.resize} is below the size that {config.network} takes. Raise it.")
    if not images and config.augment != "none":
        raise ConfigError("Only images can be augmented. Set augment=none.")
    if config.backbone:
        from lab.models.backbones import full_tag

        full_tag(config.backbone)


def _split_settings(method: "type[Method]", given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The validated config fields among ``given``, and the method's options."""
    own = method.Options.model_fields
    settings, options = {}, {}
    for name, value in given.items():
        if (key := _ALIASES.get(name, name)) in own:
            options[key] = value
        elif key in TUNABLE:
            empty = (
                Config.model_fields[key].default is None and isinstance(value, str) and value.lower() in ("", "none")
            )
            settings[key] = None if empty else value
        else:
            raise unknown(f"setting for {method.name}", key, (*own, *TUNABLE))
    if settings.get("weights") not in (None, "random"):
        settings["weights"] = str(user_path(str(settings["weights"])).resolve())
    checked = Config.checked({"backbone": "any"} | settings)
    return {key: getattr(checked, key) for key in settings}, options


def own_settings(
    settings: dict[str, Any], method: "type[Method] | None", others: "Iterable[type[Method]]"
) -> dict[str, Any]:
    """``settings`` without the options that only ``others`` have."""
    foreign = {key for other in others for key in other.Options.model_fields}
    foreign -= set(method.Options.model_fields if method else ())
    return {key: value for key, value in settings.items() if _ALIASES.get(key, key) not in foreign}


def resolve(
    task: str | None = None,
    *,
    source: Any = None,
    target: Any = None,
    method: "str | type[Method] | None" = None,
    recipe: str = "quick",
    seed: int = 0,
    device: str = "auto",
    **given: Any,
) -> Config:
    """Check a request and fill in its recipe. ``given`` holds config fields and the method's own options."""
    sources, target = _domains(task, source, target)
    request = {"task": task, "source": sources, "target": target, "recipe": recipe, "seed": seed, "device": device}
    return configure(kinds_of([*sources, target]), request, method, given)


def configure(
    kinds: set[Kind], request: dict[str, Any], method: "str | type[Method] | None", given: dict[str, Any]
) -> Config:
    """``resolve`` for data whose ``kinds`` are known. ``request`` has the fields of ``REQUEST``, but for the method."""
    task, recipe = request.get("task"), request["recipe"]
    if len(kinds) > 1 and not kinds <= _IMAGES:
        raise DataError(f"The source and the target hold different kinds of data: {' and '.join(sorted(kinds))}.")
    universal = bool(given.get("labels")) or Config.checked({"universal": given.get("universal", False)}).universal
    method = method or default_method(task, recipe, universal)
    chosen = requested_method(method)
    settings, options = _split_settings(chosen, given)

    kind = recipe_kind(kinds, settings.get("backbone"), settings.get("network"))
    defaults = find_recipe(task, recipe, kind, chosen)
    values = defaults.settings | ({"metric": TASKS[task].metric} if task else {})
    if values.get("backbone") and settings.get("frozen", values.get("frozen", True)) != values.get("frozen", True):
        values |= WHEN_FROZEN if settings["frozen"] else WHEN_THAWED
    values |= request | {"method": chosen.name, "universal": chosen.rejects or bool(settings.get("labels"))}
    values |= {"code": code_digest(chosen), "revision": f"{chosen.revision}.{defaults.revision}"}
    plain = Config.checked(values | {"options": chosen.Options.checked(defaults.options).model_dump(mode="json")})
    options = chosen.Options.checked(defaults.options | options).model_dump(mode="json")
    config = Config.checked(values | settings | {"options": options, "universal": universal or chosen.rejects})
    usual = plain.flat()
    changed = [key for key, value in config.flat().items() if value != usual[key]]
    if settings.get("backbone") and not kinds <= {"photos"} and "backbone" not in changed:
        changed.append("backbone")  # it is what chose the recipe
    config = config.model_copy(update={"changed": tuple(changed)})
    _check_network(config, kinds <= _IMAGES)
    return config


def as_python(request: dict[str, Any]) -> str:
    """The ``lab.train`` call for a request."""
    arguments = [repr(value) if key == "task" else f"{key}={value!r}" for key, value in request.items()]
    return f"import lab\n\nrun = lab.train({', '.join(arguments)})"


def as_command(request: dict[str, Any]) -> str:
    """The ``uda-lab train`` command for a request."""
    words = []
    for key, value in request.items():
        for item in value if isinstance(value, list) else [value]:
            text = item if isinstance(item, str) else "none" if item is None else json.dumps(item)
            flag = key in (*REQUEST, "backbone", "labels")
            words += [text] if key == "task" else [f"--{key}", text] if flag else ["--set", f"{key}={text}"]
    return command_line("train", *words)
