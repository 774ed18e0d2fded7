"""What a run's two models say about a sample of each domain. Most other analyses start from this."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lab.analysis.cache import analysis, progress
from lab.data.domain import UNKNOWN, Split, fixed_sample, scored_positions
from lab.data.images import open_image
from lab.runs.run import Run
from lab.store.files import Arrays

if TYPE_CHECKING:
    from lab.models.model import Statistics

__all__ = ["sample_table"]

SAMPLES = {"source": 1500, "target": 10_000}  # at most, drawn at random from the test splits
MAPPED = 1500  # of each domain, whose features are kept for maps
THUMBNAIL = 96
STAGES = ("before", "after")


def sample(run: Run, domain: str) -> Split:
    """The analysed test samples of ``source`` or ``target``, in a fixed random order."""
    test: Split = getattr(run.problem, domain).test
    return test.take(sample_positions(run, domain))


def sample_positions(run: Run, domain: str) -> np.ndarray:
    """The places of ``sample`` in the test split. Taught samples are left out."""
    if domain == "target":
        return scored_positions(run.problem.target, run.config)[: SAMPLES[domain]]
    return fixed_sample(len(run.problem.source.test), SAMPLES[domain])


@analysis
def outputs(run: Run) -> Arrays:
    """Arrays named ``<domain>_<what>`` and ``<stage>_<domain>_<what>``. A missing label is -1."""
    from lab.training.evaluation import infer

    arrays: Arrays = {"partial_labels": np.array(len(run.problem.target.partial_labels))}
    domains: tuple[Statistics, ...] = ("source", "target")
    for half, domain in enumerate(domains):
        progress(0.2 + 0.4 * half, f"Running both models on the {domain}")
        split = sample(run, domain)
        loader, places = run.pipeline.loader(split), sample_positions(run, domain)
        arrays[f"{domain}_labels"] = np.full(len(split), -1) if split.y is None else split.y
        arrays[f"{domain}_names"] = (places if split.names is None else split.names).astype(str)
        for stage in ("before", "after"):
            model = run.model(stage, domain)  # type: ignore[arg-type]
            result = infer(model, loader.clean(), run.config.seed, features=True)
            values = {
                "predictions": result.predictions,
                "nearest": result.decoded,
                "confidence": result.scores.max(axis=1),
                "entropy": -(result.scores * np.log(result.scores + 1e-12)).sum(axis=1) / np.log(model.classes),
                "uncertainty": result.uncertainty,
                "knownness": result.knownness,
                "threshold": np.array(result.threshold),
                "features": _compact(result.features[:MAPPED]),
            }
            arrays |= {f"{stage}_{domain}_{name}": value for name, value in values.items()}
    return arrays


def _compact(features: np.ndarray) -> np.ndarray:
    return features.clip(-6e4, 6e4).astype(np.float16)


def class_names(run: Run) -> np.ndarray:
    """Names by label: the classes, then ``unknown`` at K, and an empty name at -1."""
    return np.array([*run.classes, UNKNOWN, ""], dtype=object)


def sample_table(run: Run, domain: str = "target") -> pd.DataFrame:
    """One row an analysed sample: its name, its label, and each stage's prediction, confidence and uncertainty.

    Parameters
    ----------
    run : Run
        A finished run.
    domain : str
        ``"target"`` or ``"source"``.

    Returns
    -------
    pandas.DataFrame
        At most 10,000 of the target's test samples, or 1,500 of the source's, in a fixed random order.

    Examples
    --------
    >>> lab.analysis.outputs.sample_table(run)
    """
    arrays, names = outputs(run), class_names(run)
    columns = {"input": arrays[f"{domain}_names"], "label": names[arrays[f"{domain}_labels"]]}
    for stage in STAGES:
        columns[f"prediction_{stage}"] = names[arrays[f"{stage}_{domain}_predictions"]]
        columns |= {f"{what}_{stage}": arrays[f"{stage}_{domain}_{what}"] for what in ("confidence", "uncertainty")}
    return pd.DataFrame(columns)


def has_labels(run: Run) -> bool:
    """Whether the run's target has labels for evaluation."""
    return "target_accuracy" in run.summary


def has_images(run: Run) -> bool:
    """Whether the run's inputs are images."""
    return not run.preprocessing.features


def thumbnails(items: Sequence[object] | np.ndarray, side: int = THUMBNAIL) -> np.ndarray:
    """Images as uint8 (N, side, side, 3). Small ones are enlarged pixel by pixel."""
    from PIL import Image, ImageOps

    def one(item: object) -> np.ndarray:
        image = open_image(item, at_least=side).convert("RGB")  # type: ignore[arg-type]
        method = Image.Resampling.NEAREST if max(image.size) < THUMBNAIL else Image.Resampling.BICUBIC
        return np.asarray(ImageOps.pad(image, (side, side), method, color="white"))

    return np.array([one(item) for item in items], dtype=np.uint8).reshape(-1, side, side, 3)


@analysis
def pictures(run: Run, domain: str, rows: Sequence[int]) -> Arrays:
    """``images``: thumbnails of the analysed samples at ``rows``."""
    return {"images": thumbnails(sample(run, domain).x[list(rows)])}
