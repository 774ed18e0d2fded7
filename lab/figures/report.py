"""The report's own figures: the outcome at a glance, and what changed between the domains."""

from pathlib import PurePath
from typing import Any

from lab.analysis import drift as numbers
from lab.analysis import spot, trust
from lab.analysis.outputs import has_images, outputs
from lab.figures.pictures import image_rows
from lab.figures.theme import DOMAINS, NEUTRAL, STAGES, TARGET, Figure, Panels, plain, plains, tint
from lab.runs.run import Run

COLUMNS = 6  # that are drawn


def overview(run: Run) -> Figure:
    """How many predictions adaptation changed, and where the accuracy lies. It needs no target labels.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    plotly.graph_objects.Figure
        Bars on a scale from 0 to 100%.

    Examples
    --------
    >>> lab.figures.overview(run).show()
    """
    report, check = trust.report(run), spot.outcome(run)
    bars: dict[str, tuple[float, float, str, str]] = {}
    if check.done:
        for row in check.scores.itertuples():
            words = f"{row.accuracy:.0%} ({row.low:.0%} to {row.high:.0%})"
            bars[f"Accuracy {row.stage}, measured"] = (row.low, row.high, STAGES[row.stage], words)
    elif bounds := report.accuracy_range:
        bars["Accuracy after, estimated"] = (*bounds, TARGET, f"{bounds[0]:.0%} to {bounds[1]:.0%}")
    else:
        bars["Accuracy after"] = (0, 0, NEUTRAL, "cannot be told without labels")
    bars["Predictions changed"] = (0, report.changed, NEUTRAL, f"{report.changed:.1%}")

    panels = Panels([""], height=60 + 50 * len(bars))
    style: dict[str, Any] = {"type": "bar", "orientation": "h", "width": 0.55, "hoverinfo": "skip"}
    panels.add(0, x=[1] * len(bars), y=list(bars), marker={"color": tint(NEUTRAL, 0.12)}, **style)
    for name, (low, high, colour, words) in bars.items():
        panels.add(0, x=[high - low], base=[low], y=[name], marker={"color": tint(colour, 0.75)}, **style)
        x, anchor = (high, "left") if high < 0.7 else (low, "right") if low > 0.3 else ((low + high) / 2, "center")
        place = {"x": x, "y": name, "xanchor": anchor, "xshift": {"left": 6, "right": -6}.get(anchor, 0)}
        panels.layout["annotations"].append(place | {"text": f"<b>{words}</b>", "showarrow": False})
    fixed = {"fixedrange": True, "showgrid": False}
    panels.axes(0, fixed | {"tickformat": ".0%", "range": [0, 1.005]}, fixed | {"autorange": "reversed"})
    return panels.figure(barmode="overlay", showlegend=False)


def _columns(run: Run) -> Figure:
    groups = list(numbers.column_drift(run).groupby("column", sort=False))[:COLUMNS]
    titles = [
        f"{plain(name if len(name) <= 22 else f'{name[:10]}…{name[-11:]}')} · {rows['drift'].iloc[0]:.0%}"
        for name, rows in groups
    ]
    panels = Panels(titles, min(3, len(groups)), height=60 + 230 * -(-len(groups) // 3), gaps=(0.06, 110))
    for panel, (_, rows) in enumerate(groups):
        for domain, colour in DOMAINS.items():
            look = {"marker": {"color": tint(colour, 0.6)}, "legendgroup": domain, "showlegend": panel == 0}
            panels.add(panel, type="bar", x=plains(rows["value"]), y=rows[domain], name=domain, **look)
        ticks = {"tickfont": {"size": 12}}
        few = {"nticks": 5, "tickangle": 0} if rows["value"].iloc[0][-1].isdigit() else {}
        panels.axes(panel, ticks | few | {"type": "category"}, ticks | {"tickformat": ".0%", "nticks": 4})
    return panels.figure(barmode="overlay", bargap=0.08)


def drift(run: Run) -> Figure:
    """What changed between the domains. It needs no target labels.

    Parameters
    ----------
    run : Run
        A finished run.

    Returns
    -------
    plotly.graph_objects.Figure
        For a table, both distributions of the six columns that drifted most, each headed by the share of them that
        does not overlap. For images, the target's most and least source-like ones, under some of the source's.

    Examples
    --------
    >>> lab.figures.drift(run).show()
    """
    if not has_images(run):
        return _columns(run)
    found, names = numbers.extremes(run), outputs(run)["target_names"]
    rows = [
        (
            f"Target, {which} like the source",
            found[which],
            [PurePath(name).name for name in names[found[f"{which}_rows"]]],
        )
        for which in ("most", "least")
    ]
    return image_rows([("Source", found["source"], []), *rows])  # type: ignore[list-item]
