"""Choosing a device and a precision, and keeping a run's random numbers to itself."""

import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

import lab
from lab.config import Config
from lab.errors import ConfigError

_RANDOM = threading.RLock()


def devices() -> dict[str, str]:
    """The devices found, best first, each with a description."""
    found = {f"cuda:{index}": torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())}
    if torch.backends.mps.is_available():
        found["mps"] = "Apple GPU"
    return found | {"cpu": f"{platform.machine()} processor ({torch.backends.cpu.get_cpu_capability()})"}


def choose_device(name: str) -> torch.device:
    """The device that ``name`` stands for. ``auto`` takes CUDA, then MPS, then the CPU."""
    found = devices()
    full = {"auto": next(iter(found)), "cuda": "cuda:0"}.get(name, name)
    if full not in found:
        raise ConfigError(f"The device '{name}' was not found. Choose auto, or one of: {', '.join(found)}.")
    return torch.device(full)


def nearest_device(name: str) -> torch.device:
    """The device that ``name`` stands for or, for a run that comes from another machine, the best one here."""
    try:
        return choose_device(name)
    except ConfigError:
        return choose_device("auto")


def choose_dtype(config: Config, device: torch.device) -> torch.dtype:
    """bfloat16 if it is asked for, or if the network has convolutions or attention and the hardware has it."""
    if config.precision != "auto":
        return torch.bfloat16 if config.precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
        native = native and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # emulating it is many times slower
    return torch.bfloat16 if native and (config.backbone or config.network.startswith("conv")) else torch.float32


def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks of up to 30 MB, which it does once it has seen one. Elsewhere this does nothing.

    Otherwise each feature map's pages are handed back and faulted in again: a third of a small network's time.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)


def environment(device: torch.device, dtype: torch.dtype, threads: int | None) -> dict[str, Any]:
    """The hardware and the library versions, for a run's record."""
    libraries = ("torch", "torchvision", "timm", "numpy", "pillow", "scikit-learn", "safetensors")
    return {
        "device": str(device),
        "hardware": devices()[str(device)],
        "threads": threads or torch.get_num_threads(),
        "precision": str(dtype).removeprefix("torch."),
        "system": platform.system(),
        "versions": {"uda-lab": lab.__version__, "python": platform.python_version()}
        | {name: version(name) for name in libraries},
    }


def random_state(device: torch.device) -> dict[str, torch.Tensor]:
    """The state of the generators that a step on ``device`` draws from."""
    state = {"cpu": torch.get_rng_state()}
    if device.type in ("cuda", "mps"):
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def set_random_state(state: dict[str, torch.Tensor], device: torch.device) -> None:
    """The reverse of ``random_state``."""
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


def reseed(*keys: int) -> None:
    """Seed torch from several numbers, such as a run's seed and its phase."""
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


@contextmanager
def isolated(device: torch.device, threads: int | None = None) -> Iterator[None]:
    """Give the block torch's generators and thread count to itself, and restore them afterwards.

    The thread count decides the order of sums, so a run is resumed with the count that it began with.
    """
    with _RANDOM:
        state, usual = random_state(device), torch.get_num_threads()
        torch.set_num_threads(threads or usual)
        try:
            with torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(usual)
            set_random_state(state, device)
