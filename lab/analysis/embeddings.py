"""Maps of the features before and after adaptation (Figure 5)."""

import warnings

import numpy as np
import pandas as pd

from lab.analysis.cache import analysis, progress
from lab.analysis.outputs import STAGES, class_names, outputs
from lab.errors import unknown
from lab.runs.run import Run
from lab.store.files import Arrays

__all__ = ["embedding_table", "cluster_quality"]

MAPS = ("pca", "tsne", "umap")
_FIRST_USE = " (on its first use, UMAP compiles for about a minute)"
COMPONENTS = 30  # kept before t-SNE and UMAP


def principal_components(x: np.ndarray, count: int) -> np.ndarray:
    """``x`` on its first ``count`` principal axes."""
    from sklearn.decomposition import PCA

    count = min(count, *x.shape)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # constant features explain no variance
        return np.asarray(PCA(count, svd_solver="randomized", random_state=0).fit_transform(x.astype(np.float32)))


def project(x: np.ndarray, method: str) -> np.ndarray:
    """(N, D) vectors as (N, 2) points. ``benchmarks/embeddings.py`` compares these settings with others."""
    if method not in MAPS:
        raise unknown("map", method, MAPS)
    x = principal_components(x, COMPONENTS)
    if method == "pca" or len(x) < 10 or not x.any():
        return np.pad(x, ((0, 0), (0, 1)))[:, :2]
    if method == "tsne":
        from sklearn.manifold import TSNE

        tsne = TSNE(perplexity=min(20, len(x) / 4), max_iter=400, angle=0.8, random_state=0)
        return np.asarray(tsne.fit_transform(x))
    from sklearn.neighbors import NearestNeighbors
    from threadpoolctl import threadpool_limits
    from umap import UMAP

    count = min(15, len(x) - 1)
    distances, neighbours = NearestNeighbors(n_neighbors=count).fit(x).kneighbors(x)  # spares numba's slowest compile
    # The warnings concern its own defaults. Numba changes OpenMP's thread count, and so torch's; that is undone.
    with warnings.catch_warnings(action="ignore"), threadpool_limits():
        umap = UMAP(count, n_epochs=200, init="pca", random_state=0, precomputed_knn=(neighbours, distances))
        return np.asarray(umap.fit_transform(x))


@analysis
def embedding(run: Run, method: str) -> Arrays:
    """For each stage, the points of the source's samples and then the target's, mapped together."""
    arrays = outputs(run)
    points = {}
    for half, stage in enumerate(STAGES):
        progress(0.1 + 0.5 * half, f"Mapping the features {stage} adaptation{_FIRST_USE * (method == 'umap')}")
        features = np.concatenate([arrays[f"{stage}_{domain}_features"] for domain in ("source", "target")])
        points[stage] = project(features, method).astype(np.float32)
    return points


def embedding_table(run: Run, method: str = "tsne") -> pd.DataFrame:
    """One row for each stage and sample: ``x``, ``y``, and what is known of it. ``row`` indexes ``sample_table``.

    Parameters
    ----------
    run : Run
        A finished run.
    method : str
        ``"pca"``, ``"tsne"`` or ``"umap"``.

    Returns
    -------
    pandas.DataFrame
        At most 1,500 samples of each domain, for each stage.

    Examples
    --------
    >>> lab.analysis.embeddings.embedding_table(run, "pca")
    """
    points, arrays, names = embedding(run, method), outputs(run), class_names(run)
    parts = []
    for stage in STAGES:
        start = 0
        for domain in ("source", "target"):
            count = len(arrays[f"{stage}_{domain}_features"])
            x, y = points[stage][start : start + count].T
            start += count
            columns = {
                "label": names[arrays[f"{domain}_labels"][:count]],
                "prediction": names[arrays[f"{stage}_{domain}_predictions"][:count]],
                "uncertainty": arrays[f"{stage}_{domain}_uncertainty"][:count],
            }
            parts.append(
                pd.DataFrame({"stage": stage, "domain": domain, "row": range(count), "x": x, "y": y} | columns)
            )
    return pd.concat(parts, ignore_index=True)


def cluster_quality(run: Run) -> dict[str, float]:
    """At each stage, the silhouette of the target's true classes in the features: 1 is tight, and 0 is mixed.

    Parameters
    ----------
    run : Run
        A finished run whose target has labels.

    Returns
    -------
    dict of str to float
        The silhouette ``before`` and ``after``.

    Examples
    --------
    >>> lab.analysis.embeddings.cluster_quality(run)
    """
    from sklearn.metrics import silhouette_score

    features = {stage: outputs(run)[f"{stage}_target_features"].astype(np.float32) for stage in STAGES}
    labels = outputs(run)["target_labels"][: len(features["after"])]
    return {stage: float(silhouette_score(x, labels, metric="cosine")) for stage, x in features.items()}
