"""The playground's figure: methods side by side in the plane and in their features, with growing curves."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from lab.figures import planes
from lab.figures.planes import QUIET, STEADY, coordinates
from lab.figures.theme import ALERT, BLANK_AXIS, NEUTRAL, TARGET, Figure, Panels, Trace, plain, series, tint

if TYPE_CHECKING:
    from lab.store.files import Arrays

DRAWN, DRAWN_FEATURES = 170, 100  # points of each domain
FEW = 20  # so few wrong points are all marked, drawn or not
FEATURE_REACH = (1.0, 0.5)
CANVAS = (31, 23)  # places to click, across and up
LANES = (NEUTRAL, TARGET)
CURVES = 0.3  # the share of the width that the curves take
_WRONG = {"symbol": "x-thin", "size": 6, "line": {"color": ALERT, "width": 1.6}}
_MOVING = ("type", "x", "y", "z", "text")


def playground(*lanes: "Arrays", uncertainty: bool = False, clickable: bool = False) -> Figure:
    """One or two methods adapting, with a Play button and a slider that need no server.

    Parameters
    ----------
    *lanes : dict of arrays
        ``Play.animation()`` for each method, on the same data. With ``Play.scene()`` it shows the points alone.
    uncertainty : bool
        Shade the plane by uncertainty, and not by the predicted class.
    clickable : bool
        Lay an unseen lattice over the planes, whose points give a click its coordinates.

    Examples
    --------
    >>> lab.figures.playground(*(Play(Toy(), method).animation() for method in ("source-only", "muda")))
    """
    count, scene, trained = len(lanes), lanes[0], "steps" in lanes[0]
    panels = _panels(scene, count, trained)
    still = [
        [*planes.points(scene, scene["source"], scene["target"], DRAWN, lane == 0), _added(scene)]
        for lane in range(count)
    ]
    if not trained:
        panels.traces = [panels.placed(lane, **trace) for lane in range(count) for trace in still[lane]]
        return panels.figure(dragmode=False)
    frames = []
    for number in range(len(scene["steps"])):
        layers = [pair for lane in range(count) for pair in _lane(lanes, lane, number, uncertainty, still[lane])]
        # A frame lists the traces that stand still too, or Plotly would draw the others over them.
        data = [{} if any(trace is each for each in chain(*still)) else _changes(trace) for _, trace in layers]
        frames.append({"name": str(number), "data": data})
    panels.traces = [panels.placed(panel, **trace) for panel, trace in layers]
    _curve_axes(panels, lanes)
    _keys(panels, lanes, uncertainty)
    for lane in range(count * clickable):
        panels.add(lane, **_lattice(scene))
    steps = np.max([lane["steps"] for lane in lanes], axis=0)
    return panels.figure(frames, dragmode=False, **_controls(steps, redraw=uncertainty))


def _changes(trace: Trace) -> Trace:
    """What a frame holds of a trace. Its points are packed here, which Plotly would take several times as long over."""

    def packed(values: Any) -> Any:
        flat = isinstance(values, np.ndarray) and values.ndim == 1
        return {"dtype": "f4", "bdata": b64encode(values.astype("<f4").tobytes()).decode()} if flat else values

    return {key: packed(trace[key]) for key in _MOVING if key in trace}


def _panels(scene: "Arrays", count: int, trained: bool) -> Panels:
    """The planes and the score above, and the features and the losses below. Before training, only the planes."""
    above = [*["" if trained else "Training…"] * count, f"Target {scene['measure']}"]
    titles = [*above, *["Features: what the classifier sees"] * count, "Loss"]
    panels, wide = Panels(titles if trained else titles[:count], count + 1, 600), (1 - CURVES) / count
    panels.layout["margin"] = {"l": 2, "r": 4, "t": 78, "b": 70, "pad": 0, "autoexpand": False}
    panels.layout["legend"] |= {"font": {"size": 13}, "itemsizing": "constant", "tracegroupgap": 0}
    for panel in range(len(titles) if trained else count):
        row, column = divmod(panel, count + 1)
        across = [1 - CURVES + 0.06, 1] if column == count else [column * wide, (column + 1) * wide - 0.015]
        up = [[0.45 + 0.07 * (column == count), 1], [0, 0.37]][row]
        panels.axes(panel, {"domain": across}, {"domain": up})
        panels.layout["annotations"][panel]["font"] = {"size": 14}
        if panel < count:
            planes.frame(panels, panel, scene)
        elif column < count:
            x, y = (BLANK_AXIS | {"range": [-reach, reach], "fixedrange": True} for reach in FEATURE_REACH)
            panels.axes(panel, x, y | {"scaleanchor": panels.names(panel)[0]})
    return panels


def _lane(
    lanes: "Sequence[Arrays]", lane: int, number: int, uncertainty: bool, points: list[Trace]
) -> list[tuple[int, Trace]]:
    """A lane at one frame, as traces with their panels. ``points`` are those of its plane."""
    arrays, count, colour = lanes[lane], len(lanes), LANES[lane - len(lanes)]
    now = {name.removeprefix("frames_"): value[number] for name, value in arrays.items() if name.startswith("frames_")}
    *shades, boundary = planes.regions(arrays, now["scores"], now["margin"])
    shades = [planes.heat(arrays, now["uncertainty"])] if uncertainty else shades
    lines = planes.hypotheses(arrays, now["hypotheses"], NEUTRAL) | QUIET
    wrong, spread = now["predictions"] != arrays["target_labels"], (np.abs(now["features"]) / FEATURE_REACH).max()
    source, target = np.split(0.93 * now["features"] / (spread or 1), [len(arrays["source"])])

    before, score = arrays["frames_score"][0], now["score"]
    result = f"{before:.1%} before → <b>{score:.1%}</b>" if number else f"<b>{before:.1%}</b> before adapting"
    heading = {"x": [0], "y": [float(arrays["ys"][-1])], "mode": "text", "textposition": "top center"} | QUIET
    heading |= {"text": [f"<span style='color:{colour}'>●</span> {result}"], "cliponaxis": False}
    heading |= {"textfont": {"size": 16}, "marker": {"size": 8}}

    def curve(values: np.ndarray, name: str, dash: str = "solid", unit: str = ".3f") -> Trace:
        hover = f"{plain(arrays['method'])}, {name}: %{{y:{unit}}} at step %{{x}}<extra></extra>"
        look = {"mode": "lines", "line": {"color": colour, "dash": dash, "width": 2.2}, "showlegend": False}
        return {
            "x": arrays["steps"][: number + 1].tolist(),
            "y": values[: number + 1].tolist(),
            "hovertemplate": hover,
        } | look

    supervised, own, names = _losses(arrays)
    layers = {
        lane: [*shades, lines, boundary, heading, *points, _marks(arrays["target"], wrong, DRAWN)],
        count: [curve(arrays["frames_score"], str(arrays["measure"]), unit=".1%")],
        count + 1 + lane: [
            *planes.points(arrays, source, target, DRAWN_FEATURES, listed=False),
            _marks(target, wrong, DRAWN_FEATURES),
        ],
        2 * count + 1: [curve(supervised, "loss on the source", "dot"), curve(own, names)],
    }
    return [(panel, trace) for panel, traces in layers.items() for trace in traces]


def _marks(target: np.ndarray, wrong: np.ndarray, most: int) -> Trace:
    """Crosses on the wrong ones among the points that are drawn."""
    drawn = slice(None) if wrong.sum() <= FEW else planes.thinned(target, most)
    return coordinates(target[drawn][wrong[drawn]]) | {"mode": "markers", "marker": _WRONG} | QUIET | STEADY


def _losses(arrays: "Arrays") -> tuple[np.ndarray, np.ndarray, str]:
    """By frame, the supervised loss and the sum of the method's own, with the names of those."""
    own, losses = arrays["loss_names"] != "classification", arrays["frames_losses"]
    supervised, rest = (
        np.where(np.isnan(part).all(1), np.nan, np.nansum(part, 1)) for part in (losses[:, ~own], losses[:, own])
    )
    return supervised, rest, plain(" + ".join(arrays["loss_names"][own]).replace("_", " ") + " loss")


def _curve_axes(panels: Panels, lanes: "Sequence[Arrays]") -> None:
    """Ranges that hold the whole curves, so that the axes stand still while they grow."""
    scores = np.concatenate([lane["frames_score"] for lane in lanes])
    losses = np.nan_to_num(np.concatenate([[0], *(part for lane in lanes for part in _losses(lane)[:2])]))
    axis = {"fixedrange": True, "automargin": False, "nticks": 5, "tickfont": {"size": 12}}
    x = axis | {"range": [0, 1.03 * max(1, *(int(lane["steps"][-1]) for lane in lanes))]}
    low = min(0.8, float(scores.min()))
    panels.axes(len(lanes), x, axis | {"range": [low - 0.03, 1 + 0.04 * (1 - low)], "tickformat": ".0%"})
    panels.axes(2 * len(lanes) + 1, x, axis | {"range": [1.05 * float(losses.min()), 1.05 * float(losses.max()) or 1]})


def _keys(panels: Panels, lanes: "Sequence[Arrays]", uncertainty: bool) -> None:
    """Entries of the legend for what moves."""

    def swatch(colour: str) -> Trace:
        return {"mode": "markers", "marker": {"color": colour, "size": 12, "symbol": "square"}}

    def line(width: float, dash: str = "solid", colour: str = NEUTRAL) -> Trace:
        return {"mode": "lines", "line": {"color": colour, "width": width, "dash": dash}}

    keys = {"wrong answer": {"mode": "markers", "marker": _WRONG}}
    keys |= {"boundary (thin: dropout)": line(2), "source loss": line(2, "dot")}
    keys |= {
        f"{plain(each['method'])}: {_losses(each)[2]}": line(2, colour=LANES[lane - len(lanes)])
        for lane, each in enumerate(lanes)
        if np.isfinite(_losses(each)[1]).any()
    }
    if uncertainty:
        keys["uncertain"] = swatch(tint(ALERT, 0.5))
    elif any((lane["frames_margin"] < 0).any() for lane in lanes):
        keys["answered “unknown”"] = swatch(planes.UNKNOWN_SHADE)
    panels.layout["legend"] |= {"itemsizing": "trace", "itemclick": False, "itemdoubleclick": False}
    for name, key in keys.items():
        panels.add(0, x=[None], y=[None], name=name, hoverinfo="skip", **key)


def _added(scene: "Arrays") -> Trace:
    colours = [TARGET if label < 0 else series(int(label))["color"] for label in scene["added"][:, 2]]
    marker = {"color": colours, "size": 12, "line": {"color": NEUTRAL, "width": 1.5}}
    return coordinates(scene["added"][:, :2]) | {"mode": "markers", "marker": marker} | QUIET | STEADY


def _lattice(scene: "Arrays") -> Trace:
    sides = (np.linspace(scene[axis][1], scene[axis][-2], n) for axis, n in zip(("xs", "ys"), CANVAS, strict=True))
    look = {"mode": "markers", "marker": {"color": tint(NEUTRAL, 0), "size": 12}, "showlegend": False}
    hover = {"hovertemplate": "click to add a point<extra></extra>"}
    return coordinates(np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)) | look | hover


def _controls(steps: np.ndarray, redraw: bool) -> dict[str, Any]:
    """The Play button and the slider. Only a heat map needs a full ``redraw`` at each frame."""

    def go_to(frames: Sequence[int], milliseconds: int) -> dict[str, Any]:
        timing = {"frame": {"duration": milliseconds, "redraw": redraw}, "transition": {"duration": 0}}
        return {"method": "animate", "args": [list(map(str, frames)), timing | {"mode": "immediate"}]}

    above = {"y": 1, "yanchor": "bottom", "xanchor": "left", "bgcolor": TARGET, "borderwidth": 0}
    play = {"label": "▶ Play"} | go_to(range(len(steps)), 400)
    button = {"type": "buttons", "x": 0.002, "pad": {"b": 40}, "showactive": False, "font": {"color": "#222"}}
    labels = ["before", *(f"step {step}" if step == steps[-1] else str(step) for step in steps[1:])]
    slider = {"x": 0.12, "len": 0.85, "active": len(steps) - 1, "pad": {"b": 30}, "font": {"size": 12}}
    slider |= {"currentvalue": {"visible": False}, "ticklen": 0, "minorticklen": 0, "transition": {"duration": 0}}
    return {
        "updatemenus": [above | button | {"buttons": [play]}],
        "sliders": [above | slider | {"steps": [{"label": text} | go_to([n], 0) for n, text in enumerate(labels)]}],
    }
