"""Helpers shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from lab.data.domain import Split
from lab.training.device import choose_device, devices


def race(
    contenders: dict[str, Callable[[], object]], seconds: float = 6.0, rounds: int = 5, warm_ups: int = 2
) -> dict[str, float]:
    """Median seconds a call of each contender. They take turns, so that a busy spell hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for call in contenders.values():
        for _ in range(warm_ups):
            call()
    for _ in range(rounds):
        for name, call in contenders.items():
            calls, began = 0, _now()
            while not calls or time.perf_counter() - began < seconds / rounds / len(contenders):
                call()
                calls += 1
            times[name].append((_now() - began) / calls)
    return {name: statistics.median(values) for name, values in times.items()}


def _now() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def machine() -> str:
    """A line that says what the figures were measured on."""
    return f"{devices()[str(choose_device('auto'))]}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def write_list(path: Path, split: Split, classes: Sequence[str]) -> Path:
    """Write image files as a ``path label`` list, as a user would give them."""
    path.write_text("".join(f"{file} {classes[label]}\n" for file, label in zip(split.x, split.y, strict=True)))
    return path
