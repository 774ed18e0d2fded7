"""The MUDA paper's nine figures: for each, its claim, and how it is drawn and tested."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lab import figures
from lab.analysis import curves, diagnostics
from lab.analysis.boundaries import boundaries
from lab.analysis.embeddings import cluster_quality, embedding_table
from lab.analysis.gradcam import focus
from lab.analysis.outputs import sample_table, thumbnails
from lab.analysis.trust import evidence
from lab.data.benchmarks.tasks import find_task
from lab.data.domain import fixed_sample
from lab.data.loading import load_domain
from lab.errors import ConfigError
from lab.figures.theme import Figure
from lab.runs.run import Run

NO_DOWNLOAD = "printed-to-handwritten"
_DIGITS = ("usps-to-mnist", NO_DOWNLOAD)
_SIGNS = ("synsigns-to-gtsrb", "svhn-to-mnist", *_DIGITS)


@dataclass(frozen=True)
class Drawn:
    """A figure, its numbers, and what they say of the paper's claim. ``held`` is None if they cannot say."""

    figure: Figure
    numbers: pd.DataFrame
    finding: str
    held: bool | None = None


@dataclass(frozen=True)
class Plan:
    """How one figure is made."""

    title: str
    claim: str
    tasks: tuple[str, ...]  # the paper's first, then ever nearer stand-ins, the last of which needs no download
    draw: Callable[[Any], Drawn]  # takes the runs or, for a figure of samples, the tasks
    trains: bool = True
    seeds: tuple[int, ...] = (0,)
    settings: dict[str, Any] = field(default_factory=dict)


def _idea(runs: list[Run]) -> Drawn:
    run = runs[0]
    means = {
        domain: sample_table(run, domain)[["uncertainty_before", "uncertainty_after"]].mean()
        for domain in ("source", "target")
    }
    (source, _), (before, after) = means["source"], means["target"]
    finding = (
        f"Before adaptation, uncertainty was {source:.3f} on the source and {before:.3f} on the target; after "
        f"it, {after:.3f} on the target."
    )
    return Drawn(
        figures.idea(run), pd.DataFrame(means).T.rename_axis("domain").reset_index(), finding, source < before > after
    )


def _samples(tasks: list[str]) -> Drawn:
    rows, facts = {}, []
    for name in dict.fromkeys(name for task in map(find_task, tasks) for name in (*task.sources, task.target)):
        domain = load_domain(name)
        if not domain.has_images or domain.train.y is None:
            raise ConfigError(f"This figure shows images, and {name} has none. Choose another task.")
        order = fixed_sample(len(domain.train), len(domain.train))
        firsts = np.unique(domain.train.y[order], return_index=True)[1][:10]  # the same classes in each row
        rows[name] = thumbnails(domain.train.x[order[firsts]])
        facts.append({"domain": name, "classes": len(domain.classes), "training samples": len(domain.train)})
    return Drawn(
        figures.samples(rows),
        pd.DataFrame(facts),
        f"One random image of each of the first classes, from {', '.join(rows)}.",
    )


def _moons(runs: list[Run]) -> Drawn:
    animation = boundaries(run := runs[0])
    before, after = float(animation["before_score"]), float(animation["frames_score"][0])
    numbers = pd.DataFrame({"stage": ["before", "after"], "target_accuracy": [before, after]})
    finding = (
        f"Target accuracy went from {before:.1%} to {after:.1%}; target statistics alone gave "
        f"{run.summary['target_accuracy_adabn']:.1%}."
    )
    return Drawn(figures.boundaries(run), numbers, finding, after > before and after > 0.95)


def _features(runs: list[Run]) -> Drawn:
    apart, tight = evidence(run := runs[0]), cluster_quality(run)
    before, after = (float(apart[f"{stage}_told_apart"]) for stage in ("before", "after"))
    finding = (
        f"A linear classifier told the domains apart {before:.1%} of the time before and {after:.1%} after. "
        f"The silhouette of the target's classes went from {tight['before']:.2f} to {tight['after']:.2f}."
    )
    held = after < before - 0.02 and tight["after"] > tight["before"]
    return Drawn(figures.embedding_grid(run), embedding_table(run), finding, held)


def _learning(runs: list[Run]) -> Drawn:
    table = curves.learning_curve(run := runs[0])
    adapting = table[table["phase"] != "pretrain"]
    accuracy, loss = adapting["target_accuracy"], adapting["loss_uncertainty"].dropna()
    finding = (
        f"While adapting, the uncertainty loss went from {loss.iloc[0]:.3f} to {loss.iloc[-1]:.3f} and target accuracy "
        f"from {accuracy.iloc[0]:.1%} to {accuracy.iloc[-1]:.1%}. Source accuracy ended at "
        f"{run.summary['source_accuracy']:.1%}."
    )
    kept = run.summary["source_accuracy"] > run.summary["source_accuracy_before"] - 0.02
    return Drawn(
        figures.learning_curve(run),
        table,
        finding,
        loss.iloc[-1] < loss.iloc[0] and accuracy.iloc[-1] > accuracy.iloc[0] and kept,
    )


def _activations(runs: list[Run]) -> Drawn:
    targets, sources = sample_table(run := runs[0]), sample_table(run, "source")
    chosen = targets.drop_duplicates("label").head(6).sort_values("label")  # the table's order is random
    partners = (
        sources.reset_index().drop_duplicates("label").set_index("label")["index"].reindex(chosen["label"]).fillna(0)
    )
    table = focus(run)
    before, after = table["before"].mean(), table["after"].mean()
    finding = (
        f"Over {len(table)} random target images, hiding the fifth of the pixels that a map ranks highest lowered the "
        f"model's score for the true class by {before:.2f} before adaptation and by {after:.2f} after. "
        f"Adaptation fixed {(diagnostics.changes(run)['outcome'] == 'fixed').sum()} of {len(targets)} target images."
    )
    return Drawn(
        figures.gradcam_rows(run, partners.astype(int).tolist(), chosen.index.tolist()), table, finding, after > before
    )


def _passes(runs: list[Run]) -> Drawn:
    table = curves.by_passes(runs)
    first, last = table.iloc[0], table.iloc[-1]
    gain, noise = last["accuracy"] - first["accuracy"], float(np.nan_to_num(table["accuracy_std"].mean()))
    finding = (
        f"From M = {first['passes']:.0f} to {last['passes']:.0f}, accuracy went from {first['accuracy']:.1%} to "
        f"{last['accuracy']:.1%}, {'beyond' if abs(gain) > noise else 'within'} the spread over seeds of "
        f"{noise * 100:.1f} points. A step's time grew {last['milliseconds'] / first['milliseconds']:.1f}-fold."
    )
    held = gain > 0 if abs(gain) > noise else None
    return Drawn(
        figures.accuracy_against_passes(table), table, "These runs cannot settle it. " * (held is None) + finding, held
    )


def _supremum(runs: list[Run]) -> Drawn:
    table = curves.disagreement_curve(run := runs[0])
    return Drawn(figures.disagreement(run), table, curves.disagreement_verdict(table), table["inside"].all())


PLANS: dict[int, Plan] = {
    1: Plan(
        "The idea",
        "A source-trained model is more uncertain on the target than on the source, and adaptation lowers that.",
        ("moons",),
        _idea,
    ),
    2: Plan(
        "Samples from the benchmarks",
        "The benchmarks show the same classes under shifts of style, camera and rendering.",
        ("mnist-to-usps", "svhn-to-mnist", "synsigns-to-gtsrb", "office31-amazon-to-webcam", "visda17", NO_DOWNLOAD),
        _samples,
        trains=False,
    ),
    3: Plan(
        "Two moons",
        "The source-only boundary cuts through the target, and MUDA moves it away to separate the target accurately.",
        ("moons",),
        _moons,
    ),
    4: Plan(
        "Samples from the multi-source benchmarks",
        "Digits-five and miniDomainNet each show one set of classes in several styles.",
        ("digits5-to-mnist", "minidomainnet-to-real", "mnist-to-usps", NO_DOWNLOAD),
        _samples,
        trains=False,
    ),
    5: Plan(
        "t-SNE of the features",
        "After adaptation the two domains' features align, and each class's features group more tightly.",
        _SIGNS,
        _features,
    ),
    6: Plan(
        "The learning curve",
        "As the uncertainty loss falls, target accuracy rises, and the source error stays small.",
        _SIGNS,
        _learning,
    ),
    7: Plan(
        "Grad-CAM",
        "The adapted model's maps are more faithful: they pick out the regions that decide the class.",
        ("visda17", "office31-amazon-to-webcam", *_DIGITS),
        _activations,
    ),
    8: Plan(
        "The choice of M",
        "Accuracy rises slightly as M goes from 3 to 30.",
        ("svhn-to-mnist", *_DIGITS),
        _passes,
        seeds=(0, 1, 2),
        settings={"passes": [3, 10, 30]},
    ),
    9: Plan(
        "Supremum against expectation",
        "The supremum of disagreement stays within the 95% interval of its expectation throughout training.",
        _SIGNS,
        _supremum,
    ),
}
