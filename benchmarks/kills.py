"""Kill runs at random moments, resume them, and compare with an unbroken run: python benchmarks/kills.py [COUNT]

A checkpoint is saved after every step, so many kills land in the middle of one.
"""

import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import torch

import lab

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import curve, same_weights, wait_for

SETTINGS = {"pretrain_steps": 40, "adapt_steps": 60, "checkpoint_seconds": 0, "device": "cpu", "progress": False}


def train(out: Path) -> "lab.Run":
    """One short run."""
    torch.set_num_threads(1)
    return lab.train("moons", out=out, **SETTINGS)


def main(folder: Path, count: int) -> None:
    """Print how many resumed runs equal the unbroken one."""
    processes = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    train(folder / "warm-up")
    whole, chance, equal, killed = train(folder / "whole"), random.Random(0), 0, 0
    while killed < count:
        out = Path(tempfile.mkdtemp(dir=folder))
        (process := processes.Process(target=train, args=(out,))).start()
        wait_for((out / "run.json").exists)
        time.sleep(chance.uniform(0, whole.summary["seconds"]))
        process.kill()
        process.join()
        if not lab.load_run(out).summary:
            resumed = lab.resume(out, progress=False)
            killed, equal = killed + 1, equal + (same_weights(resumed, whole) and curve(resumed) == curve(whole))
    print(f"{equal} of {killed} killed runs resumed to the weights and the curve of the unbroken one.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["UDA_LAB_HOME"] = scratch
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 50)
