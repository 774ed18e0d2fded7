"""Pairs of domains whose shift, class shares, overlap and size are known. ``harm.py`` sweeps over them.

>>> cell = cells("tables")[0]
>>> (x, y), (x_target, y_target) = generate(cell)
"""

import zlib
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import expm
from scipy.ndimage import gaussian_filter

Labelled = tuple[np.ndarray, np.ndarray]

KINDS = ("tables", "photos", "small-images")
SHIFTS = {"none": 0.0, "mild": 0.4, "severe": 1.0}
SHARES = ("equal", "dirichlet", "rare", "sixth", "one")
OVERLAPS = ("separate", "overlapping")
SIZES = (100, 600)
OFFICE = {"none": ("amazon", "amazon"), "mild": ("amazon", "webcam"), "severe": ("webcam", "amazon")}


@dataclass(frozen=True)
class Cell:
    """One case of the sweep. ``size`` counts the target's samples."""

    kind: str
    shift: str
    shares: str
    overlap: str
    size: int
    classes: int = 12
    seed: int = 0

    def random(self) -> np.random.Generator:
        """Random numbers of this cell's own, so that no two cells share their classes or their shift."""
        return np.random.default_rng(zlib.crc32(repr(self).encode()))


def cells(kind: str, seed: int = 0) -> list[Cell]:
    """Every combination, with twelve classes. Tables come with two classes as well, where a sixth is left out."""
    return [
        Cell(kind, shift, shares, overlap, size, classes, seed)
        for classes in ((12, 2) if kind == "tables" else (12,))
        for shift, shares, overlap, size in product(SHIFTS, SHARES, OVERLAPS, SIZES)
        if shares != "sixth" or classes >= 12
    ]


def class_shares(name: str, classes: int, random: np.random.Generator) -> np.ndarray:
    """The target's mix of classes. In ``rare``, half of the classes hold 1% of the samples each."""
    order = random.permutation(classes)
    if name == "dirichlet":
        return random.dirichlet(np.full(classes, 0.5))
    if name == "rare":
        rare = order < classes // 2
        return np.where(rare, 0.01, (1 - 0.01 * rare.sum()) / (~rare).sum())
    present = order < {"equal": classes, "sixth": max(1, classes // 6), "one": 1}[name]
    return present / present.sum()


def generate(cell: Cell) -> tuple[Labelled, Labelled]:
    """The source's inputs and labels, and the target's. Photographs are paths into Office-31."""
    random = cell.random()
    shares = class_shares(cell.shares, cell.classes, random)
    source, target = np.arange(720) % cell.classes, random.choice(cell.classes, cell.size, p=shares)
    draw = {"tables": _tables, "photos": _photos, "small-images": _small_images}[cell.kind]
    return draw(cell, source, target, random)


def _tables(cell: Cell, source: np.ndarray, target: np.ndarray, random: np.random.Generator) -> tuple[Labelled, ...]:
    """Gaussian classes in 16 correlated columns. The shift turns, scales and moves them, each class a little apart."""
    width, amount = 16, SHIFTS[cell.shift]
    distance = {"separate": 7.0, "overlapping": 2.0 if cell.classes == 2 else 3.5}[cell.overlap]
    means = np.linalg.qr(random.normal(size=(width, width)))[0][: cell.classes] * distance / 2**0.5
    x, moved = (means[y] + random.normal(size=(len(y), width)) for y in (source, target))
    turn = random.normal(size=(width, width))
    moved = moved @ expm(0.1 * amount * (turn - turn.T)) * np.exp(0.3 * amount * random.normal(size=width))
    moved += amount * (1.5 * random.normal(size=width) + 0.4 * random.normal(size=means.shape)[target])
    mixing = np.eye(width) + 0.15 * random.normal(size=(width, width))
    return ((x @ mixing).astype(np.float32), source), ((moved @ mixing).astype(np.float32), target)


def _mistaken(cell: Cell, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The class that each sample looks like. Where classes overlap, a fifth look like their class's twin."""
    swapped = random.random(len(labels)) < (0.2 if cell.overlap == "overlapping" else 0)
    return np.where(swapped, labels ^ 1, labels)


def _photos(cell: Cell, source: np.ndarray, target: np.ndarray, random: np.random.Generator) -> tuple[Labelled, ...]:
    """Some of Office-31's classes. No picture is used twice, so a domain may have fewer samples than were asked for."""
    from lab.data.loading import load_domain

    chosen = random.permutation(31)[: cell.classes]
    splits = {name: load_domain(f"office31-{name}").train for name in set(OFFICE[cell.shift])}
    unused = {name: [list(random.permutation(s.x[s.y == k])) for k in chosen] for name, s in splits.items()}
    domains = []
    for name, labels in zip(OFFICE[cell.shift], (source[: 30 * cell.classes], target), strict=True):
        pools = unused[name]
        drawn = [(pools[k].pop(), y) for y, k in zip(labels, _mistaken(cell, labels, random), strict=True) if pools[k]]
        domains.append((np.array([path for path, _ in drawn], dtype=object), np.array([y for _, y in drawn])))
    return tuple(domains)


def _small_images(
    cell: Cell, source: np.ndarray, target: np.ndarray, random: np.random.Generator
) -> tuple[Labelled, ...]:
    """Glyphs of three strokes, 16 pixels wide. The target's camera slants, blurs and dims them, and adds clutter.

    Cells of one seed and overlap share their source, so that a sweep need not pre-train for each.
    """
    shared = np.random.default_rng([cell.seed, OVERLAPS.index(cell.overlap)])
    glyphs = shared.uniform(-0.7, 0.7, (cell.classes, 4, 2))
    wobble = {"separate": 0.06, "overlapping": 0.2}[cell.overlap]
    pixels = np.stack(np.meshgrid(*[np.linspace(-1, 1, 16)] * 2), axis=-1)
    domains = []
    for labels, amount, noise in ((source, 0.0, shared), (target, SHIFTS[cell.shift], random)):
        count = len(labels)
        corners = glyphs[labels] + wobble * noise.normal(size=(count, 4, 2))
        corners = corners @ np.array([[1, 0], [0.45 * amount, 1]]) * (1 - 0.2 * amount)
        along = np.linspace(corners[:, :-1], corners[:, 1:], 12, axis=1).reshape(count, 1, 1, -1, 2)
        ink = np.exp(-((pixels[:, :, None] - along) ** 2).sum(axis=-1).min(axis=-1) / (0.02 + 0.02 * amount))
        clutter = gaussian_filter(noise.normal(size=ink.shape), (0, 1, 1))
        x = (1 - 0.5 * amount) * ink + amount * (0.3 + 0.25 * clutter) + 0.03 * noise.normal(size=ink.shape)
        domains.append(((255 * x.clip(0, 1)).astype(np.uint8)[..., None], labels))
    return tuple(domains)
