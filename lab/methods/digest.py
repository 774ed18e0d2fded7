"""Telling whether a user has edited their own method."""

import inspect
from types import CodeType, FunctionType
from typing import Any

from lab.store.files import key_of


def code_digest(method: type) -> str:
    """Changes when a user edits their own method, so that a sweep does not take old runs for new ones."""
    own = [cls for cls in method.__mro__ if not cls.__module__.startswith(("lab.", "torch.", "builtins"))]
    members = [item for cls in own for item in vars(cls).items() if item[0] not in ("__doc__", "__firstlineno__")]
    parts, seen, modules = list[Any](), set(), {cls.__module__ for cls in own}
    for name, member in members:  # the list grows as the functions that these use are found
        value = inspect.unwrap(getattr(member, "fget", member))
        if isinstance(value, int | float | str):
            parts.append((name, value))
        elif isinstance(value, FunctionType) and value.__module__ in modules and value not in seen:
            seen.add(value)
            used = inspect.getclosurevars(value)
            members += [("", value.__code__), *sorted({**used.globals, **used.nonlocals}.items())]
        elif isinstance(value, CodeType):
            parts.append((value.co_code.hex(), value.co_names))
            members += [("", constant) for constant in value.co_consts]
        elif isinstance(value, tuple):
            members += [(name, item) for item in value]
    return key_of(parts) if own else ""
