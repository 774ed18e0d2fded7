"""The playground's experiments: toy problems that train on the spot, recorded frame by frame."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lab
from lab.analysis.cache import VERSION
from lab.data.problem import Problem
from lab.data.toys import Toy
from lab.store.files import Arrays, cached_arrays, key_of
from lab.store.paths import cache_root

CACHED_PLAYS = 200


@dataclass(frozen=True)
class Play:
    """A toy experiment. It trains in this process, in about a second, and leaves no run behind."""

    toy: Toy
    method: str = "muda"
    seed: int = 0
    settings: tuple[tuple[str, Any], ...] = ()

    def problem(self) -> Problem:
        """The data."""
        return self.toy.problem(self.seed)

    @property
    def path(self) -> Path:
        """Where its animation is cached."""
        key = key_of(lab.__version__, VERSION, self.toy.model_dump(), self.method, self.seed, self.settings)
        return cache_root() / "playground" / f"{key}.npz"

    def animation(self) -> Arrays:
        """The source-only model, trained for as long as the other (``before_*``), and adaptation frame by frame."""
        if not self.path.exists():
            with suppress(OSError):  # another tab may be pruning too
                animations = sorted(self.path.parent.glob("*.npz"), key=lambda file: file.stat().st_mtime)
                for old in animations[:-CACHED_PLAYS]:
                    old.unlink()
        return cached_arrays(self.path, self._train)

    def _train(self) -> Arrays:
        from lab.analysis.recording import record

        return record(self.problem(), self.method, self.seed, self.toy.is_universal, dict(self.settings))
