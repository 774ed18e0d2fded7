"""The first two steps with a user's own data: choosing it, and looking it over."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from lab import figures
from lab.analysis.preview import Preview, column_roles, preview
from lab.config import Config
from lab.dashboard import address
from lab.dashboard.column_editor import column_editor
from lab.dashboard.forms import IMAGES, OF_TABLES, settings_form
from lab.dashboard.run_widgets import run_id
from lab.dashboard.terms import in_page_terms, label, uploads
from lab.dashboard.widgets import about_method, chart, literal
from lab.data.examples import EXAMPLES
from lab.data.loading import kinds_of, load_problem, locate
from lab.data.readers.files import keep
from lab.data.readers.formats import UPLOADS
from lab.errors import ConfigError, LabError
from lab.jobs import queue
from lab.methods import BUILT_IN
from lab.store.files import key_of

ROLES = {
    "source": ("Source: labelled, like what the model was trained on", "a folder with one folder a class, or a table"),
    "target": ("Target: where it must work, labelled or not", "a folder of images, or a table with the same columns"),
}
READING = {"source", "target", "labels", "universal", "label_column", "id_column", "roles", "seed"}
state = st.session_state


def _upload(role: str, key: str) -> None:
    """Keep an upload, and make it the role's one value. The box is emptied, so nothing older can outrank a new path."""
    if file := state[key]:
        address.write(**{role: keep(file.getvalue(), Path(file.name.replace("\\", "/")).name)})
        state["uploads"] = state.get("uploads", 0) + 1


def _path(role: str) -> str:
    return address.of().get(role, "").strip().strip('"')


def _data_input(role: str) -> bool:
    """A path that is typed, or a file that is uploaded. Returns whether there is something at that path."""
    title, hint = ROLES[role]
    shown = re.sub(f"^{uploads()}(.*)", r"\1 (uploaded)", address.of().get(role, ""))
    st.text_input(title, placeholder=f"The path of {hint}", **address.bind(role, shown, None))
    fault, key = st.container(), f"{role}-upload-{state.get('uploads', 0)}"
    st.file_uploader("Or upload a table, or a zip of images", UPLOADS, key=key, on_change=_upload, args=(role, key))
    try:
        return bool(_path(role) and locate(_path(role)))
    except ConfigError:  # it lists the built-in domains, which are not what this page is for
        message = f"{_path(role)} does not exist. Give the whole path."
    except LabError as error:
        message = in_page_terms(error)
    fault.markdown(f":red[{literal(message)}]")
    return False


def _try(name: str) -> None:
    address.replace(EXAMPLES[name].paths() | {"at": "preview"})


def _read_again() -> None:
    state.pop("read", None)
    address.write(at="preview")


def data_step() -> None:
    """Ask for the source and the target."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("No data at hand? Try", width="content")
        for name, example in EXAMPLES.items():
            st.button(name, icon=":material/science:", help=example.about, on_click=_try, args=(name,))
    with st.container(border=True):
        found = []
        for role, column in zip(ROLES, st.columns(2), strict=True):
            with column, st.container(gap="xsmall", key=f"field-{role}"):
                found.append(_data_input(role))
        with st.container(horizontal=True, vertical_alignment="center"):
            # It is never disabled, since a path that has just been typed arrives only with the click.
            if st.button("Preview the data", type="primary", icon=":material/visibility:"):
                if all(found):
                    _read_again()
                    st.rerun()
                st.markdown(":red[Give both a source and a target.]", width="content")
            st.caption("Your files are only read, and they stay on this machine.")


def _remembered(key: Any, compute: Any) -> Any:
    """What was read from the user's files, kept until they ask for a new preview or choose other data."""
    read = state.setdefault("read", {})
    if (name := key_of(key)) not in read:
        if len(read) > 3:
            read.clear()
        with st.spinner("Reading the data", show_time=True):
            read[name] = compute()
    return read[name]


def _show(config: Config, found: Preview) -> None:
    st.markdown("\n".join(f"- {literal(in_page_terms(fact))}" for fact in found.facts))
    if found.notes:
        st.info("  \n".join(literal(in_page_terms(note)) for note in found.notes))
    hint = "samples" if found.samples else "role of each column"
    st.caption(f"Check the {hint} and the classes." + " Double-click a role to change it." * bool(len(found.columns)))
    samples, counts = st.columns([3, 1])
    counts.dataframe(found.counts, hide_index=True, height=38 + 35 * min(7, len(found.counts)))
    with samples:
        if found.samples:
            chart(figures.samples(found.samples), "samples", None, toolbar=False)
        elif len(found.columns):
            column_editor(config, found.columns)


def _options() -> dict[str, Any]:
    """The few settings that say how the data is to be read, and the method."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        look: dict[str, Any] = {"placeholder": "the default", "width": 190}
        chosen = {"method": address.choice(st.selectbox, "Method", "method", BUILT_IN, None, index=None, **look)}
        chosen |= {name: address.of().get(name) for name in OF_TABLES}
        look["placeholder"] = "found by its name"
        st.text_input(label("label_column"), **look, **address.bind("label_column", chosen["label_column"] or "", None))
        if chosen["roles"]:
            st.button("Reset roles", type="tertiary", on_click=address.write, kwargs={"roles": None})
        chosen["universal"] = address.read("universal", False)
        about = "Predictions can then be “unknown”."
        st.toggle(label("universal"), help=about, **address.bind("universal", chosen["universal"], False))
    return {name: value for name, value in chosen.items() if value}


def preview_step() -> None:
    """Show what was found, and start the run."""
    from lab.training.resolve import configure

    source, target = (locate(_path(role)) for role in ROLES)
    options, button = st.columns([4, 1.15], vertical_alignment="bottom")
    with options:
        chosen = _options()
    kinds = _remembered([source, target], partial(kinds_of, [source, target]))
    request, method = {"source": [source], "target": target, "recipe": "quick"}, chosen.pop("method", None)

    def resolve(**settings: Any) -> Config:
        return configure(kinds, request, method, settings | chosen)

    about, body = st.container(), st.container(gap="xsmall")
    with st.expander("More settings"):
        config = settings_form(resolve, kinds <= IMAGES, leave_out=("universal",))
    with body:
        if not config:
            st.error("One of the settings below is refused. Correct it, or reset them.")
            return
        try:
            problem = _remembered(config.model_dump(include=READING), partial(load_problem, config))
        except LabError as error:  # another role for a column may be the remedy
            st.error(literal(in_page_terms(error)))
            with suppress(LabError):
                if len(columns := column_roles(config)):
                    column_editor(config, columns)
            return
        _show(config, preview(config, problem))
        about.caption(f"**{config.method}**: {about_method(config.method)}")
        if button.button("Adapt and predict", type="primary", icon=":material/play_arrow:", width="stretch"):
            address.write(run=run_id(queue.submit(config)), at="adapt")
            st.rerun()
