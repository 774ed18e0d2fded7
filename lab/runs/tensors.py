"""Weights and the state to resume from, as safetensors. Nothing is pickled."""

from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lab.errors import damaged
from lab.models.model import digest
from lab.store.files import key_of, patiently, replacing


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
    with suppress(SafetensorError, FileNotFoundError), patiently(lambda: safe_open(path, framework="pt")) as file:
        tensors, metadata = {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        if metadata.get("digest") in (None, _digest(tensors, position := metadata.get("position", ""))):
            return tensors, position
    raise damaged(path)
