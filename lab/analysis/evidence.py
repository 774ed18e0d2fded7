"""What can be measured about a run without target labels. ``judgement.py`` draws the conclusions."""

from typing import TYPE_CHECKING

import numpy as np

from lab.analysis.cache import analysis, progress
from lab.analysis.outputs import STAGES, sample
from lab.runs.run import Run
from lab.store.files import Arrays

if TYPE_CHECKING:
    from torch import Tensor

COMPARED = 750  # of each domain, for the domain classifier


def tell_apart(source: "Tensor", weights: np.ndarray, target: "Tensor") -> tuple[float, np.ndarray]:
    """Train a domain classifier on the ``weights``-ed source and the target, and test it by leaving one out.

    Returns twice its balanced accuracy less one, which estimates the total variation distance between the domains
    from below (Ben-David and others), and how target-like it finds each target sample.
    """
    import torch

    from lab.models.reference import kernel_ridge

    shares = torch.tensor(np.r_[weights / weights.sum(), np.full(len(target), 1 / len(target))] / 2).float()
    sides, both = torch.cat([-torch.ones(len(source)), torch.ones(len(target))]), torch.cat([source, target])
    scores = kernel_ridge(both, sides[:, None], both[:0], 0.3 * (len(both) * shares).clamp_min(1e-4))[0].sum(dim=0)[
        :, 0
    ]
    return float((shares * sides * scores.sign()).sum()), scores[len(source) :].numpy()


def nearest_neighbours(x: "Tensor", classes: int) -> np.ndarray:
    """The rows nearest to each of (N, D) vectors by cosine, (N, at most 10). Small classes get fewer."""
    from torch.nn.functional import normalize

    x = normalize(x - x.mean(dim=0))
    count = min(10, max(3, len(x) // (4 * classes)), len(x) - 1)
    return (x @ x.T).fill_diagonal_(-2).topk(count).indices.numpy()


def consistency(neighbours: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """How often a sample's ``neighbours`` have its class: as a share, and beyond chance (Cohen's kappa)."""
    alike = (answers[neighbours] == answers[:, None]).mean() if neighbours.size else 1.0
    chance = ((np.bincount(answers) / len(answers)) ** 2).sum()
    return np.array([alike, (alike - chance) / (1 - chance + 1e-9)])


@analysis
def evidence(run: Run) -> Arrays:
    """The reference classifier's view of both domains and of each stage's answers, on the first analysed samples."""
    import torch

    from lab.data.domain import fixed_sample
    from lab.models.reference import SAMPLES, Reference, unseen_share, vectors
    from lab.training.evaluation import infer

    progress(0.3, "Comparing the domains")
    train, classes = run.problem.source.train, len(run.classes)
    splits = train.take(fixed_sample(len(train), SAMPLES)), sample(run, "target").take(slice(SAMPLES))
    labels, (source, target) = np.asarray(splits[0].y), map(run.pipeline.loader, splits)
    models = {"before": run.model("before"), "after": run.model("after")}
    x, new = (vectors(models["before"], loader, np.arange(len(loader))) for loader in (source, target))
    reference = Reference.fit(x, torch.from_numpy(labels), classes, new)
    on_source, on_target, adjusted = (part.numpy() for part in (reference.source, reference.target, reference.adjusted))
    weights, right = reference.ratios.numpy()[labels], on_source.argmax(axis=1) == labels
    distance, target_like = tell_apart(x[:COMPARED], weights[:COMPARED], new[:COMPARED])
    found = {
        "informative": reference.informative,
        "recall": (classes * np.mean([right[labels == k].mean() for k in np.unique(labels)]) - 1) / (classes - 1),
        "shares": reference.ratios.numpy() * on_source.mean(axis=0),
        "distance": distance,
        "sizes": [weights.sum() ** 2 / (weights**2).sum(), len(new)],  # the source's is its effective size
        "target_like": target_like,
        "source_consistency": consistency(nearest_neighbours(x[: len(new)], classes), labels[: len(new)]),
    }
    progress(0.7, "Checking the predictions")
    answers, neighbours = {}, nearest_neighbours(new, classes)
    for stage in STAGES:
        answers[stage] = infer(models[stage], target.clean()).decoded
        found[f"{stage}_estimates"] = [s[np.arange(len(new)), answers[stage]].mean() for s in (adjusted, on_target)]
        found[f"{stage}_consistency"] = consistency(neighbours, answers[stage])
    own = infer(run.model("after", "source"), source.clean()).decoded
    lead = np.average((own == labels) - on_source[np.arange(len(own)), own], weights=weights)
    found |= {
        "lead": max(0, lead) * unseen_share(len(train)),
        "changed": (answers["before"] != answers["after"]).mean(),
    }
    return {name: np.asarray(value) for name, value in found.items()}
