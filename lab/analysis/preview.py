"""A look at a problem before training: what there is, what will be done with it, and what looks wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lab.analysis.outputs import thumbnails
from lab.config import INPUT_SIZES, Config
from lab.data.domain import ColumnRole, Domain, fixed_sample, some_of
from lab.data.loading import load_problem
from lab.data.problem import Problem
from lab.data.readers.files import are_tables

SHOWN = 12
FEW = 5  # samples of a class
_NETWORKS = {
    "mlp": "a five-layer perceptron, for two-dimensional points",
    "dense": "two hidden layers of 256 units",
    "custom": "your own networks",
}


@dataclass(frozen=True)
class Preview:
    """What ``preview`` found."""

    facts: list[str]
    notes: list[str]
    counts: pd.DataFrame  # of each class in the source
    samples: dict[str, np.ndarray]  # thumbnails of the source and the target, if the data is images
    columns: pd.DataFrame  # a table's ``column``, its ``role``, the ``reason`` and an ``example``; else no rows

    def lines(self) -> list[str]:
        """For a terminal."""
        roles = self.columns.groupby("role", sort=False)["column"].agg(list)
        columns = [f"Columns with the role {role}: {some_of(names, 30)}." for role, names in roles.items()]
        columns += ["To change a column's role, use `roles`."] * bool(columns)
        return [*self.facts, *columns, *(f"Note: {note}" for note in self.notes)]


def describe_network(config: Config) -> str:
    """The network that a config trains, in words."""
    if config.backbone:
        state = "frozen, with a small head trained on its features" if config.frozen else "fine-tuned"
        return f"the pretrained {config.backbone}, {state}"
    if config.network in INPUT_SIZES:
        return (
            f"{config.network}, a small convolutional network trained from nothing at {INPUT_SIZES[config.network]} px"
        )
    return _NETWORKS.get(config.network, config.network)


def _contents(domain: Domain, problem: Problem) -> str:
    what = {"photos": "photographs", "small-images": "small images"}.get(domain.kind, "rows")
    held_out = "" if domain.test is domain.train else f" and {len(domain.test):,} to test on"
    width = "" if domain.has_images else f" of {len(problem.table.columns) or domain.train.x.shape[1]:,} columns"
    return f"{len(domain.train):,} {what}{width}{held_out}"


def _notes(problem: Problem, counts: pd.DataFrame, config: Config) -> list[str]:
    source, target, notes = problem.source.train, problem.target.train, problem.notes
    if rare := counts["class"][counts["samples"] < FEW].tolist():
        notes.append(f"Fewer than {FEW} source samples, too few to learn well: {some_of(rare)}.")
    if (ratio := counts["samples"].max() / max(1, counts["samples"].min())) >= 10:
        notes.append(f"The source's largest class has {ratio:.0f} times the samples of its smallest.")
    if len(target) < max(config.batch_size, FEW * len(counts)):
        notes.append(f"The target has only {len(target)} samples, so there is little to adapt on.")
    if copies := len(set(source.digests) & set(target.digests)):
        notes.append(f"{copies:,} target samples are exact copies of source samples.")
    return notes


def _column_frame(roles: Sequence[ColumnRole]) -> pd.DataFrame:
    return pd.DataFrame(list(roles), columns=["column", "role", "reason", "example"])


def column_roles(config: Config) -> pd.DataFrame:
    """``Preview.columns`` alone. It can be had even where a column's cells or units stop ``preview``."""
    from lab.data.readers.roles import assign_roles, given_roles
    from lab.data.readers.tables import read_frames

    if not are_tables(names := [config.source[0], config.target]):
        return _column_frame(())
    source, target = read_frames(list(map(Path, names)), config)
    return _column_frame(assign_roles(source, target, given_roles(source, target, config)))


def preview(config: Config, problem: Problem | None = None) -> Preview:
    """Read the config's data and describe it. Nothing is trained."""
    problem = problem or load_problem(config)
    source, target = problem.source, problem.target
    assert source.train.y is not None
    counts = pd.DataFrame(
        {"class": source.classes, "samples": np.bincount(source.train.y, minlength=len(source.classes))}
    )
    labels = "unlabelled" if target.test.y is None else "with labels that serve only to score the result"
    facts = [
        f"Source ({source.name}): {_contents(source, problem)}, in {len(counts)} classes ({some_of(source.classes)}).",
        f"Target ({target.name}): {_contents(target, problem)}, {labels}.",
        f"Network: {describe_network(config)}. Method: {config.method}.",
    ]
    roles = {"source": source.train, "target": target.train} if source.has_images else {}
    samples = {role: thumbnails(split.x[fixed_sample(len(split), SHOWN)]) for role, split in roles.items()}
    return Preview(facts, _notes(problem, counts, config), counts, samples, _column_frame(source.columns))
