"""Views of a universal run: its four groups of samples, its threshold, and what it rejects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lab.analysis.cache import analysis
from lab.analysis.outputs import has_labels, outputs, sample, sample_table
from lab.analysis.summary import conditions
from lab.errors import DataError
from lab.metrics import universal_scores
from lab.runs.run import Run
from lab.store.files import Arrays

__all__ = ["group_table", "scores_at"]

SHOWN = 10  # images of each group of rejects
GROUPS = ("source-private", "source-shared", "target-shared", "target-private")
# UAN's hypotheses: each quantity's mean should fall along its chain.
CHAINS = {
    "domain similarity": GROUPS,
    "entropy": GROUPS[::-1],
    "source weight": ("source-shared", "source-private"),
    "target weight": ("target-shared", "target-private"),
}


def _need_universal(run: Run) -> None:
    if not run.config.universal:
        raise DataError(f"'{run.name}' is not a universal run. Train with `labels` or `universal`.")


@analysis
def domain_similarity(run: Run) -> Arrays:
    """For each domain's mapped samples, the belief that it is from the source.

    UAN has its own D′ for this. For any other method, a logistic regression is cross-validated on its features.
    """
    arrays = outputs(run)
    source, target = (arrays[f"after_{domain}_features"].astype(np.float32) for domain in ("source", "target"))
    rule = run.model().rule
    if rule and rule.knownness.measures_similarity:
        found = {d: arrays[f"after_{d}_knownness"] + arrays[f"after_{d}_entropy"] for d in ("source", "target")}
        return {"source": found["source"][: len(source)], "target": found["target"][: len(target)]}
    beliefs = source_beliefs(source, target)
    return {"source": beliefs[: len(source)], "target": beliefs[len(source) :]}


def source_beliefs(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each vector's probability of being from the source, by a linear classifier that was not trained on it."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    x, is_source = (
        np.concatenate([source, target]).astype(np.float32),
        np.arange(len(source) + len(target)) < len(source),
    )
    if min(len(source), len(target)) < 3:
        return np.full(len(x), 0.5)
    x = (x - x.mean(axis=0)) / (x.std() + 1e-9)
    classifier = LogisticRegression(C=0.05, class_weight="balanced", max_iter=300)
    return np.asarray(cross_val_predict(classifier, x, is_source, cv=3, method="predict_proba")[:, 1])


def group_table(run: Run) -> pd.DataFrame:
    """One row a sample: its ``group``, and the quantities of UAN's transferability criterion.

    Parameters
    ----------
    run : Run
        A finished universal run.

    Returns
    -------
    pandas.DataFrame
        At most 1,500 samples of each domain.

    Examples
    --------
    >>> lab.analysis.universal.group_table(universal_run)
    """
    _need_universal(run)
    if not has_labels(run):
        raise DataError("The four groups are told apart by target labels, and this target has none.")
    arrays, similarity = outputs(run), domain_similarity(run)
    shared = np.setdiff1d(arrays["target_labels"], [len(run.classes)])
    parts = []
    for domain, beliefs in similarity.items():
        labels, entropy = (arrays[name][: len(beliefs)] for name in (f"{domain}_labels", f"after_{domain}_entropy"))
        groups = np.where(np.isin(labels, shared), f"{domain}-shared", f"{domain}-private")
        weight = entropy - beliefs if domain == "source" else beliefs - entropy
        parts.append(
            pd.DataFrame({"group": groups, "domain similarity": beliefs, "entropy": entropy, "weight": weight})
        )
    return pd.concat(parts, ignore_index=True)


def inequalities(table: pd.DataFrame) -> pd.DataFrame:
    """For each of UAN's hypotheses: the order that it expects, the means found, and whether it ``holds``."""
    means, rows = table.groupby("group").mean(), []
    for name, chain in CHAINS.items():
        if len(present := [group for group in chain if group in means.index]) > 1:
            values = means.loc[present, "weight" if name.endswith("weight") else name]
            found = ", ".join(f"{value:.2f}" for value in values)
            holds = bool((np.diff(values) < 0).all())
            rows.append({"quantity": name, "expected order": " > ".join(present), "means": found, "holds": holds})
    return pd.DataFrame(rows)


def scores_at(run: Run, thresholds: Sequence[float] | np.ndarray) -> pd.DataFrame:
    """The share ``rejected`` and, with target labels, the scores that each threshold would give.

    Parameters
    ----------
    run : Run
        A finished universal run.
    thresholds : array of shape (T,)
        Thresholds on the knownness of the run's rule.

    Returns
    -------
    pandas.DataFrame
        T rows.

    Examples
    --------
    >>> lab.analysis.universal.scores_at(universal_run, [0.0, 0.5])
    """
    _need_universal(run)
    arrays, classes, rows = outputs(run), len(run.classes), []
    knownness, nearest, labels = (
        arrays[n] for n in ("after_target_knownness", "after_target_nearest", "target_labels")
    )
    for threshold in thresholds:
        predictions = np.where(knownness < threshold, classes, nearest)
        scores = universal_scores(labels, predictions, None, classes) if has_labels(run) else {}
        rows.append({"threshold": threshold, "rejected": np.mean(predictions == classes)} | scores)
    return pd.DataFrame(rows)


def threshold_range(run: Run) -> tuple[float, float, float]:
    """The lowest useful threshold, the run's own, and the highest."""
    _need_universal(run)
    arrays = outputs(run)
    knownness, own = arrays["after_target_knownness"], float(arrays["after_target_threshold"])
    return min(own, float(knownness.min())) - 1e-3, own, max(own, float(knownness.max())) + 1e-3


def threshold_table(run: Run) -> pd.DataFrame:
    """``scores_at`` over the whole range of thresholds."""
    low, _, high = threshold_range(run)
    return scores_at(run, np.linspace(low, high, 80))


def commonness_table(runs: Sequence[Run]) -> pd.DataFrame:
    """The H-score of finished universal runs at each ξ. A ``method`` is runs that differ only in labels and seed."""
    keys = ["method", "commonness", "labels"]
    rows = [
        {"method": name, "labels": run.config.labels or "", "seed": run.config.seed}
        | {key: run.summary[key] for key in ("commonness", "h_score")}
        for name, group in conditions([run for run in runs if "commonness" in run.summary], "labels").items()
        for run in group
    ]
    table = pd.DataFrame(rows, columns=[*keys, "seed", "h_score"]).drop_duplicates([*keys, "seed"])
    return table.groupby(keys)["h_score"].agg(h_score="mean", std="std", seeds="count").reset_index()


@analysis
def rejected_groups(run: Run) -> Arrays:
    """The ``rows`` of rejected target samples, each with a ``group`` of similar ones, most typical first."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    from lab.training.evaluation import infer

    _need_universal(run)
    rows = np.flatnonzero(sample_table(run)["prediction_after"] == "unknown")[:2000]
    if not len(rows):
        return {"rows": rows, "group": rows}
    # A frozen backbone knows more about new classes than a head that was trained to ignore them.
    split = sample(run, "target").take(rows)
    encoder = run.pipeline.encoder
    features = (
        encoder(split)
        if encoder
        else infer(run.model("before"), run.pipeline.loader(split).clean(), None, True).features
    )
    vectors = normalize(features)
    count = min(12, max(1, round((len(rows) / 4) ** 0.5)), len(np.unique(vectors, axis=0)))
    distances = KMeans(count, n_init=3, random_state=0).fit_transform(vectors)
    groups = distances.argmin(axis=1)
    ranks = np.argsort(np.argsort(-np.bincount(groups, minlength=count), kind="stable"))[groups]
    order = np.lexsort((distances.min(axis=1), ranks))
    return {"rows": rows[order], "group": ranks[order]}


def typical_rejects(run: Run) -> list[int]:
    """The first few rows of each group of ``rejected_groups``, group by group."""
    groups = pd.DataFrame(rejected_groups(run))
    return [int(row) for row in groups.groupby("group").head(SHOWN)["rows"]]
