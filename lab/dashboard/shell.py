"""The frame around the pages."""

from pathlib import Path

import streamlit as st

from lab.dashboard import address
from lab.dashboard.server import ADDRESS, serve
from lab.dashboard.widgets import explained
from lab.jobs import analyses
from lab.runs.index import run_paths

# Drawn here, since the browser would fetch a named icon from another host.
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">'
    '<circle cx="6" cy="9" r="5" fill="#2b83c6"/><circle cx="10" cy="7" r="5" fill="#e69f00" opacity=".85"/></svg>'
)
PAGES = {
    "playground": ("Playground", "experiment"),
    "train": ("Train", "play_circle"),
    "own_data": ("Your data", "folder_open"),
    "runs": ("Runs", "list"),
    "inspect": ("Inspect", "search"),
    "tables": ("Tables", "table"),
    "gallery": ("Figures", "image"),
}


def page(name: str) -> "st.navigation.page.StreamlitPage":  # type: ignore[name-defined]
    """One of ``PAGES``."""
    title, icon = PAGES[name]
    return st.Page(Path(__file__).with_name("screens") / f"{name}.py", title=title, icon=f":material/{icon}:")


def main() -> None:
    """Draw the page that was asked for. Run as a plain script, this starts the server."""
    if not st.runtime.exists():
        serve()
        return
    st.set_page_config(page_title="uda-lab", page_icon=ICON, layout="wide")
    if st.get_option("server.address") not in (ADDRESS, "localhost", "::1"):
        st.error(
            f"uda-lab can read this machine's files, so it serves {ADDRESS} only. From elsewhere, use an SSH tunnel."
        )
        return
    st.html(Path(__file__).with_name("style.css"))
    pages = {name: page(name) for name in PAGES}
    shown = st.navigation(list(pages.values()), position="hidden")
    address.arrive(next(name for name in pages if pages[name] is shown))
    # Streamlit's own links drop a page's address, and with it the user's work there.
    with st.container(horizontal=True, gap="xsmall", key="pages"):
        for name, each in pages.items():
            st.page_link(each, query_params=address.of(name))
    with explained():
        shown.run()
    if run_paths():
        analyses.warm_up()
