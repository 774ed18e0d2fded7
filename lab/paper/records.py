"""Results as a table with one row a run: those of a user's runs, and those that ship with the lab."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from lab.analysis.summary import SCORES, departures, method_label
from lab.runs.run import Run
from lab.store.paths import assets

KEYS = ["task", "method", "recipe", "backbone", "labels", "settings", "revision", "seed"]
HEADLINES = ("h_score", "target_accuracy", "target_mae")  # a table shows the first that all its runs have
_BEFORE = ("target_accuracy_before", "target_accuracy_adabn", "h_score_before", "target_mae_before")


def _titles(runs: Sequence[Run]) -> list[str]:
    """Each run's task. Users' files that share a name are told apart by their folders."""
    domains: dict[str, set[tuple[str, ...]]] = {}
    for run in runs:
        domains.setdefault(run.title, set()).add((*run.config.source, run.config.target))

    def title(run: Run) -> str:
        if len(alike := domains[run.title]) == 1:
            return run.title
        shared = os.path.commonprefix([path for paths in alike for path in paths if os.path.isabs(path)])
        root = shared[: shared.rfind(os.sep) + 1]
        *sources, target = (path.removeprefix(root) for path in (*run.config.source, run.config.target))
        return f"{'+'.join(sources)} to {target}"

    return [run.config.task or f"{title(run)} (own data)" for run in runs]


def has_scores(runs: Sequence[Run]) -> bool:
    """Whether any of ``runs`` was scored against target labels."""
    return any(key in run.summary for run in runs for key in HEADLINES)


def records(runs: Sequence[Run]) -> pd.DataFrame:
    """One row for each finished run: what was run, on what, and its scores at the last step."""
    runs, rows = [run for run in runs if run.summary], []
    for run, title in zip(runs, _titles(runs), strict=True):
        config, summary, machine = run.config, run.summary, run.setup["environment"]
        backbone = f"{config.backbone}, {'frozen' if config.frozen else 'fine-tuned'}" if config.backbone else ""
        settings = " ".join(departures(run, leave_out=("backbone", "frozen", "labels")))
        revision = f"{config.revision} {config.code[:6]}".strip()  # a user's own method is revised by editing it
        what = (title, method_label(run), config.recipe, backbone, config.labels or "", settings, revision, config.seed)
        row: dict[str, Any] = dict(zip(KEYS, what, strict=True)) | {"network": config.network}
        before = _BEFORE if config.pretrain_steps else ()  # an untrained network is no baseline
        wanted = (*SCORES, "target_mae", *before, "commonness", "steps", "seconds")
        row |= {key: summary[key] for key in wanted if key in summary}
        row |= {f"class:{name}": value for name, value in summary.get("class_accuracy", {}).items()}
        rows.append(row | {"hardware": f"{machine['hardware']}, {machine['threads']} threads, {machine['precision']}"})
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*KEYS, "network", "target_accuracy"])


def recorded(*names: str) -> pd.DataFrame:
    """The shipped results in the files of these ``names``, or in all but the ablations, in the form of ``records``."""
    texts, folder = [*KEYS[:-1], "network"], assets() / "results"
    paths = [folder / f"{name}.csv" for name in names] or [
        path for path in sorted(folder.glob("*.csv")) if not path.stem.endswith("-ablation")
    ]
    files = [pd.read_csv(path, dtype=dict.fromkeys(texts, str)) for path in paths]
    return pd.concat([records([]), *files], ignore_index=True).fillna(dict.fromkeys(texts, ""))
