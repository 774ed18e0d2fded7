"""The baselines that skada also has, on the same Office-31 features: python benchmarks/baselines.py

skada gets the head, optimiser, batch, loss weight and number of steps of the lab's quick recipe for each method, on two
hard pairs that those recipes were not tuned on. It writes one row a run to assets/skada.csv.
"""

import numpy as np
import pandas as pd
import torch
from peers import Adversary
from skada import deep
from step import plain_layers
from torch import nn

from lab.store.paths import assets
from lab.training.resolve import resolve
from lab.training.setup import Pipeline, problem_for, with_lengths

PEERS = {"dann": "DANN", "cdan": "CDAN", "dan": "DAN", "coral": "DeepCoral", "mcc": "MCC"}
TASKS = ("office31-amazon-to-dslr", "office31-dslr-to-amazon")
OTHER_TASKS = tuple(  # for the one method that is behind on those two
    f"office31-{pair}" for pair in ("amazon-to-webcam", "webcam-to-amazon", "dslr-to-webcam", "webcam-to-dslr")
)


class Head(nn.Module):
    """The lab's layers, in the shape that skada wants."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        model = pipeline.model()
        self.features, self.classifier, self.width = plain_layers(model.F), plain_layers(model.C), model.width

    def forward(self, x: torch.Tensor, sample_weight: object = None) -> torch.Tensor:
        """Logits of (B, 2048) features."""
        return self.classifier(self.features(x))


def skada_accuracy(task: str, method: str) -> float:
    """The target accuracy of skada's version of a method, at the last step of seed 0."""
    problem = problem_for(config := resolve(task, method=method))
    config = with_lengths(config, problem)
    pipeline = Pipeline.choose(config, problem, torch.device("cpu"))
    source, target = (pipeline.encoder(domain.train) for domain in (problem.source, problem.target))
    torch.manual_seed(0)
    head = Head(pipeline)
    options = {  # skada's own discriminator ends in a softmax over one output, which gives no gradient
        "dann": {"domain_classifier": Adversary(head.width)},
        "cdan": {"domain_classifier": Adversary(1024), "max_features": 1024},
        "mcc": {"T": config.options.get("temperature")},
    }.get(method, {}) | {"reg": config.options["weight"]}
    if config.optimizer != "adam":
        options |= {"optimizer__momentum": 0.9, "optimizer__nesterov": True}
    options |= {"optimizer": torch.optim.Adam if config.optimizer == "adam" else torch.optim.SGD, "lr": config.lr}
    options |= {"optimizer__weight_decay": config.weight_decay, "batch_size": config.batch_size, "train_split": None}
    epochs = round((config.pretrain_steps + config.adapt_steps) / (max(len(source), len(target)) // config.batch_size))
    estimator = getattr(deep, PEERS[method])(head, "features", max_epochs=epochs, verbose=0, **options)
    y, domains = np.r_[problem.source.train.y, [-1] * len(target)], np.repeat([1, -2], [len(source), len(target)])
    estimator.fit(np.concatenate([source, target]), y, sample_domain=domains)
    with torch.no_grad():
        answers = estimator.module_.base_module_.eval()(torch.from_numpy(target)).argmax(dim=1).numpy()
    return float(np.mean(answers == problem.target.train.y))


def main() -> None:
    """Run every method and pair."""
    rows = []
    for method in PEERS:
        for task in TASKS + OTHER_TASKS * (method == "dan"):
            rows.append((task, method, round(skada_accuracy(task, method), 4)))
            print(*rows[-1], flush=True)
    pd.DataFrame(rows, columns=["task", "method", "accuracy"]).to_csv(assets() / "skada.csv", index=False)


if __name__ == "__main__":
    main()
