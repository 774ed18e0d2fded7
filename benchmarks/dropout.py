"""What the two shortcuts of ``lab/models/cpu_dropout.py`` gain in a MUDA step: python benchmarks/dropout.py"""

from collections.abc import Callable
from unittest.mock import patch

import torch
from common import machine, race
from step import lab_step

from lab.training.resolve import resolve

WITHOUT = {
    "packed_mask": lambda shape, rate: torch.rand(shape).ge_(rate),
    "sharing_pays": lambda x, conv, passes: False,
}
CASES = {
    "28 px, quick recipe": ("packed_mask", {}),
    "28 px, dropout in F and C, float32": ("sharing_pays", {"recipe": "paper", "precision": "float32"}),
}


def without(shortcut: str, step: Callable[[], object]) -> Callable[[], object]:
    """``step`` with the plain code in place of one shortcut."""
    return patch(f"lab.models.dropout.{shortcut}", WITHOUT[shortcut])(lambda: [step() for _ in range(5)])


if __name__ == "__main__":
    print(f"{machine()}\n| Step | Shortcut | Without, ms | With, ms | Ratio |")
    for name, (shortcut, settings) in CASES.items():
        step = lab_step(resolve("mnist-to-usps", device="cpu", **settings))[0]
        plain, quick = race({"without": without(shortcut, step), "with": lambda: [step() for _ in range(5)]}).values()  # noqa: B023
        print(f"| {name} | {shortcut} | {plain * 200:.1f} | {quick * 200:.1f} | {plain / quick:.2f}× |")
