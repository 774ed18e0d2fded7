"""One look for every figure. The colours are colour-blind safe, suit light and dark pages, and keep their meaning."""

import html
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import plotly.graph_objects as go

Trace = dict[str, Any]
Figure: TypeAlias = go.Figure

SOURCE = "#2b83c6"
TARGET = "#e69f00"
NEUTRAL = "#8c8c8c"  # what is beside the point: the unadapted model, correct samples, unknowns
ALERT = "#ee3377"  # errors and uncertainty
DOMAINS = {"source": SOURCE, "target": TARGET}
STAGES = {"before": NEUTRAL, "after": TARGET}
STAGE_TITLES = {"before": "Before adaptation", "after": "After adaptation"}
# For classes, and for the conditions of a comparison. After Paul Tol's muted scheme.
SERIES = ("#7b68dc", "#2fa58f", "#999933", "#aa4499", "#cc6677", "#88ccee", "#117733", "#ddcc77", "#882255", "#a0603a")
SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross")
_GRID = "rgba(140,140,140,0.2)"
_AXIS = {
    "gridcolor": _GRID,
    "linecolor": NEUTRAL,
    "zeroline": False,
    "ticklabelstandoff": 4,
    "automargin": True,
    "title": {"standoff": 8},
}
_TEMPLATE = {
    "layout": {
        "font": {"family": "Helvetica Neue, Arial, sans-serif", "size": 14, "color": "#222"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": SERIES,
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "hovermode": "closest",
    }
}
BLANK_AXIS = {
    "showticklabels": False,
    "ticks": "",
    "showgrid": False,
    "showline": True,
    "mirror": True,
    "linecolor": _GRID,
}


def tint(colour: str, opacity: float) -> str:
    """``colour``, see-through."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def series(index: int) -> dict[str, Any]:
    """The marker of a class or a condition. When the colours run out, the symbol changes."""
    return {"color": SERIES[index % len(SERIES)], "symbol": SYMBOLS[index // len(SERIES) % len(SYMBOLS)]}


def plain(text: object) -> str:
    """A user's text, kept from being read as Plotly's markup or as a formula."""
    return html.escape(str(text), quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def plains(texts: Iterable[object]) -> list[str]:
    """``plain`` for many."""
    return [plain(text) for text in texts]


class Panels:
    """A grid of plots, filled row by row. Plain dictionaries build many times faster than Plotly's subplots."""

    def __init__(
        self, titles: Sequence[str], columns: int | None = None, height: int = 380, gaps: tuple[float, int] = (0.09, 70)
    ) -> None:
        columns = columns or len(titles)
        rows = -(-len(titles) // columns)
        self.traces: list[Trace] = []
        self.layout: dict[str, Any] = {
            "template": _TEMPLATE,
            "height": height,
            "margin": {"l": 10, "r": 10, "t": 34 if any(titles) else 12, "b": 10, "pad": 0},
            "legend": {
                "orientation": "h",
                "x": 0.5,
                "xanchor": "center",
                "y": 0,
                "yanchor": "bottom",
                "yref": "container",
            },
            "annotations": [],
        }
        across, down = gaps[0], gaps[1] / height
        wide, tall = (1 - across * (columns - 1)) / columns, (1 - down * (rows - 1)) / rows
        for panel, title in enumerate(titles):
            left, top = panel % columns * (wide + across), 1 - panel // columns * (tall + down)
            x, y = self.names(panel)
            self.axes(
                panel,
                {"domain": [left, min(1, left + wide)], "anchor": y},
                {"domain": [max(0, top - tall), top], "anchor": x},
            )
            place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
            self.layout["annotations"].append(place | {"text": title, "showarrow": False, "font": {"size": 15}})

    @staticmethod
    def names(panel: int) -> tuple[str, str]:
        """Plotly's names for a panel's axes."""
        number = str(panel + 1) if panel else ""
        return f"x{number}", f"y{number}"

    def axes(self, panel: int, x: dict[str, Any], y: dict[str, Any]) -> None:
        """Set properties of a panel's axes."""
        for name, properties in zip(self.names(panel), (x, y), strict=True):
            titled = {key: {"text": value} if key == "title" else value for key, value in properties.items()}
            self.layout.setdefault(f"{name[0]}axis{name[1:]}", {}).update(titled)

    def placed(self, panel: int, **trace: Any) -> Trace:
        """A trace on a panel's axes. It is a scatter unless it says otherwise."""
        x, y = self.names(panel)
        return {"type": "scatter", "xaxis": x, "yaxis": y} | trace

    def add(self, panel: int, **trace: Any) -> None:
        """Draw a trace in a panel."""
        self.traces.append(self.placed(panel, **trace))

    def band(
        self, panel: int, x: Sequence[Any], low: Sequence[Any], high: Sequence[Any], colour: str, **trace: Any
    ) -> None:
        """Shade between two curves."""
        x, low, high = list(x), list(low), list(high)
        style = {"fill": "toself", "fillcolor": tint(colour, 0.18), "mode": "none", "hoverinfo": "skip"}
        self.add(panel, x=x + x[::-1], y=high + low[::-1], **style | {"showlegend": "name" in trace} | trace)

    def note(self, text: str) -> None:
        """Say, in the middle of the figure, why it is empty."""
        self.layout["annotations"].append({"text": text, "xref": "paper", "yref": "paper", "showarrow": False})

    def figure(self, frames: Sequence[dict[str, Any]] = (), **layout: Any) -> Figure:
        """The finished figure."""
        return go.Figure(self.traces, self.layout | layout, frames or None)
