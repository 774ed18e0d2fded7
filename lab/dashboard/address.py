"""A page's state, which lives in its address. So a refresh, a link, Back and a visit to another page all keep it.

A widget writes to the state in its callback, and is set from the state before it is drawn. The browser's address is
believed only when the user has moved to it. At other times it may lag behind a change that is still on its way.

The forms keep each setting and option under its own name, so a page with a form must use other names for itself.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st
from pydantic import TypeAdapter, ValidationError
from streamlit.runtime.scriptrunner import get_script_run_ctx


def of(page: str | None = None) -> dict[str, str]:
    """The state of a page, by default of the present one."""
    addresses: dict[str, dict[str, str]] = st.session_state.setdefault("addresses", {})
    return addresses.setdefault(page or st.session_state["page"], {})


def arrive(page: str) -> None:
    """Make the page's state and the browser's address agree. The shell calls this before it draws the page."""
    moved = st.session_state.get("page") != page or getattr(get_script_run_ctx(), "is_history_navigation", True)
    st.session_state["page"] = page
    if moved:
        replace(st.query_params.to_dict())
    elif of() != st.query_params.to_dict():
        st.query_params.from_dict(of())


def text(value: Any) -> str:
    """A value as an address holds it."""
    return f"{value:.12g}" if isinstance(value, float) else json.dumps(value) if isinstance(value, dict) else str(value)


def write(**changes: Any) -> None:
    """Change the state. None takes a name out. The address follows when the page is next drawn."""
    replace(of() | changes)


def replace(values: Mapping[str, Any]) -> None:
    """Make ``values`` the whole state."""
    state = {name: text(value) for name, value in values.items() if value is not None}
    st.session_state.setdefault("addresses", {})[st.session_state["page"]] = state


def read(name: str, default: Any, accept: Callable[[Any], bool] = lambda value: True, kind: Any = None) -> Any:
    """A value of the state, as a ``kind`` or in the type of ``default``. That stands in for a missing or bad one."""
    try:
        value = TypeAdapter(kind or type(default)).validate_python(of()[name])
    except (KeyError, ValidationError):
        return default
    return value if accept(value) else default


def bind(name: str, value: Any, default: Any) -> dict[str, Any]:
    """The arguments that make a widget show ``value``, and write its changes to the state as ``name``."""
    key = f"{st.session_state['page']}-{name}"
    if key not in st.session_state or st.session_state[key] != value:  # setting it always would undo a later gesture
        st.session_state[key] = value

    def changed() -> None:
        write(**{name: None if st.session_state[key] in (default, "") else st.session_state[key]})

    return {"key": key, "on_change": changed}


def choice(widget: Callable[..., Any], label: str, name: str, options: Sequence[Any], default: Any, **more: Any) -> Any:
    """Draw a ``widget`` that picks one of ``options`` and is kept as ``name``, and return what is picked."""
    value = {text(option): option for option in options}.get(of().get(name, ""), default)
    widget(label, options, **bind(name, value, default), **more)
    return value
