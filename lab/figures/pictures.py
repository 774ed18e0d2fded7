"""Figures made of images: samples (Figures 2 and 4), Grad-CAM (Figure 7) and galleries."""

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from lab.analysis import diagnostics, universal
from lab.analysis.gradcam import gradcam as gradcam_maps
from lab.analysis.outputs import class_names, outputs, pictures
from lab.figures.theme import STAGES, Figure, Panels, plain
from lab.runs.run import Run

COLUMNS = 8
CELL = 96
LONGEST = 120  # letters of a name
Row = tuple[str, Sequence[np.ndarray], Sequence[str]]  # a heading, images, and a caption for each


def _address(pixels: np.ndarray) -> str:
    image, content = Image.fromarray(pixels), io.BytesIO()
    if image.width < CELL:
        image = image.resize((4 * image.width, 4 * image.height), Image.Resampling.NEAREST)
    image.save(content, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def _caption(text: str, width: int) -> list[str]:
    """Lines of at most ``width`` letters. A name is wrapped, since cutting it could make two classes look the same."""
    names = (
        name if len(name) <= LONGEST else f"{name[: LONGEST // 2]}…{name[-LONGEST // 2 :]}" for name in text.split("\n")
    )
    return [plain(line) for name in names for line in textwrap.wrap(name, width)]


def image_rows(rows: Sequence[Row], cell: int = CELL) -> Figure:
    """Rows of images, each with a heading at its left and captions under its images."""
    width = cell // 6
    lines = max((len(_caption(caption, width)) for row in rows for caption in row[2]), default=0)
    pitch = 1.06 + lines * 18 / cell
    panels, images = Panels([""], height=round(max(1, len(rows)) * pitch * cell) + 24), []
    for down, (_, pixels, captions) in enumerate(rows):
        for across, image in enumerate(pixels):
            place = {"xref": "x", "yref": "y", "x": across * 1.06, "y": -down * pitch, "sizex": 1, "sizey": 1}
            images.append(place | {"source": _address(image), "sizing": "stretch"})
        for across, caption in enumerate(captions):
            place = {"x": across * 1.06 + 0.5, "y": -down * pitch - 1, "yanchor": "top", "showarrow": False}
            panels.layout["annotations"].append(
                place | {"text": "<br>".join(_caption(caption, width)), "font": {"size": 12}}
            )
    if not images:
        panels.note("There are no such samples.")
    widest = max((len(row[1]) for row in rows), default=1)
    fixed = {"showgrid": False, "showline": False, "fixedrange": True, "constrain": "domain"}
    headings = ["<br>".join(map(plain, textwrap.wrap(row[0], 16))) for row in rows]
    y = {"tickvals": [-down * pitch - 0.5 for down in range(len(rows))], "ticktext": headings, "scaleanchor": "x"}
    panels.axes(
        0,
        fixed | {"range": [-0.06, 1.06 * widest], "showticklabels": False},
        fixed | y | {"range": [-len(rows) * pitch, 0]},
    )
    return panels.figure(images=images)


def gallery(
    images: Sequence[np.ndarray] | np.ndarray, captions: Sequence[str], columns: int = COLUMNS, cell: int = CELL
) -> Figure:
    """Captioned images, ``columns`` to a row and about ``cell`` pixels wide."""
    starts = range(0, len(images), columns)
    return image_rows([("", list(images[s : s + columns]), captions[s : s + columns]) for s in starts], cell)


def samples(domains: Mapping[str, np.ndarray]) -> Figure:
    """One row of thumbnails for each domain."""
    return image_rows([(name, list(images), []) for name, images in domains.items()], cell=72)


def _overlay(images: np.ndarray, maps: np.ndarray) -> list[np.ndarray]:
    from matplotlib import colormaps

    heat = colormaps["inferno"](maps, bytes=True)[..., :3]
    return list((0.45 * images + 0.55 * heat).astype(np.uint8))


def _explained(run: Run, rows: Sequence[int], explain: int | None, domain: str) -> list[Row]:
    rows = [int(row) for row in rows if row < len(outputs(run)[f"{domain}_labels"])]  # a tiny domain has fewer
    maps, names = gradcam_maps(run, domain, rows, explain), class_names(run)
    truth = names[outputs(run)[f"{domain}_labels"][list(rows)]]
    overlays = [(stage, _overlay(maps["images"], maps[stage]), list(names[maps[f"{stage}_class"]])) for stage in STAGES]
    return [(domain, list(maps["images"]), list(truth)), *overlays]


def gradcam(run: Run, rows: Sequence[int] = range(6), explain: int | None = None, domain: str = "target") -> Figure:
    """Where each model looks, for the samples at ``rows`` of ``sample_table``. Brighter counts for more.

    The maps explain the class with index ``explain``, or else each model's own prediction, which is named below.

    Parameters
    ----------
    run : Run
        A finished run on images.
    rows : list of int
        The samples to show.
    explain : int, optional
        The index of the class to explain; by default, each prediction.
    domain : str
        ``"target"`` or ``"source"``.

    Returns
    -------
    plotly.graph_objects.Figure
        The images, above their maps from before and after adaptation.

    Examples
    --------
    >>> lab.figures.gradcam(image_run, [0, 1]).show()
    """
    return image_rows(_explained(run, rows, explain, domain), cell=120)


def gradcam_rows(run: Run, source_rows: Sequence[int], target_rows: Sequence[int]) -> Figure:
    """Figure 7: source images, target images, and the maps before and after adaptation."""
    source = gradcam_maps(run, "source", list(source_rows), None)["images"]
    labels = class_names(run)[outputs(run)["source_labels"][list(source_rows)]]
    return image_rows([("source", list(source), list(labels)), *_explained(run, target_rows, None, "target")], cell=104)


def most_uncertain(run: Run, count: int = 24) -> Figure:
    """The target images on which the adapted dropout classifiers differ most.

    Parameters
    ----------
    run : Run
        A finished run on images.
    count : int
        How many to show.

    Returns
    -------
    plotly.graph_objects.Figure
        The images, each with its prediction.

    Examples
    --------
    >>> lab.figures.most_uncertain(image_run).show()
    """
    table = diagnostics.most_uncertain(run, count)
    captions = [
        f"{row.prediction_after} (±{row.uncertainty_after:.2f})" + (row.label and f"\ntrue: {row.label}")
        for row in table.itertuples()
    ]
    return gallery(pictures(run, "target", table.index.tolist())["images"], captions)


def changes(run: Run, outcome: str | None = None) -> Figure:
    """A random choice of the target images whose prediction changed, or of those it ``fixed`` or ``broke``.

    Parameters
    ----------
    run : Run
        A finished run on images.
    outcome : str, optional
        ``"fixed"`` or ``"broke"``, which need target labels.

    Returns
    -------
    plotly.graph_objects.Figure
        The images, each with both predictions.

    Examples
    --------
    >>> lab.figures.changes(image_run).show()
    """
    table = diagnostics.changes(run)
    table = table.query("outcome == @outcome") if outcome else table.loc[diagnostics.reported_changes(run).index]
    table = table.head(diagnostics.REPORTED)
    captions = [f"was {row.prediction_before}\nnow {row.prediction_after}" for row in table.itertuples()]
    return gallery(pictures(run, "target", table.index.tolist())["images"], captions)


def rejected(run: Run) -> Figure:
    """Target images answered "unknown": one row for each group of similar ones.

    Parameters
    ----------
    run : Run
        A finished universal run on images.

    Returns
    -------
    plotly.graph_objects.Figure
        Rows of images.

    Examples
    --------
    >>> lab.figures.rejected(universal_run).show()
    """
    groups = universal.rejected_groups(run)
    images, rows = pictures(run, "target", universal.typical_rejects(run))["images"], []
    for size in np.bincount(groups["group"]):
        shown, images = np.split(images, [min(size, universal.SHOWN)])
        rows.append((f"{size} images", list(shown), list[str]()))
    return image_rows(rows, cell=80)
