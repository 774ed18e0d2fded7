"""The playground's controls, and the experiments that they describe."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import streamlit as st

from lab.analysis.playground import Play
from lab.dashboard import address
from lab.dashboard.presets import PRESETS
from lab.data.toys import POINT_LIMIT, SHAPES, Toy
from lab.errors import ConfigError
from lab.methods import BASELINE, BUILT_IN, ORACLES, PAPER_METHOD, find_method


class Slider(NamedTuple):
    """A control for a number."""

    label: str
    default: Any
    low: Any
    high: Any
    step: Any
    help: str | None = None


LANES = {"rival": "Method on the left", "method": "Method on the right"}
METHODS = [name for name in BUILT_IN if name not in ORACLES]
CHOICES = {"shape": (list(SHAPES), "moons"), "rival": (METHODS, BASELINE), "method": (METHODS, PAPER_METHOD)}
TARGET = {
    "rotation": Slider("Rotation (°)", 30, -90, 90, 5),
    "noise": Slider("Noise", 0.05, 0.0, 0.3, 0.01),
    "shift_x": Slider("Move right", 0.0, -1.0, 1.0, 0.05),
    "shift_y": Slider("Move up", 0.0, -1.0, 1.0, 0.05),
    "imbalance": Slider("Imbalance", 1, 1, 20, 1, "How many times more common class 0 is in the target."),
    "seed": Slider("Seed", 0, 0, 20, 1, "Draws other points and other starting weights."),
    "new_clusters": Slider("New classes", 0, 0, 3, 1),
    "missing_classes": Slider("Missing classes", 0, 0, 2, 1),
}
LEARNER = {
    "weight": Slider("Loss weight ×", 1.0, 0.0, 5.0, 0.1, "A factor on each method's usual weight of its own loss."),
    "passes": Slider("Passes M", 10, 2, 50, 1, "How many dropout classifiers a step compares."),
    "dropout_f": Slider("Dropout in F", 0.1, 0.0, 0.5, 0.05),
    "dropout_c": Slider("Dropout in C", 0.4, 0.0, 0.8, 0.05),
}
SLIDERS = TARGET | LEARNER
DEFAULTS = {name: pair[1] for name, pair in CHOICES.items()} | {name: each.default for name, each in SLIDERS.items()}


def settings() -> dict[str, Any]:
    """The value of each control."""
    values = {name: address.read(name, default, some.__contains__) for name, (some, default) in CHOICES.items()}
    for name, each in SLIDERS.items():
        values[name] = address.read(name, each.default, lambda value, each=each: each.low <= value <= each.high)  # type: ignore[misc]
    return values


def toy(values: dict[str, Any]) -> Toy:
    """The data that the controls and the added points describe."""
    shift = {name: value for name, value in values.items() if name in Toy.model_fields}
    with suppress(KeyError, ConfigError):
        return Toy.checked(shift | {"points": [point.split("_") for point in address.of()["points"].split("~")]})
    return Toy.checked(shift)


def play(values: dict[str, Any], lane: str) -> Play:
    """The experiment in a lane. It has only the settings that were changed."""
    changed = {name: values[name] for name in LEARNER if values[name] != DEFAULTS[name]}
    if changed:
        from lab.training.resolve import resolve

        usual = resolve("moons", method=values[lane]).flat()
        changed = {
            name: value * usual[name] if name == "weight" else value for name, value in changed.items() if name in usual
        }
    return Play(toy(values), values[lane], values["seed"], tuple(changed.items()))


def choose(name: str, label: str, **look: Any) -> None:
    """One of ``CHOICES``."""
    address.choice(st.selectbox, label, name, *CHOICES[name], **look)


def sliders(group: dict[str, Slider], values: dict[str, Any], disabled: Sequence[str] = ()) -> None:
    """Sliders, two to a row."""
    names = list(group)
    for start in range(0, len(names), 2):
        for name, column in zip(names[start : start + 2], st.columns(2), strict=True):
            label, default, low, high, step, about = group[name]
            column.slider(
                label,
                low,
                high,
                step=step,
                help=about,
                disabled=name in disabled,
                **address.bind(name, values[name], default),
            )


def learner_sliders(values: dict[str, Any]) -> None:
    """The sliders of the methods. One that neither method has is switched off."""
    options = {name for lane in LANES for name in find_method(values[lane]).Options.model_fields}
    sliders(LEARNER, values, [name for name in ("weight", "passes") if name not in options])


def presets(values: dict[str, Any]) -> str:
    """A button for each preset, and one that goes back to the user's own set-up. Returns the preset in force, if any.

    Buttons hold no state, so the browser has nothing stale to send again.
    """
    current = next((name for name, preset in PRESETS.items() if values == DEFAULTS | preset.settings), "")
    if not current:
        st.session_state["own set-up"] = values
    set_ups = {name: DEFAULTS | preset.settings for name, preset in PRESETS.items()}
    set_ups |= {"Yours": st.session_state["own set-up"]} if "own set-up" in st.session_state else {}
    with st.container(horizontal=True, gap="xsmall", key="presets"):
        for name, set_up in set_ups.items():
            changes = {key: None if value == DEFAULTS[key] else value for key, value in set_up.items()}
            kind: Any = "primary" if set_up == values else "secondary"
            st.button(name, type=kind, key=f"preset-{name}", on_click=address.write, kwargs=changes)
    return current


def point_tools(data: Toy) -> int | None:
    """The choice of what a click adds, which is returned as a class, or -1 for the target."""
    kinds = range(-1, SHAPES[data.shape][0])
    names = {kind: "+ target" if kind < 0 else f"+ class {kind}" for kind in kinds}
    tool = st.pills("Add points by clicking a plane", kinds, format_func=names.__getitem__, key="tool")
    if data.added:
        st.button(f"Remove my points ({len(data.added)})", on_click=address.write, kwargs={"points": None})
    if idle := len(data.points) - len(data.added):
        st.caption(f"Set aside until a shape has their class: {idle} of your points.")
    return tool


def add_points(clicked: list[dict[str, Any]], kind: int) -> None:
    """Turn clicks on a plane into points."""
    points = [*toy({}).points, *((round(point["x"], 2), round(point["y"], 2), kind) for point in clicked)]
    address.write(points="~".join("_".join(map(str, point)) for point in points[-POINT_LIMIT:]) or None)
