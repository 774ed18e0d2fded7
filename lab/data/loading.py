"""From names, paths and arrays to domains, and from a config to its problem."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lab.config import READER, Config, Preprocessing
from lab.data.benchmarks import downloads
from lab.data.benchmarks.catalogue import DOMAINS, Generated
from lab.data.benchmarks.tasks import TASKS
from lab.data.domain import Domain, Kind
from lab.data.label_sets import keep_classes, split_classes
from lab.data.problem import Problem, check_units
from lab.data.readers.files import are_tables, read_domain, saved
from lab.data.readers.folders import list_files
from lab.data.readers.formats import Reading
from lab.data.readers.survey import with_shared_windows
from lab.errors import DataError, LabError, cause_of, unknown
from lab.store.paths import data_roots, user_path

if TYPE_CHECKING:
    import pandas as pd


def locate(domain: Any, role: str = "data") -> str:
    """A domain's name as it is, or an absolute path. Data in memory is first saved under the name ``role``."""
    if not isinstance(domain, str | Path):
        return str(saved(domain, role))
    if domain in DOMAINS:
        if Path.cwd() not in data_roots() and list_files(Path(domain))[0]:
            raise DataError(
                f"'{domain}' is both a built-in domain and a folder of images here. Write ./{domain} for the folder; "
                "for the built-in one, work from another folder."
            )
        return str(domain)
    path = user_path(domain)
    if str(domain) and path.exists():
        return str(path.resolve())
    if path.suffix or len(path.parts) > 1:
        raise DataError(f"{path} does not exist. Check the path.")
    raise unknown("domain or folder", str(domain), DOMAINS)


def kinds_of(domains: Sequence[str]) -> set[Kind]:
    """The kinds of data in a problem's located domains, which decide its recipe."""
    if are_tables(domains):
        return {"table"}
    return {DOMAINS[name].kind if name in DOMAINS else load_domain(name).kind for name in domains}


def load_domain(domain: str, seed: int = 0, reading: Reading = Reading()) -> Domain:  # noqa: B008
    """Read a domain by name or path, downloading it if need be. ``seed`` draws the toy sets."""
    entry = DOMAINS.get(domain)
    if entry is None:
        return read_domain(Path(locate(domain)), reading)
    if isinstance(entry, Generated):
        return entry.make(seed)
    files = entry.find()
    if files is None and entry.fetch is None:
        raise DataError(f"{domain} was not found. {entry.remedy()}")
    action = "read" if files else "downloaded"
    try:
        if files is None and entry.fetch:
            root = downloads.download(entry.fetch, entry.layouts[0])
            files = [root / part for part in entry.layouts[0]]
        return entry.read(domain, files or [])
    except LabError:
        raise
    except Exception as error:  # each library has its own errors for a broken transfer or file
        raise DataError(f"{domain} could not be {action} ({cause_of(error)}). {entry.remedy()}") from error


def load_problem(config: Config, stored: Preprocessing | None = None) -> Problem:
    """Read the config's domains, drawn down as its task prescribes and cut to its label sets.

    With the preprocessing that a run has ``stored``, the data is read as that run read it.
    """
    draw = TASKS[config.task].draw if config.task in TASKS else {}

    def load(name: str, is_source: bool) -> Domain:
        reading = Reading(is_source, config.label_column, stored.reader if stored else READER)
        domain = load_domain(name, config.seed, reading)
        if stored and domain.windows and not is_source:  # files that were added since do not move the window
            domain = replace(domain, windows=stored.windows)
        if name not in draw:
            return domain
        train, test = draw[name]
        return replace(domain, train=domain.train.draw(train), test=domain.test.draw(test or len(domain.test)))

    names = [*config.source, config.target]
    if gone := [name for name in names if name not in DOMAINS and not Path(name).exists()]:
        raise DataError(f"{gone[0]} does not exist any more. Put it back in that place.")
    table = Preprocessing()
    if are_tables(names):
        from lab.data.readers.tables import frame_domains, read_frames

        paths = [Path(name) for name in names]
        (*sources, target), table = frame_domains(read_frames(paths, config, stored), paths, config, stored)
    else:
        *sources, target = with_shared_windows([*(load(name, True) for name in config.source), load(names[-1], False)])
    if config.hold_out:
        sources = [(replace(one, test=one.train) if one.test.y is None else one).held_out() for one in sources]
    if config.labels:
        whole = Problem.of(sources, target)
        in_source, in_target = split_classes(whole.source.classes, config.labels)
        sources, target = [keep_classes(whole.source, in_source)], keep_classes(whole.target, in_target)
    problem = replace(Problem.of(sources, target, config.universal), table=table)
    if not table.columns and not target.has_images:
        x = problem.source.train.x
        check_units(
            np.sqrt(np.mean(x.astype(np.float64) ** 2, axis=0)) * (np.ptp(x, axis=0) > 0), problem.target.train.x
        )
    return problem


def rows_as_written(config: Config, problem: Problem, positions: Sequence[int], test: bool = False) -> "pd.DataFrame":
    """Samples of the target as the user wrote them, for a person to read. Labels are left out.

    Parameters
    ----------
    config, problem
        Those of a run.
    positions : list of int
        Places in the target's training split, or with ``test`` in its test split.

    Returns
    -------
    pandas.DataFrame
        Text, with ``positions`` as its index: a table's own columns and cells, ``x0``, ``x1``... for vectors, or
        the one column ``file`` for images, which has the position where an image has no file.
    """
    import pandas as pd

    from lab.data.readers.tables import written_rows

    places = np.asarray(positions, dtype=np.int64)
    split = (problem.target.test if test else problem.target.train).take(places)
    if problem.table.columns and split.rows is not None:
        frame = written_rows(Path(config.target), split.rows, problem.source.columns, problem.table.label)
    elif problem.target.has_images:
        frame = pd.DataFrame({"file": list(map(str, places if split.names is None else split.names))})
    else:
        frame = pd.DataFrame(split.x.astype(str)).add_prefix("x")
    return frame.set_axis(places)
