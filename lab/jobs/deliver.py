"""What a run on a user's own data ends with: predictions for the target, and the report."""

import tempfile
from pathlib import Path

import numpy as np

from lab.analysis.cache import analysis, progress
from lab.runs.run import Run
from lab.store.files import Arrays, check_output, write_text


def write_report(run: Run, path: Path | None = None) -> Path:
    """Write the report as one HTML file, by default into the run's folder."""
    from lab.figures.html import OPENING, report_page

    if path:
        check_output(path, OPENING)
    write_text(path := path or run.path / "report.html", report_page(run))
    return path


def deliver(run: Run) -> tuple[Path, Path]:
    """Write ``predictions.csv`` and ``report.html`` into the run's folder, and all that the report's page shows."""
    with run.locked():
        from lab.analysis.diagnostics import report_parts
        from lab.analysis.evidence import evidence
        from lab.runs.predictions import write_target_predictions

        evidence(run)  # first, since the page gives its verdict as soon as it has this
        report_parts(run)
        return write_target_predictions(run), write_report(run)


@analysis
def onnx_model(run: Run) -> Arrays:
    """``content``: the bytes that ``lab.export`` writes."""
    from lab.runs.export import export

    progress(0.4, "Exporting the model, and checking its scores")
    with tempfile.TemporaryDirectory() as folder:
        export(run, path := Path(folder) / "model.onnx")
        return {"content": np.fromfile(path, np.uint8)}
