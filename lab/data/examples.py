"""Small example data, written as the files that a user would bring."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lab.store.paths import home


@dataclass(frozen=True)
class Example:
    """A source and a target, which ``write`` makes at two paths."""

    about: str
    source: str
    target: str
    write: Callable[[Path, Path], None]

    def paths(self) -> dict[str, Path]:
        """The ``source`` and the ``target`` in the home folder. They are written on first use, whole or not at all."""
        folder = home() / "examples" / Path(self.target).stem
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=folder.parent))
            self.write(draft / self.source, draft / self.target)
            with suppress(OSError):  # another tab was first
                draft.rename(folder)
            shutil.rmtree(draft, ignore_errors=True)
        return {"source": folder / self.source, "target": folder / self.target}


def _digits(source: Path, target: Path) -> None:
    from PIL import Image

    from lab.data.benchmarks.printed import handwritten, printed

    for folder, split in ((source, printed().train.draw(1000)), (target, handwritten().train.draw(600))):
        assert split.y is not None
        for number, (pixels, label) in enumerate(zip(split.x, split.y, strict=True)):
            path = folder / (str(label) if folder is source else "") / f"{number:04}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[..., 0]).save(path)


def _machines(source: Path, target: Path) -> None:
    import pandas as pd

    usual = {
        "temperature": (62, 4),
        "vibration": (2.4, 0.3),
        "current": (11, 0.8),
        "sound": (71, 2),
        "speed": (1480, 9),
    }
    faults = {"healthy": [0, 0, 0, 0, 0], "loose belt": [0, 2, -3, 1, 3], "worn bearing": [3, 3, 1, 3, 0]}
    mean, spread = np.array(list(usual.values())).T
    for path, drift in ((source, np.zeros(5)), (target, np.array([2.5, 1.5, -0.5, 2, -1]))):
        random = np.random.default_rng(path is target)
        kinds = random.integers(len(faults), size=600)
        readings = np.array(list(faults.values()))[kinds] + drift + random.normal(size=(len(kinds), len(usual)))
        table = pd.DataFrame((mean + spread * readings).round(2), columns=list(usual))
        table.insert(0, "id", [f"{path.stem[0].upper()}{number:03}" for number in range(len(table))])
        table.assign(label=np.array(list(faults))[kinds]).to_csv(path, index=False)


EXAMPLES = {
    "A table of sensors": Example(
        "Simulated readings of machines in three states. At the new site the sensors read differently.",
        "old-site.csv",
        "new-site.csv",
        _machines,
    ),
    "Images of digits": Example(
        "Printed digits in class folders, and unlabelled handwritten ones by Alpaydin and Kaynak.",
        "print",
        "handwriting",
        _digits,
    ),
}
