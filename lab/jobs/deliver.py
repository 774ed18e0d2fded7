"""What a run on a user's own data ends with: predictions for the target, and the report."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lab.store.files import write_text
from lab.training.run import Run


def write_report(run: Run, path: Path | None = None) -> Path:
    """Write the report as one HTML file, by default into the run's folder."""
    from lab.figures.html import report_page

    path = path or run.path / "report.html"
    page = report_page(run)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, page)
    return path


def deliver(run: Run) -> tuple[Path, Path]:
    """Write ``predictions.csv`` and ``report.html`` into the run's folder."""
    from lab.training.predict import prediction_chunks, write_predictions

    target = run.problem.target.test
    named = target if target.names is not None else replace(target, names=np.arange(len(target)))
    write_predictions(prediction_chunks(run, named), path := run.path / "predictions.csv")
    return path, write_report(run)
