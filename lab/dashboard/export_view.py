"""What a user takes away from a run: the predictions, the report and the model."""

import streamlit as st

from lab import figures
from lab.analysis import diagnostics
from lab.dashboard.run_widgets import ready, run_id
from lab.dashboard.widgets import DOWNLOAD, section
from lab.jobs.deliver import onnx_model
from lab.process import command_line
from lab.runs.predictions import write_target_predictions
from lab.runs.run import Run


def export_view(run: Run) -> None:
    """The downloads, and the ways to predict on new data."""
    section("Take it away", "These come from the adapted model.")
    if not ready(run, diagnostics.report_parts):
        return
    predictions, report, model = st.columns(3, border=True)
    predictions.markdown("**Predictions**\n\nOne row for each target input, with its class and confidence.")
    predictions.download_button(
        "Predictions (CSV)",
        lambda: write_target_predictions(run).read_bytes(),
        "predictions.csv",
        type="primary",
        **DOWNLOAD,
    )
    report.markdown("**Report**\n\nOne file that opens in any browser, to pass on to a colleague.")
    report.download_button("Report (HTML)", lambda: figures.report_page(run), "report.html", **DOWNLOAD)
    with model:
        st.markdown("**Model**\n\nAn ONNX file with the class names, which runs without the lab.")
        wanted = f"onnx-{run_id(run)}"
        if not st.session_state.get(wanted) and onnx_model.cached(run) is None:
            st.button("Make the model file", on_click=st.session_state.update, args=({wanted: True},))
        elif ready(run, onnx_model):
            st.download_button("Model (ONNX)", lambda: onnx_model(run)["content"].tobytes(), "model.onnx", **DOWNLOAD)
    section("Predict on new data", "From the command line, or from Python.")
    st.code(command_line("predict", run.path, "NEW_DATA", "--out", "predictions.csv"), "bash", wrap_lines=True)
    st.code(f"lab.load_run({str(run.path)!r}).predict(new_data)", "python", wrap_lines=True)
