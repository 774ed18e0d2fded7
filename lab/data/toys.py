"""Two-dimensional data sets, and the shifts that turn one into a target domain."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from lab.config import Settings
from lab.data.domain import Domain, Split
from lab.data.problem import Problem

Shape = Literal["moons", "blobs", "circles", "spirals", "bars"]
_Place = Annotated[float, Field(ge=-10, le=10)]
SAMPLES = 500  # in each of the training and the test split (section 4.1 of the paper)
POINT_LIMIT = 200
POINT_COPIES = 8  # a point placed by hand stands for a small cluster, or it would be lost among 500


def _polar(radius: np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def _moons(t: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (_polar(np.ones_like(t), np.pi * t) - [0.5, 0.25]) * (1 - 2 * y)[:, None]


def _blobs(t: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _polar(np.ones_like(t), np.pi / 2 + 2 * np.pi * y / 3) + _polar(0.4 * np.sqrt(t), 997 * t)


def _circles(t: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _polar(1.25 - 0.7 * y, 2 * np.pi * t) * [1.15, 0.85]


def _spirals(t: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _polar(0.25 + 1.2 * t, 1.6 * np.pi * t + np.pi * y)


def _bars(t: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([2.8 * t - 1.4, 0.4 - 0.8 * y], axis=1)


_NEW_CENTRES = _polar(np.full(3, 1.9), np.radians([30, 150, 270]))

# For each shape: its classes, and the place of a sample given its class and a position t in [0, 1].
SHAPES: dict[str, tuple[int, Callable[[np.ndarray, np.ndarray], np.ndarray]]] = {
    "moons": (2, _moons),
    "blobs": (3, _blobs),
    "circles": (2, _circles),
    "spirals": (2, _spirals),
    "bars": (2, _bars),
}


class Toy(Settings):
    """A source of one shape, centred on the origin, and a target that is a shifted copy of it."""

    shape: Shape = Field("moons", description="The shape of both domains.")
    rotation: float = Field(30, ge=-90, le=90, description="Turn of the target, counter-clockwise, in degrees.")
    shift_x: float = Field(0, ge=-1, le=1, description="Move of the target to the right.")
    shift_y: float = Field(0, ge=-1, le=1, description="Move of the target upwards.")
    noise: float = Field(0.05, ge=0, le=0.3, description="Standard deviation of the noise on each point.")
    imbalance: float = Field(1, ge=1, le=20, description="How many times more common class 0 is in the target.")
    new_clusters: int = Field(0, ge=0, le=3, description="Clusters of new classes, found only in the target.")
    missing_classes: int = Field(0, ge=0, le=2, description="Source classes that the target lacks.")
    points: tuple[tuple[_Place, _Place, Annotated[int, Field(ge=-1, le=2)]], ...] = Field(
        (), max_length=POINT_LIMIT, description="Added points: x, y and a source class, or -1 for the target."
    )

    @property
    def is_universal(self) -> bool:
        """Whether the two domains' label sets differ."""
        return bool(self.new_clusters or self.missing_classes)

    @property
    def added(self) -> tuple[tuple[float, float, int], ...]:
        """The added points that have a use: the target's, and those of a class that the shape has."""
        return tuple(point for point in self.points if point[2] < SHAPES[self.shape][0])

    def problem(self, seed: int) -> Problem:
        """Draw both domains."""
        private = tuple(f"new {number}" for number in range(self.new_clusters))
        return Problem(self.domain("source", seed), self.domain("target", seed), private)

    def domain(self, role: str, seed: int) -> Domain:
        """Draw the ``source`` or the ``target``."""
        shifted = role == "target"
        count, place = SHAPES[self.shape]
        random = np.random.default_rng([seed, shifted])
        shares = np.array([self.imbalance if shifted else 1] + [1] * (count - 1), dtype=float)
        if shifted:
            shares[max(1, count - self.missing_classes) :] = 0
        y = np.searchsorted(np.cumsum(shares) / shares.sum(), (np.arange(SAMPLES) + 0.5) / SAMPLES)
        splits = []
        for _ in range(2):
            x = place(random.random(SAMPLES), y) + random.normal(0, self.noise, (SAMPLES, 2))
            labels = y
            if shifted and self.new_clusters:
                centres = np.repeat(_NEW_CENTRES[: self.new_clusters], SAMPLES // 4, axis=0)
                x = np.concatenate([x, centres + random.normal(0, 0.1 + self.noise, centres.shape)])
                labels = np.concatenate([y, np.full(len(centres), count)])
            if shifted:
                cos, sin = np.cos(np.radians(self.rotation)), np.sin(np.radians(self.rotation))
                x = x @ np.array([[cos, sin], [-sin, cos]]) + [self.shift_x, self.shift_y]
            splits.append(Split(x.astype(np.float32), labels))
        train, test = splits
        if added := [point for point in self.added if (point[2] < 0) == shifted]:
            copies = np.repeat(np.array(added), POINT_COPIES, axis=0)
            x = np.concatenate([train.x, copies[:, :2] + random.normal(0, 0.04, (len(copies), 2))])
            train = Split(x.astype(np.float32), None if shifted else np.concatenate([y, copies[:, 2].astype(int)]))
        return Domain(f"{self.shape} {role}", "points", tuple(map(str, range(count))), train, test)


def two_moons(role: str, seed: int) -> Domain:
    """The paper's ``source`` or ``target``."""
    return Toy().domain(role, seed)
