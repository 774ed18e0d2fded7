"""Figures over training: learning curves (Figure 6), M (Figure 8) and disagreement (Figure 9)."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lab.analysis import curves
from lab.analysis.summary import SCORES
from lab.figures.theme import ALERT, NEUTRAL, SERIES, SOURCE, TARGET, Figure, Panels, plain, series
from lab.runs.run import Run

MARKER_LIMIT = 60
_PERCENT: dict[str, Any] = {"tickformat": ".1~%", "hoverformat": ".1%", "minallowed": 0, "maxallowed": 1.005}
# For each panel: the column, its name, colour and dash.
_LINES = (
    (0, "source_accuracy", "source accuracy", SOURCE, "solid"),
    (0, "target_accuracy", "target accuracy", TARGET, "solid"),
    (0, "h_score", "H-score", TARGET, "dot"),
    (1, "loss_classification", "classification loss", SOURCE, "dash"),
    (1, "loss_uncertainty", "uncertainty loss", ALERT, "dash"),
    (1, "uncertainty", "uncertainty on the target", ALERT, "solid"),
)


def learning_curve(run: Run) -> Figure:
    """Accuracy and losses through training. It works while the run is still going.

    Parameters
    ----------
    run : Run
        A run that has started.

    Returns
    -------
    plotly.graph_objects.Figure
        One panel of scores and one of losses, against the step.

    Examples
    --------
    >>> lab.figures.learning_curve(run).show()
    """
    table, panels = curves.learning_curve(run), Panels(["Accuracy", "Loss"], height=400)
    others = [name for name in table.columns if name.startswith("loss_") and name not in [line[1] for line in _LINES]]
    extra = [
        (1, name, f"{plain(name[5:].replace('_', ' '))} loss", SERIES[n % 10], "dash") for n, name in enumerate(others)
    ]
    for panel, column, name, colour, dash in (*_LINES, *extra):
        if column in table:
            points = table[["step", column]].dropna()
            mode = "lines+markers" if len(points) <= MARKER_LIMIT and dash == "solid" else "lines"
            line = {"color": colour, "dash": dash}
            panels.add(panel, x=points["step"], y=points[column], name=name, mode=mode, line=line, marker={"size": 5})
    start, end = run.config.pretrain_steps or 0, (run.config.pretrain_steps or 0) + (run.config.adapt_steps or 0)
    shapes = []
    for panel, y in enumerate((_PERCENT, {"rangemode": "tozero", "hoverformat": ".3f"})):
        panels.axes(panel, {"title": "step (shaded: pre-training)", "range": [0, 1.02 * max(1, end)]}, y)
        x_name, y_name = panels.names(panel)
        place = {"xref": x_name, "yref": f"{y_name} domain", "x0": 0, "x1": start, "y0": 0, "y1": 1}
        shapes.append(
            place | {"type": "rect", "fillcolor": NEUTRAL, "opacity": 0.12, "line": {"width": 0}, "layer": "below"}
        )
    if table.empty:
        panels.note("The first evaluation is on its way.")
    return panels.figure(shapes=shapes)


def compare_curves(runs: Sequence[Run], metric: str = "target_accuracy") -> Figure:
    """One curve a condition: the mean of ``metric`` over seeds, in a band of one standard deviation.

    Parameters
    ----------
    runs : list of Run
        Finished runs. Those that differ only in their seed form one condition.
    metric : str
        A column of ``run.metrics``.

    Returns
    -------
    plotly.graph_objects.Figure
        The metric against the step.

    Examples
    --------
    >>> lab.figures.compare_curves([run]).show()
    """
    table, panels = curves.mean_curves(runs, metric), Panels([""], height=420)
    for number, (name, curve) in enumerate(table.groupby("condition", sort=False)):
        colour, spread = series(number)["color"], curve["std"].fillna(0)
        low, high = ((curve["mean"] + sign * spread).clip(0, 1 if metric in SCORES else None) for sign in (-1, 1))
        panels.band(0, curve["step"], low, high, colour, legendgroup=str(number))
        line = {"color": colour, "dash": "solid" if number < len(SERIES) else "dash"}
        panels.add(
            0, x=curve["step"], y=curve["mean"], name=plain(name), mode="lines", line=line, legendgroup=str(number)
        )
    title = SCORES.get(metric, metric.replace("_", " "))
    panels.axes(0, {"title": "step"}, {"title": plain(title)} | (_PERCENT if metric in SCORES else {}))
    return panels.figure(showlegend=True)


def disagreement(run: Run) -> Figure:
    """The largest and the mean disagreement between pairs of dropout classifiers on the target.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    plotly.graph_objects.Figure
        Both shares against the step, as in Figure 9.

    Examples
    --------
    >>> lab.figures.disagreement(run).show()
    """
    table, panels = curves.disagreement_curve(run), Panels([""], height=400)
    table = table.iloc[:: max(1, len(table) // curves.POINTS)]
    panels.band(0, table["step"], table["low"], table["high"], TARGET, name="± 1.96 s.d. over pairs")
    for name, colour, dash in (("expectation", TARGET, "solid"), ("supremum", ALERT, "dash")):
        panels.add(0, x=table["step"], y=table[name], name=name, mode="lines", line={"color": colour, "dash": dash})
    panels.axes(0, {"title": "step"}, {"title": "disagreement on the target", "rangemode": "tozero"} | _PERCENT)
    return panels.figure()


def accuracy_against_passes(table: pd.DataFrame) -> Figure:
    """Figure 8, from a table with one row a run: its ``passes`` and its ``accuracy``."""
    panels, means = Panels([""]), table.groupby("passes")["accuracy"].mean()
    dots = {"color": NEUTRAL, "size": 7, "opacity": 0.7}
    panels.add(0, x=table["passes"], y=table["accuracy"], name="one seed", mode="markers", marker=dots)
    panels.add(0, x=means.index, y=means, name="mean", mode="lines+markers", line={"color": TARGET})
    x = {"title": "M, the number of passes", "tickvals": means.index.tolist()}
    panels.axes(0, x, {"tickformat": ".1%", "title": "target accuracy"})
    return panels.figure()


def accuracy_against_time(table: pd.DataFrame) -> Figure:
    """Target accuracy against wall time, from a table of ``contender``, ``seconds`` and ``accuracy``."""
    panels = Panels([""], height=420)
    for number, (name, curve) in enumerate(table.groupby("contender", sort=False)):
        marker = {"color": series(number)["color"], "size": 5}
        panels.add(0, x=curve["seconds"], y=curve["accuracy"], name=plain(name), mode="lines+markers", marker=marker)
    panels.axes(
        0,
        {"title": "seconds of training", "rangemode": "tozero"},
        {"title": "target accuracy", "range": [0.8, 1]} | _PERCENT,
    )
    return panels.figure()
