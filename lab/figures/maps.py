"""Maps of the features before and after adaptation (Figure 5)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from lab.analysis.embeddings import embedding_table
from lab.errors import unknown
from lab.figures.theme import (
    ALERT,
    BLANK_AXIS,
    DOMAINS,
    NEUTRAL,
    STAGE_TITLES,
    Figure,
    Panels,
    plain,
    plains,
    series,
    tint,
)
from lab.runs.run import Run

COLOURINGS = ("domain", "class", "uncertainty", "error")
LEGEND_LIMIT = 16
_FAINT = {"color": tint(NEUTRAL, 0.25)}
Group = tuple[str, pd.DataFrame, dict[str, Any]]


def _groups(points: pd.DataFrame, colour: str, classes: list[str], top: float) -> Iterator[Group]:
    source, target = (points[points["domain"] == domain] for domain in DOMAINS)
    if colour == "domain":
        yield "source", source, {"color": DOMAINS["source"]}
        yield "target", target, {"color": DOMAINS["target"], "symbol": "diamond"}
        return
    yield "source (faint)", source, _FAINT
    if colour == "class":
        names = target["label"].where(target["label"] != "", target["prediction"])
        for index, name in enumerate(classes):
            yield name, target[names == name], series(index)
        yield "unknown", target[~names.isin(classes)], {"color": NEUTRAL, "symbol": "x"}
    elif colour == "uncertainty":
        scale = {"colorscale": [[0, "#c9c2d6"], [1, ALERT]], "cmin": 0, "cmax": top}
        bar = {"colorbar": {"title": {"text": "uncertainty", "side": "right"}, "thickness": 12}}
        yield "target", target, {"color": target["uncertainty"]} | scale | bar
    else:
        wrong = (target["label"] != "") & (target["label"] != target["prediction"])
        yield "target, right or unlabelled", target[~wrong], {"color": NEUTRAL}
        yield "target, wrong", target[wrong], {"color": ALERT, "symbol": "x", "size": 6}


def _draw(run: Run, method: str, colourings: list[str], height: int) -> Figure:
    if wrong := [colour for colour in colourings if colour not in COLOURINGS]:
        raise unknown("colouring", wrong[0], COLOURINGS)
    table = embedding_table(run, method)
    cells = [(colour, stage) for colour in colourings for stage in STAGE_TITLES]
    titles = [STAGE_TITLES[stage] + (f", by {colour}" if len(colourings) > 1 else "") for colour, stage in cells]
    panels = Panels(titles, columns=2, height=height, gaps=(0.02, 40))
    for panel, (colour, stage) in enumerate(cells):
        for name, points, marker in _groups(
            table[table["stage"] == stage], colour, run.classes, table["uncertainty"].max()
        ):
            listed = stage == "before" and (colour != "class" or len(run.classes) <= LEGEND_LIMIT)
            text = plains(
                points["domain"]
                + ": "
                + points["label"].replace("", "unlabelled")
                + ", predicted "
                + points["prediction"]
            )
            panels.add(
                panel,
                x=points["x"].to_numpy(),
                y=points["y"].to_numpy(),
                mode="markers",
                marker={"size": 4.5, "opacity": 0.8} | marker,
                name=plain(name),
                legendgroup=name,
                showlegend=listed,
                customdata=(points["row"] * 2 + (points["domain"] == "target")).to_numpy(),
                meta=stage,
                hovertext=text,
                hoverinfo="text",
            )
        panels.axes(panel, BLANK_AXIS, BLANK_AXIS)
    panels.layout["legend"]["itemsizing"] = "constant"
    return panels.figure(dragmode="lasso")


def embedding(run: Run, method: str = "tsne", colour: str = "domain") -> Figure:
    """The features by ``pca``, ``tsne`` or ``umap``, coloured by ``domain``, ``class``, ``uncertainty`` or ``error``.

    A point's ``customdata`` is twice its row in ``sample_table``, plus one if it is from the target.

    Parameters
    ----------
    run : Run
        A finished run.
    method, colour : str
        One of the names above.

    Returns
    -------
    plotly.graph_objects.Figure
        A map from before adaptation beside one from after it.

    Examples
    --------
    >>> lab.figures.embedding(run, "pca", "class").show()
    """
    return _draw(run, method, [colour], 520)


def selected(figure: Figure, points: Iterable[Mapping[str, Any]]) -> dict[tuple[str, str], list[int]]:
    """The rows of ``sample_table`` behind a selection of ``points`` in ``embedding``, by stage and domain."""
    rows = defaultdict[tuple[str, str], set[int]](set)
    for point in points:
        trace = figure.data[point["curve_number"]]
        row, of_target = divmod(int(trace.customdata[point["point_index"]]), 2)
        rows[trace.meta, "target" if of_target else "source"].add(row)
    return {key: sorted(rows[key]) for key in sorted(rows, reverse=True)}


def embedding_grid(run: Run, method: str = "tsne") -> Figure:
    """Figure 5: before and after, by domain above and by the target's class below."""
    return _draw(run, method, ["domain", "class"], 760)
