"""From two folders or tables to predictions, step by step."""

import streamlit as st

from lab.analysis.summary import describe
from lab.dashboard import address
from lab.dashboard.data_form import ROLES, data_step, preview_step
from lab.dashboard.export_view import export_view
from lab.dashboard.labelling import label_view
from lab.dashboard.report_view import report_view
from lab.dashboard.run_widgets import curve_panel, form_state, inspect_link, run_id, state_panel, until_finished
from lab.dashboard.widgets import literal, section
from lab.runs.run import Run, list_runs

STEPS = ("data", "preview", "adapt", "report", "label", "export")
EARLIER = 8


def steps(run: Run | None) -> str:
    """A button for each step, which is off until the step can be taken. Returns the present one."""
    done = bool(run and run.summary)
    within_reach = {"data": True, "preview": all(role in address.of() for role in ROLES), "adapt": bool(run)}
    reached = [step for step in STEPS if within_reach.get(step, done)]
    step = address.read("at", "report" if done else "adapt" if run else "data", reached.__contains__)
    for number, name in enumerate(STEPS, start=1):
        look = {"type": "primary" if name == step else "secondary", "disabled": name not in reached}
        st.button(f"{number} · {name.title()}", on_click=address.write, kwargs={"at": name}, **look)  # type: ignore[arg-type]
    return step


def earlier(runs: list[Run]) -> None:
    """The latest runs on the user's own data."""
    section("Earlier runs", f"The latest {min(len(runs), EARLIER)} on your own data. The Runs page has them all.")
    for run in runs[:EARLIER]:
        with st.container(horizontal=True, vertical_alignment="center"):
            state = form_state(run) | {"run": run_id(run)}
            st.button("Open", key=f"open-{run_id(run)}", on_click=address.replace, args=(state,))
            when = f"{run.created.astimezone():%d %b %H:%M}"
            st.markdown(f"{literal(describe(run))} · {when} · {run.status.state}")


runs = [run for run in list_runs() if not run.config.task]
run = next((run for run in runs if run_id(run) == address.of().get("run")), None)
with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="steps"):
    st.title("Your data", anchor=False, width=170)
    step = steps(run)
if "run" in address.of() and not run and step == "data":
    st.warning("The run in that link has been deleted or moved.")

if step == "data":
    data_step()
    if runs:
        earlier(runs)
elif step == "preview" or not run:
    preview_step()
elif not run.summary:
    st.caption("The network first learns from the source, and then adapts. It goes on if you leave or close this page.")
    until_finished(run, at="report")
elif step == "adapt":
    state_panel(run)
    curve_panel(run)
else:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(literal(describe(run)), width="content")
        inspect_link(run, "All views of this run")
    {"report": report_view, "label": label_view, "export": export_view}[step](run)
    if later := STEPS[STEPS.index(step) + 1 :]:
        st.button(f"Next: {later[0]}", icon=":material/arrow_forward:", on_click=address.write, kwargs={"at": later[0]})
