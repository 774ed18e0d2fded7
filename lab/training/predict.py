"""Predictions on new inputs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lab.data.domain import Split
from lab.data.inputs import read_inputs
from lab.store.folder import Stage
from lab.training.evaluate import infer

if TYPE_CHECKING:
    from lab.training.run import Run

CHUNK = 4096


def prediction_chunks(run: "Run", inputs: Any, stage: Stage = "after") -> Iterator[pd.DataFrame]:
    """Predictions for ``inputs``, a few thousand at a time."""
    model, classes = run.model(stage), np.array(run.classes, dtype=object)
    names, items = read_inputs(inputs, run.preprocessing)
    for start in range(0, len(items), CHUNK):
        feed = run.pipeline.feed(Split(items[start : start + CHUNK]))
        outputs = infer(model, feed.clean(), run.config.seed)
        yield pd.DataFrame(
            {
                "input": names[start : start + CHUNK],
                "prediction": classes[outputs.scores.argmax(axis=1)],
                "confidence": outputs.scores.max(axis=1),
                "uncertainty": outputs.uncertainty,
            }
        )


def predict(run: "Run", inputs: Any, stage: Stage = "after") -> pd.DataFrame:
    """See ``Run.predict``."""
    return pd.concat(prediction_chunks(run, inputs, stage), ignore_index=True)
