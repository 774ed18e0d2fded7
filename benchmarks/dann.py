"""Time a `dann` step beside skada's DANN, on the same network and batch: python benchmarks/dann.py"""

import numpy as np
from common import machine, race
from peers import skada_fit
from step import lab_step

from lab.config import Preprocessing
from lab.training.resolve import resolve

STEPS = 20


def main() -> None:
    """Print milliseconds a step."""
    config = resolve("mnist-to-usps", method="dann", device="cpu")
    step, model, _ = lab_step(config)
    random, count = np.random.default_rng(0), STEPS * config.batch_size
    x = random.integers(0, 256, (count, 28, 28, 1))
    preprocessing = Preprocessing(channels=1, resize=28, size=28, standardise=True)
    fit = skada_fit("DANN", model, config, preprocessing, (x, random.integers(0, 10, count)), x)[0]
    times = race({"skada": lambda: fit(1), "lab": lambda: [step() for _ in range(STEPS)]})
    theirs, ours = (1000 * seconds / STEPS for seconds in times.values())
    print(f"{machine()}\nskada {theirs:.1f} ms, lab {ours:.1f} ms: {theirs / ours:.1f}×")


if __name__ == "__main__":
    main()
