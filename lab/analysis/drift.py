"""What changed between the domains: the columns that moved most, or the most and least source-like images."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lab.analysis.cache import analysis
from lab.analysis.evidence import evidence
from lab.analysis.outputs import sample, thumbnails
from lab.runs.run import Run
from lab.store.files import Arrays

__all__ = ["column_drift"]

BINS = 12
SHOWN = 8  # images in a row
GAP, OTHER = "(empty)", "(other)"


def _numbers(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each value's bin, and the bins' names. The outermost bins also hold what lies beyond them."""
    known = values[~np.isnan(values)]
    if len(centres := np.unique(known)) > BINS:
        low, high = np.quantile(known, [0.02, 0.98])
        centres = np.unique(np.linspace(low, high, BINS))
    bins = np.where(np.isnan(values), len(centres), np.searchsorted((centres[1:] + centres[:-1]) / 2, values))
    digits = next((n for n in range(3, 9) if len({f"{c:.{n}g}" for c in centres}) == len(centres)), 9)
    return bins, [*(f"{float(f'{centre:.{digits}g}'):.9g}" for centre in centres), GAP]


def _categories(marks: np.ndarray, levels: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
    common = np.sort(np.argsort(-marks.sum(axis=0), kind="stable")[:BINS])
    bins = np.where(marks[:, common].any(axis=1), marks[:, common].argmax(axis=1), len(common))
    return bins, [*(levels[level] for level in common), OTHER]


def _binned(run: Run, x: np.ndarray, sources: int) -> Iterator[tuple[str, np.ndarray, list[str]]]:
    from lab.data.readers.tables import column_values

    columns = run.preprocessing.columns
    for number in range(0 if columns else x.shape[1]):
        yield f"x{number}", *_numbers(x[:, number])
    for column, values in column_values(x, columns, sources):
        yield column.name, *(_categories(values, column.levels) if column.levels else _numbers(values))


@analysis
def histograms(run: Run) -> Arrays:
    """For each ``column`` and ``value``, its share of the ``source`` and of the ``target``."""
    source, target = sample(run, "source").x, sample(run, "target").x[:2000]
    rows = []
    for name, bins, values in _binned(run, np.concatenate([source, target]), len(source)):
        shares = [np.bincount(part, minlength=len(values)) / len(part) for part in np.split(bins, [len(source)])]
        rows += [(name, *row) for row in zip(values, *shares, strict=True)][
            : None if bins.max() == len(values) - 1 else -1
        ]
    return dict(zip(("column", "value", "source", "target"), map(np.array, zip(*rows, strict=True)), strict=True))


def column_drift(run: Run) -> pd.DataFrame:
    """Both domains' distribution of each column, the column that drifted most first.

    Parameters
    ----------
    run : Run
        A finished run on a table or on vectors.

    Returns
    -------
    pandas.DataFrame
        One row for each ``column`` and ``value`` (a category, or the middle of a bin), with its share of the
        ``source`` and of the ``target``. ``drift`` is the column's total variation distance, from 0 to 1.

    Examples
    --------
    >>> lab.analysis.drift.column_drift(run).groupby("column", sort=False)["drift"].first()
    """
    table = pd.DataFrame(histograms(run))
    table["drift"] = (table["source"] - table["target"]).abs().groupby(table["column"]).transform("sum") / 2
    return table.sort_values("drift", ascending=False, kind="stable", ignore_index=True)


@analysis
def extremes(run: Run) -> Arrays:
    """Thumbnails of the ``source``, and of the target's ``most`` and ``least`` source-like images, with their rows."""
    order, target = np.argsort(evidence(run)["target_like"], kind="stable"), sample(run, "target")
    count = min(SHOWN, max(1, len(order) // 2))
    found = {"source": thumbnails(sample(run, "source").x[:SHOWN])}
    for name, rows in {"most": order[:count], "least": order[::-1][:count]}.items():
        found |= {name: thumbnails(target.x[rows]), f"{name}_rows": rows}
    return found
