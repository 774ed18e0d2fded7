"""Figures 2 and 4: sample images of the benchmarks, and which images may be published."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lab import figures
from lab.analysis.outputs import thumbnails
from lab.data.loading import load_domain
from lab.errors import ConfigError
from lab.figures.theme import Figure

CLASSES = 10
# Most benchmarks state no licence. These are the domains of which a few images may be shown, with their credit.
CREDITS = {
    "mnist": "MNIST is by LeCun, Cortes and Burges",
    "printed": "the printed digits are set in DejaVu, STIX and Computer Modern fonts",
    "handwritten": "the handwritten digits of 8×8 pixels are by Alpaydin and Kaynak",
}


def credit(domains: Iterable[str]) -> str:
    """A sentence that names the makers of those of ``domains`` that may be shown, or nothing."""
    text = "; ".join(CREDITS[name] for name in domains if name in CREDITS)
    return text and f" {text[0].upper()}{text[1:]}."


def sample_images(domains: Iterable[str], rows_each: int) -> tuple[Figure, pd.DataFrame]:
    """``rows_each`` rows a domain, with one random image of each of its first classes, and the list of those images."""
    rows, shown = {}, []
    for name in domains:
        train = (domain := load_domain(name)).train
        if not domain.has_images or train.y is None:
            raise ConfigError(f"This figure shows images, and {name} has none. Choose another task.")
        random, classes = np.random.default_rng(rows_each), np.unique(train.y)[:CLASSES]
        draws = [np.resize(random.permutation(np.flatnonzero(train.y == label)), rows_each) for label in classes]
        for row, positions in enumerate(np.transpose(draws)):
            rows[name if rows_each == 1 else f"{name} {row + 1}"] = thumbnails(train.x[positions])
            facts = {"domain": name, "classes": len(domain.classes), "training samples": len(train), "row": row}
            shown.append(pd.DataFrame(facts | {"class": np.array(domain.classes)[classes], "position": positions}))
    return figures.samples(rows), pd.concat(shown, ignore_index=True)
