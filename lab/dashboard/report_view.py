"""The report on a run, with its spot check and its downloads."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

from lab import figures
from lab.analysis import diagnostics, trust
from lab.analysis.outputs import has_images, outputs, pictures, raw_rows, sample_table
from lab.analysis.spot import spot_rows
from lab.dashboard.run_widgets import ready, run_id
from lab.dashboard.widgets import chart, literal, section
from lab.jobs.deliver import write_report
from lab.runs.predictions import write_target_predictions
from lab.runs.run import Run

_ANSWER = "Your label ✎"
_DOWNLOAD: dict[str, Any] = {"icon": ":material/download:", "on_click": "ignore"}


def _save(run: Run, read: Callable[[], dict[int, str | None]]) -> None:
    run.label(read())
    if (run.path / "report.html").exists():
        write_report(run)


def _label_images(run: Run, rows: list[int], classes: list[str]) -> Callable[[], dict[int, str | None]]:
    """Each image above a box for its class. Returns a function that reads the boxes."""
    given, keys = run.spot_labels, {row: f"spot-{run_id(run)}-{row}" for row in rows}
    with st.container(horizontal=True):
        for row, image in zip(rows, pictures(run, "target", rows)["images"], strict=True):
            cell, chosen = st.container(width=124, gap="xsmall"), classes.index(given[row]) if row in given else None
            cell.image(image, width="stretch")
            cell.selectbox(
                f"Sample {row + 1}", classes, chosen, key=keys[row], placeholder="class", label_visibility="collapsed"
            )
    return lambda: {row: st.session_state[key] for row, key in keys.items()}


def _label_rows(run: Run, rows: list[int], classes: list[str]) -> Callable[[], dict[int, str | None]]:
    """The rows as a table with a column for their class. Returns a function that reads the edits."""
    cells, key = raw_rows(run, "target", rows), f"spot-{run_id(run)}"
    table = pd.DataFrame(cells["cells"], sample_table(run)["input"][rows].to_numpy(), cells["columns"].tolist())
    table.insert(0, _ANSWER, pd.array([*map(run.spot_labels.get, rows)], "string"))
    answer = st.column_config.SelectboxColumn(options=classes, pinned=True, width="medium")
    fixed = ["_index", *cells["columns"].tolist()]
    st.data_editor(table, key=key, height="content", disabled=fixed, column_config={_ANSWER: answer}, placeholder="")
    return lambda: {row: edit.get(_ANSWER) for row, edit in st.session_state[key]["edited_rows"].items()}


def _spot_check(run: Run) -> None:
    rows, classes = spot_rows(run), [*run.classes, *["unknown"] * run.config.universal]
    if ready(run, pictures if has_images(run) else raw_rows, "target", rows):
        with st.form("spot-check"):
            read = (_label_images if has_images(run) else _label_rows)(run, rows, classes)
            st.form_submit_button("Save my labels", type="primary", on_click=_save, args=(run, read))


def report_view(run: Run) -> None:
    """Did it help?"""
    section(
        "Did it help?",
        "Judged without target labels, unless you give some below, and never by the uncertainty that MUDA lowers.",
    )
    if not ready(run, outputs) or not ready(run, trust.evidence):
        return
    report = trust.report(run)
    box = {"helped": st.success, "harmed": st.error}.get(report.claim, st.warning if report.warning_signs else st.info)
    box(f"**{literal(report.verdict)}**")
    st.markdown("\n".join(f"- **{name}.** {literal(text)}" for name, text in report.findings.items()))

    if ready(run, diagnostics.report_parts):
        with st.container(horizontal=True):
            st.download_button("Report (HTML)", lambda: figures.report_page(run), "report.html", **_DOWNLOAD)
            st.download_button(
                "Predictions (CSV)",
                lambda: write_target_predictions(run).read_bytes(),
                "predictions.csv",
                type="primary",
                **_DOWNLOAD,
            )

        section("Predicted classes", "A class that swells or empties after adaptation is a sign of collapse.")
        chart(figures.class_shares(run), "class-shares", lambda: trust.class_shares(run))
        section(
            "Predictions that changed",
            "A random choice of them. If the new answers look better to you, adaptation helped.",
        )
        if (changed := diagnostics.reported_changes(run)).empty:
            st.info("No prediction changed, outside the samples of the spot check.")
        elif has_images(run):
            chart(figures.changes(run), "changes", lambda: changed)
        else:
            st.dataframe(changed, hide_index=True)

    section(
        "Spot check",
        "Label these random target samples for a measured accuracy. The model's answers are hidden so as not to sway "
        "you. Your labels stay in the run, and never reach training.",
    )
    if "Spot check" in report.findings:
        box(report.findings["Spot check"])
    _spot_check(run)
