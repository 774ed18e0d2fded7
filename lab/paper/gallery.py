"""Regenerated figures as files, each with its numbers and its provenance beside it. Reading them loads no torch."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.store.files import csv_text, key_of, write_json, write_text
from lab.store.paths import assets, home

if TYPE_CHECKING:
    from lab.paper.figures import Result

IMAGE_FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class Kept:
    """A figure on disk. Its ``record`` has the words of a ``Result``, and the runs' settings and scores."""

    record: dict[str, Any]
    numbers: Path  # CSV
    picture: Path | None  # PNG
    plot: Path | None  # Plotly's JSON


def _write_data(result: "Result", folder: Path) -> Path:
    """Write a figure's numbers, plot and provenance. The last marks it as whole."""
    stem = folder / f"figure-{result.number}"
    write_text(stem.with_suffix(".csv"), csv_text(result.numbers))
    write_text(stem.with_suffix(".plot.json"), result.figure.to_json())
    write_json(stem.with_suffix(".json"), result.provenance())
    return stem


def keep_figure(result: "Result") -> None:
    """Store a figure in the home folder, in place of an earlier one that was made in the same way."""
    _write_data(result, home() / "figures" / key_of(result.number, result.caption))


def write_figure(result: "Result", folder: Path) -> list[Path]:
    """Write a figure's page, numbers, plot and provenance, and return the paths that its images should get."""
    from lab.figures.html import figure_page

    stem, title = _write_data(result, folder), f"Figure {result.number}. {result.title}"
    words = [result.caption, f"The paper's claim: {result.claim}", result.verdict]
    write_text(stem.with_suffix(".html"), figure_page(title, result.figure, words))
    paths = [stem.with_suffix(f".{ending}") for ending in IMAGE_FORMATS]
    for path in paths:
        path.unlink(missing_ok=True)  # an old image must not stand beside new numbers
    return paths


def _read(paths: list[Path]) -> list[Kept]:
    found = []
    for path in paths:
        picture, plot = (file if file.exists() else None for file in map(path.with_suffix, (".png", ".plot.json")))
        with suppress(OSError, ValueError):  # a damaged one is made again, not shown
            found.append(Kept(json.loads(path.read_bytes()), path.with_suffix(".csv"), picture, plot))
    return found


def shipped_figures() -> list[Kept]:
    """The figures that ship with the lab, in order."""
    return _read(sorted((assets() / "figures").glob("figure-?.json")))


def made_figures() -> list[Kept]:
    """The figures that were made on this machine, newest first."""
    return _read(sorted((home() / "figures").glob("*/figure-?.json"), key=lambda path: -path.stat().st_mtime))
