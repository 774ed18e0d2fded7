"""Accuracy against wall time on USPS→MNIST: python benchmarks/race.py [SECONDS] [FOLDER]

Every contender has the 28 px network, the same data and the same augmentation (muda-plus has its own, which is part
of the method). The lab's two are timed as whole runs of growing length, each scored at its last step. The plain loop
and skada get the lab's pre-trained weights, at the lab's cost in time, and are scored as they go. Scoring is not timed.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import machine
from peers import skada_fit
from step import plain_step
from torch import nn

import lab
from lab.data.images import decode
from lab.figures.html import write_images
from lab.models.model import Model
from lab.training.fit import fit
from lab.training.resolve import resolve
from lab.training.setup import Pipeline, make_loaders, problem_for

TASK, GOAL = "usps-to-mnist", 0.96
PROBLEM = problem_for(CONFIG := resolve(TASK, device="cpu"))
PIPELINE = Pipeline.choose(CONFIG, PROBLEM, torch.device("cpu"))
DATA, TEST = make_loaders(PROBLEM, PIPELINE)
Points = Iterator[tuple[float, float]]


@torch.no_grad()
def accuracy(predict: Callable[[torch.Tensor], torch.Tensor]) -> float:
    """On MNIST's test images."""
    return float(
        (torch.cat([predict(x).argmax(dim=1) for x in TEST.target.clean()]).numpy() == TEST.target_labels).mean()
    )


def lab_run(method: str, pretrain: int, adapt: int) -> tuple[Model, float]:
    """Train, and return the model and the seconds that it took."""
    config = resolve(TASK, method=method, network="conv28", device="cpu", pretrain_steps=pretrain, adapt_steps=adapt)
    began = time.perf_counter()
    model = fit(replace(PIPELINE, config=config), DATA).model
    return model, time.perf_counter() - began


def lab_points(method: str) -> Points:
    """Whole runs of growing length."""
    for steps in (40, 70, 120, 200, 350, 600, 1000):
        model, seconds = lab_run(method, steps, steps)
        yield seconds, accuracy(model)


def as_it_goes(train: Callable[[], object], network: nn.Module, seconds: float) -> Points:
    """Score a peer between calls of ``train``, with the target's own normalisation statistics, as the lab has."""
    while True:
        began = time.perf_counter()
        train()
        seconds += time.perf_counter() - began
        torch.optim.swa_utils.update_bn(
            list(DATA.target.clean(np.arange(2048))), without_dropout := WithoutDropout(network)
        )
        yield seconds, accuracy(without_dropout.eval())
        network.train()


class WithoutDropout(nn.Sequential):
    """The same layers, less their dropout."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(
            *(layer for part in network.children() for layer in part if "Dropout" not in type(layer).__name__)
        )


def plain_points(model: Model, seconds: float) -> Points:
    """Algorithm 1 as it is printed."""
    sources, targets = DATA.source.shuffled(64, (0,)), DATA.target.shuffled(64, (1,))

    def batch() -> tuple[torch.Tensor, ...]:
        source = next(sources)
        return source.view("affine"), DATA.source.labels[source.indices], next(targets).view("affine")

    step, network = plain_step(model, batch, CONFIG.model_copy(update={"lr": 1e-3}))
    return as_it_goes(lambda: [step() for _ in range(40)], network, seconds)


def skada_points(name: str, model: Model, seconds: float) -> Points:
    """One of skada's methods. An epoch is a pass over USPS."""
    source, preprocessing = PROBLEM.source.train, PIPELINE.preprocessing
    train, network = skada_fit(
        name, model, CONFIG, preprocessing, (decode(source.x, preprocessing), source.y), PROBLEM.target.train.x
    )
    return as_it_goes(lambda: train(1), network, seconds)


def main() -> None:
    """Print each contender's time to the goal, and write the plot and its numbers."""
    limit, folder = float(sys.argv[1]) if sys.argv[1:] else 120, Path(sys.argv[2] if sys.argv[2:] else ".")
    lab_run("muda", 5, 5)  # loads what the first run would otherwise pay for
    pretrained = lab_run("source-only", 200, 0)
    contenders = {name: lab_points(name) for name in ("muda-plus", "muda")}
    contenders["plain Algorithm 1"] = plain_points(*pretrained)
    contenders["skada MCC"] = skada_points("MCC", *pretrained)
    rows = []
    print(machine())
    for name, points in contenders.items():
        for seconds, score in points:
            rows.append({"contender": name, "seconds": round(seconds, 2), "accuracy": score})
            if seconds > (limit / 2 if name.startswith("muda") else limit):
                break
        reached = [row["seconds"] for row in rows if row["contender"] == name and row["accuracy"] >= GOAL]
        print(
            f"{name}: {GOAL:.0%} after {reached[0] if reached else 'no'} s; {score:.1%} at {seconds:.0f} s", flush=True
        )
    (table := pd.DataFrame(rows)).to_csv(folder / "race.csv", index=False)
    print(write_images({folder / "race.png": lab.figures.accuracy_against_time(table)}))


if __name__ == "__main__":
    main()
