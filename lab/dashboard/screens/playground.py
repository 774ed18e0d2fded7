"""The first screen: adaptation in the plane, retrained at every change. The URL holds all settings."""

import sys
from contextlib import suppress
from typing import Any

import streamlit as st

from lab import figures
from lab.analysis.boundaries import scene, score_table
from lab.analysis.playground import Play
from lab.config import TUNABLE
from lab.dashboard.presets import PRESETS
from lab.dashboard.widgets import chart
from lab.data.toys import POINT_LIMIT, SHAPES, Toy
from lab.errors import ConfigError
from lab.methods import BUILT_IN, ORACLES

CHOICES = {"shape": list(SHAPES), "method": [name for name in BUILT_IN if name not in ORACLES]}
# For each slider: its label, default, lowest value, highest value and step.
SLIDERS: dict[str, tuple[str, Any, Any, Any, Any]] = {
    "rotation": ("Rotation (°)", 30, -90, 90, 5),
    "noise": ("Noise", 0.05, 0.0, 0.3, 0.01),
    "shift_x": ("Move right", 0.0, -1.0, 1.0, 0.05),
    "shift_y": ("Move up", 0.0, -1.0, 1.0, 0.05),
    "imbalance": ("Class imbalance", 1, 1, 20, 1),
    "seed": ("Seed", 0, 0, 20, 1),
    "new_clusters": ("New classes", 0, 0, 3, 1),
    "missing_classes": ("Missing classes", 0, 0, 2, 1),
    "passes": ("Passes M", 10, 2, 50, 1),
    "weight": ("Loss weight", 1.0, 0.0, 5.0, 0.1),
    "dropout_c": ("Dropout in C", 0.4, 0.0, 0.8, 0.05),
    "dropout_f": ("Dropout in F", 0.1, 0.0, 0.5, 0.05),
}
DEFAULTS: dict[str, Any] = {"shape": "moons", "method": "muda", "points": ()} | {k: v[1] for k, v in SLIDERS.items()}
LEARNER = ("passes", "weight", "dropout_c", "dropout_f")
state = st.session_state


def from_url(key: str) -> Any:
    """A setting from the URL, or its default if it is absent or out of range."""
    with suppress(KeyError, ValueError, ConfigError):
        text = st.query_params[key]
        if key == "points":
            return Toy.checked({"points": [point.split("_") for point in text.split("~")]}).points
        if key in CHOICES:
            return text if text in CHOICES[key] else DEFAULTS[key]
        _, default, low, high, _ = SLIDERS[key]
        if low <= (value := type(default)(text)) <= high:
            return value
    return DEFAULTS[key]


def apply_preset() -> None:
    """Set every control from the chosen preset."""
    if state.preset:
        state.update(DEFAULTS | PRESETS[state.preset].settings)


def add_points(key: str) -> None:
    """Turn a click on the plot into a point."""
    label = -1 if state.tool == "target" else int(state.tool.split()[-1])
    clicked = [(round(point["x"], 2), round(point["y"], 2), label) for point in state[key].selection.points]
    state.points = (*state.points, *clicked)[-POINT_LIMIT:]


def sliders(*keys: str, disabled: tuple[str, ...] = ()) -> None:
    """Sliders, two to a row."""
    for start in range(0, len(keys), 2):
        for key, column in zip(keys[start : start + 2], st.columns(2), strict=True):
            label, _, low, high, step = SLIDERS[key]
            column.slider(label, low, high, step=step, key=key, disabled=key in disabled)


if "shape" not in state:  # a new visit, or a return from another page
    state.update({key: from_url(key) for key in DEFAULTS})
values = {key: state[key] for key in DEFAULTS}
state.preset = next((name for name, preset in PRESETS.items() if values == DEFAULTS | preset.settings), None)

controls, stage = st.columns([3, 7], gap="large")
with controls:
    st.title("Playground", anchor=False)
    st.caption(
        "A classifier learns from the labelled **source**. Can it be made to fit the shifted, unlabelled **target**?"
    )
    for key, column in zip(CHOICES, st.columns(2), strict=True):
        column.selectbox(key.capitalize(), CHOICES[key], key=key)
    shift, learner = st.tabs(["The target", "The method"])
    with shift:
        sliders("rotation", "noise", "shift_x", "shift_y", "imbalance", "seed", "new_clusters", "missing_classes")
    tools = ["target", *(f"class {k}" for k in range(SHAPES[state.shape][0]))]
    st.pills("Add points: choose a kind, then click in an upper panel", tools, key="tool")
    if state.points:
        st.button(f"Remove my points ({len(state.points)})", on_click=state.update, args=({"points": ()},))

url = {key: str(value) for key, value in values.items() if value != DEFAULTS[key]}
if state.points:
    url["points"] = "~".join("_".join(map(str, point)) for point in state.points)
if url != st.query_params.to_dict():
    st.query_params.from_dict(url)

toy = Toy.checked({key: value for key, value in values.items() if key in Toy.model_fields})
settings = tuple((key, values[key]) for key in LEARNER if values[key] != DEFAULTS[key])
play = Play(toy, state.method, state.seed, settings)
with stage:
    st.pills("Presets", list(PRESETS), key="preset", on_change=apply_preset, label_visibility="collapsed")
    st.caption(
        PRESETS[state.preset].why
        if state.preset
        else "Press Play, and watch the boundary leave the places where the dropout classifiers differ. "
        "The target's labels serve only to score the result."
    )
    slot = st.container()
    if "lab.training.fit" not in sys.modules and not play.path.exists():  # show the data while torch loads
        with (slot := st.empty()).container():  # type: ignore[assignment]
            chart(figures.playground(scene(play.problem()), state.points), "data", None)
            st.caption("Training…")
    animation, key = play.animation(), f"plot-{state.tool}-{len(state.points)}" if state.tool else "plot"
    clicks = {"on_select": lambda: add_points(key), "selection_mode": "points"} if state.tool else {}
    with slot.container():
        chart(
            figures.playground(animation, state.points, bool(state.tool)),
            "playground",
            lambda: score_table(animation),
            key=key,
            **clicks,
        )
with learner:  # last, since knowing the method's options takes torch
    sliders(*LEARNER, disabled=tuple(key for key in LEARNER if key not in (*TUNABLE, *animation["options"])))
    st.caption("F is the feature extractor, which adaptation moves. C is the classifier on top of it.")
