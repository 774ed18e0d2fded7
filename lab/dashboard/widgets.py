"""Pieces that every page uses."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import streamlit as st

from lab.dashboard.terms import in_page_terms
from lab.errors import LabError, shortages_explained
from lab.methods import find_method
from lab.store.files import csv_text

if TYPE_CHECKING:
    import pandas as pd

    from lab.figures.theme import Figure

Numbers = Callable[[], "pd.DataFrame"]
DOWNLOAD: dict[str, Any] = {"icon": ":material/download:", "on_click": "ignore"}
TOOLBAR = 36  # pixels
_SPARE_TOOLS = ["zoomIn2d", "zoomOut2d", "autoScale2d", "select2d", "pan2d"]
_SCORE = r"^(-?\d+(?:\.\d+)?)(?:$| ±| \(n=)"


def literal(text: object) -> str:
    """A user's text, kept from being read as Markdown. What is copied from the page is the text itself.

    A word of which Markdown would make a link, an emoji or a symbol is set as code.
    """
    words = []
    for word in str(text).split():
        if re.search(r"[:@]\S|www\.|->|<-|--|[<>~]=", word):
            fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
            words.append(f"{fence} {word} {fence}")
        else:
            words.append(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word))
    return " ".join(words)


@contextmanager
def explained() -> Iterator[None]:
    """Show a user's error as a message. A fragment needs its own, since it reruns without the page around it."""
    try:
        with shortages_explained():
            yield
    except LabError as error:
        st.error(literal(in_page_terms(error)))


def chart(figure: "Figure", name: str, numbers: Numbers | None, toolbar: bool = True, **options: Any) -> Any:
    """Show a figure with buttons that save it and its numbers. Returns its selection, if it can have one.

    The figure takes the page's background and text colour, so a PNG that is saved from its toolbar has both.
    """
    settings: dict[str, Any] = {"displayModeBar": "hover" if toolbar else False, "modeBarButtonsToRemove": _SPARE_TOOLS}
    settings |= {"displaylogo": False, "toImageButtonOptions": {"filename": name, "scale": 2}}
    if toolbar:  # in a margin of its own, where it covers nothing
        figure.update_layout(modebar={"orientation": "v"}, margin={"r": TOOLBAR})
    event = st.plotly_chart(figure, config=settings, **{"key": name, "height": figure.layout.height} | options)
    if numbers:
        downloads(figure, name, numbers)
    return event


def downloads(figure: "Figure", name: str, numbers: Numbers) -> None:
    """Buttons that save a figure as a page, and its numbers."""
    files = {"Plot": ("html", lambda: figure.to_html(auto_play=False)), "Numbers": ("csv", lambda: csv_text(numbers()))}
    with st.container(horizontal=True, horizontal_alignment="right"):
        for label, (ending, content) in files.items():
            st.download_button(label, content, f"{name}.{ending}", key=f"{name}-{ending}", type="tertiary", **DOWNLOAD)


def scores(table: "pd.DataFrame", gap: str = "", **options: Any) -> None:
    """Show a table of text whose cells such as ``98.5 ± 0.4`` sort by their number, and still show in full.

    ``gap`` is the text of a cell that has no number.
    """
    import pandas as pd

    table = table.reset_index(drop=True).astype(str)
    numbers = table.apply(lambda cells: pd.to_numeric(cells.str.extract(_SCORE, expand=False)))
    sortable = [
        name for name in table if numbers[name].notna().any() and table[name][numbers[name].isna()].eq(gap).all()
    ]
    styled = table.assign(**{name: numbers[name] for name in sortable}).style
    for name in sortable:
        for row, cell in table[name].items():
            styled.format(lambda _, cell=cell: cell, subset=pd.IndexSlice[[row], [name]])
    st.dataframe(styled, hide_index=True, height="content", placeholder=gap, **options)


def about_method(name: str) -> str:
    """What a method does, in the first paragraph of its own docstring."""
    return literal((find_method(name).__doc__ or "").strip().split("\n\n")[0])


def section(title: str, look_for: str) -> None:
    """A view's heading, and a line or two on what to look for."""
    st.subheader(title, anchor=False)
    st.caption(look_for)
