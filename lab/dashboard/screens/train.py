"""Start runs, and follow the queue."""

from functools import partial

import streamlit as st

from lab.dashboard import address
from lab.dashboard.data_notice import data_notice
from lab.dashboard.forms import IMAGES, settings_form
from lab.dashboard.run_widgets import curve_panel, recipe_and_seed, state_panel
from lab.dashboard.widgets import about_method, explained, section
from lab.data.benchmarks.tasks import TASKS
from lab.data.loading import kinds_of
from lab.jobs import queue
from lab.methods import BUILT_IN, PAPER_METHOD
from lab.runs.run import list_runs
from lab.training.device import devices
from lab.training.resolve import as_command, as_python, resolve

RECENT = 4


def form() -> None:
    """Ask what to run, and queue it."""
    columns, found = st.columns([7, 4, 3, 2.4, 4, 3], vertical_alignment="bottom"), devices()
    task = address.choice(columns[0].selectbox, "Task", "task", list(TASKS), next(iter(TASKS)))
    method = address.choice(columns[1].selectbox, "Method", "method", BUILT_IN, PAPER_METHOD)
    recipe, seed = recipe_and_seed(*columns[2:4])
    names = {"auto": f"auto: {next(iter(found.values()))}"} | {name: f"{name}: {text}" for name, text in found.items()}
    device = address.choice(columns[4].selectbox, "Device", "device", list(names), "auto", format_func=names.get)
    st.caption(f"**{method}**: {about_method(method)} {'No GPU was found.' if len(found) == 1 else ''}")
    with st.container():
        can_start = data_notice(task)

    images = kinds_of([TASKS[task].target]) <= IMAGES
    config = settings_form(partial(resolve, task, method=method, recipe=recipe, seed=seed, device=device), images)
    off = not (config and can_start)
    if (
        columns[5].button("Start", type="primary", icon=":material/play_arrow:", disabled=off, width="stretch")
        and config
    ):
        queue.submit(config)
    if config:
        with st.expander("The same run from the command line, or from Python"):
            st.code(as_command(config.request()), "bash", wrap_lines=True)
            st.code(as_python(config.request()), "python", wrap_lines=True)


@st.fragment(run_every=1)
def follow() -> None:
    """The runs that are going or waiting, and the latest others."""
    runs = sorted(((run.status, run) for run in list_runs()), key=lambda pair: pair[0].updated)
    running, queued = ([run for status, run in runs if status.state == state] for state in ("running", "queued"))
    shown = [*running, *queued, *[run for status, run in reversed(runs) if not status.active][:RECENT]]
    if not shown:
        st.info("Nothing has been run yet. Press Start: two moons takes a few seconds.")
    for run in shown:
        with st.container(border=True), explained():
            state_panel(run)
            if run is shown[0] and run.rows(1):
                curve_panel(run)


st.title("Train", anchor=False)
with st.container(gap="xsmall"), explained():
    form()
section(
    "Queue", "Runs train one at a time in a process of their own, so you can close this page or restart the server."
)
follow()
