"""Where a model is wrong: confusions, classes, calibration, and what adaptation fixed or broke."""

import numpy as np
import pandas as pd

from lab.analysis.asking import spot_samples
from lab.analysis.cache import analysis
from lab.analysis.drift import extremes, histograms
from lab.analysis.outputs import STAGES, class_names, has_images, has_labels, outputs, pictures, sample_table
from lab.analysis.spot import spot_rows
from lab.errors import DataError
from lab.metrics import class_accuracies
from lab.runs.run import Run
from lab.store.files import Arrays

__all__ = ["confusion", "class_accuracy", "precision_and_recall", "calibration", "most_uncertain", "changes"]

BINS = 10
REPORTED = 24  # changed predictions that a report shows


def _labelled(run: Run, stage: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    arrays = outputs(run)
    if not has_labels(run):
        raise DataError(f"This view needs target labels, and the target of '{run.name}' has none.")
    names = list(class_names(run)[: len(run.classes) + run.config.universal])
    return arrays["target_labels"], arrays[f"{stage}_target_predictions"], names


def confusion(run: Run, stage: str = "after") -> pd.DataFrame:
    """Counts of target samples, with true classes as rows and predictions as columns.

    Parameters
    ----------
    run : Run
        A finished run whose target has labels.
    stage : str
        ``"before"`` or ``"after"`` adaptation.

    Returns
    -------
    pandas.DataFrame
        (K, K) counts, with one more row and column in a universal run.

    Examples
    --------
    >>> lab.analysis.diagnostics.confusion(run)
    """
    labels, predictions, names = _labelled(run, stage)
    counts = np.bincount(labels * len(names) + predictions, minlength=len(names) ** 2)
    return pd.DataFrame(counts.reshape(len(names), -1), index=pd.Index(names, name="true class"), columns=names)


def confusions(run: Run) -> pd.DataFrame:
    """Both stages' confusions, with one row for each pair of classes that occurs."""
    counts = sample_table(run).melt("label", [f"prediction_{stage}" for stage in STAGES], "stage", "prediction")
    return counts.groupby(["stage", "label", "prediction"]).size().reset_index(name="samples")


def class_accuracy(run: Run) -> pd.DataFrame:
    """For each class in the target: its ``samples``, and its accuracy ``before`` and ``after``.

    Parameters
    ----------
    run : Run
        A finished run whose target has labels.

    Returns
    -------
    pandas.DataFrame
        One row a class.

    Examples
    --------
    >>> lab.analysis.diagnostics.class_accuracy(run)
    """
    labels, _, names = _labelled(run, "after")
    table = pd.DataFrame({"class": names, "samples": np.bincount(labels, minlength=len(names))})
    for stage in STAGES:
        table[stage] = class_accuracies(labels, _labelled(run, stage)[1], len(names))
    return table[table["samples"] > 0].reset_index(drop=True)


def precision_and_recall(run: Run) -> pd.DataFrame:
    """Each class's precision and recall, on the target's labels or, without those, on the spot check's.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    pandas.DataFrame
        One row a ``class``, with its labelled ``samples``, and both scores before and after adaptation. A score that
        rests on no sample is NaN. There are no rows if there are no labels.

    Examples
    --------
    >>> lab.analysis.diagnostics.precision_and_recall(run)
    """
    samples = sample_table(run)
    labels = samples["label"] if has_labels(run) else pd.Series(run.spot_labels, dtype=object)
    table = pd.DataFrame({"samples": labels.value_counts()}).reindex(class_names(run)[:-1], fill_value=0)
    for stage in STAGES:
        answers = samples[f"prediction_{stage}"][labels.index]
        table[f"precision {stage}"] = (answers == labels).groupby(answers).mean()
        table[f"recall {stage}"] = (answers == labels).groupby(labels).mean()
    return table.dropna(subset=table.columns[1:], how="all").rename_axis("class").reset_index()


def calibration(run: Run) -> pd.DataFrame:
    """For each stage and band of confidence: mean ``confidence``, ``accuracy`` and ``samples``. Unknowns aside.

    Parameters
    ----------
    run : Run
        A finished run whose target has labels.

    Returns
    -------
    pandas.DataFrame
        At most ten rows a stage.

    Examples
    --------
    >>> lab.analysis.diagnostics.calibration(run)
    """
    parts = []
    for stage in STAGES:
        labels, predictions, _ = _labelled(run, stage)
        known = predictions < len(run.classes)
        table = confidence_bands(outputs(run)[f"{stage}_target_confidence"][known], (labels == predictions)[known])
        parts.append(table.assign(stage=stage))
    return pd.concat(parts, ignore_index=True)


def confidence_bands(confidence: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """One stage's rows of ``calibration``, from each sample's confidence and whether it is right."""
    samples = pd.DataFrame({"confidence": confidence, "right": right})
    bands = samples.groupby((samples["confidence"] * BINS).clip(upper=BINS - 1).astype(int).rename("band"))
    return bands.agg(confidence=("confidence", "mean"), accuracy=("right", "mean"), samples=("right", "size"))


def calibration_error(table: pd.DataFrame) -> float:
    """The expected calibration error of one stage's rows of ``calibration``."""
    return float(
        ((table["confidence"] - table["accuracy"]).abs() * table["samples"]).sum() / (table["samples"].sum() or 1)
    )


def most_uncertain(run: Run, count: int = 24, stage: str = "after") -> pd.DataFrame:
    """The target samples on which the dropout classifiers differ most. The index is the row in ``sample_table``.

    Parameters
    ----------
    run : Run
        A finished run.
    count : int
        How many to give.
    stage : str
        ``"before"`` or ``"after"`` adaptation.

    Returns
    -------
    pandas.DataFrame
        Rows of ``sample_table``, the most uncertain first.

    Examples
    --------
    >>> lab.analysis.diagnostics.most_uncertain(run, 5)
    """
    return sample_table(run).nlargest(count, f"uncertainty_{stage}")


def changes(run: Run) -> pd.DataFrame:
    """Target samples whose prediction changed, each with an ``outcome``: fixed, broke, or just changed.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    pandas.DataFrame
        Rows of ``sample_table``.

    Examples
    --------
    >>> lab.analysis.diagnostics.changes(run)
    """
    table = sample_table(run)
    table = table[table["prediction_before"] != table["prediction_after"]]
    right = [table[f"prediction_{stage}"] == table["label"] for stage in ("after", "before")]
    return table.assign(outcome=np.select(right, ["fixed", "broke"], "changed"))


def reported_changes(run: Run) -> pd.DataFrame:
    """The changes that a report shows: without labels, and without the samples whose answers a spot check hides."""
    shown_as = {"prediction_before": "before", "prediction_after": "after", "confidence_after": "confidence"}
    shown = ["input", *shown_as]
    return changes(run).drop(index=spot_rows(run), errors="ignore")[shown].rename(columns=shown_as)


@analysis
def report_parts(run: Run) -> Arrays:
    """Compute the predictions and what the report's figures rest on, so that a page needs only the run's folder."""
    from lab.runs.predictions import write_target_predictions

    write_target_predictions(run)
    (extremes if has_images(run) else histograms)(run)
    if has_images(run):
        pictures(run, "target", reported_changes(run).index[:REPORTED].tolist())
    spot_samples(run)
    return {}
