"""Choosing a device and a precision, and keeping a run's random numbers to itself."""

import platform
import shutil
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

import lab
from lab.config import Config
from lab.errors import ConfigError, DataWarning

_INSTALL = "https://pytorch.org/get-started/locally"
_RANDOM = threading.RLock()


@cache
def _fault(name: str) -> str:
    """Why a GPU cannot be used, or nothing if it can. torch also counts those that its driver or its wheel fails."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.ones(2, device=name).add(1).sum().item()
    except Exception as error:  # which one depends on the driver
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:160]
        remedy = f"Update its driver, or install a build of torch that suits the card, from {_INSTALL}"
        return f"The GPU {name} cannot be used ({cause}). {'Free some of its memory' if 'memory' in cause else remedy}."
    return ""


def _counted() -> list[str]:
    """The GPUs that torch reports, best first."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return cards + ["mps"] * torch.backends.mps.is_available()


def usable_cards() -> list[int]:
    """The numbers of the CUDA GPUs that work."""
    return [index for index in range(torch.cuda.device_count()) if not _fault(f"cuda:{index}")]


def _wheel_advice() -> str:
    """What to do about an NVIDIA card that torch was built without, if there is one."""
    if torch.version.cuda or torch.version.hip or not shutil.which("nvidia-smi"):
        return ""
    usual = ", like the one that pip installs on Windows by default" * (platform.system() == "Windows")
    return f"This computer has an NVIDIA GPU, but this build of torch has no CUDA{usual}. Install one from {_INSTALL}."


def _hardware(name: str) -> str:
    if name == "cpu":
        return f"{platform.machine()} processor ({torch.backends.cpu.get_cpu_capability()})"
    return "Apple GPU" if name == "mps" else torch.cuda.get_device_name(torch.device(name).index)


def devices() -> dict[str, str]:
    """The devices that work, best first, each with a description."""
    return {name: _hardware(name) for name in (*(name for name in _counted() if not _fault(name)), "cpu")}


def choose_device(name: str, network: str = "") -> torch.device:
    """The device that ``name`` stands for. Asking for the CPU never touches a GPU.

    ``auto`` takes the first GPU that works, unless the ``network`` is so small that a processor is quicker.
    """
    if name == "cpu" or (name == "auto" and network == "mlp"):
        return torch.device("cpu")
    counted = [gpu for gpu in _counted() if name in ("auto", gpu, gpu.partition(":")[0])]
    chosen = next((gpu for gpu in counted if not _fault(gpu)), "cpu")
    trouble = (_fault(counted[0]) if counted else _wheel_advice()) if chosen == "cpu" else ""
    if name != "auto" and chosen == "cpu":
        found = "" if counted else f"The device '{name}' was not found. "
        raise ConfigError(
            f"{found}{trouble} Set `device` to auto, or one of: {', '.join(devices())}.".replace("  ", " ")
        )
    if trouble:
        warnings.warn(f"{trouble} The processor is used instead.", DataWarning, stacklevel=1)
    return torch.device(chosen)


def nearest_device(name: str, network: str = "") -> torch.device:
    """The device that ``name`` stands for or, for a run that comes from another machine, the best one here."""
    try:
        return choose_device(name, network)
    except ConfigError:
        return choose_device("auto", network)


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Emulating it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def choose_dtype(config: Config, device: torch.device) -> torch.dtype:
    """bfloat16 if it is asked for, or if the network has convolutions or attention and the hardware has it."""
    if config.precision != "auto":
        return torch.bfloat16 if config.precision == "bfloat16" else torch.float32
    suits = config.backbone or config.network.startswith("conv")
    return torch.bfloat16 if suits and _has_bfloat16(device) else torch.float32


def stored_dtype(config: Config, device: torch.device, record: dict[str, Any]) -> torch.dtype:
    """The precision in a run's ``environment``, unless the run has come to hardware that lacks it."""
    asked_here = config.precision == "bfloat16" and record["device"].partition(":")[0] == device.type
    kept = record["precision"] == "bfloat16" and (asked_here or _has_bfloat16(device))
    return torch.bfloat16 if kept else torch.float32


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
        "hardware": _hardware(str(device)),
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
