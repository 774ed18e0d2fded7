"""The report on a run: one sentence and a picture, and then what they rest on."""

import streamlit as st

from lab import figures
from lab.analysis import diagnostics, drift, trust
from lab.analysis.evidence import evidence
from lab.analysis.outputs import has_images, outputs
from lab.dashboard.run_widgets import ready
from lab.dashboard.widgets import chart, literal, section
from lab.figures.html import CAPTIONS
from lab.runs.run import Run


def _details(run: Run) -> None:
    images = has_images(run)
    section(*CAPTIONS["images" if images else "columns"])
    chart(figures.drift(run), "drift", None if images else lambda: drift.column_drift(run))
    section(*CAPTIONS["shares"])
    chart(figures.class_shares(run), "class-shares", lambda: trust.class_shares(run))
    if len(scores := diagnostics.precision_and_recall(run)):
        section(*CAPTIONS["classes"])
        percent = {name: st.column_config.NumberColumn(format="percent") for name in scores.columns[2:]}
        st.dataframe(scores.round(2), hide_index=True, column_config=percent, placeholder="–")
    if len(changed := diagnostics.reported_changes(run)):
        section(*CAPTIONS["changes"])
        if images:
            chart(figures.changes(run), "changes", lambda: changed)
        else:
            st.dataframe(changed.round(2), hide_index=True)


def report_view(run: Run) -> None:
    """Did it help?"""
    if not ready(run, outputs) or not ready(run, evidence):
        return
    report = trust.report(run)
    unsure = st.warning if report.warning_signs else st.info
    {"helped": st.success, "harmed": st.error}.get(report.claim, unsure)(f"**Did it help?** {literal(report.verdict)}")
    chart(figures.overview(run), "overview", None, toolbar=False)
    with st.expander("What this rests on", expanded=report.claim == "harmed" or bool(report.warning_signs)):
        for name, text in report.findings.items():
            st.markdown(f"**{name}.** {literal(text)}")
    if ready(run, diagnostics.report_parts):
        _details(run)
