"""A pair of digit domains that needs no download: matplotlib's fonts, and scikit-learn's handwriting."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lab.data.domain import DIGITS, Domain, Split

FONTS = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-Oblique", "Mono", "Mono-Bold", "Mono-Oblique")),
    *(f"DejaVuSerif{style}" for style in ("", "-Italic")),
    *(f"STIXGeneral{style}" for style in ("", "Italic", "BolIta")),
    *("cmr10", "cmss10", "cmtt10"),
)
COPIES = 30  # of each digit in each font


def _glyph(font: ImageFont.FreeTypeFont, digit: str, stroke: int) -> Image.Image:
    image = Image.new("L", (96, 96))
    ImageDraw.Draw(image).text((48, 48), digit, 255, font, anchor="mm", stroke_width=stroke, stroke_fill=255)
    return image


def _scanned(glyph: Image.Image, random: np.random.Generator) -> np.ndarray:
    """Slant and stretch a glyph, then give it the handwritten set's format: full height in 32 px, averaged to 8."""
    slant, tilt = random.uniform(-0.3, 0.3), random.uniform(-0.15, 0.15)
    glyph = glyph.transform(glyph.size, Image.Transform.AFFINE, (1, slant, -48 * slant, tilt, 1, -48 * tilt))
    glyph = glyph.crop(glyph.getbbox())
    width = int(np.clip(32 * glyph.width / glyph.height * random.uniform(0.75, 1.1), 8, 28))
    frame = Image.new("L", (32, 32))
    frame.paste(glyph.resize((width, 32), Image.Resampling.BILINEAR), ((32 - width) // 2, 0))
    return np.asarray(frame.reduce(4))


def printed() -> Domain:
    """Digits rendered at 8×8 from fourteen fonts, with varied weight, slant and width."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    random = np.random.default_rng(0)
    images, labels = [], []
    for name in FONTS:
        font = ImageFont.truetype(folder / f"{name}.ttf", 56)
        for label, digit in enumerate(DIGITS):
            glyphs = [_glyph(font, digit, stroke) for stroke in (1, 2, 3)]
            images += [_scanned(glyphs[copy % len(glyphs)], random) for copy in range(COPIES)]
            labels += [label] * COPIES
    split = Split(np.stack(images)[..., None], np.array(labels))
    return Domain("printed", "small-images", DIGITS, split, split, grey=True).held_out()


def handwritten() -> Domain:
    """The 1,797 8×8 digits of Alpaydin and Kaynak. Few enough that all are adapted on, and all are tested."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    split = Split(np.round(digits.images * 255 / 16).astype(np.uint8)[..., None], digits.target.astype(np.int64))
    return Domain("handwritten", "small-images", DIGITS, split, split, grey=True)
