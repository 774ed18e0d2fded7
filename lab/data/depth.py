"""Pixels of more than 8 bits, as microscopes and scanners store them, and the window that maps them to 8 bits."""

import math
from collections.abc import Sequence

import numpy as np

Window = tuple[float, float]  # the values that become black and white
Windows = dict[str, Window]  # for a domain's files of "integer" and of "float" values
SAME_CAMERA = 8  # two domains share a window unless one's is this many times as wide


def brightest(pixels: np.ndarray) -> float:
    """The highest value that two neighbours in an (H, W, ...) image reach. A lone hot pixel does not count."""
    pairs = (np.minimum(pixels[1:], pixels[:-1]), np.minimum(pixels[:, 1:], pixels[:, :-1]))
    return float(max((pair.max() for pair in pairs if pair.size), default=pixels.max()))


def extent(pixels: np.ndarray) -> Window:
    """The darkest and the brightest value of an image. NaN and a signed type's least value are padding."""
    real = np.isfinite(pixels) if pixels.dtype.kind != "i" else pixels > np.iinfo(pixels.dtype).min
    if not real.any():
        return 0.0, 0.0
    filled = np.where(real, pixels, np.median(pixels[real])).astype(np.float32) if not real.all() else pixels
    return -brightest(-filled.astype(np.float32)), brightest(filled)


def window_over(extents: np.ndarray, whole: bool) -> Window:
    """One window for images with these (N, 2) extents, of ``whole`` numbers or not. One in twenty may be clipped.

    It runs from 0 to a power of two, as a camera's range does, unless the values lie below or far above 0.
    """
    low, high = np.quantile(extents[:, 0], 0.05, method="higher"), np.quantile(extents[:, 1], 0.95, method="lower")
    if len(extents) < 4:
        low, high = extents.min(), extents.max()
    if high > low and (low < -high / 16 or low > high / 2):
        return float(low), float(high)
    top = 2.0 ** math.ceil(math.log2(high + whole)) if high > 0 else 1.0
    return 0.0, max(top, 256.0) if whole and high >= 16 else min(top, float(high) or 1.0) if whole else top


def shared(each: Sequence[Windows]) -> list[Windows]:
    """The domains' windows, made one where they look like one camera's, so that a value means the same in all."""
    common: Windows = {}
    for kind in {kind for windows in each for kind in windows}:
        lows, highs = np.array([windows[kind] for windows in each if kind in windows]).T
        if highs.max() - lows.min() < SAME_CAMERA * (highs - lows).min():
            common[kind] = float(lows.min()), float(highs.max())
    return [windows | common for windows in each]


def kind_of_values(pixels: np.ndarray) -> str:
    """The key in ``Windows`` for these pixels."""
    return "float" if pixels.dtype.kind == "f" else "integer"


def windowed(pixels: np.ndarray, windows: Windows) -> np.ndarray:
    """An image as uint8. If no window is given for its kind of values, it gets one of its own."""
    kind = kind_of_values(pixels)
    low, high = windows.get(kind) or window_over(np.array([extent(pixels)]), kind == "integer")
    scaled = (np.nan_to_num(pixels.astype(np.float32), nan=low) - low) * np.float32(256 / (high - low))
    return scaled.clip(0, 255).astype(np.uint8)  # type: ignore[no-any-return]


def bits_of(images: np.ndarray, robust: bool = True) -> int:
    """The depth of a stack of uint16 images: the least of 8, 10, 12 and 16 bits that holds its brightest value."""
    top = max(map(brightest, images), default=0) if robust else images.max(initial=0)
    return next((bits for bits in (8, 10, 12) if top < 2**bits), 16)


def from_bits(images: np.ndarray, bits: int, robust: bool = True) -> np.ndarray:
    """A stack of images of ``bits`` bits as uint8. One that is too bright for that gets the depth that it needs."""
    scaled = np.empty(images.shape, dtype=np.uint8)
    for row, pixels in enumerate(images):
        scaled[row] = (pixels >> (max(bits, bits_of(pixels[None], robust)) - 8)).clip(max=255)
    return scaled
