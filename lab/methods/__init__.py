"""One file a method, each with its options, phases, recipe changes and rule. ``base.Method`` says how to add one."""

import runpy
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from lab.config import Config
from lab.errors import ConfigError, reason_for, unknown
from lab.store.paths import user_path

if TYPE_CHECKING:
    from lab.methods.base import Method

ORACLES = ("target-only",)  # listed apart, so that a page can mark them without loading torch
BASELINES = ("dan", "jan", "coral", "dann", "cdan", "adda", "safn", "mcd", "swd", "m3sda", "mcc")  # closed-set
BUILT_IN = ("muda", "auto", "muda-plus", "source-only", "adabn", *ORACLES, *BASELINES, "uan", "ovanet", "sieve")
PAPER_METHOD = "muda"  # the default on the paper's tasks and recipes
DEFAULT, UNIVERSAL_DEFAULT, BASELINE = "auto", "sieve", "source-only"
REGISTERED: dict[str, "type[Method]"] = {}


def method_names() -> list[str]:
    """The built-in methods, and those that this process has defined."""
    return list(dict.fromkeys([*BUILT_IN, *REGISTERED]))


def default_method(task: str | None, recipe: str, universal: bool) -> str:
    """The method used when none is named: the paper's on its tasks, and the lab's own elsewhere."""
    return UNIVERSAL_DEFAULT if universal else PAPER_METHOD if task or recipe == "paper" else DEFAULT


def find_method(name: str) -> "type[Method]":
    """The built-in or defined method of that name. This never runs a file, so a stored run cannot make it do so."""
    if name in BUILT_IN:
        import_module(f"lab.methods.{name.replace('-', '_')}")
    if name not in REGISTERED:
        raise unknown("method", name, method_names())
    return REGISTERED[name]


def requested_method(method: "str | type[Method]") -> "type[Method]":
    """The method that a user asks for: a name, a class, or ``file.py:Class``, whose file is then run."""
    if not isinstance(method, str):
        return register(method)
    file, separator, name = method.rpartition(".py:")
    if not separator and method.endswith(".py"):
        raise ConfigError(f"Name the class in the file too, as in {method}:MyMethod.")
    return register(_from_file(user_path(f"{file}.py").resolve(), name)) if separator else find_method(method)


def _from_file(path: Path, name: str) -> "type[Method]":
    from lab.methods.base import Method

    if not path.is_file():
        raise ConfigError(f"{path} does not exist. Check the path.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the files beside it, which it may import
    try:
        names = runpy.run_path(str(path), run_name="user_method")
    except Exception as error:  # it is the user's own code
        raise ConfigError(f"{path} could not be run. {reason_for(error)}") from error
    classes = {key: value for key, value in names.items() if isinstance(value, type) and Method in value.__mro__[1:]}
    if name not in classes:
        raise ConfigError(
            f"{path} has no subclass of lab.Method called {name}. It has: {', '.join(classes) or 'none'}."
        )
    return classes[name]


def register(method: "type[Method]") -> "type[Method]":
    """Make ``method`` known by its name in this process. Defining a subclass of ``Method`` does this."""
    if not (name := vars(method).get("name")):
        raise ConfigError(f"{method.__name__} needs a name of its own, such as name = 'my-method'.")
    if name in BUILT_IN and not method.__module__.startswith("lab.methods."):
        raise ConfigError(f"'{name}' is a built-in method. Give yours another name.")
    if clash := set(method.Options.model_fields) & set(Config.model_fields):
        raise ConfigError(f"The option '{clash.pop()}' of '{name}' is already a setting. Rename it.")
    REGISTERED[name] = method
    return method
