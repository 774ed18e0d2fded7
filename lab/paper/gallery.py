"""Regenerated figures as files, each with its numbers and its provenance beside it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.store.files import csv_text, write_json, write_text

if TYPE_CHECKING:
    from lab.paper.figures import Result

IMAGE_FORMATS = ("png", "svg", "pdf")


def write_figure(result: "Result", folder: Path) -> list[Path]:
    """Write a figure's page, numbers and provenance, and return the paths that its images should get."""
    from lab.figures.html import figure_page

    stem, title = folder / f"figure-{result.number}", f"Figure {result.number}. {result.title}"
    words = [result.caption, f"The paper's claim: {result.claim}", result.verdict]
    write_text(stem.with_suffix(".html"), figure_page(title, result.figure, words))
    write_text(stem.with_suffix(".csv"), csv_text(result.numbers))
    write_json(stem.with_suffix(".json"), result.provenance())
    paths = [stem.with_suffix(f".{ending}") for ending in IMAGE_FORMATS]
    for path in paths:
        path.unlink(missing_ok=True)  # an old image must not stand beside new numbers
    return paths


def read_gallery(folder: Path) -> list[tuple[dict[str, Any], Path]]:
    """The provenance and the PNG file of each figure in ``folder`` that has both."""
    pictures = [path for path in sorted(folder.glob("figure-*.png")) if path.with_suffix(".json").exists()]
    return [(json.loads(path.with_suffix(".json").read_bytes()), path) for path in pictures]
