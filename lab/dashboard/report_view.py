"""The report on a run, with its spot check and its downloads."""

from typing import Any

import streamlit as st

from lab import figures
from lab.analysis import diagnostics, trust
from lab.analysis.outputs import has_images, outputs, pictures, raw_rows, sample_table
from lab.dashboard.run_widgets import ready, run_id
from lab.dashboard.widgets import chart, literal, section
from lab.training.run import Run

_DOWNLOAD: dict[str, Any] = {"icon": ":material/download:", "on_click": "ignore"}


def _save(run: Run, count: int) -> None:
    run.label({row: st.session_state[f"spot-{run_id(run)}-{row}"] for row in range(count)})


def _spot_check(run: Run) -> None:
    names, rows, given = sample_table(run)["input"], diagnostics.spot_rows(run), run.spot_labels
    if not ready(run, pictures if has_images(run) else raw_rows, "target", rows):
        return
    classes = [*run.classes, *["unknown"] * run.config.universal]
    with st.form("spot-check"):
        if not has_images(run):
            cells = raw_rows(run, "target", rows)
            st.dataframe(
                {"sample": names[rows]} | dict(zip(cells["columns"], cells["cells"].T, strict=True)), hide_index=True
            )
        for start in rows[::9]:
            for row, column in zip(rows[start : start + 9], st.columns(9), strict=False):
                if has_images(run):
                    column.image(pictures(run, "target", rows)["images"][row], width="stretch")
                column.selectbox(
                    f"Sample {literal(names[row])}",
                    classes,
                    classes.index(given[row]) if row in given else None,
                    key=f"spot-{run_id(run)}-{row}",
                    placeholder="class",
                    label_visibility="collapsed" if has_images(run) else "visible",
                )
        st.form_submit_button("Save my labels", type="primary", on_click=_save, args=(run, len(rows)))


def report_view(run: Run) -> None:
    """Did it help?"""
    section("Did it help?", "Judged without target labels, and never by the uncertainty that adaptation lowers.")
    if not ready(run, outputs) or not ready(run, trust.evidence):
        return
    report = trust.report(run)
    (st.warning if report.warning_signs else st.info)(f"**{literal(report.verdict)}**")
    st.markdown("\n".join(f"- **{name}.** {literal(text)}" for name, text in report.findings.items()))

    shown = diagnostics.changes(run).index[: diagnostics.REPORTED].tolist()
    if ready(run, diagnostics.report_parts):
        with st.container(horizontal=True):
            st.download_button("Report (HTML)", lambda: figures.report_page(run), "report.html", **_DOWNLOAD)
            predictions = run.path / "predictions.csv"
            st.download_button(
                "Predictions (CSV)", predictions.read_bytes, predictions.name, type="primary", **_DOWNLOAD
            )

        section("Predicted classes", "A class that swells or empties after adaptation is a sign of collapse.")
        chart(figures.class_shares(run), "class-shares", lambda: trust.class_shares(run))
        section(
            "Predictions that changed",
            "A random choice of them. If the new answers look better to you, adaptation helped.",
        )
        if not shown:
            st.info("No prediction changed.")
        elif has_images(run):
            chart(figures.changes(run), "changes", lambda: diagnostics.changes(run).drop(columns=["label", "outcome"]))
        else:
            st.dataframe(diagnostics.changes(run).drop(columns=["label", "outcome"]), hide_index=True)

    section(
        "Spot check",
        "Label these random target samples for a measured accuracy. The model's answers are hidden so as not to sway "
        "you. Your labels stay in the run, and never reach training.",
    )
    if verdict := trust.spot_verdict(run):
        st.success(verdict)
    _spot_check(run)
