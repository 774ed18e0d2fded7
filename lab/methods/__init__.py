"""One file a method, each with its own settings. ``base.Method`` says how to add one."""

from importlib import import_module
from typing import TYPE_CHECKING

from lab.config import Config
from lab.errors import ConfigError, unknown

if TYPE_CHECKING:
    from lab.methods.base import Method

BUILT_IN = ("muda", "muda-plus", "source-only", "adabn", "target-only", "dan", "dann", "mcd", "mcc", "uan", "sieve")
REGISTERED: dict[str, "type[Method]"] = {}


def method_names() -> list[str]:
    """The built-in methods, and those that this process has defined."""
    return list(dict.fromkeys([*BUILT_IN, *REGISTERED]))


def find_method(name: str) -> "type[Method]":
    """The method of that name."""
    if name in BUILT_IN:
        import_module(f"lab.methods.{name.replace('-', '_')}")
    if name not in REGISTERED:
        raise unknown("method", name, method_names())
    return REGISTERED[name]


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
