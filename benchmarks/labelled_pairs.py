"""Pairs of domains whose target labels are known, on which ``report.py`` checks the report.

Each data set gives its natural shifts, and random halves of one domain, which differ in nothing or in class shares.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from generated import cells, class_shares, generate
from sklearn import datasets

from lab.data.loading import load_domain
from lab.store.paths import data_roots

DESIGN = (
    "gas",
    "heart",
    "bank",
    "surf",
    "generated",
    "office31",
    "blood",
    "mnist-usps",
)  # the others were left out of it
SHORT = {"pretrain_steps": 300, "adapt_steps": 400}


@dataclass(frozen=True)
class Pair:
    """``load`` gives the source and the target, as ``lab.train`` takes them."""

    data_set: str
    name: str
    shift: str  # none, shares or drift
    load: Callable[[], tuple[Any, Any]]
    settings: dict[str, Any] = field(default_factory=dict)


def _table(name: str, most: int = 4000) -> pd.DataFrame:
    frame = pd.read_csv(data_roots()[0] / f"{name}.csv")
    return frame.sample(min(most, len(frame)), random_state=0)


def _arrays(name: str, most: int = 3000) -> tuple[np.ndarray, np.ndarray]:
    domain = load_domain(str(data_roots()[0] / name) if "/" in name else name)
    split = domain.train.draw(most)
    return split.x, np.array(domain.classes)[split.y]


def _bundled(name: str) -> tuple[np.ndarray, np.ndarray]:
    return getattr(datasets, f"load_{name}")(return_X_y=True)  # type: ignore[no-any-return]


def _noise(name: str) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    return random.normal(size=(800, 40)), random.integers(0, 3, 800)


def labels_of(data: Any) -> np.ndarray:
    """The labels of a table, or of a pair of arrays."""
    return np.asarray(data["label"] if isinstance(data, pd.DataFrame) else data[1])


def take(data: Any, rows: np.ndarray) -> Any:
    """Some rows of a table, or of a pair of arrays."""
    return data.iloc[rows] if isinstance(data, pd.DataFrame) else tuple(part[rows] for part in data)


def _with_shares(data: Any, shares: str) -> Any:
    """As many of the samples as fit the named mix of classes."""
    if shares == "natural":
        return data
    random, codes = np.random.default_rng(0), np.unique(labels_of(data), return_inverse=True)[1]
    keep = class_shares(shares, codes.max() + 1, random) / np.bincount(codes)
    return take(data, np.flatnonzero(random.random(len(codes)) < (keep / keep.max())[codes]))


def _natural(read: Callable[[str], Any], source: str, target: str, shares: str = "natural") -> tuple[Any, Any]:
    both = read(source), read(target)
    known = np.flatnonzero(np.isin(labels_of(both[1]), labels_of(both[0])))
    return both[0], _with_shares(take(both[1], known), shares)


def _halves(read: Callable[[str], Any], name: str, shares: str) -> tuple[Any, Any]:
    data = read(name)
    first, second = np.array_split(np.random.default_rng(0).permutation(len(labels_of(data))), 2)
    return take(data, first), _with_shares(take(data, second), shares)


def pairs() -> Iterator[Pair]:
    """Every pair. The data is read only when a pair is loaded."""
    gas = ["12", "13", "16", "19", "23", "68", "26", "29", "61", "62", "69", "96", "18", "24"]
    hospitals, sites = ("cleveland", "hungarian", "switzerland", "va"), ("amazon", "webcam", "dslr")
    years, cells_ = [("2008", "2009"), ("2009", "2010"), ("2010", "2009")], ("tecom", "cellavision", "bccd")
    signs = [("samples/svhn.npz", "mnist"), ("mnist", "samples/mnist-m.npz"), ("printed", "handwritten")]
    signs += [("samples/synthetic-signs.npz", "samples/gtsrb.npz")]
    sets: list[tuple[str, Callable[[str], Any], str, Any, list[str]]] = [
        ("gas", _table, "field/gas_drift/batch{}", gas, ["2"]),
        ("heart", _table, "field/heart/{}", [*permutations(hospitals, 2)][:6], ["cleveland"]),
        ("bank", _table, "field/bank/{}", years, ["2008", "2010"]),
        ("surf", _table, "tables/surf-{}", [*permutations(sites, 2)][:4], ["amazon"]),
        ("office31", _arrays, "office31-{}", [*permutations(sites, 2)], ["amazon"]),
        ("mnist-usps", _arrays, "{}", [("mnist", "usps"), ("usps", "mnist")], ["usps"]),
        ("bearings", _table, "field/cwru/de_{}hp", ["03", "01", "30", "13", "20", "31"], ["1"]),
        ("blood", _arrays, "field/blood_cells/{}", [*permutations(cells_, 2)], ["bccd"]),
        ("digits-signs", _arrays, "{}", signs, []),
        ("scikit-learn", _bundled, "{}", [], ["breast_cancer", "digits", "wine"]),
        ("noise", _noise, "{}", [], ["noise"]),
    ]
    for data_set, read, pattern, shifts, halved in sets:
        settings = SHORT if data_set in ("mnist-usps", "digits-signs") else {}
        mixes = ("natural", "sixth") if data_set in ("office31", "mnist-usps", "bearings") else ("natural",)
        for (source, target), shares in ((names, shares) for names in shifts for shares in mixes):
            load = partial(_natural, read, pattern.format(source), pattern.format(target), shares)
            yield Pair(data_set, f"{source} to {target}, {shares}".replace("/", " "), "drift", load, settings)
        for name, shares in ((name, shares) for name in halved for shares in ("natural", "dirichlet", "one")):
            load = partial(_halves, read, pattern.format(name), shares)
            yield Pair(
                data_set, f"{name} halved, {shares}", "none" if shares == "natural" else "shares", load, settings
            )
    for data_set, seed in (("generated", 0), ("generated again", 1)):
        for cell in cells("tables", seed)[seed::5]:
            shift = "drift" if cell.shift != "none" else "none" if cell.shares == "equal" else "shares"
            name = f"{cell.shift} {cell.shares} {cell.overlap} {cell.size} {cell.classes}"
            yield Pair(data_set, name, shift, partial(generate, cell))
