"""Drawing each of the paper's figures, and testing its claim.

A test has to be one that a model could pass and could fail. Where the runs leave no room for the claim, as when
nothing was wrong before adaptation, or where noise could explain the difference, it gives no verdict.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lab import figures
from lab.analysis import curves, diagnostics
from lab.analysis.boundaries import boundaries, grid_table
from lab.analysis.embeddings import cluster_quality, embedding_table, principal_components
from lab.analysis.gradcam import focus, map_table
from lab.analysis.outputs import STAGES, outputs, sample_table
from lab.analysis.universal import source_beliefs
from lab.figures.theme import Figure
from lab.paper.comparison import paired_p
from lab.paper.samples import CREDITS, sample_images
from lab.runs.run import Run

LEVEL = 0.05  # of the paired tests
SOLVED = 0.99  # an accuracy that leaves no room for a gain
DIRECTIONS = 10  # among hundreds of features, some direction tells almost any two domains apart
MIXED = 0.55  # a domain classifier's accuracy that leaves no room for alignment


@dataclass(frozen=True)
class Drawn:
    """A figure, its numbers, and what they say of the paper's claim. ``held`` is None if they cannot say."""

    figure: Figure
    numbers: pd.DataFrame
    finding: str
    held: bool | None = None


def _parts(**tables: pd.DataFrame) -> pd.DataFrame:
    """Several tables as one, whose first column says which ``part`` a row is from."""
    return pd.concat(tables, names=["part"]).reset_index("part").reset_index(drop=True)


def _plane(run: Run, tested: pd.DataFrame, stages: tuple[str, ...]) -> pd.DataFrame:
    """The numbers of a figure in the plane: its points, its grid, and the class that each dropout mask gives there."""
    arrays = boundaries(run)
    source, target = (pd.DataFrame(arrays[domain], columns=["x", "y"]) for domain in ("source", "target"))
    masks = {"before": arrays["before_hypotheses"], "after": arrays["frames_hypotheses"][0]}
    votes = {
        f"mask_{number}_{stage}": arrays["classes"][scores.argmax(axis=0)].ravel()
        for stage in stages
        for number, scores in enumerate(masks[stage])
    }
    source["label"] = arrays["classes"][arrays["source_labels"]]
    return _parts(test=tested, source=source, target=target, grid=grid_table(arrays).assign(**votes))


def idea(runs: list[Run]) -> Drawn:
    """Figure 1. The target's mean uncertainty starts above the source's, and falls."""
    run, columns = runs[0], [f"uncertainty_{stage}" for stage in STAGES]
    means = pd.DataFrame({domain: sample_table(run, domain)[columns].mean() for domain in ("source", "target")})
    (source, _), (before, after) = means["source"], means["target"]
    finding = (
        f"Before adaptation, uncertainty was {source:.3f} on the source and {before:.3f} on the target; after "
        f"it, {after:.3f} on the target."
    )
    figure, tested = figures.idea(run), means.T.rename_axis("domain").reset_index()
    return Drawn(figure, _plane(run, tested, STAGES), finding, source < before > after)


def samples(domains: list[str], rows_each: int) -> Drawn:
    """Figures 2 and 4, which make no claim that could be tested."""
    finding = "Each row holds one random image of each of a domain's first classes."
    return Drawn(*sample_images(domains, rows_each), finding)


def moons(runs: list[Run]) -> Drawn:
    """Figure 3. Accuracy on the target rises, and ends above 95%."""
    summary = (run := runs[0]).summary
    before, adabn, after = (summary[f"target_accuracy{stage}"] for stage in ("_before", "_adabn", ""))
    tested = pd.DataFrame({"stage": ["before", "adabn", "after"], "target_accuracy": [before, adabn, after]})
    finding = f"Target accuracy went from {before:.1%} to {after:.1%}; target statistics alone gave {adabn:.1%}."
    held = None if min(before, after) > SOLVED else after > max(before, 0.95)
    return Drawn(figures.boundaries(run), _plane(run, tested, ("before",)), finding, held)


def _told_apart(run: Run, stage: str) -> float:
    """The balanced accuracy of a cross-validated linear domain classifier on the features' main directions."""
    source, target = (outputs(run)[f"{stage}_{domain}_features"] for domain in ("source", "target"))
    both = principal_components(np.concatenate([source, target]), DIRECTIONS)
    on_source, on_target = np.split(source_beliefs(*np.split(both, [len(source)])) > 0.5, [len(source)])
    return float(on_source.mean() + 1 - on_target.mean()) / 2


def features(runs: list[Run]) -> Drawn:
    """Figure 5. The domains get harder to tell apart by two points, and the target's classes get tighter."""
    tight = cluster_quality(run := runs[0])
    before, after = (_told_apart(run, stage) for stage in STAGES)
    tested = pd.DataFrame({"stage": list(STAGES), "told_apart": [before, after], "silhouette": list(tight.values())})
    finding = (
        f"A linear classifier told the domains apart {before:.1%} of the time before and {after:.1%} after. "
        f"The silhouette of the target's classes went from {tight['before']:.2f} to {tight['after']:.2f}."
    )
    held = None if max(before, after) < MIXED else after < before - 0.02 and tight["after"] > tight["before"]
    return Drawn(figures.embedding_grid(run), _parts(test=tested, points=embedding_table(run)), finding, held)


def learning(runs: list[Run]) -> Drawn:
    """Figure 6. The loss falls, accuracy rises above AdaBN's, and the source loses at most two points."""
    table, summary = curves.learning_curve(run := runs[0]), run.summary
    loss, before, after = (
        table["loss_uncertainty"].dropna(),
        summary["target_accuracy_adabn"],
        summary["target_accuracy"],
    )
    finding = (
        f"While adapting, the uncertainty loss went from {loss.iloc[0]:.3f} to {loss.iloc[-1]:.3f}, and target "
        f"accuracy from {before:.1%} (with target statistics) to {after:.1%}. Source accuracy went from "
        f"{summary['source_accuracy_before']:.1%} to {summary['source_accuracy']:.1%}."
    )
    kept = summary["source_accuracy"] > summary["source_accuracy_before"] - 0.02
    testable = len(loss) > 1 and min(before, after) <= SOLVED
    held = loss.iloc[-1] < loss.iloc[0] and after > before and kept
    return Drawn(figures.learning_curve(run), table, finding, held if testable else None)


def activations(runs: list[Run], shareable: bool = False) -> Drawn:
    """Figure 7. Hiding what a map ranks highest costs the adapted model more, on images that both models get right.

    On the others, the model that is wrong has no score to lose, so any gain in accuracy would pass the test.
    """
    targets, sources = sample_table(run := runs[0]), sample_table(run, "source")
    rows = targets.drop_duplicates("label").head(6).sort_values("label").index.tolist()  # the table's order is random
    if shareable and not set(run.config.source) <= set(CREDITS):
        figure = figures.gradcam(run, rows)
    else:
        partners = sources.reset_index().groupby("label")["index"].first().reindex(targets["label"][rows]).fillna(0)
        figure = figures.gradcam_rows(run, partners.astype(int).tolist(), rows)
    right = np.all([targets[f"prediction_{stage}"] == targets["label"] for stage in STAGES], axis=0)
    tested = (tested := focus(run))[right[tested["row"]]]
    gains = tested["after"] - tested["before"]
    p, fixed = paired_p(gains), (diagnostics.changes(run)["outcome"] == "fixed").sum()
    finding = (
        f"On {len(tested)} random target images that both models got right, hiding the fifth of the pixels that a map "
        f"ranks highest lowered the score of the true class by {tested['before'].mean():.2f} before adaptation and by "
        f"{tested['after'].mean():.2f} after{_p_words(p)}. Adaptation fixed {fixed:,} of {len(targets):,} images."
    )
    numbers = _parts(test=tested, maps=map_table(run, "target", rows, None))
    return Drawn(figure, numbers, finding, gains.mean() > 0 if p < LEVEL else None)


def _p_words(p: float) -> str:
    return "" if np.isnan(p) else f" (paired t-test, p {'< 0.001' if p < 0.001 else f'= {p:.3f}'})"


def passes(runs: list[Run]) -> Drawn:
    """Figure 8. The most passes beat the fewest, by a paired test over the seeds."""
    rows = [(run.config.options["passes"], run.config.seed, run.summary["target_accuracy"]) for run in runs]
    table = pd.DataFrame(rows, columns=["passes", "seed", "accuracy"]).sort_values(["passes", "seed"])
    by_seed = table.pivot_table("accuracy", "seed", "passes")
    fewest, most = by_seed.iloc[:, 0], by_seed.iloc[:, -1]
    p = paired_p(most - fewest)
    finding = (
        f"From M = {fewest.name} to {most.name}, the mean accuracy of {len(by_seed)} seed{'s' * (len(by_seed) > 1)} "
        f"went from {fewest.mean():.1%} to {most.mean():.1%}{_p_words(p)}."
    )
    held = most.mean() > fewest.mean() if p < LEVEL else None
    return Drawn(figures.accuracy_against_passes(table), table.reset_index(drop=True), finding, held)


def supremum_held(table: pd.DataFrame) -> bool | None:
    """Whether the expectation, the supremum and their gap all end lower, with the first two moving together."""
    first, last = table.iloc[0], table.iloc[-1]
    if not first["gap"] and not last["gap"]:
        return None
    fell = all(last[name] < first[name] for name in ("expectation", "supremum", "gap"))
    return bool(fell and table["supremum"].corr(table["expectation"]) > 0.5)


def supremum(runs: list[Run]) -> Drawn:
    """Figure 9. The paper's third claim, that the supremum stays inside a 95% interval, cannot be tested."""
    table = curves.disagreement_curve(run := runs[0])
    finding = (
        f"{curves.disagreement_verdict(table)} The paper also puts the supremum inside a 95% interval of the "
        "expectation, but does not define that interval, so this part is not tested."
    )
    return Drawn(figures.disagreement(run), table, finding, supremum_held(table))
