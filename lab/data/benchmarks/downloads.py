"""The data sets that torchvision fetches. A download counts only once it has been read in full."""

import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lab.data.domain import DIGITS, Domain, Split
from lab.store.files import Arrays, cached_arrays, key_of, stamp
from lab.store.paths import cache_root, data_roots

TIMEOUT = 10  # seconds of silence from a server


def _torchvision(name: str, root: Path, download: bool) -> Arrays:
    from torchvision import datasets

    arrays: Arrays = {}
    for split in ("train", "test"):
        if name == "mnist":
            data = datasets.MNIST(root, train=split == "train", download=download)
            x, y = data.data.numpy()[..., None], data.targets
        elif name == "usps":
            data = datasets.USPS(root / "usps", train=split == "train", download=download)
            x, y = data.data[..., None], data.targets
        else:
            data = datasets.SVHN(str(root / "svhn"), split=split, download=download)
            x, y = data.data.transpose(0, 2, 3, 1), data.labels
        arrays |= {f"x_{split}": np.ascontiguousarray(x), f"y_{split}": np.asarray(y, dtype=np.int64)}
    return arrays


def read_digits(name: str, root: Path, files: list[Path]) -> Domain:
    """Read MNIST or USPS. The arrays are cached: parsing USPS's text takes seconds, as does importing torchvision."""
    key = key_of(*map(stamp, files))
    arrays = cached_arrays(cache_root() / "data" / f"{name}-{key}.npz", lambda: _torchvision(name, root, False))
    train, test = (Split(arrays[f"x_{split}"], arrays[f"y_{split}"]) for split in ("train", "test"))
    return Domain(name, "small-images", DIGITS, train, test, grey=True)


def fetch_digits(name: str, root: Path) -> None:
    """Download MNIST, USPS or SVHN into ``root``, and read it as a check."""
    _torchvision(name, root, download=True)


def fetch_gtsrb(root: Path) -> None:
    """Download GTSRB's training images into ``root``."""
    from torchvision import datasets

    datasets.GTSRB(root, split="train", download=True)


def _writable_root() -> Path:
    preferred, fallback = data_roots()
    try:
        preferred.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=preferred):
            return preferred
    except OSError:
        fallback.mkdir(parents=True, exist_ok=True)
        return fallback


def download(fetch: Callable[[Path], None], parts: tuple[str, ...]) -> Path:
    """Run ``fetch`` in a scratch folder, move ``parts`` into a data root if it succeeds, and return that root."""
    root = _writable_root()
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT)  # torchvision sets none, and would wait for ever
    try:
        with tempfile.TemporaryDirectory(dir=root, prefix=".download-") as scratch:
            fetch(Path(scratch))
            for part in parts:
                (root / part).parent.mkdir(parents=True, exist_ok=True)
                os.replace(Path(scratch) / part, root / part)
    finally:
        socket.setdefaulttimeout(previous)
    return root
