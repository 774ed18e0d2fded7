"""Start runs, and follow the queue."""

from typing import Any

import streamlit as st

from lab.config import TUNABLE, Config
from lab.dashboard.forms import fields_form
from lab.dashboard.run_widgets import curve_panel, state_panel
from lab.dashboard.widgets import explained, literal, section
from lab.data.benchmarks.catalogue import remedy
from lab.data.benchmarks.tasks import TASKS
from lab.errors import LabError
from lab.jobs import queue
from lab.methods import BUILT_IN, find_method
from lab.runs.run import list_runs
from lab.store.files import key_of
from lab.training.device import devices
from lab.training.resolve import as_command, as_python, resolve

RECENT = 4
FIRST = (("labels", "backbone"), ("frozen", "network"))  # each group changes the defaults of those after it
TABLES_ONLY = ("label_column", "id_column", "roles")


def choose() -> Config:
    """Draw the form, and return the config that it describes."""
    columns = st.columns([3, 2, 2, 3, 1])
    task = columns[0].selectbox("Task", list(TASKS), key="task")
    method = columns[1].selectbox("Method", BUILT_IN, key="train-method")
    recipe = columns[2].selectbox("Recipe", ["quick", "paper"], help="quick suits a laptop; paper is sized for a GPU.")
    found = devices()
    names = {"auto": f"auto: {next(iter(found.values()))}"} | {name: f"{name}: {text}" for name, text in found.items()}
    device = columns[3].selectbox("Device", list(names), format_func=names.__getitem__)
    seed = columns[4].number_input("Seed", 0, 2**32 - 1)

    kind = find_method(method)
    st.caption(f"**{method}**: {kind.__doc__} {'No GPU was found.' if len(found) == 1 else ''}")
    for domain, state in TASKS[task].absent.items():
        if state == "download":
            st.info(literal(f"{domain} is not here yet, and will be downloaded when the run starts."))
        else:
            st.warning(literal(f"{domain} is missing. {remedy(domain)}"))
    if not TASKS[task].absent:
        st.caption(":blue-badge[data present] Nothing needs to be downloaded for this task's data.")

    request: dict[str, Any] = {"task": task, "method": method, "recipe": recipe, "seed": seed, "device": device}
    fields = Config.model_fields | kind.Options.model_fields
    rest = [name for name in TUNABLE if name not in (*FIRST[0], *FIRST[1], *TABLES_ONLY)]
    with st.expander("Settings"):
        scope = key_of(task, method, recipe)
        request |= fields_form(fields, kind.Options.model_fields, resolve(**request).flat(), scope)
        for group in (*FIRST, rest):
            changed = fields_form(fields, group, resolve(**request).flat(), scope)
            request, scope = request | changed, key_of(scope, changed)
    return resolve(**request)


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
            if run is shown[0] and run.setup:
                curve_panel(run)


st.title("Train", anchor=False)
try:
    config = choose()
except LabError as error:
    st.error(literal(error))
else:
    button, code = st.columns([1, 6])
    blocked = "missing" in TASKS[config.task or ""].absent.values()
    if button.button("Start", type="primary", icon=":material/play_arrow:", disabled=blocked, width="stretch"):
        queue.submit(config)
    with code.expander("The same run from the command line, or from Python"):
        st.code(as_command(config.request()), "bash", wrap_lines=True)
        st.code(as_python(config.request()), "python", wrap_lines=True)
section(
    "Queue", "Runs train one at a time in a process of their own, so you can close this page or restart the server."
)
follow()
