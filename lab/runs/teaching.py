"""From the labels that a user gives to ``teach``, in any of their forms, to the config of the run that learns them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lab.config import Config
from lab.data.domain import some_of
from lab.data.problem import name_key
from lab.data.readers.cells import as_text, find, labels_in
from lab.data.readers.sheets import read_table
from lab.errors import ConfigError, DataError
from lab.methods import DEFAULT, find_method
from lab.store.paths import user_path
from lab.training.resolve import resolve

_INERT = re.compile(r"^'(?=\s*[=+\-@])")  # the apostrophe that keeps a spreadsheet from running a name


def check_teachable(config: Config, oracle: bool) -> None:
    """Refuse a run that labels of the source's classes cannot improve."""
    if config.universal or oracle:
        raise ConfigError("Labels can be taught only to a run without new classes, and not to an oracle.")


def read_labels(labels: Any) -> list[tuple[str, str]]:
    """Pairs of an input's name and its label, from a mapping, or a frame or a file that ``ask`` made."""
    if isinstance(labels, Mapping | pd.Series):
        labels = pd.DataFrame(list(labels.items()), columns=["input", "label"], dtype=object)
    elif isinstance(labels, str | Path):
        if not (path := user_path(labels)).is_file():
            raise DataError(f"{path} does not exist. Check the path.")
        labels = read_table(path)
    columns = [find(labels, name) for name in ("input", "label")] if isinstance(labels, pd.DataFrame) else [None]
    if None in columns:
        raise DataError("Give the labels as {input: label}, or as a table with the columns 'input' and 'label'.")
    pairs = zip(as_text(labels[columns[0]]), labels_in(labels[columns[1]]), strict=True)
    return [(_INERT.sub("", name), _INERT.sub("", label)) for name, label in pairs if label]


def class_named(label: str, name: object, classes: Sequence[str]) -> str:
    """The class that the ``label`` of the input ``name`` means, in the run's own spelling."""
    if label in classes:
        return label
    if found := [own for own in classes if name_key(own) == name_key(label)]:
        return found[0]
    raise DataError(f"The label '{label}' of '{name}' is not a class. Choose from: {some_of(classes, 20)}.")


def locate_labels(pairs: Sequence[tuple[str, str]], names: Sequence[Any], classes: Sequence[str]) -> dict[int, str]:
    """Each label's class, by the position of its input among ``names``.

    A spreadsheet drops leading zeros, so a name that matches nothing as it is written is matched as classes are.
    """
    exact, loose = defaultdict(list), defaultdict(list)
    for position, name in enumerate(map(str, names)):
        exact[name].append(position)
        loose[name_key(name)].append(position)
    taught: dict[int, str] = {}
    for name, label in pairs:
        if len(found := exact.get(name) or loose.get(name_key(name), [])) != 1:
            problem = f"{len(found)} inputs are" if found else "No input that the run adapted on is"
            raise DataError(f"{problem} called '{name}'. Name each as ask does, such as '{names[0]}'.")
        if taught.setdefault(found[0], spelt := class_named(label, name, classes)) != spelt:
            raise DataError(f"'{name}' has two different labels. Keep one.")
    return taught


def taught_config(config: Config, taught: dict[int, str], device: str | None) -> Config:
    """``config`` with more labels. A method that cannot learn from them gives way to the default."""
    request: dict[str, Any] = config.request() | ({"device": device} if device else {})
    if config.code or not find_method(config.method).teachable:
        request = {key: value for key, value in request.items() if key not in config.options} | {"method": DEFAULT}
    return resolve(**request).model_copy(update={"taught": dict(sorted((config.taught | taught).items()))})
