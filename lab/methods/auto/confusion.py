"""A small network that is adapted as ``muda-plus`` adapts on vectors, for its answers on the target alone."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from lab.methods.auto.discriminant import Pair
from lab.methods.mcc import TEMPERATURE, class_confusion
from lab.models.dropout import Dropout, Stack

WIDTH, BATCH = 128, 64
SOURCE_STEPS, STEPS = 60, 240
LINEAR_WEIGHT = 3  # of MCC's loss in a network without a ReLU, which cannot bend to it


def least_confused(pair: Pair, linear: bool) -> np.ndarray:
    """The target's class indices after training with MCC's loss. It draws from torch's random numbers."""
    source, target = (torch.tensor(x, dtype=torch.float32) for x in (pair.source, pair.target))
    first, last = nn.Linear(source.shape[1], WIDTH, bias=False), nn.Linear(WIDTH, pair.classes)
    for layer in (first, last):
        nn.init.normal_(layer.weight, std=0.01)
    network = Stack(first, nn.BatchNorm1d(WIDTH), *[] if linear else [nn.ReLU()], Dropout(0.4), last)
    (rate, weight), labels = (3e-3, LINEAR_WEIGHT) if linear else (1e-2, 1), torch.tensor(pair.labels)
    optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=5e-4, fused=True)
    for step in range(-SOURCE_STEPS, STEPS):
        optimizer.param_groups[0]["lr"] = rate * (1 + math.cos(math.pi * max(step, 0) / STEPS)) / 2
        drawn, others = torch.randint(len(source), (BATCH,)), torch.randint(len(target), (BATCH * (step >= 0),))
        logits = network(torch.cat([source[drawn], target[others]]), dropout=True)
        loss = cross_entropy(logits[:BATCH], labels[drawn])
        optimizer.zero_grad()
        (loss + weight * class_confusion(logits[BATCH:], TEMPERATURE) if step >= 0 else loss).backward()
        optimizer.step()
    return network.eval()(target).argmax(dim=1).numpy()  # type: ignore[no-any-return]
