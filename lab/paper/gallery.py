"""Regenerated figures as files, each with its numbers and its provenance beside it."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from lab.store.files import csv_text, write_json, write_text

IMAGE_FORMATS = ("png", "svg", "pdf")


def write_figures(
    folder: Path, numbers: Iterable[int] = (), images: bool = True, tell: Callable[[str], None] = print, **options: Any
) -> None:
    """Write ``figure-N`` as HTML, CSV and JSON and, if Plotly can export images here, as PNG, SVG and PDF.

    ``options`` go to ``lab.paper_figure``. Without ``numbers``, all nine figures are made.
    """
    from lab.errors import unknown
    from lab.figures.html import figure_page, write_images
    from lab.paper.claims import PLANS
    from lab.paper.figures import paper_figure

    numbers, pictures = list(numbers) or list(PLANS), dict[Path, Any]()
    if wrong := [number for number in numbers if number not in PLANS]:
        raise unknown("figure", str(wrong[0]), map(str, PLANS))
    planar = {number: PLANS[number].tasks == ("moons",) for number in numbers}
    for number in numbers:
        # One task cannot serve both the figures in the plane and those of images.
        fits = len(set(planar.values())) == 1 or planar[number] == (options.get("task") == "moons")
        result, stem = (
            paper_figure(number, **(options if fits else options | {"task": None})),
            folder / f"figure-{number}",
        )
        words = [result.caption, f"The paper's claim: {result.claim}", result.verdict]
        write_text(stem.with_suffix(".html"), figure_page(f"Figure {number}. {result.title}", result.figure, words))
        write_text(stem.with_suffix(".csv"), csv_text(result.numbers))
        write_json(stem.with_suffix(".json"), result.provenance())
        paths = [stem.with_suffix(f".{ending}") for ending in IMAGE_FORMATS]
        for path in paths:
            path.unlink(missing_ok=True)  # an old image must not stand beside new numbers
        pictures |= dict.fromkeys(paths, result.figure)
        tell(f"Figure {number}, {result.title}. {result.caption} {result.verdict}")
    if images and (obstacle := write_images(pictures)):
        tell(obstacle)


def read_gallery(folder: Path) -> list[tuple[dict[str, Any], Path]]:
    """The provenance and the PNG file of each figure in ``folder`` that has both."""
    pictures = [path for path in sorted(folder.glob("figure-*.png")) if path.with_suffix(".json").exists()]
    return [(json.loads(path.with_suffix(".json").read_bytes()), path) for path in pictures]
