"""Weights and the state to resume from, as safetensors. Nothing is pickled."""

import json
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lab.errors import DataWarning, RunError, damaged
from lab.methods.base import Method
from lab.models.model import digest
from lab.store.files import key_of, replacing
from lab.training.device import random_state, set_random_state


@dataclass
class Position:
    """How far a run has come."""

    phase: str = "pretrain"
    step: int = 0
    rows: int = 0  # evaluations written
    seconds: float = 0.0
    summed_steps: int = 0  # since the last evaluation
    sums: dict[str, Tensor] = field(default_factory=dict)  # of each loss over those steps, on the device


def _digest(tensors: dict[str, Tensor], position: str) -> str:
    return key_of(sorted(tensors), digest(tensors[name] for name in sorted(tensors)), position)


def write_tensors(path: Path, tensors: dict[str, Tensor], position: str = "") -> None:
    """Replace ``path`` atomically. safetensors has no checksum, so a digest goes into the metadata."""
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    metadata = {"digest": _digest(tensors, position)} | ({"position": position} if position else {})
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors in ``path``, and the position that a checkpoint holds."""
    with suppress(SafetensorError, FileNotFoundError), safe_open(path, framework="pt") as file:
        tensors, metadata = {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        if metadata.get("digest") in (None, _digest(tensors, position := metadata.get("position", ""))):
            return tensors, position
    raise damaged(path)


def save_checkpoint(path: Path, method: Method, position: Position) -> None:
    """Save all that the next step depends on."""
    groups = {"method": method.state_dict(), "random": random_state(method.device), "sums": position.sums}
    for number, optimizer in enumerate(method.optimizers):
        for weight, state in optimizer.state_dict()["state"].items():
            groups[f"optimizer/{number}/{weight}"] = state
    tensors = {f"{group}:{name}": value for group, values in groups.items() for name, value in values.items()}
    plain = vars(position) | {"sums": list(position.sums)}
    write_tensors(path, tensors, json.dumps(plain))


class Checkpoint:
    """A saved state."""

    def __init__(self, path: Path) -> None:
        tensors, position = read_tensors(path)
        self._groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            group, _, name = key.partition(":")
            self._groups[group][name] = value
        plain = json.loads(position)
        self.position = Position(**(plain | {"sums": {name: self._groups["sums"][name] for name in plain["sums"]}}))

    @classmethod
    def find(cls, path: Path) -> "Checkpoint | None":
        """The state at ``path``, if there is one that can be trusted."""
        try:
            return cls(path) if path.exists() else None
        except (RunError, ValueError):
            warnings.warn(f"{path} is damaged, so the phase that it was in is repeated.", DataWarning, stacklevel=2)
            return None

    def restore(self, method: Method) -> None:
        """Put the weights, the optimisers and the random numbers back."""
        method.load_state_dict(self._groups["method"])
        for number, optimizer in enumerate(method.optimizers):
            prefix = f"optimizer/{number}/"
            state = {int(key.removeprefix(prefix)): s for key, s in self._groups.items() if key.startswith(prefix)}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            for weight, values in optimizer.state.items():  # a fused step assumes the weight's own memory layout
                values |= {name: torch.empty_like(weight).copy_(v) for name, v in values.items() if v.ndim}
        set_random_state(self._groups["random"], method.device)
        self.position.sums = {name: value.to(method.device) for name, value in self.position.sums.items()}
