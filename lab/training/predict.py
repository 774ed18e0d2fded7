"""Predictions on new inputs, a chunk at a time."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from lab.data.domain import Split
from lab.data.images import is_readable
from lab.data.readers.inputs import read_inputs
from lab.errors import DataError, DataWarning
from lab.models.model import Model
from lab.training.evaluation import infer
from lab.training.setup import Pipeline


def prediction_chunks(pipeline: Pipeline, model: Model, inputs: Any) -> Iterator[pd.DataFrame]:
    """Predictions for ``inputs``. An image that cannot be read is named in a warning, and gets an empty row."""

    def rows(split: Split, places: np.ndarray) -> pd.DataFrame:
        outputs = infer(model, pipeline.loader(split.take(places)).clean(), pipeline.config.seed)
        columns = model.objective.columns(outputs.scores, outputs.predictions)
        return pd.DataFrame(columns | {"uncertainty": outputs.uncertainty}, index=places)

    for split in read_inputs(inputs, pipeline.preprocessing):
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


def predict(pipeline: Pipeline, model: Model, inputs: Any) -> pd.DataFrame:
    """``prediction_chunks`` as one frame."""
    chunks, parts = prediction_chunks(pipeline, model, inputs), []
    while few := list(islice(chunks, 8)):  # small frames that are kept for long pin megabytes of freed memory each
        parts.append(pd.concat(few))
    return pd.concat(parts, ignore_index=True)
