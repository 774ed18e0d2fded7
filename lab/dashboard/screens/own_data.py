"""From two folders or tables to predictions and a report."""

from pathlib import Path
from typing import Any

import streamlit as st

from lab import figures
from lab.analysis.preview import preview
from lab.dashboard.report_view import report_view
from lab.dashboard.run_widgets import inspect_link, run_id, until_finished
from lab.dashboard.widgets import chart, literal, section
from lab.data.readers import keep
from lab.jobs import queue
from lab.training.resolve import resolve
from lab.training.run import list_runs

UPLOADS = ["zip", "npz", "csv", "tsv", "parquet", "xlsx"]


def data_input(side: str, explanation: str) -> Any:
    """A path that was typed, or a file that was uploaded."""
    path = st.text_input(f"{side.capitalize()}: a path on this machine", key=side, placeholder=explanation)
    upload = st.file_uploader(f"Or upload the {side}", UPLOADS, key=f"{side}-upload")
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
    with st.form("data"):
        left, right = st.columns(2)
        with left:
            source = data_input("source", "one folder a class, or a table with a label column")
        with right:
            target = data_input("target", "a folder of images, or a table with the same columns")
        columns = st.columns(4, vertical_alignment="bottom")
        settings = {
            "universal": columns[0].toggle(
                "The target may hold new classes", help="Predictions can then be “unknown”."
            ),
            "backbone": columns[1].selectbox(
                "Backbone", ["resnet18", "resnet50", "dinov2-small"], None, placeholder="automatic"
            ),
            "label_column": columns[2].text_input("Label column", placeholder="automatic"),
            "id_column": columns[3].text_input("Id column", placeholder="automatic"),
        }
        if st.form_submit_button("Preview", icon=":material/visibility:"):
            st.session_state.pop("previewed", None)
            if not source or not target:
                st.info("Give both a source and a target.")
                return
            with st.spinner("Reading the data", show_time=True):
                given = {key: value for key, value in settings.items() if value}
                config = resolve(source=located(source), target=located(target), **given)  # type: ignore[arg-type]
                st.session_state.previewed = config, preview(config)
    if "previewed" not in st.session_state:
        return
    config, found = st.session_state.previewed
    section("Preview", "Check that the classes and the samples are what you meant, and read any notes.")
    facts, counts = st.columns([3, 1])
    facts.markdown("\n".join(f"- {literal(fact)}" for fact in found.facts))
    for doubt in found.doubts:
        facts.info(literal(doubt))
    counts.dataframe(found.counts, hide_index=True, height=min(240, 38 + 35 * len(found.counts)))
    if found.samples:
        chart(figures.samples(found.samples), "samples", None)
    if st.button("Adapt and predict", type="primary", icon=":material/play_arrow:"):
        st.query_params["run"] = run_id(queue.submit(config))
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
    if run.summary:
        report_view(run)
    else:
        until_finished(run)
