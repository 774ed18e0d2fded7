"""A run's predictions as CSV files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lab.runs.run import Run
from lab.store.files import check_output, csv_text, replacing


def write_predictions(run: Run, inputs: Iterable[Any], path: Path) -> int:
    """Predict each of ``inputs`` into one CSV file, which appears only when it is whole. Returns the number of rows."""
    from lab.training.predict import prediction_chunks

    check_output(path, "input,prediction,confidence,uncertainty\n")
    count, model = 0, run.model()
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for chunk in (chunk for part in inputs for chunk in prediction_chunks(run.pipeline, model, part)):
            file.write(csv_text(chunk, header=not count))
            count += len(chunk)
    return count


def write_target_predictions(run: Run) -> Path:
    """Write ``predictions.csv``, for the whole target, into the run's folder, unless it is there."""
    if not (path := run.path / "predictions.csv").exists() or not path.stat().st_size:
        first, *rest = run.named_target()
        write_predictions(run, [first.with_blanks(run.problem.target.skipped), *rest], path)
    return path
