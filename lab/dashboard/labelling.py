"""Labelling target samples in the browser, one at a time and by keyboard: to teach the model, or to check it."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from lab.analysis import spot
from lab.analysis.asking import asked_samples, spot_samples
from lab.analysis.outputs import outputs
from lab.dashboard import address
from lab.dashboard.run_widgets import ready, run_id
from lab.dashboard.widgets import explained, literal
from lab.jobs import queue
from lab.jobs.deliver import write_report
from lab.runs.run import Run
from lab.store.files import Arrays

KEYS = "1234567890abdefghijklmnopqstuvwxyz"  # Streamlit keeps C and R for itself
ASKED = 20


@dataclass(frozen=True)
class Sheet:
    """Samples to label. Each label is written to the run's folder alone and at once, so no tab undoes another's."""

    name: str
    samples: Arrays
    classes: list[str]
    read: Callable[[], dict[int, str]]
    write: Callable[[dict[int, str | None]], None]

    @property
    def keys(self) -> list[int]:
        """What the run calls each sample."""
        return list(map(int, self.samples["keys"]))

    def unlabelled(self, start: int) -> int:
        """The first place from ``start`` on that has no label, or the place past the last."""
        given = self.read()
        return next((n for n, key in enumerate(self.keys) if n >= start and key not in given), len(self.keys))

    def go(self, place: int) -> None:
        """Show the sample at ``place``."""
        st.session_state[self.name] = place

    def give(self, place: int, label: str | None) -> None:
        """Save a label and move on, or take one back."""
        self.write({self.keys[place]: label})
        self.go(place if label is None else self.unlabelled(place + 1))


def _sample(samples: Arrays, place: int) -> None:
    if "images" in samples:
        st.image(samples["images"][place])
        st.text(samples["names"][place])
    else:
        st.text(f"Row {samples['names'][place]}")
        cells = pd.DataFrame({"Column": samples["columns"], "Value": samples["cells"][place]})
        st.dataframe(cells, hide_index=True, row_height=28, height="content" if len(cells) <= 12 else 374)


def _classes(sheet: Sheet, place: int, chosen: str | None) -> None:
    key = f"{sheet.name}-{place}"  # so that a gesture can only ever label the sample that was on the screen
    if len(sheet.classes) > len(KEYS):
        st.session_state[key] = chosen
        st.selectbox(
            "Type its class, and press Enter",
            sheet.classes,
            None,
            key=key,
            on_change=lambda: sheet.give(place, st.session_state[key]),
        )
        return
    own = all(len(name) == 1 and name in KEYS for name in sheet.classes)  # the digit 7 is labelled with the key 7
    with st.container(horizontal=True):
        for name, shortcut in zip(sheet.classes, sheet.classes if own else KEYS, strict=False):
            kind = "primary" if name == chosen else "secondary"
            st.button(literal(name), f"{key}-{shortcut}", None, sheet.give, (place, name), type=kind, shortcut=shortcut)  # type: ignore[arg-type]


def _label(sheet: Sheet) -> DeltaGenerator:
    """Draw the present sample and its buttons. Returns the place under the buttons."""
    given, total = sheet.read(), len(sheet.keys)
    place, done = st.session_state.setdefault(sheet.name, sheet.unlabelled(0)), len(given.keys() & set(sheet.keys))
    st.markdown(f"**Sample {place + 1} of {total}.** " * (place < total) + f"{done} labelled and saved.")
    left, right = st.columns(2, gap="medium") if place < total else (st.container(),) * 2
    chosen = given.get(sheet.keys[place]) if place < total else None
    if place < total:
        with left:
            _sample(sheet.samples, place)
        with right:
            _classes(sheet, place, chosen)
    moves = {
        "Back": ("Left", place > 0, lambda: sheet.go(place - 1)),
        "Next": ("Right", place < total, lambda: sheet.go(place + 1)),
        "Take back": ("Backspace", chosen is not None, lambda: sheet.give(place, None)),
    }
    with right.container(horizontal=True):
        for text, (shortcut, possible, move) in moves.items():
            if possible:
                st.button(text, f"{sheet.name}-{place}-{text}", on_click=move, type="tertiary", shortcut=shortcut)
    return right


@st.fragment
@explained()
def _teach(run: Run) -> None:
    samples = asked_samples(run, ASKED)
    below = _label(Sheet(f"asked-{run_id(run)}", samples, run.classes, lambda: run.answers, run.answer))
    own = 0 if run.config.taught else int(outputs(run)["partial_labels"])
    use_own = own > 0 and below.checkbox(f"Also use the {own:,} labels that your target has", True)
    count = len(run.answers) + own * use_own
    if below.button(f"Train with {count:,} label{'s' * (count != 1)}", type="primary", disabled=not count):
        with st.spinner("Reading the data…"):
            better = run.with_taught((run.labels_at_hand() if use_own else {}) | run.answers)
        queue.enqueue(better)
        address.write(run=run_id(better), at=None)
        st.rerun()


@st.fragment
@explained()
def _spot_check(run: Run) -> None:
    def write(labels: dict[int, str | None]) -> None:
        run.label(labels)
        if spot.outcome(run).done and (run.path / "report.html").exists():
            write_report(run)

    classes = [*run.classes, *["unknown"] * run.config.universal]
    _label(sheet := Sheet(f"spot-{run_id(run)}", spot_samples(run), classes, lambda: run.spot_labels, write))
    if st.session_state[sheet.name] == len(sheet.keys):  # only now, since a running score would give answers away
        st.info(spot.outcome(run).words or "No sample has a label yet.")


def label_view(run: Run) -> None:
    """The two uses of a person's labels."""
    uses = {"teach": "Teach the model", "check": "Spot check"}
    offered = list(uses)[run.config.universal or run.summary["oracle"] :]
    style = {"format_func": uses.get, "required": True, "label_visibility": "collapsed"}
    # Not radio buttons: while one of those has the focus, it swallows the keys.
    if address.choice(st.segmented_control, "Use", "use", offered, offered[0], **style) == "teach":
        st.caption(
            "These are the samples whose labels would help most. Press a class's key, or → if you are not sure. A new "
            "run then learns from your labels, and leaves these samples out of its scores. This run stays as it is."
        )
        if ready(run, outputs) and ready(run, asked_samples, ASKED):
            _teach(run)
    else:
        st.caption(
            "These samples are drawn at random, so your labels measure the accuracy. They never reach training, and "
            "the model's answers are hidden so as not to sway you."
        )
        if ready(run, spot_samples):
            _spot_check(run)
