"""Methods × tasks, with the spread over seeds and paired tests against the strongest model that did not adapt."""

import warnings

import numpy as np
import pandas as pd

from lab.errors import DataError, unknown
from lab.methods import BASELINE
from lab.paper.cells import NOT_RUN, mean_and_spread, number
from lab.paper.records import HEADLINES, KEYS

UNADAPTED = "no adaptation"
_ERROR = "target_mae"  # lower is better, and it is no percentage


def unadapted(results: pd.DataFrame, score: str = "target_accuracy") -> pd.DataFrame:
    """The baseline's rows, in the form of ``records``: the stronger of source-only and the pre-trained models.

    Training on the source for longer can overfit it, so source-only alone would flatter every other method. The
    choice is made for each task, recipe and backbone, by the mean among the candidates that have the most seeds.
    """
    results = results[~results["method"].str.endswith("(oracle)")]
    pretrained = results.assign(**{score: results.get(f"{score}_before", np.nan)}, stage="before")
    candidates = pd.concat([results[results["method"] == BASELINE].assign(stage="after"), pretrained])
    chosen = [candidates[:0]]
    for _, rivals in candidates.dropna(subset=score).groupby(["task", "labels", "recipe", "backbone"], sort=False):
        models = [model for _, model in rivals.groupby(["method", "settings", "revision", "stage"])]
        chosen.append(max(models, key=lambda rows: (len(rows), rows[score].mean() * (-1 if score == _ERROR else 1))))
    rows = pd.concat(chosen, ignore_index=True)[[*KEYS, "network", score]]
    return rows.assign(method=UNADAPTED, settings="", revision="")


def paired_p(differences: pd.Series | np.ndarray) -> float:
    """The two-sided p-value of a paired t-test, from each pair's difference. NaN if there are fewer than two."""
    from scipy.stats import ttest_1samp

    if len(differences) < 2:
        return np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # equal differences have no spread
        return float(np.nan_to_num(ttest_1samp(np.asarray(differences, dtype=float), 0).pvalue, nan=1))


def _adjusted(values: list[float]) -> list[str]:
    """p-values as cells, corrected for their number by the Benjamini–Hochberg procedure."""
    from scipy.stats import false_discovery_control

    p = np.array(values, dtype=float)
    p[~np.isnan(p)] = false_discovery_control(p[~np.isnan(p)])
    return ["–" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}" for value in p]


def _row_names(results: pd.DataFrame) -> pd.Series:
    """Each run's method, followed by whatever sets its row apart from others."""
    names, own = results["method"], results["method"] != UNADAPTED
    shared = set.intersection(*(set(text.split()) for text in results["settings"][own]))
    settings = results["settings"].map(lambda text: " ".join(word for word in text.split() if word not in shared))
    revised = results.groupby(["method", "task", "recipe"])["revision"].transform("nunique") > 1
    parts = [results[key] for key in ("recipe", "backbone") if results[key].nunique() > 1]
    for part in (*parts, settings, ("revision " + results["revision"]).where(revised, "")):
        names = names + (" · " + part).where(part != "", "")
    return names


def compare(results: pd.DataFrame, against: str | None = None, score: str | None = None) -> pd.DataFrame:
    """``records`` as text cells, with one row a method and one column a task. ``docs/comparing.md`` explains it.

    Each row is tested against ``against``, the name of a row or of a method; by default, against no adaptation.
    """
    labelled = results.dropna(subset=[key for key in HEADLINES if key in results], how="all")
    if labelled.empty:
        raise DataError("A table of scores needs finished runs whose targets have labels, and there are none.")
    score = score or next(key for key in HEADLINES if key in labelled and labelled[key].notna().all())
    results, percent = labelled.drop_duplicates(KEYS), score != _ERROR
    results = pd.concat([unadapted(results, score), results], ignore_index=True)
    splits = (" " + results["labels"]).where(results["labels"] != "", "") if results["labels"].nunique() > 1 else ""
    results = results.assign(row=_row_names(results), column=results["task"].str.removesuffix(" (own data)") + splits)
    tasks, groups = list(results["column"].unique()), dict(list(results.groupby("row", sort=False)))
    grids = {
        name: group.astype({score: float}).pivot_table(score, "seed", "column").reindex(columns=tasks)
        for name, group in groups.items()
    }
    against = against or UNADAPTED
    references = [name for name, group in groups.items() if against in (name, group["method"].iloc[0])]
    if not references and against != UNADAPTED:
        raise unknown("row to test against", against, groups)

    rows, tests = [], []
    for name, grid in grids.items():
        row = {"Method": name, "Seeds": str(len(grid))}
        if results["network"].nunique() > 1:
            row["Network"] = ", ".join(sorted(set(groups[name]["network"])))
        means = {"Mean": grid.mean(axis=1, skipna=False)} if len(tasks) > 1 else {}
        row |= {
            task: mean_and_spread(values, len(grid), percent) for task, values in (dict(grid.items()) | means).items()
        }
        alike = [other for other in references if _setting(groups[other]) == _setting(groups[name])] or references
        gains = (grid - grids[alike[0]]).dropna(axis=1, how="all").dropna() if alike and name != alike[0] else grid[:0]
        gain = float(gains.mean().mean())
        rows.append(row | {"Difference": "–" if gains.empty else "−" * (gain < 0) + number(abs(gain), percent)})
        tests.append([np.nan] * 2 if gains.empty else [paired_p(gains.mean(axis=axis)) for axis in (1, 0)])
    over_seeds, over_tasks = (_adjusted(list(column)) for column in zip(*tests, strict=True))
    table = pd.DataFrame(rows).assign(**{"p (seeds)": over_seeds})
    return (table.assign(**{"p (tasks)": over_tasks}) if len(tasks) > 1 else table).fillna(NOT_RUN)


def _setting(rows: pd.DataFrame) -> tuple[str, ...]:
    """What a row has to share with the one that it is tested against, where there is a choice."""
    return tuple(rows[["recipe", "backbone"]].iloc[0])
