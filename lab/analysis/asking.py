"""The samples that a person is asked to label in the browser, ready to be shown."""

import numpy as np

from lab.analysis.cache import analysis
from lab.analysis.outputs import has_images, outputs, sample_positions, thumbnails
from lab.data.domain import Split
from lab.runs.folder import SPOT_SAMPLES
from lab.runs.run import Run
from lab.store.files import Arrays

SIDE = 256  # of a picture to label, in pixels


def _shown(run: Run, split: Split, positions: np.ndarray, test: bool) -> Arrays:
    """``images``, or the ``cells`` and ``columns`` that the user wrote."""
    from lab.data.loading import rows_as_written

    if has_images(run):
        return {"images": thumbnails(split.x[positions], SIDE)}
    frame = rows_as_written(run.config, run.problem, positions.tolist(), test)
    return {"cells": frame.to_numpy(dtype=str), "columns": frame.columns.to_numpy(dtype=str)}


@analysis
def spot_samples(run: Run) -> Arrays:
    """The spot check's samples. Their ``keys`` are rows of ``sample_table``."""
    positions = sample_positions(run, "target")[:SPOT_SAMPLES]
    named = {"keys": np.arange(len(positions)), "names": outputs(run)["target_names"][: len(positions)]}
    return named | _shown(run, run.problem.target.test, positions, test=True)


@analysis
def asked_samples(run: Run, count: int) -> Arrays:
    """The samples that ``ask`` picks. Their ``keys`` are places in the target."""
    positions, target = run.asked_positions(count), run.named_target()[0]
    named = {"keys": positions, "names": run.distinct_names()[positions].astype(str)}
    return named | _shown(run, target, positions, test=False)
