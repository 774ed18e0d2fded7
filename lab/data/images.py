"""From files and arrays to uint8 images of a network's size."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageOps

from lab.config import Preprocessing
from lab.errors import DataError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
PIXEL_LIMIT = 120_000_000
Item = str | np.ndarray | Image.Image


def as_pixels(array: np.ndarray, name: str, bits: int = 8) -> np.ndarray:
    """Return a stack of images as uint8 (N, H, W, C), with 1 or 3 channels.

    It may come as (N, H, W), channels last or channels first, with values from 0 to 255 or from 0 to 1. A uint16
    image has at least ``bits`` bits.
    """
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim == 4 and array.shape[-1] not in (1, 3, 4):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[-1] not in (1, 3, 4) or min(array.shape[1:3]) < 4:
        raise DataError(f"{name} does not hold images: give N×H×W, or N×H×W×C with 1, 3 or 4 channels.")
    if array.dtype == np.uint16 and (bits > 8 or array.max(initial=0) > 1):  # zeros and ones alone are a mask
        array = _eight_bits(array, bits)
    elif array.size and (array.dtype != np.uint8 or array.max() == 1):
        low, high = float(array.min()), float(array.max())
        if not 0 <= low <= high <= 255 or (array.dtype.kind == "f" and 1.01 < high < 16):
            raise DataError(f"{name} has values from {low:g} to {high:g}. Give pixels from 0 to 255, or from 0 to 1.")
        array = np.round(array * np.float32(255 if high <= 1.01 else 1)).clip(0, 255)
    if array.shape[-1] == 4:
        array = np.stack([np.asarray(_flattened(Image.fromarray(item.astype(np.uint8)))) for item in array])
    return np.ascontiguousarray(array, dtype=np.uint8)


def depth(pixels: np.ndarray) -> int:
    """Cameras store 8, 10 or 12 bits in 16, so the depth is taken to be the least that holds the brightest pixel."""
    brightest = int(pixels.max(initial=0))
    return next((bits for bits in (8, 10, 12) if brightest < 2**bits), 16)


def _eight_bits(images: np.ndarray, bits: int = 8) -> np.ndarray:
    scaled = np.empty(images.shape, dtype=np.uint8)
    for row, pixels in enumerate(images):
        scaled[row] = pixels >> (max(bits, depth(pixels)) - 8)
    return scaled


def _flattened(image: Image.Image) -> Image.Image:
    """An 8-bit image without transparency, as it would look on a white page."""
    if image.mode.startswith("I"):
        return Image.fromarray(_eight_bits(np.asarray(image).clip(0, 65535)[None])[0])
    if image.mode == "F":
        return open_image(as_pixels(np.asarray(image)[None], "An image")[0])
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image


def open_image(item: Item, at_least: int | None = None) -> Image.Image:
    """Decode one image, upright. A large JPEG is decoded at a reduced size of ``at_least`` pixels or more."""
    if isinstance(item, np.ndarray):
        return Image.fromarray(item[..., 0] if item.shape[-1] == 1 else item)
    if isinstance(item, Image.Image):
        return _flattened(ImageOps.exif_transpose(item))
    try:
        with Image.open(item) as image:
            if image.width * image.height > PIXEL_LIMIT:
                raise ValueError(f"it has {image.width}×{image.height} pixels, and the limit is {PIXEL_LIMIT:,}")
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _flattened(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"Cannot read the image {item}: {error}. Replace or remove it.") from None


def is_readable(item: Item) -> bool:
    """Whether an image decodes to its end."""
    try:
        open_image(item, at_least=1)
    except DataError:
        return False
    return True


def _fitted(item: Item, preprocessing: Preprocessing) -> np.ndarray:
    size = preprocessing.resize
    image = open_image(item, at_least=2 * size).convert("L" if preprocessing.channels == 1 else "RGB")
    resample = Image.Resampling[preprocessing.interpolation.upper()]
    if preprocessing.fit == "center":
        short = min(image.size)
        width, height = int(size * image.width / short), int(size * image.height / short)
        left, top = round((width - size) / 2), round((height - size) / 2)
        image = image.resize((width, height), resample).crop((left, top, left + size, top + size))
    else:
        image = image.resize((size, size), resample)
    return np.asarray(image).reshape(size, size, preprocessing.channels)


def decode(items: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """Return ``items`` as uint8 (N, resize, resize, channels). Vectors pass through, standardised if need be."""
    shape = (preprocessing.resize, preprocessing.resize, preprocessing.channels)
    if preprocessing.features and preprocessing.standardise:
        return ((items - preprocessing.mean) / preprocessing.std).astype(np.float32)
    if preprocessing.features or items.shape[1:] == shape:
        return items
    pixels = np.empty((len(items), *shape), dtype=np.uint8)
    for row, item in enumerate(items):
        pixels[row] = _fitted(item, preprocessing)
    return pixels


def decode_ahead(batches: Iterable[np.ndarray], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    """Decode ``batches`` in order, a few ahead of the consumer, on threads. Pillow releases the interpreter lock."""
    threads = min(8, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[np.ndarray]] = deque()
    try:
        for batch in batches:
            pending.append(pool.submit(decode, batch, preprocessing))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
