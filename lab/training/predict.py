"""Predictions on new inputs, a chunk at a time."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from lab.config import LabelType
from lab.data.domain import UNKNOWN, Split, as_objects
from lab.data.images import is_readable
from lab.data.readers.inputs import read_inputs
from lab.errors import DataError, DataWarning, DriftWarning
from lab.models.model import Model
from lab.models.novelty import has_drifted
from lab.training.evaluation import infer
from lab.training.setup import Pipeline


def prediction_chunks(pipeline: Pipeline, model: Model, inputs: Any) -> Iterator[pd.DataFrame]:
    """Predictions for ``inputs``. A blank row gets an empty answer; so does an unreadable image, with a warning.

    After the last chunk, a warning says if the inputs have drifted well beyond the run's target.
    """
    counts = np.zeros(2, dtype=int)  # of unusual inputs, and of all

    def rows(split: Split, wanted: np.ndarray) -> pd.DataFrame:
        places = np.flatnonzero(wanted) if wanted.any() else np.arange(1)  # one answer, to learn the columns
        outputs = infer(model, pipeline.loader(split.take(places)).clean(), pipeline.config.seed)
        counts[:] += outputs.unusual.sum(), len(places)
        columns = model.objective.columns(outputs.scores, outputs.predictions)
        frame = pd.DataFrame(columns | {"uncertainty": outputs.uncertainty}, index=places)
        return frame if wanted.all() else frame[wanted[places]].reindex(range(len(split)))

    for split in read_inputs(inputs, pipeline.preprocessing):
        assert split.names is not None
        wanted = np.ones(len(split), dtype=bool) if split.blank is None else ~split.blank
        try:
            frame = rows(split, wanted)
        except DataError:
            readable = np.array([not isinstance(item, str) or is_readable(item) for item in split.x])
            if not readable.any():
                raise
            failed = ", ".join(map(str, split.names[~readable]))
            warnings.warn(f"Unreadable or too large, and given no prediction: {failed}.", DataWarning, stacklevel=2)
            frame = rows(split, wanted & readable)
        frame.insert(0, "input", split.names)
        yield frame
    if has_drifted(*counts):
        note = f"{counts[0] / counts[1]:.0%} of these inputs are unlike the target that this run was adapted to"
        warnings.warn(f"{note}, so the answers may be wrong. Adapt a new run to them.", DriftWarning, stacklevel=4)


def _typed(answers: pd.Series, kind: LabelType) -> pd.Series:
    """Class names as the type that the user's labels had. ``unknown`` and gaps stay as they are."""
    if kind == "text":
        return answers
    convert: Any = {"integer": int, "float": float, "boolean": lambda name: name.lower() == "true"}[kind]
    codes, names = pd.factorize(answers)
    values = as_objects([*(name if name == UNKNOWN else convert(name) for name in names), None])
    typed = pd.Series(values[codes], answers.index, dtype=object)
    return typed if UNKNOWN in names or (codes < 0).any() else typed.infer_objects()


def predict(pipeline: Pipeline, model: Model, inputs: Any) -> pd.DataFrame:
    """``prediction_chunks`` as one frame, with the index of a frame or a series, and labels in their own type."""
    chunks, parts = prediction_chunks(pipeline, model, inputs), []
    while few := list(islice(chunks, 8)):  # small frames that are kept for long pin megabytes of freed memory each
        parts.append(pd.concat(few))
    frame = pd.concat(parts, ignore_index=True)
    frame = frame.assign(input=frame["input"].infer_objects())
    frame = frame.assign(prediction=_typed(frame["prediction"], pipeline.preprocessing.label_type))
    indexed = isinstance(inputs, pd.DataFrame | pd.Series) and len(inputs) == len(frame)
    return frame.set_axis(inputs.index) if indexed else frame
