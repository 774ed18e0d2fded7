"""Which files a run was trained on, so that it can pass over those added later and name those that have changed."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lab.data.domain import Domain, Split, some_of
from lab.data.problem import Problem
from lab.errors import DataError
from lab.runs.folder import INPUTS, RunFolder
from lab.store.files import Arrays, read_arrays, replacing

ROLES = ("source", "target")


def _files(split: Split) -> dict[str, bytes]:
    """Each file of a split with the start of its digest. Empty if the inputs are not files."""
    if split.x.dtype != object or not all(isinstance(item, str) for item in split.x):
        return {}
    return {path: digest[:6].hex().encode() for path, digest in zip(split.x, split.digests, strict=True)}


def record_inputs(run: RunFolder, problem: Problem) -> None:
    """Write the list of the problem's files, if it has any, into the run's folder."""
    arrays: Arrays = {}
    for role in ROLES:
        domain: Domain = getattr(problem, role)
        if files := _files(domain.train) | _files(domain.test):
            arrays |= {role: np.array(list(files)), f"{role}_digests": np.array(list(files.values()))}
    if arrays:
        with replacing(run.path / INPUTS) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, **arrays)  # type: ignore[arg-type]


def as_trained(run: RunFolder, problem: Problem) -> Problem:
    """``problem`` without the files that are newer than the run. Any other change raises a ``DataError``."""
    for role in ROLES:
        domain, expected = getattr(problem, role), run.setup["data"][role]
        if domain.manifest() == expected:
            continue
        stored = read_arrays(run.path / INPUTS) or {}
        then = dict(zip(stored.get(role, ()), stored.get(f"{role}_digests", ()), strict=True))
        if then and (known := _only(domain, then)).manifest() == expected:
            problem = replace(problem, source=known) if role == "source" else replace(problem, target=known)
            continue
        where = some_of(run.config.source if role == "source" else [run.config.target])
        how = _changes(then, _files(domain.train) | _files(domain.test))
        raise DataError(f"The {role} data has changed since '{run.name}' was trained: {how or where}. Restore it.")
    return problem


def _only(domain: Domain, files: dict[str, bytes]) -> Domain:
    return domain.mapped(lambda split: split.take(np.flatnonzero([str(item) in files for item in split.x])))


def _changes(then: dict[str, bytes], now: dict[str, bytes]) -> str:
    kinds = {
        "missing": [path for path in then if path not in now],
        "altered": [path for path in then if now.get(path, then[path]) != then[path]],
        "new": [path for path in now if then and path not in then],
    }
    named = {kind: [str(Path(*Path(path).parts[-2:])) for path in paths] for kind, paths in kinds.items() if paths}
    return "; ".join(
        f"{some_of(names, 3)} {'is' if len(names) == 1 else 'are'} {kind}" for kind, names in named.items()
    )
