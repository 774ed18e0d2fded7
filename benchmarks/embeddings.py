"""Compare libraries and settings for the feature maps: python benchmarks/embeddings.py RUN

Trustworthiness is the share of each point's ten neighbours on the map that are near it in the features too.
"""

import sys
import time

import numpy as np
import openTSNE
from common import machine
from sklearn.manifold import TSNE, trustworthiness
from umap import UMAP

import lab
from lab.analysis.embeddings import COMPONENTS, principal_components, project
from lab.analysis.outputs import outputs

CONTENDERS = {
    "PCA": lambda x: project(x, "pca"),
    "scikit-learn t-SNE, defaults": lambda x: TSNE(random_state=0).fit_transform(x),
    "openTSNE, PCA first": lambda x: openTSNE.TSNE(perplexity=20, n_jobs=-1, n_iter=150, random_state=0).fit(
        principal_components(x, COMPONENTS)
    ),
    "lab t-SNE": lambda x: project(x, "tsne"),
    "lab UMAP, first use": lambda x: project(x, "umap"),
    "lab UMAP": lambda x: project(x, "umap"),
    "UMAP, defaults": lambda x: UMAP(random_state=0, n_jobs=1).fit_transform(x),
}

if __name__ == "__main__":
    arrays = outputs(lab.load_run(sys.argv[1]))
    features = np.concatenate([arrays[f"after_{side}_features"] for side in ("source", "target")]).astype(np.float32)
    print(f"{machine()}; {features.shape}\n| Map | Seconds | Trustworthiness |")
    for name, contender in CONTENDERS.items():
        began = time.perf_counter()
        points, seconds = np.asarray(contender(features)), time.perf_counter() - began
        print(f"| {name} | {seconds:.1f} | {trustworthiness(features, points, n_neighbors=10):.3f} |", flush=True)
