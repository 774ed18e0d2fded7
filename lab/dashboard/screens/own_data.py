"""From two folders or tables to predictions and a report."""

from pathlib import Path
from typing import Any

import streamlit as st

from lab import figures
from lab.analysis.preview import preview
from lab.dashboard.report_view import report_view
from lab.dashboard.run_widgets import inspect_link, run_id, until_finished
from lab.dashboard.widgets import chart, literal, section
from lab.data.readers.files import keep
from lab.jobs import queue
from lab.runs.run import list_runs
from lab.training.resolve import resolve

UPLOADS = ["zip", "npz", "csv", "tsv", "parquet", "xlsx"]


def forget() -> None:
    """Drop the preview, so that nothing can be trained but what the page shows."""
    st.session_state.pop("previewed", None)


def data_input(role: str, explanation: str) -> Any:
    """A path that was typed, or a file that was uploaded."""
    path = st.text_input(
        f"{role.capitalize()}: a path on this machine", key=role, placeholder=explanation, on_change=forget
    )
    upload = st.file_uploader(f"Or upload the {role}", UPLOADS, key=f"{role}-upload", on_change=forget)
    return upload or path.strip().strip('"')


def located(given: Any) -> str:
    """The path of what ``data_input`` returned."""
    return given if isinstance(given, str) else str(keep(given.getvalue(), Path(given.name.replace("\\", "/")).name))


def prepare() -> None:
    """Ask for the data, show what was found, and start the run."""
    st.caption(
        "Give labelled examples from where the model was trained, and unlabelled ones from where it must work: "
        "image folders, zips, lists, arrays or tables. Your files are only read."
    )
    with st.container(border=True):
        left, right = st.columns(2)
        with left:
            source = data_input("source", "one folder a class, or a table with a label column")
        with right:
            target = data_input("target", "a folder of images, or a table with the same columns")
        optional: dict[str, Any] = {"placeholder": "automatic", "width": 220, "on_change": forget}
        with st.container(horizontal=True, vertical_alignment="bottom"):
            settings = {
                "backbone": st.selectbox("Backbone", ["resnet18", "resnet50", "dinov2-small"], None, **optional),
                "label_column": st.text_input("Label column", **optional),
                "id_column": st.text_input("Id column", **optional),
                "universal": st.toggle(
                    "The target may hold new classes", help="Predictions can then be “unknown”.", on_change=forget
                ),
            }
        if st.button("Preview", icon=":material/visibility:", on_click=forget):
            if not source or not target:
                st.info("Give both a source and a target.")
                return
            with st.spinner("Reading the data", show_time=True):
                given = {key: value for key, value in settings.items() if value}
                config = resolve(source=located(source), target=located(target), **given)  # type: ignore[arg-type]
                st.session_state.previewed = config, preview(config)
    if "previewed" not in st.session_state or not source or not target:
        return
    config, found = st.session_state.previewed
    section("Preview", "Check that the classes and the samples are what you meant, and read any notes.")
    facts, counts = st.columns([3, 1])
    facts.markdown("\n".join(f"- {literal(fact)}" for fact in found.facts))
    for note in found.notes:
        facts.info(literal(note))
    counts.dataframe(found.counts, hide_index=True, height=min(240, 38 + 35 * len(found.counts)))
    if found.samples:
        chart(figures.samples(found.samples), "samples", None)
    if st.button("Adapt and predict", type="primary", icon=":material/play_arrow:"):
        st.query_params["run"] = run_id(queue.submit(config))
        forget()
        st.rerun()


st.title("Your data", anchor=False)
wanted = st.query_params.get("run")
run = next((run for run in list_runs() if run_id(run) == wanted), None) if wanted else None
if run is None:
    prepare()
else:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Other data", icon=":material/arrow_back:", on_click=st.query_params.clear)
        inspect_link(run, "All views of this run")
        st.caption(literal(run.name))
    if run.summary:
        report_view(run)
    else:
        until_finished(run)
