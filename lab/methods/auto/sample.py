"""The samples on which ``auto`` decides, as vectors: the inputs themselves or, for images, the network's features."""

from dataclasses import dataclass

import numpy as np
import torch

from lab.config import Config
from lab.data.domain import SMALL_SIZE, fixed_sample
from lab.data.loaders import Loader, Taught, TrainingData
from lab.methods.auto.candidates import Trial
from lab.methods.auto.discriminant import Pair
from lab.methods.auto.plain import plain_for, source_sample
from lab.models.model import Model
from lab.models.statistics import estimate_statistics

TARGET_SAMPLES, LARGE_IMAGES = 3000, 1000  # so that time and memory stay bounded


@dataclass(frozen=True)
class Sample:
    """A ``trial`` on the target's inputs at ``positions``. ``taught`` gives its labels by their places among those."""

    trial: Trial
    positions: np.ndarray
    taught: Taught | None
    renormalised: np.ndarray  # for images, their (M, K) scores under the target's own normalisation statistics


@torch.no_grad()
def vectors_and_scores(model: Model, loader: Loader, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, D) vectors for the inputs at ``positions``, and ``model``'s (N, K) scores."""
    vectors, scores = [], []
    for x in loader.clean(positions):
        features = model.F(x)
        vectors.append((x if x.ndim == 2 else features).cpu())
        scores.append(model.objective.outputs(model.C(features)).cpu())
    return torch.cat(vectors).numpy(), torch.cat(scores).numpy()


def gather(model: Model, config: Config, data: TrainingData) -> Sample:
    """Sample both domains, and see them as the pre-trained ``model`` does. Nothing random is drawn."""
    preprocessing, taught = data.target.preprocessing, data.taught
    positions = fixed_sample(len(data.target), LARGE_IMAGES if preprocessing.size > SMALL_SIZE else TARGET_SAMPLES)
    if taught:
        positions = np.concatenate([taught.positions, positions[~np.isin(positions, taught.positions)]])
        taught = Taught(np.arange(len(taught.labels)), taught.labels)
    renormalised = np.empty((0, model.classes))
    if not preprocessing.features:
        estimate_statistics(model, data, ["target"])
        renormalised = vectors_and_scores(model, data.target, positions)[1]
    estimate_statistics(model, data, ["source"])
    chosen, labels = source_sample(data.source)
    target, scores = vectors_and_scores(model, data.target, positions)
    pair = Pair(vectors_and_scores(model, data.source, chosen)[0], labels, target, model.classes)
    embeddings = bool(config.backbone) or not preprocessing.features
    trial = Trial(pair, scores, lambda: plain_for(data.source, model.classes, config.seed), embeddings, config.seed)
    return Sample(trial, positions, taught, renormalised)
