"""Figures of a universal run."""

import pandas as pd

from lab.analysis import universal
from lab.figures.theme import ALERT, DOMAINS, NEUTRAL, SOURCE, TARGET, Figure, Panels, plain, series, tint
from lab.runs.run import Run

_CURVES = {
    "h_score": ("H-score", TARGET, "solid"),
    "shared_accuracy": ("shared-class accuracy", SOURCE, "dash"),
    "unknown_accuracy": ("unknown accuracy", ALERT, "dash"),
    "rejected": ("share answered unknown", NEUTRAL, "dot"),
}


def sample_groups(run: Run) -> Figure:
    """Domain similarity, entropy and transferability weight in each of the four groups of samples.

    Parameters
    ----------
    run : Run
        A finished universal run.

    Returns
    -------
    plotly.graph_objects.Figure
        One panel for each quantity.

    Examples
    --------
    >>> lab.figures.sample_groups(universal_run).show()
    """
    table, quantities = universal.group_table(run), ["domain similarity", "entropy", "weight"]
    panels = Panels([name.capitalize() for name in quantities], height=340, gaps=(0.04, 0))
    for panel, quantity in enumerate(quantities):
        for group in universal.GROUPS:
            colour, values = DOMAINS[group.split("-")[0]], table[table["group"] == group][quantity].to_numpy()
            style = {
                "line": {"color": colour, "width": 1.5},
                "fillcolor": tint(colour, 0.5 if "shared" in group else 0.08),
            }
            shape = {
                "orientation": "h",
                "spanmode": "hard",
                "points": False,
                "meanline": {"visible": True},
                "width": 0.9,
            }
            panels.add(panel, type="violin", x=values, name=group, hoverinfo="skip", **style, **shape)
        panels.axes(panel, {}, {"showticklabels": panel == 0, "autorange": "reversed"})
    return panels.figure(showlegend=False)


def threshold_curve(run: Run, threshold: float | None = None) -> Figure:
    """What each threshold would give, with the run's own marked, and optionally another.

    Parameters
    ----------
    run : Run
        A finished universal run.
    threshold : float, optional
        Another threshold to mark.

    Returns
    -------
    plotly.graph_objects.Figure
        The share rejected, and any scores, against the threshold.

    Examples
    --------
    >>> lab.figures.threshold_curve(universal_run).show()
    """
    table, own, panels = universal.threshold_table(run), universal.threshold_range(run)[1], Panels([""])
    for column, (name, colour, dash) in _CURVES.items():
        if column in table:
            panels.add(
                0, x=table["threshold"], y=table[column], name=name, mode="lines", line={"color": colour, "dash": dash}
            )
    marks = {"the run's threshold": (own, "solid")} | ({} if threshold is None else {"yours": (threshold, "dashdot")})
    for name, (x, dash) in marks.items():
        panels.add(0, x=[x, x], y=[0, 1], name=name, mode="lines", line={"color": NEUTRAL, "dash": dash, "width": 1})
    panels.axes(0, {"title": "threshold on knownness"}, {"tickformat": ".0%", "range": [0, 1.02]})
    return panels.figure()


def commonness(table: pd.DataFrame) -> Figure:
    """H-score against ξ for each method, from ``lab.analysis.universal.commonness_table``."""
    panels = Panels([""])
    for number, (method, points) in enumerate(table.groupby("method")):
        marker, bars = series(number) | {"size": 9}, {"array": points["std"].fillna(0), "thickness": 1}
        hover = {"hovertext": points["labels"], "name": plain(method), "mode": "lines+markers"}
        panels.add(0, x=points["commonness"], y=points["h_score"], marker=marker, error_y=bars, **hover)
    panels.axes(
        0, {"title": "commonness ξ", "range": [0, 1.03]}, {"title": "H-score", "tickformat": ".0%", "range": [0, 1.03]}
    )
    return panels.figure(showlegend=True)
