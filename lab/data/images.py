"""From files and arrays to uint8 images of a network's size."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from lab.config import Preprocessing
from lab.data.depth import from_bits, windowed
from lab.data.domain import ImageFile
from lab.data.scans import TIFF_MARKS, is_scan, pages_of, scan_pixels
from lab.errors import DataError

register_heif_opener()

FIRST_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")  # of reader 1
SUFFIXES = (*FIRST_SUFFIXES, ".jfif", ".jpe", ".heic", ".heif", ".avif", ".jp2")
PIXEL_LIMIT = 120_000_000
THREADS = min(8, os.cpu_count() or 1)
Item = str | np.ndarray | Image.Image
_TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))  # by EXIF orientation


def as_pixels(array: np.ndarray, name: str, bits: int = 8, robust: bool = True) -> np.ndarray:
    """Return a stack of images as uint8 (N, H, W, C), with 1 or 3 channels.

    It may come as (N, H, W), channels last or channels first, with values from 0 to 255 or from 0 to 1. A uint16
    image has at least ``bits`` bits, and unless ``robust``, a single pixel can show that it has more.
    """
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim == 4 and array.shape[-1] not in (1, 3, 4):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[-1] not in (1, 3, 4) or min(array.shape[1:3]) < 4:
        raise DataError(f"{name} does not hold images: give N×H×W, or N×H×W×C with 1, 3 or 4 channels.")
    if array.dtype == np.uint16 and (bits > 8 or array.max(initial=0) > 1):  # zeros and ones alone are a mask
        array = from_bits(array, bits, robust)
    elif array.size and (array.dtype != np.uint8 or array.max() == 1):
        low, high = float(array.min()), float(array.max())
        if not 0 <= low <= high <= 255 or (array.dtype.kind == "f" and 1.01 < high < 16):
            raise DataError(f"{name} has values from {low:g} to {high:g}. Give pixels from 0 to 255, or from 0 to 1.")
        array = np.round(array * np.float32(255 if high <= 1.01 else 1)).clip(0, 255)
    if array.shape[-1] == 4:
        array = np.stack([np.asarray(_flattened(Image.fromarray(item.astype(np.uint8)))) for item in array])
    return np.ascontiguousarray(array, dtype=np.uint8)


def _flattened(image: Image.Image) -> Image.Image:
    """An 8-bit image without transparency, as it would look on a white page. Deep pixels are judged on their own."""
    if image.mode.startswith("I"):
        return Image.fromarray(from_bits(np.asarray(image).clip(0, 65535)[None], 8, robust=False)[0])
    if image.mode == "F":
        return open_image(as_pixels(np.asarray(image)[None], "An image")[0])
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's own ``exif_transpose`` writes all tags again, and fails on any that has the wrong type."""
    with suppress(Exception):  # unreadable metadata says nothing
        return image.transpose(_TURNS[int(image.getexif()[ExifTags.Base.Orientation])])
    return image


def image_pixels(image: Image.Image) -> np.ndarray:
    """A Pillow image as an upright array. Deep pixels stay deep, so that a whole set can be scaled alike."""
    if image.mode[0] in "IF":
        pixels = np.asarray(_upright(image))
        return (
            pixels.astype(np.uint16) if image.mode[0] == "I" and 0 <= pixels.min() <= pixels.max() < 2**16 else pixels
        )
    return np.asarray(open_image(image).convert("L" if image.mode == "L" else "RGB"))


def read_image(file: IO[bytes], at_least: int | None, scans: bool) -> Image.Image | np.ndarray:
    """Decode a file to its end: as an upright 8-bit image or, if it is one of the ``scans``, as its raw values."""
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        if scans and file.read(4) in TIFF_MARKS:
            return scan_pixels(None, file)
        raise ValueError("it is not an image, or is damaged") from None
    if image.width * image.height * (len(pages_of(image)) if scans else 1) > PIXEL_LIMIT:
        raise ValueError(f"it has {image.width}×{image.height} pixels, and the limit is {PIXEL_LIMIT:,} on all pages")
    if scans and is_scan(image):
        return scan_pixels(image, file)
    if at_least:
        image.draft(None, (at_least, at_least))
    image.load()
    return _flattened(_upright(image))


def open_image(item: Item, at_least: int | None = None) -> Image.Image:
    """Decode one image, upright. A large JPEG is decoded at a reduced size of ``at_least`` pixels or more."""
    if isinstance(item, np.ndarray):
        return Image.fromarray(item[..., 0] if item.shape[-1] == 1 else item)
    if isinstance(item, Image.Image):
        return _flattened(_upright(item))
    windows = item.windows if isinstance(item, ImageFile) else None
    try:
        with open(item, "rb") as file:
            image = read_image(file, at_least, scans=windows is not None)
    except Exception as error:  # each decoder has its own errors
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read the image {item}: {cause}. Replace or remove it.") from None
    if isinstance(image, np.ndarray):
        return open_image(image if image.dtype == np.uint8 else windowed(image, windows or {}))
    return image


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
    pool = ThreadPoolExecutor(THREADS)
    pending: deque[Future[np.ndarray]] = deque()
    try:
        for batch in batches:
            pending.append(pool.submit(decode, batch, preprocessing))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
