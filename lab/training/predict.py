"""Predictions on new inputs, a chunk at a time."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lab.data.domain import UNKNOWN, Split
from lab.data.images import is_readable
from lab.data.readers.inputs import read_inputs
from lab.errors import DataError, DataWarning
from lab.runs.folder import Stage
from lab.store.files import check_output, csv_text, replacing

if TYPE_CHECKING:
    from lab.runs.run import Run


def prediction_chunks(run: "Run", inputs: Any, stage: Stage = "after") -> Iterator[pd.DataFrame]:
    """Predictions for ``inputs``. An image that cannot be read is named in a warning, and gets an empty row."""
    from lab.training.evaluation import infer

    model, classes = run.model(stage), np.array([*run.classes, UNKNOWN], dtype=object)

    def rows(split: Split, places: np.ndarray) -> pd.DataFrame:
        outputs = infer(model, run.pipeline.loader(split.take(places)).clean(), run.config.seed)
        values = {"prediction": classes[outputs.predictions], "confidence": outputs.scores.max(axis=1)}
        return pd.DataFrame(values | {"uncertainty": outputs.uncertainty}, index=places)

    for split in read_inputs(inputs, run.pipeline.preprocessing):
        assert split.names is not None
        try:
            frame = rows(split, np.arange(len(split)))
        except DataError:
            readable = np.array([not isinstance(item, str) or is_readable(item) for item in split.x])
            if not readable.any():
                raise
            failed = ", ".join(map(str, split.names[~readable]))
            warnings.warn(f"Unreadable or too large, and given no prediction: {failed}.", DataWarning, stacklevel=2)
            frame = rows(split, np.flatnonzero(readable)).reindex(range(len(split)))
        frame.insert(0, "input", split.names)
        yield frame


def predict(run: "Run", inputs: Any, stage: Stage = "after") -> pd.DataFrame:
    """See ``Run.predict``."""
    chunks, parts = prediction_chunks(run, inputs, stage), []
    while few := list(islice(chunks, 8)):  # small frames that are kept for long pin megabytes of freed memory each
        parts.append(pd.concat(few))
    return pd.concat(parts, ignore_index=True)


def write_target_predictions(run: "Run") -> Path:
    """Write ``predictions.csv``, for the whole target, into the run's folder, unless it is there."""
    if not (path := run.path / "predictions.csv").exists() or not path.stat().st_size:
        target = run.problem.target
        splits = [target.test]
        if target.train is not target.test:
            parts = {"train": target.train, "test": target.test}.items()
            splits = [replace(s, names=np.char.add(f"{name}/", np.arange(len(s)).astype(str))) for name, s in parts]
        write_predictions((chunk for split in splits for chunk in prediction_chunks(run, split)), path)
    return path


def write_predictions(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """Write ``chunks`` as one CSV file, which appears only when it is whole, and return the number of rows."""
    count = 0
    check_output(path, "input,prediction,confidence,uncertainty\n")
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for chunk in chunks:
            file.write(csv_text(chunk, header=not count))
            count += len(chunk)
    return count
