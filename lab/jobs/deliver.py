"""What a run on a user's own data ends with: predictions for the target, and the report."""

from pathlib import Path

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
    from lab.training.predict import write_target_predictions

    return write_target_predictions(run), write_report(run)
