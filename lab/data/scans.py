"""Image files that hold more than an 8-bit picture: deep pixels, or the several pages of a TIFF file."""

import os
from typing import IO

import numpy as np
from PIL import Image, ImageSequence

ENDINGS = (".tif", ".tiff", ".png", ".pgm", ".ppm")
TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _has_deep_colour(image: Image.Image) -> bool:
    """Pillow keeps only the top 8 bits of such a file, so OpenCV reads it."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return bool(np.max(image.tag_v2.get(258, 8)) > 8)  # type: ignore[attr-defined]
    return image.format == "PNG" and ";16" in str(image.tile[0][3])  # type: ignore[attr-defined]


def pages_of(image: Image.Image) -> list[int]:
    """The pages of a TIFF file that are like its first. Others are previews of it."""
    if image.format != "TIFF":
        return [0]
    shapes = [(page.size, page.mode) for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return [number for number, shape in enumerate(shapes) if shape == shapes[0]]


def is_scan(image: Image.Image) -> bool:
    """Whether an opened file needs ``scan_pixels``."""
    return image.mode[0] in "IF" or _has_deep_colour(image) or len(pages_of(image)) > 1


def scan_pixels(image: Image.Image | None, file: IO[bytes]) -> np.ndarray:
    """A file's values in their own type, as (H, W, C). ``image`` is None for a TIFF file that Pillow cannot open.

    Two or three grey pages become the channels of a colour image, and any other pages are averaged.
    """
    if image is None or _has_deep_colour(image):
        file.seek(0)
        pages = _by_opencv(file.read())
    else:
        pages = []
        for number in pages_of(image):
            image.seek(number)
            plain = image.mode[0] in "IF" or image.mode == "L"
            pages.append(np.atleast_3d(np.asarray(image if plain else image.convert("RGB"))))
    if len(pages) in (2, 3) and pages[0].shape[-1] == 1:
        return np.concatenate([*pages, *pages[-1:]][:3], axis=-1)
    return pages[0] if len(pages) == 1 else np.mean(pages, axis=0, dtype=np.float32).astype(pages[0].dtype)


def _by_opencv(content: bytes) -> list[np.ndarray]:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # it would print a line for each tag that it does not know
    import cv2

    read, pages = cv2.imdecodemulti(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if not read:
        raise ValueError("it is damaged, or a kind of file that is not read")
    return [np.atleast_3d(page)[..., ::-1] for page in pages if page.shape == pages[0].shape]
