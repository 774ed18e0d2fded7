"""Figures in the plane: decision boundaries (Figure 3), the idea of MUDA (Figure 1), and the playground."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lab.figures.theme import ALERT, BLANK_AXIS, NEUTRAL, SYMBOLS, TARGET, Figure, Panels, Trace, plain, series, tint

if TYPE_CHECKING:
    from lab.runs.run import Run
    from lab.store.files import Arrays

DRAWN = 250  # points of each domain in the playground
CANVAS = 33  # clickable places along each side
_GAP = np.full((1, 2), np.nan)
_QUIET = {"hoverinfo": "skip", "showlegend": False}
_STEADY = {"selected": {"marker": {"opacity": 0.8}}, "unselected": {"marker": {"opacity": 0.8}}}


def _xy(parts: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Separate paths as one trace's coordinates."""
    points = np.concatenate([piece for part in parts for piece in (part, _GAP)] or [_GAP]).astype(np.float32)
    return {"x": points[:, 0], "y": points[:, 1]}


def _leads(scores: np.ndarray) -> np.ndarray:
    """For (K, H, W) scores: by how much each class is ahead of its best rival."""
    scores = scores.astype(np.float64)
    second, first = np.sort(scores, axis=0)[-2:]
    return scores - np.where(scores == first, second, first)


def _outlines(animation: "Arrays", fields: np.ndarray) -> list[np.ndarray]:
    """The paths along which each of ``fields`` is zero."""
    from contourpy import contour_generator

    return [
        np.asarray(line) for z in fields for line in contour_generator(animation["xs"], animation["ys"], z).lines(0)
    ]


def _area(animation: "Arrays", field: np.ndarray) -> dict[str, np.ndarray]:
    """Where ``field`` is positive. Each hole is tied to its outline by a path that is walked both ways."""
    from contourpy import contour_generator

    shapes = []
    filled: Any = contour_generator(animation["xs"], animation["ys"], field, fill_type="OuterOffset").filled(0, np.inf)
    for points, offsets in zip(*filled, strict=True):
        shapes.append(np.concatenate([part for ring in np.split(points, offsets[1:-1]) for part in (ring, points[:1])]))
    return _xy(shapes)


def _regions(panels: Panels, panel: int, animation: "Arrays", scores: np.ndarray, margin: np.ndarray) -> list[Trace]:
    leads, margin = _leads(scores), margin.astype(np.float64)
    fields = [*np.minimum(leads, margin), -margin]
    colours = [*(tint(series(k)["color"], 0.17) for k in range(len(leads))), tint(NEUTRAL, 0.3)]
    areas = [
        panels.placed(panel, **_area(animation, field), mode="none", fill="toself", fillcolor=colour, **_QUIET)
        for field, colour in zip(fields, colours, strict=True)
    ]
    outline = _xy(_outlines(animation, np.array(fields[:-1])))
    return [*areas, panels.placed(panel, **outline, mode="lines", line={"color": NEUTRAL, "width": 1.5}, **_QUIET)]


def _hypotheses(panels: Panels, panel: int, animation: "Arrays", hypotheses: np.ndarray) -> Trace:
    paths = [path for scores in hypotheses for path in _outlines(animation, _leads(scores)[1:])]
    line = {"color": tint(ALERT, 0.5), "width": 1}
    return panels.placed(panel, **_xy(paths), mode="lines", line=line, hoverinfo="skip", name="dropout classifiers")


def _heat(panels: Panels, panel: int, animation: "Arrays", uncertainty: np.ndarray, top: float) -> Trace:
    xs, ys = animation["xs"], animation["ys"]
    grid = {"x0": float(xs[0]), "dx": float(xs[1] - xs[0]), "y0": float(ys[0]), "dy": float(ys[1] - ys[0])}
    scale = {"colorscale": [[0, tint(ALERT, 0)], [1, tint(ALERT, 0.85)]], "zmin": 0, "zmax": top, "zsmooth": "best"}
    hover = "uncertainty %{z:.2f}<extra></extra>"
    return panels.placed(
        panel, type="heatmap", z=uncertainty.astype(np.float32), showscale=False, hovertemplate=hover, **grid, **scale
    )


def _points(panels: Panels, animation: "Arrays", count: int, most: int) -> None:
    """The same points and the same axes in each of ``count`` panels."""
    source, target = (slice(None, None, -(-len(animation[role]) // most)) for role in ("source", "target"))
    groups = [
        (
            f"source, class {plain(name)}",
            animation["source"][source][animation["source_labels"][source] == k],
            series(k),
        )
        for k, name in enumerate(animation["classes"])
    ]
    groups.append(("target", animation["target"][target], {"color": TARGET, "symbol": SYMBOLS[1]}))
    for panel in range(count):
        for name, points, marker in groups:
            legend = {"name": name, "legendgroup": name, "showlegend": panel == 0, "hoverinfo": "skip"}
            marker = marker | {"size": 4.5, "opacity": 0.8}
            panels.add(panel, x=points[:, 0], y=points[:, 1], mode="markers", marker=marker, **legend, **_STEADY)
        x, y = (
            {"range": animation[axis][[0, -1]].tolist(), "constrain": "domain", "fixedrange": True}
            for axis in ("xs", "ys")
        )
        panels.axes(panel, BLANK_AXIS | x, BLANK_AXIS | y | {"scaleanchor": panels.names(panel)[0]})


def _scored(title: str, animation: "Arrays", score: float) -> str:
    return title if np.isnan(score) else f"{title}: <b>{score:.1%}</b> target {animation['measure']}"


def boundaries(run: "Run") -> Figure:
    """Figure 3: the boundary before and after adaptation, and twenty dropout classifiers of the unadapted model.

    Parameters
    ----------
    run : Run
        A finished run on points in the plane.

    Returns
    -------
    plotly.graph_objects.Figure
        Three panels of the plane.

    Examples
    --------
    >>> lab.figures.boundaries(run).show()
    """
    from lab.analysis.boundaries import boundaries

    animation = boundaries(run)
    scores = [
        "" if np.isnan(score) else f": {score:.1%}"
        for score in (animation["before_score"], animation["frames_score"][0])
    ]
    titles = [f"(a) Before{scores[0]}", f"(b) After{scores[1]}", "(c) Dropout classifiers, before"]
    panels = Panels(titles, height=270, gaps=(0.02, 0))
    panels.traces += _regions(panels, 0, animation, animation["before_scores"], animation["before_margin"])
    panels.traces += _regions(panels, 1, animation, animation["frames_scores"][0], animation["frames_margin"][0])
    panels.traces.append(_hypotheses(panels, 2, animation, animation["before_hypotheses"]))
    _points(panels, animation, 3, most=500)
    return panels.figure()


def idea(run: "Run") -> Figure:
    """Figure 1, from a real run: dropout classifiers differ on the target until adaptation moves the features."""
    from lab.analysis.boundaries import boundaries

    animation = boundaries(run)
    panels = Panels(
        ["(a) Two domains", "(b) Uncertain on the target", "(c) After adaptation"], height=270, gaps=(0.02, 0)
    )
    stages = [(animation[f"before_{name}"], animation[f"frames_{name}"][0]) for name in ("uncertainty", "hypotheses")]
    for panel, (uncertainty, hypotheses) in enumerate(zip(*stages, strict=True), start=1):
        panels.traces.append(_heat(panels, panel, animation, uncertainty, top=2 * float(np.max(stages[0]))))
        panels.traces.append(_hypotheses(panels, panel, animation, hypotheses) | {"showlegend": panel == 1})
    _points(panels, animation, 3, most=500)
    return panels.figure()


def _canvas(panels: Panels, animation: "Arrays", added: np.ndarray, clickable: bool) -> None:
    """The points that a visitor has added, and an unseen grid that turns a click into coordinates."""
    colours = [TARGET if label < 0 else series(int(label))["color"] for label in added[:, 2]]
    xs, ys = np.meshgrid(
        *(np.linspace(animation[axis][1], animation[axis][-2], CANVAS).round(2) for axis in ("xs", "ys"))
    )
    for panel in range(2):
        marker = {"color": colours, "size": 12, "line": {"color": NEUTRAL, "width": 1.5}}
        panels.add(panel, x=added[:, 0], y=added[:, 1], mode="markers", marker=marker, **_QUIET, **_STEADY)
        if clickable:
            marker = {"color": tint(NEUTRAL, 0), "size": 12}
            hover = {"hovertemplate": "click to add here<extra></extra>", "showlegend": False}
            panels.add(panel, x=xs.ravel(), y=ys.ravel(), mode="markers", marker=marker, **hover)


def playground(animation: "Arrays", added: Any = (), clickable: bool = False) -> Figure:
    """Four panels that play through adaptation in the browser, from ``lab.analysis.playground.Play.animation``.

    Given only a ``scene``, it shows the data alone. ``added`` holds points as (x, y, class).
    """
    titles = ["Source only", "Adapted", "20 dropout classifiers, one mask each", "Uncertainty: where they differ"]
    panels, frames = Panels(titles, columns=2, height=740, gaps=(0.02, 40)), []
    panels.layout["margin"] |= {"t": 62, "b": 64}
    panels.layout["legend"] |= {"y": 1, "yanchor": "top"}
    if "steps" in animation:
        notes = panels.layout["annotations"]
        notes[0]["text"] = _scored(titles[0], animation, float(animation["before_score"]))
        top = float(animation["frames_uncertainty"].max()) or 1.0
        for frame, step in enumerate(animation["steps"]):
            moving = [
                *_regions(panels, 1, animation, animation["frames_scores"][frame], animation["frames_margin"][frame]),
                _hypotheses(panels, 2, animation, animation["frames_hypotheses"][frame]) | {"showlegend": False},
                _heat(panels, 3, animation, animation["frames_uncertainty"][frame], top),
            ]
            notes = [
                notes[0],
                notes[1] | {"text": _scored(titles[1], animation, float(animation["frames_score"][frame]))},
                *notes[2:],
            ]
            changes = [{key: trace[key] for key in ("type", "x", "y", "z") if key in trace} for trace in moving]
            frames.append({"name": str(step), "data": changes, "layout": {"annotations": notes}})
        panels.traces += [
            *moving,
            *_regions(panels, 0, animation, animation["before_scores"], animation["before_margin"]),
        ]
        panels.layout |= {"annotations": notes} | _controls([frame["name"] for frame in frames])
        if (animation["frames_margin"] < 0).any() or (animation["before_margin"] < 0).any():
            marker = {"color": tint(NEUTRAL, 0.4), "size": 13, "symbol": "square"}
            panels.add(0, x=[None], y=[None], mode="markers", marker=marker, name="answered unknown")
    _points(panels, animation, 4, most=DRAWN)
    _canvas(panels, animation, np.array(added, dtype=float).reshape(-1, 3), clickable)
    return panels.figure(frames, dragmode=False)


def _controls(names: list[Any]) -> dict[str, Any]:
    def go_to(frames: list[Any], milliseconds: int) -> dict[str, Any]:
        timing = {
            "mode": "immediate",
            "frame": {"duration": milliseconds, "redraw": True},
            "transition": {"duration": 0},
        }
        return {"method": "animate", "args": [frames, timing]}

    below = {"y": 0, "yanchor": "top", "xanchor": "left"}
    button = {"type": "buttons", "x": 0.02, "pad": {"t": 24}, "showactive": False, "bgcolor": TARGET, "borderwidth": 0}
    slider = {"x": 0.14, "len": 0.84, "active": len(names) - 1, "pad": {"t": 4}, "bgcolor": TARGET, "borderwidth": 0}
    slider |= {"currentvalue": {"prefix": "adapting step ", "font": {"size": 12}}, "ticklen": 0, "font": {"size": 11}}
    return {
        "updatemenus": [
            below | button | {"font": {"color": "#222"}, "buttons": [{"label": "▶ Play"} | go_to(names, 350)]}
        ],
        "sliders": [below | slider | {"steps": [{"label": name} | go_to([name], 0) for name in names]}],
    }
