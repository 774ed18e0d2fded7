"""Figures in the plane: decision boundaries (Figure 3), the idea of MUDA (Figure 1), and the parts of both."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lab.figures.theme import ALERT, BLANK_AXIS, NEUTRAL, SYMBOLS, TARGET, Figure, Panels, Trace, plain, series, tint

if TYPE_CHECKING:
    from lab.runs.run import Run
    from lab.store.files import Arrays

# The uncertainty that gets the fullest colour. It is fixed, so that little uncertainty looks like little.
FULL_UNCERTAINTY = 0.4
QUIET = {"hoverinfo": "skip", "showlegend": False}
STEADY = {"selected": {"marker": {"opacity": 0.85}}, "unselected": {"marker": {"opacity": 0.85}}}
UNKNOWN_SHADE = tint(NEUTRAL, 0.3)
_GAP = np.full((1, 2), np.nan)


def coordinates(points: np.ndarray) -> Trace:
    """(N, 2) points as a trace's ``x`` and ``y``. No points become a gap, since a frame cannot empty a trace."""
    points = points if len(points) else _GAP
    return dict(zip("xy", np.ascontiguousarray(points.T, np.float32), strict=True))


def _paths(parts: list[np.ndarray]) -> Trace:
    return coordinates(np.concatenate([piece for part in parts for piece in (part, _GAP)] or [_GAP]))


def _leads(scores: np.ndarray) -> np.ndarray:
    """For (K, H, W) scores: by how much each class is ahead of its best rival."""
    return np.array([own - np.delete(scores, k, axis=0).max(axis=0) for k, own in enumerate(scores)], np.float64)


def _outlines(scene: "Arrays", fields: np.ndarray) -> list[np.ndarray]:
    """The paths along which each of ``fields`` is zero."""
    from contourpy import contour_generator

    return [np.asarray(line) for z in fields for line in contour_generator(scene["xs"], scene["ys"], z).lines(0)]


def _area(scene: "Arrays", field: np.ndarray) -> Trace:
    """Where ``field`` is positive. Each hole is tied to its outline by a path that is walked both ways."""
    from contourpy import contour_generator

    shapes = []
    filled: Any = contour_generator(scene["xs"], scene["ys"], field, fill_type="OuterOffset").filled(0, np.inf)
    for points, offsets in zip(*filled, strict=True):
        shapes.append(np.concatenate([part for ring in np.split(points, offsets[1:-1]) for part in (ring, points[:1])]))
    return _paths(shapes)


def regions(scene: "Arrays", scores: np.ndarray, margin: np.ndarray) -> list[Trace]:
    """A shade for each answer, and last the boundary. ``margin`` is negative where the answer is unknown."""
    leads, margin = _leads(scores), margin.astype(np.float64)
    fields = [*np.minimum(leads, margin), -margin]
    colours = [*(tint(series(k)["color"], 0.2) for k in range(len(leads))), UNKNOWN_SHADE]
    areas = [
        _area(scene, field) | {"mode": "none", "fill": "toself", "fillcolor": colour} | QUIET
        for field, colour in zip(fields, colours, strict=True)
    ]
    line = {"mode": "lines", "line": {"color": NEUTRAL, "width": 2}}
    return [*areas, _paths(_outlines(scene, np.array(fields[:-1]))) | line | QUIET]


def hypotheses(scene: "Arrays", scores: np.ndarray, colour: str = ALERT) -> Trace:
    """The boundary of each dropout classifier, from their (M, K, H, W) scores."""
    paths = [path for each in scores for path in _outlines(scene, _leads(each)[1:])]
    line = {"color": tint(colour, 0.55), "width": 0.8}
    return _paths(paths) | {"mode": "lines", "line": line, "hoverinfo": "skip", "name": "dropout classifiers"}


def heat(scene: "Arrays", uncertainty: np.ndarray, opacity: float = 0.5) -> Trace:
    """Uncertainty over the grid, in pink."""
    xs, ys = scene["xs"], scene["ys"]
    grid = {"x0": float(xs[0]), "dx": float(xs[1] - xs[0]), "y0": float(ys[0]), "dy": float(ys[1] - ys[0])}
    scale = {"colorscale": [[0, tint(ALERT, 0)], [1, tint(ALERT, opacity)]], "zmin": 0, "zmax": FULL_UNCERTAINTY}
    look = {"zsmooth": "best", "showscale": False, "hovertemplate": "uncertainty %{z:.2f}<extra></extra>"}
    return {"type": "heatmap", "z": uncertainty.astype(np.float32)} | grid | scale | look


def thinned(samples: np.ndarray, most: int) -> slice:
    """Evenly spaced samples, at ``most`` that many."""
    return slice(None, None, -(-len(samples) // most))


def points(scene: "Arrays", source: np.ndarray, target: np.ndarray, most: int, listed: bool) -> list[Trace]:
    """Up to ``most`` of each domain's samples at the given places: the source's by class, and the target's in one."""
    some, others = thinned(source, most), thinned(target, most)
    groups = [
        (f"source, class {plain(name)}", source[some][scene["source_labels"][some] == k], series(k))
        for k, name in enumerate(scene["classes"])
    ]
    groups.append(("target, unlabelled", target[others], {"color": TARGET, "symbol": SYMBOLS[1]}))
    return [
        coordinates(places)
        | {"mode": "markers", "marker": marker | {"size": 5, "opacity": 0.85}, "hoverinfo": "skip"}
        | {"name": name, "legendgroup": name, "showlegend": listed}
        | STEADY
        for name, places, marker in groups
    ]


def frame(panels: Panels, panel: int, scene: "Arrays") -> None:
    """Give a panel the scene's extent, at the same scale on both axes."""
    x, y = (
        {"range": scene[axis][[0, -1]].tolist(), "constrain": "domain", "fixedrange": True} for axis in ("xs", "ys")
    )
    panels.axes(panel, BLANK_AXIS | x, BLANK_AXIS | y | {"scaleanchor": panels.names(panel)[0]})


def _triptych(titles: list[str], scene: "Arrays", layers: list[list[Trace]]) -> Figure:
    panels = Panels(titles, height=270, gaps=(0.02, 0))
    for panel, traces in enumerate(layers):
        for trace in (*traces, *points(scene, scene["source"], scene["target"], 500, listed=panel == 0)):
            panels.add(panel, **trace)
        frame(panels, panel, scene)
    return panels.figure()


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

    found = boundaries(run)
    scores = [
        "" if np.isnan(score) else f": {score:.1%}" for score in (found["before_score"], found["frames_score"][0])
    ]
    titles = [f"(a) Before{scores[0]}", f"(b) After{scores[1]}", "(c) Dropout classifiers, before"]
    before = regions(found, found["before_scores"], found["before_margin"])
    after = regions(found, found["frames_scores"][0], found["frames_margin"][0])
    return _triptych(titles, found, [before, after, [hypotheses(found, found["before_hypotheses"])]])


def idea(run: "Run") -> Figure:
    """Figure 1, from a real run: dropout classifiers differ on the target until adaptation moves the features."""
    from lab.analysis.boundaries import boundaries

    found = boundaries(run)
    before = [heat(found, found["before_uncertainty"], 0.4), hypotheses(found, found["before_hypotheses"])]
    after = [heat(found, found["frames_uncertainty"][0], 0.4), hypotheses(found, found["frames_hypotheses"][0]) | QUIET]
    titles = ["(a) Two domains", "(b) Uncertain on the target", "(c) After adaptation"]
    return _triptych(titles, found, [[], before, after])
