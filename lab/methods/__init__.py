"""One file a method, each with its own settings. ``base.Method`` says how to add one."""

from importlib import import_module
from typing import TYPE_CHECKING

from lab.errors import unknown

if TYPE_CHECKING:
    from lab.methods.base import Method

BUILT_IN = ("muda", "source-only", "adabn", "target-only", "dan", "dann", "mcd", "mcc")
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
