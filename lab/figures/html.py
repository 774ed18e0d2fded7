"""Figures as files that open without a network: single figures, and the report on a run."""

import json
import tempfile
from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from lab.analysis import diagnostics, trust
from lab.analysis.outputs import has_images
from lab.analysis.preview import describe_network
from lab.analysis.summary import method_label
from lab.errors import ConfigError
from lab.figures.errors import class_shares
from lab.figures.pictures import changes
from lab.figures.report import drift, overview
from lab.figures.theme import Figure
from lab.runs.run import Run

WIDTH = 760  # pixels; at a column's 8.5 cm the 14 px text is still about 5 pt, and at full width 9 pt
OPENING = '<!doctype html><html lang="en"><head><meta name="generator" content="uda-lab"><meta charset="utf-8"><title>'
_STYLE = (
    "body{font:16px/1.5 'Helvetica Neue',Arial,sans-serif;color:#222;max-width:900px;margin:2em auto;padding:0 1em}"
    "th,td{text-align:left;vertical-align:top;padding:.35em 1em .35em 0;border-bottom:1px solid #ddd}"
    "table{border-collapse:collapse;width:100%}.verdict{background:#fdf3dc;padding:1em;border-radius:6px}"
)
CAPTIONS = {  # the report's sections, in the file and on the page
    "columns": ("The columns that changed most", "Each percentage is the part of the two distributions that differs."),
    "images": ("How the images differ", "The last row shows what is new in the target."),
    "shares": ("Class shares", "Adaptation often pulls the predictions towards the source's shares, right or wrong."),
    "classes": (
        "Precision and recall",
        "Precision is the share of a class's predictions that are right, and recall the share of its samples that "
        "are found. These use the target's labels, or else the spot check's.",
    ),
    "changes": ("Predictions that changed", "A random choice. If the new answers look better to you, it helped."),
}


def _document(title: str, parts: Sequence[str | Figure]) -> str:
    first = next((part for part in parts if not isinstance(part, str)), None)
    body = (
        part
        if isinstance(part, str)
        else part.to_html(full_html=False, include_plotlyjs=part is first, auto_play=False)
        for part in parts
    )
    head = f"{OPENING}{escape(title)}</title><style>{_STYLE}</style></head>"
    return f"{head}<body><h1>{escape(title)}</h1>{''.join(body)}</body></html>"


def figure_page(title: str, figure: Figure, paragraphs: Sequence[str]) -> str:
    """One figure, with text under it."""
    return _document(title, [figure, *(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)])


def write_images(figures: dict[Path, Figure]) -> str:
    """Write each figure in the format of its path's ending. Returns why that could not be done, or nothing."""
    look = {
        path: {"width": WIDTH, "height": each.layout.height, "scale": 2 if path.suffix == ".png" else 1}
        for path, each in figures.items()
    }
    jobs = [{"fig": figures[path], "path": path, "opts": {"format": path.suffix[1:]} | look[path]} for path in figures]
    try:
        import kaleido

        # No figure has formulas, and with MathJax the browser would ask another host for it.
        kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
    except ImportError:
        return 'For PNG, SVG and PDF as well, install the extra: pip install ".[images]". It needs Chrome or Chromium.'
    except RuntimeError as error:
        return f"PNG, SVG and PDF were not written: {' '.join(str(error).split())[:200]}"
    return ""


def _table(table: pd.DataFrame, numbers: str) -> str:
    return str(table.head(100).to_html(index=False, border=0, float_format=numbers.format, na_rep="–"))


def can_write_images() -> bool:
    """Whether the extra for PNG, SVG and PDF is installed."""
    return find_spec("kaleido") is not None


def read_figure(path: Path) -> Figure:
    """The figure in a file of Plotly's JSON."""
    return Figure(json.loads(path.read_bytes()))


def image_bytes(plot: Path, ending: str) -> bytes:
    """The figure in a file of Plotly's JSON as a ``png``, ``svg`` or ``pdf`` file, on white."""
    with tempfile.TemporaryDirectory() as folder:
        if obstacle := write_images({(path := Path(folder) / f"figure.{ending}"): read_figure(plot)}):
            raise ConfigError(obstacle)
        return path.read_bytes()


def report_page(run: Run) -> str:
    """The report on a run, as one HTML file."""
    report, images = trust.report(run), has_images(run)
    how = f"{method_label(run)} on {describe_network(run.config)}; {run.config.recipe} recipe, seed {run.config.seed}."
    heading = {name: "<h2>{}</h2><p>{}</p>".format(*map(escape, caption)) for name, caption in CAPTIONS.items()}
    parts: list[str | Figure] = [
        f'<p>{escape(how)}</p><p class="verdict"><b>Did it help?</b> {escape(report.verdict)}</p>',
        overview(run),
        *(f"<p><b>{escape(name)}.</b> {escape(text)}</p>" for name, text in report.findings.items()),
        *(heading["images" if images else "columns"], drift(run), heading["shares"], class_shares(run)),
    ]
    if len(scores := diagnostics.precision_and_recall(run)):
        parts += [heading["classes"], _table(scores, "{:.0%}")]
    if len(changed := diagnostics.reported_changes(run)):
        parts += [heading["changes"], *([changes(run)] if images else []), _table(changed, "{:.2f}")]
    if notes := run.setup["notes"]:
        parts += ["<h2>How the data was read</h2>", *(f"<p>{escape(note)}</p>" for note in notes)]
    return _document(f"Report: {run.name}", parts)
