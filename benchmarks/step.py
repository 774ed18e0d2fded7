"""Time one adapting step of the lab beside a plain loop written from Algorithm 1: python benchmarks/step.py

Both use the same layers, batch size and M. The lab's step includes drawing and augmenting its batches.
"""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from common import machine, race
from torch import nn

from lab.config import Config
from lab.data.domain import DIGITS, Domain, Split
from lab.data.problem import Problem
from lab.methods import find_method
from lab.models.dropout import Dropout
from lab.models.model import Model
from lab.training.device import choose_device
from lab.training.fit import batches
from lab.training.resolve import resolve
from lab.training.setup import Pipeline, make_loaders

RESNET = {"recipe": "paper", "weights": "random"}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "28 px, dropout in F and C": ("mnist-to-usps", {"recipe": "paper"}),
    "28 px, quick recipe": ("mnist-to-usps", {}),
    "32 px, dropout in F and C": ("svhn-to-mnist", {"recipe": "paper"}),
    "ResNet-18 fine-tuned, 96 px": ("minidomainnet-to-real", RESNET),
}


def noise_problem(side: int, channels: int) -> Problem:
    """Random images: a step's time does not depend on what they show."""
    random = np.random.default_rng(0)
    split = Split(random.integers(0, 256, (512, side, side, channels), dtype=np.uint8), random.integers(0, 10, 512))
    domain = Domain("noise", "small-images", DIGITS, split, split, grey=channels == 1)
    return Problem(domain, domain)


def lab_step(config: Config) -> tuple[Callable[[], object], Model, torch.Tensor]:
    """The lab's own step, its model, and a batch of the shape that it trains on."""
    device = choose_device(config.device)
    problem = noise_problem(config.resize or 28, 1 if config.network == "conv28" else 3)
    pipeline = Pipeline.choose(config, problem, device)
    data, model = make_loaders(problem, pipeline)[0], pipeline.model()
    method = find_method(config.method)(model, config, data, pipeline.mixed)
    steps = map(method.update, batches(method, 2, 0, 10**7))
    return lambda: next(steps), model, next(data.source.shuffled(config.batch_size, (0,))).view().contiguous()


def plain_layers(stack: nn.Sequential) -> nn.Sequential:
    """A copy in torch's default memory layout, with torch's own dropout layers."""
    layers: list[nn.Module] = []
    for layer in copy.deepcopy(stack):
        if not isinstance(layer, Dropout):
            layers.append(layer)
        elif layer.rate:
            flat = any(isinstance(earlier, nn.Flatten | nn.Linear) for earlier in layers)
            maps = not flat and any(isinstance(earlier, nn.Conv2d) for earlier in layers)
            layers.append(nn.Dropout2d(layer.rate) if maps else nn.Dropout(layer.rate))
    return nn.Sequential(*layers).to(memory_format=torch.contiguous_format).train()


def plain_step(
    model: Model, batch: Callable[[], tuple[torch.Tensor, ...]], config: Config
) -> tuple[Callable[[], None], nn.Module]:
    """Algorithm 1 as it is printed, and the network that it trains. ``batch`` gives source, labels and target."""
    f, c = plain_layers(model.F), plain_layers(model.C)
    dropouts = [layer for layer in (*f, *c) if isinstance(layer, nn.Dropout | nn.Dropout2d)]
    optimizers = [torch.optim.Adam(part.parameters(), config.lr, weight_decay=config.weight_decay) for part in (f, c)]

    def step() -> None:
        source, labels, target = batch()
        for layer in dropouts:
            layer.eval()
        classification = nn.functional.cross_entropy(c(f(source)), labels)
        for layer in dropouts:
            layer.train()
        scores = torch.stack([c(f(target)).softmax(dim=1) for _ in range(config.options["passes"])])
        uncertainty = (scores.var(dim=0, correction=0).sum(dim=1) + 1e-12).sqrt().mean()
        classification.backward()
        uncertainty.backward(inputs=list(f.parameters()))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    return step, nn.Sequential(f, c)


def main() -> None:
    """Print a table. An argument picks the cases whose name contains it."""
    print(machine())
    print("| Network | Plain, ms | Lab, ms | Ratio | Lab in float32, ms | Ratio |\n|---|---|---|---|---|---|")
    for name, (task, settings) in CASES.items():
        if any(word not in name for word in sys.argv[1:]):
            continue
        config = resolve(task, **settings)
        step, model, x = lab_step(config)
        exact = lab_step(resolve(task, precision="float32", **settings))[0]
        batch = (x, torch.randint(10, (len(x),), device=x.device), x)
        printed = plain_step(model, lambda: batch, config)[0]  # noqa: B023
        heavy = {"seconds": 0, "rounds": 3, "warm_ups": 1} if "28" not in name else {}
        plain, tuned, single = race({"plain": printed, "lab": step, "float32": exact}, **heavy).values()
        print(
            f"| {name} | {plain * 1e3:.0f} | {tuned * 1e3:.1f} | {plain / tuned:.1f}× "
            f"| {single * 1e3:.1f} | {plain / single:.1f}× |"
        )


if __name__ == "__main__":
    main()
