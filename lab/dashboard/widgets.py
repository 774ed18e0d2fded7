"""Pieces that every page uses."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import streamlit as st

from lab.errors import LabError, in_terms, shortages_explained
from lab.store.files import csv_text

if TYPE_CHECKING:
    import pandas as pd

    from lab.figures.theme import Figure

_UNSEEN = "\u2060"  # keeps Markdown from making a link or an emoji of a user's text


def literal(text: object) -> str:
    """A user's text, kept from being read as Markdown."""
    unlinked = re.sub(r"(:|@|(?<=www))", rf"\1{_UNSEEN}", " ".join(str(text).split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", unlinked)


@contextmanager
def explained() -> Iterator[None]:
    """Show a user's error as a message. A fragment needs its own, since it reruns without the page around it."""
    try:
        with shortages_explained():
            yield
    except LabError as error:
        st.error(literal(in_terms(error, "dashboard")))


def chart(figure: "Figure", name: str, numbers: "Callable[[], pd.DataFrame] | None", **options: Any) -> Any:
    """Show a figure with buttons that save it and its numbers. Returns its selection, if it can have one."""
    figure.update_layout(paper_bgcolor="rgba(0,0,0,0)", plot_bgcolor="rgba(0,0,0,0)")
    settings = {"displaylogo": False, "toImageButtonOptions": {"filename": name, "scale": 2}}
    event = st.plotly_chart(
        figure, key=options.pop("key", name), config=settings, height=figure.layout.height, **options
    )
    if numbers:
        small: dict[str, Any] = {"type": "tertiary", "icon": ":material/download:", "on_click": "ignore"}
        with st.container(horizontal=True, horizontal_alignment="right"):
            st.download_button(
                "Plot", lambda: figure.to_html(auto_play=False), f"{name}.html", key=f"{name}-plot", **small
            )
            st.download_button("Numbers", lambda: csv_text(numbers()), f"{name}.csv", key=f"{name}-numbers", **small)
    return event


def section(title: str, look_for: str) -> None:
    """A view's heading, and a line or two on what to look for."""
    st.subheader(title, anchor=False)
    st.caption(look_for)


def from_url(key: str, options: list[str], default: str) -> None:
    """Start the widget ``key`` from the URL, if that holds one of ``options``."""
    if st.session_state.get(key) not in options:
        wanted = st.query_params.get(key)
        st.session_state[key] = wanted if wanted in options else default
