"""Where data, runs and caches live."""

import os
from pathlib import Path

from platformdirs import user_data_path


def user_path(path: str | Path) -> Path:
    """A path as a user typed it. ``~`` is expanded where it names a home folder, and is otherwise a letter like any."""
    return Path(os.path.expanduser(path))


def _folder(variable: str, default: Path) -> Path:
    return user_path(os.environ.get(variable) or default).absolute()


def home() -> Path:
    """The folder for runs and caches: ``UDA_LAB_HOME``."""
    return _folder("UDA_LAB_HOME", user_data_path("uda-lab", appauthor=False))


def data_root() -> Path:
    """The folder for data sets: ``UDA_LAB_DATA``. It may be read-only."""
    return _folder("UDA_LAB_DATA", user_data_path("uda-lab", appauthor=False) / "data")


def data_roots() -> tuple[Path, Path]:
    """Where data sets are looked for. The second takes downloads when the first is read-only."""
    return data_root(), home() / "data"


def runs_root() -> Path:
    """The folder that holds runs made without ``out``, and pointers to the others."""
    return home() / "runs"


def cache_root() -> Path:
    """The folder for results that can be computed again."""
    return home() / "cache"


def assets() -> Path:
    """The figures and measured results that ship with the lab: inside an installed package, or in a checkout."""
    package = Path(__file__).parents[1]
    return package / "assets" if (package / "assets").is_dir() else package.parent / "assets"
