"""A run's result in words, and several runs' results in a table."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lab.methods import ORACLES
from lab.runs.run import Run
from lab.store.files import key_of

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["comparison"]

SCORES = {
    "target_accuracy": "Target accuracy",
    "h_score": "H-score",
    "shared_accuracy": "Shared-class accuracy",
    "unknown_accuracy": "Unknown accuracy",
    "mean_class_accuracy": "Mean per-class accuracy",
    "auroc": "AUROC",
    "rejected": "Answered unknown",
    "source_accuracy": "Source accuracy",
}


def method_label(run: Run) -> str:
    """The method's name. An oracle is always marked."""
    return run.config.method + (" (oracle)" if run.config.method in ORACLES or run.summary.get("oracle") else "")


def headline(run: Run) -> str:
    """The one score that sums up a run, or nothing if it has none."""
    summary = run.summary
    key = next((key for key in ("h_score", "target_accuracy") if key in summary), None)
    return f"{SCORES[key]} {summary[key]:.1%}{' (oracle)' * summary['oracle']}" if key else ""


def result_lines(run: Run) -> list[str]:
    """The result, for a terminal."""
    config, summary = run.config, run.summary
    lines = [f"{run.title}: {method_label(run)}, {config.recipe} recipe, seed {config.seed}"]
    if not summary:
        return [*lines, f"The run is {run.status.state}."]
    backbone = (
        f" on {run.setup['backbone']['tag']} ({'frozen' if config.frozen else 'fine-tuned'})" if config.backbone else ""
    )
    lines.append(f"Network {config.network}{backbone}; {summary['steps']} steps in {summary['seconds']:.0f} s")
    for key, label in SCORES.items():
        if key in summary:
            control = f", AdaBN {summary['target_accuracy_adabn']:.1%}" if key == "target_accuracy" else ""
            lines.append(f"{label:<24}{summary[key]:>7.1%}  (before adapting {summary[f'{key}_before']:.1%}{control})")
    if "commonness" in summary:
        lines.append(f"{'Commonness':<24}{summary['commonness']:>7.2f}")
    return lines


def departures(run: Run, leave_out: Sequence[str] = ()) -> list[str]:
    """How a run's settings differ from its recipe, as ``key=value``. Those that cannot change a result are omitted."""
    flat = run.config.flat()
    keys = (key for key in run.config.changed if key not in (*leave_out, "evaluations", "checkpoint_seconds"))
    return [f"{key}={flat[key]}" for key in keys]


def describe(run: Run) -> str:
    """A run's name with all that sets it apart from others of that name."""
    return " · ".join([run.name, run.config.recipe, f"seed {run.config.seed}", *departures(run)])


def conditions(runs: Sequence[Run], *ignored: str) -> dict[str, list[Run]]:
    """Group runs that differ only in their seed (and ``ignored``), under names that say how the groups differ."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(key_of(run.config.identity("seed", "evaluations", *ignored)), []).append(run)
    parts = [[g[0].title, method_label(g[0]), g[0].config.recipe, *departures(g[0], ignored)] for g in groups.values()]
    for words, (run, *_) in zip(parts, groups.values(), strict=True):
        revisions = {other.config.revision for other in runs if other.config.method == run.config.method}
        words += [f"revision {run.config.revision}"] * (len(revisions) > 1)
    common = set.intersection(*map(set, parts)) if parts else set()
    named: dict[str, list[Run]] = {}
    for words, group in zip(parts, groups.values(), strict=True):
        name = " · ".join(word for word in words if word not in common or word == words[1])
        named[f"{name} ({len(named) + 1})" if name in named else name] = group
    return named


def listing(runs: Sequence[Run]) -> "pd.DataFrame":
    """One row a run, in order, with scores in percent."""
    import pandas as pd

    rows = []
    for run in runs:
        config, summary = run.config, run.summary
        what = (run.name, run.title, method_label(run), config.recipe, " ".join(departures(run)), config.seed)
        scores = (100 * summary.get(key, math.nan) for key in ("target_accuracy_before", "target_accuracy", "h_score"))
        rows.append(
            (*what, "finished" if summary else run.status.state, *scores, run.created.astimezone().replace(tzinfo=None))
        )
    names = ["Name", "Task", "Method", "Recipe", "Settings", "Seed", "State", "Before", "Target", "H-score", "Made"]
    return pd.DataFrame(rows, columns=names).dropna(axis=1, how="all")


def comparison(runs: Sequence[Run]) -> "pd.DataFrame":
    """One row a condition: the mean and the standard deviation over seeds of each score at the last step.

    Parameters
    ----------
    runs : list of Run
        Finished runs. Those that differ only in their seed form one condition.

    Returns
    -------
    pandas.DataFrame
        Scores as fractions, each beside its ``_std``.

    Examples
    --------
    >>> lab.analysis.summary.comparison([run])
    """
    import pandas as pd

    rows = []
    for name, group in conditions([run for run in runs if run.summary]).items():
        summaries = pd.DataFrame([run.summary for run in group]).drop_duplicates("seed")
        row: dict[str, Any] = {"condition": name, "recipe": group[0].config.recipe, "seeds": len(summaries)}
        for key in ("target_accuracy_before", "target_accuracy_adabn", *SCORES, "seconds"):
            if key in summaries:
                row |= {key: summaries[key].mean(), f"{key}_std": summaries[key].std()}
        rows.append(row)
    return pd.DataFrame(rows)


def comparison_cells(runs: Sequence[Run]) -> tuple[list[str], list[list[str]]]:
    """``comparison`` as a header and rows of text, with scores in percent as mean ± standard deviation."""
    table = comparison(runs)
    names = {"target_accuracy_before": "Before", "target_accuracy_adabn": "AdaBN"} | SCORES
    shown = [key for key in names if key in table]

    def cell(mean: float, std: float) -> str:
        return "" if math.isnan(mean) else f"{100 * mean:.1f}" + ("" if math.isnan(std) else f" ± {100 * std:.1f}")

    rows = [
        [
            row["condition"],
            row["recipe"],
            str(row["seeds"]),
            *(cell(row[k], row[f"{k}_std"]) for k in shown),
            f"{row['seconds']:.0f}",
        ]
        for row in table.to_dict("records")
    ]
    return ["Condition", "Recipe", "Seeds", *(names[key] for key in shown), "Seconds"], rows
