"""Widgets made from the config's own fields, so that a new setting needs no work here."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args, get_origin

import streamlit as st
from pydantic.fields import FieldInfo


def _widget(name: str, field: FieldInfo, value: Any, key: str) -> Any:
    kinds = get_args(field.annotation) or (field.annotation,)
    common: dict[str, Any] = {"label": name, "help": field.description, "key": key}
    if get_origin(field.annotation) is Literal:
        return st.selectbox(options=kinds, index=kinds.index(value), **common)
    if bool in kinds:
        return st.toggle(value=value, **common)
    if int in kinds:
        return st.number_input(value=value, step=1, placeholder="automatic", **common)
    if float in kinds:
        return st.number_input(value=value, format="%g", step=(value or 0.1) / 2, placeholder="automatic", **common)
    return st.text_input(value=value or "", placeholder="none", **common) or None


def fields_form(
    fields: Mapping[str, FieldInfo], names: Iterable[str], values: Mapping[str, Any], scope: str
) -> dict[str, Any]:
    """A widget for each of ``names``, starting from ``values``. Returns those that the user changed.

    A new ``scope`` starts the widgets afresh.
    """
    changed, names = {}, list(names)
    for start in range(0, len(names), 4):
        for name, column in zip(names[start : start + 4], st.columns(4, vertical_alignment="bottom"), strict=False):
            with column:
                value = _widget(name, fields[name], values[name], f"{scope}-{name}")
            if value != values[name]:
                changed[name] = value
    return changed
