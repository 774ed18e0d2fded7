"""Figures of where a model is wrong."""

import numpy as np

from lab.analysis import diagnostics, trust
from lab.figures.theme import ALERT, NEUTRAL, SOURCE, STAGE_TITLES, STAGES, TARGET, Figure, Panels, plains, tint
from lab.runs.run import Run


def confusion(run: Run) -> Figure:
    """Confusion matrices on the target. Each row is shaded by its shares.

    Parameters
    ----------
    run : Run
        A finished run whose target has labels.

    Returns
    -------
    plotly.graph_objects.Figure
        The matrices from before and after adaptation.

    Examples
    --------
    >>> lab.figures.confusion(run).show()
    """
    count = len(run.classes)
    panels = Panels(list(STAGE_TITLES.values()), height=min(720, 380 + 9 * count), gaps=(0.04, 0))
    for panel, stage in enumerate(STAGES):
        table = diagnostics.confusion(run, stage)
        table = table[table.sum(axis=1) > 0]
        counts = table.to_numpy()
        panels.add(
            panel,
            type="heatmap",
            x=plains(table.columns),
            y=plains(table.index),
            z=np.sqrt(counts / counts.sum(axis=1, keepdims=True)),  # the root keeps rare confusions visible
            text=counts.astype(str),
            colorscale=[[0, tint(TARGET, 0.03)], [1, tint(TARGET, 0.7)]],
            zmin=0,
            zmax=1,
            showscale=False,
            hovertemplate="%{y} predicted as %{x}: %{text}<extra></extra>",
        )
        if count <= 16:  # a heat map would choose its text's colour as if the page were white
            down, across = np.nonzero(counts)
            cells = {"x": plains(table.columns[across]), "y": plains(table.index[down])}
            numbers = {"text": plains(counts[down, across]), "textfont": {"size": 12}, "hoverinfo": "skip"}
            panels.add(panel, mode="text", showlegend=False, **cells, **numbers)
        axis = {"type": "category", "showgrid": False, "tickfont": {"size": 12 if count <= 16 else 10}}
        rows = {"range": [len(table) - 0.5, -0.5], "showticklabels": panel == 0, "title": "" if panel else "true class"}
        panels.axes(panel, axis | {"title": "prediction", "range": [-0.5, table.shape[1] - 0.5]}, axis | rows)
    return panels.figure()


def class_accuracy(run: Run) -> Figure:
    """Accuracy on each class of the target, before and after.

    Parameters
    ----------
    run : Run
        A finished run whose target has labels.

    Returns
    -------
    plotly.graph_objects.Figure
        Two bars a class.

    Examples
    --------
    >>> lab.figures.class_accuracy(run).show()
    """
    table, panels = diagnostics.class_accuracy(run), Panels([""])
    for stage, colour in STAGES.items():
        panels.add(0, type="bar", x=plains(table["class"]), y=table[stage], name=stage, marker={"color": colour})
    panels.axes(0, {"type": "category"}, {"title": "accuracy on the target", "tickformat": ".0%", "range": [0, 1]})
    return panels.figure()


def class_shares(run: Run) -> Figure:
    """Each class's share of the source, beside its share of the target's predictions. It needs no target labels.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    plotly.graph_objects.Figure
        A group of bars for each class.

    Examples
    --------
    >>> lab.figures.class_shares(run).show()
    """
    table, panels = trust.class_shares(run), Panels([""], height=340)
    names = {"source": "in the source", "before": "predicted before", "after": "predicted after"}
    for column, colour in ({"source": SOURCE} | STAGES).items():
        panels.add(
            0, type="bar", x=plains(table["class"]), y=table[column], name=names[column], marker={"color": colour}
        )
    mark = {"mode": "markers", "marker": {"color": ALERT, "symbol": "diamond", "size": 10}}
    panels.add(0, x=plains(table["class"]), y=table["estimated"], name="estimated in the target", **mark)
    panels.axes(0, {"type": "category"}, {"title": "share", "tickformat": ".0%"})
    return panels.figure()


def calibration(run: Run) -> Figure:
    """Accuracy against confidence on the target. A marker's size shows how many samples it stands for.

    Parameters
    ----------
    run : Run
        A finished run whose target has labels.

    Returns
    -------
    plotly.graph_objects.Figure
        A reliability diagram for each stage.

    Examples
    --------
    >>> lab.figures.calibration(run).show()
    """
    table, panels = diagnostics.calibration(run), Panels([""], height=420)
    panels.add(
        0, x=[0, 1], y=[0, 1], mode="lines", line={"color": NEUTRAL, "dash": "dot", "width": 1}, name="calibrated"
    )
    for stage, bands in table.groupby("stage", sort=False):
        marker = {"color": STAGES[stage], "size": 6 + 20 * np.sqrt(bands["samples"] / bands["samples"].sum())}
        name = f"{stage} (calibration error {diagnostics.calibration_error(bands):.1%})"
        hover = {"customdata": bands["samples"], "hovertemplate": "%{y:.0%} of %{customdata} right<extra></extra>"}
        panels.add(
            0, x=bands["confidence"], y=bands["accuracy"], mode="lines+markers", marker=marker, name=name, **hover
        )
    axis = {"tickformat": ".0%", "range": [-0.02, 1.05]}
    panels.axes(0, axis | {"title": "confidence"}, axis | {"title": "accuracy"})
    return panels.figure()
