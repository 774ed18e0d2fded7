"""Choosing among runs without target labels, by published scores. ``docs/comparing.md`` measures what each loses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lab.analysis.cache import analysis
from lab.analysis.universal import source_beliefs
from lab.config import Config
from lab.errors import ConfigError, unknown
from lab.runs.run import Run
from lab.store.files import Arrays

SELECTORS = ("ensv", "snd", "infomax", "iwv", "dev", "source")
ON_SOURCE = ("iwv", "dev", "source")  # these need source samples that were not trained on
SAMPLES = 2000  # of each domain
SND_TEMPERATURE = 0.05


def check_selector(selector: str, configs: Sequence[Config]) -> None:
    """Refuse a score that does not exist, or that cannot judge runs of these configs."""
    if selector not in SELECTORS:
        raise unknown("score to select by", selector, SELECTORS)
    if any(
        config.universal or getattr(config, "objective", "classification") != "classification" for config in configs
    ):
        raise ConfigError("The scores to select by presume classes that both domains share. Leave the selection out.")


@analysis
def validation_outputs(run: Run) -> Arrays:
    """The adapted model's ``scores`` on the target, its ``errors`` on the source's test split, and their ``weights``.

    A weight is the ratio of the target's density to the source's, from a domain classifier on the features.
    """
    from lab.training.evaluation import infer

    held_out, inputs = run.problem.source.test.draw(SAMPLES), run.problem.target.train.draw(SAMPLES)
    source = infer(run.model("after", "source"), run.pipeline.loader(held_out).clean(), features=True)
    target = infer(run.model("after", "target"), run.pipeline.loader(inputs).clean(), features=True)
    beliefs = source_beliefs(source.features, target.features)[: len(held_out)].clip(1e-3, 1)
    return {"scores": target.scores, "errors": source.decoded != held_out.y, "weights": (1 - beliefs) / beliefs}


def soft_neighbourhood_density(scores: np.ndarray) -> float:
    """SND (Saito and others, 2021): the mean entropy of each sample's softmax over its similarity to the others."""
    from scipy.special import entr, softmax

    directions = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    similarities = directions @ directions.T / SND_TEMPERATURE
    np.fill_diagonal(similarities, -np.inf)
    return float(entr(softmax(similarities, axis=1)).sum(axis=1).mean())


def information(scores: np.ndarray) -> float:
    """InfoMax (Shi and Sha, 2012): the entropy of the mean prediction, less the predictions' mean entropy."""
    from scipy.special import entr

    return float(entr(scores.mean(axis=0)).sum() - entr(scores).sum(axis=1).mean())


def weighted_risk(errors: np.ndarray, weights: np.ndarray, control: bool) -> float:
    """The importance-weighted error (Sugiyama and others, 2007); with a ``control`` variate, DEV (You and others)."""
    losses = weights * errors
    slope = np.cov(losses, weights)[0, 1] / weights.var(ddof=1) if control and np.ptp(weights) > 0 else 0
    return float(losses.mean() - slope * (weights.mean() - 1))


def validation_scores(runs: Sequence[Run], selector: str) -> list[float]:
    """The score of each of ``runs``, which are candidates for one task. Higher is better."""
    check_selector(selector, [run.config for run in runs])
    if selector in ON_SOURCE and any(run.problem.source.test is run.problem.source.train for run in runs):
        raise ConfigError(
            f"{selector} needs source samples that were not trained on, and this source has no test split. "
            "Sweep again with hold_out=True."
        )
    found = [validation_outputs(run) for run in runs]
    if selector == "ensv":  # Hu and others, 2024: agreement with the ensemble of all candidates
        votes = sum(each["scores"] for each in found).argmax(axis=1)  # type: ignore[union-attr]
        return [float(np.mean(each["scores"].argmax(axis=1) == votes)) for each in found]
    if selector in ("snd", "infomax"):
        return [(soft_neighbourhood_density if selector == "snd" else information)(each["scores"]) for each in found]
    if selector == "source":
        return [1 - float(each["errors"].mean()) for each in found]
    return [1 - weighted_risk(each["errors"], each["weights"], control=selector == "dev") for each in found]


def select(runs: Sequence[Run], selector: str) -> list[Run]:
    """For each task and method, the runs of the setting whose score is highest, on average over the seeds.

    A setting that lacks some seeds, as when a run diverged, gives way to one that has them all.
    """
    configs = [run.config for run in runs]
    table = pd.DataFrame(
        {
            "contest": [repr((c.task, c.source, c.target, c.method)) for c in configs],
            "setting": [repr(c.identity("seed")) for c in configs],
            "seed": [c.seed for c in configs],
            "score": np.nan,
        }
    )
    for _, rivals in table.groupby(["contest", "seed"]):
        table.loc[rivals.index, "score"] = validation_scores([runs[row] for row in rivals.index], selector)
    ranked = table.groupby(["contest", "setting"], sort=False)["score"].agg(["size", "mean"]).reset_index()
    winners = ranked.sort_values(["size", "mean"], ascending=False, kind="stable").drop_duplicates("contest")
    return [runs[row] for row in table.index[table["setting"].isin(winners["setting"])]]
