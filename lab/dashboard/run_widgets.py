"""Pieces for pages that show runs: links, progress, and waiting for an analysis."""

from typing import Any

import streamlit as st

from lab import figures
from lab.analysis import curves
from lab.analysis.cache import Analysis
from lab.analysis.summary import describe, headline
from lab.dashboard import address
from lab.dashboard.shell import page
from lab.dashboard.terms import in_page_terms
from lab.dashboard.widgets import chart, explained, literal
from lab.jobs import analyses, queue
from lab.process import clock, phase_label
from lab.runs.run import Run
from lab.store.files import key_of


def run_id(run: Run) -> str:
    """A short name for a run, for URLs and widget keys."""
    return key_of(run.path)[:10]


def inspect_link(run: Run, label: str = "Inspect") -> None:
    """A link to the run's views."""
    st.page_link(page("inspect"), label=label, icon=":material/search:", query_params={"run": run_id(run)})


def no_runs() -> None:
    """The empty state of a page that needs runs."""
    st.info("There are no runs yet. Two moons takes a few seconds, and printed-to-handwritten under a minute.")
    st.page_link(page("train"), label="Train one", icon=":material/play_circle:", query_params=address.of("train"))


def recipe_and_seed(left: Any, right: Any) -> tuple[str, int]:
    """Ask for a recipe and a seed, each in its container."""
    about = "quick suits a laptop. paper is the published protocol, sized for a GPU."
    recipe = address.choice(left.selectbox, "Recipe", "recipe", ["quick", "paper"], "quick", help=about)
    seed = address.read("seed", 0, lambda value: 0 <= value < 2**32)
    right.number_input("Seed", 0, 2**32 - 1, **address.bind("seed", seed, 0))
    return recipe, seed


def form_state(run: Run) -> dict[str, str]:
    """The address at which Train or Your data shows the run's request."""
    request = run.config.request() | ({} if run.config.task else {"source": run.config.source[0]})
    return {name: "none" if value is None else address.text(value) for name, value in request.items()}


def _change_settings(run: Run) -> None:
    state, name = (form_state(run), "train") if run.config.task else (form_state(run) | {"at": "preview"}, "own_data")
    if st.session_state["page"] != name:
        st.switch_page(page(name), query_params=state)
    address.replace(state)
    st.rerun()


def state_panel(run: Run) -> None:
    """Where a run stands, with buttons for what can be done about it."""
    status, summary, key = run.status, run.summary, run_id(run)
    row = st.container(horizontal=True, vertical_alignment="center")
    heading = literal(describe(run))
    if status.state == "queued":
        queue.wake()
        row.markdown(f":gray-badge[queued] {heading}", width="stretch")
    elif status.state == "running":
        doing = "Stopping" if run.stop_requested else phase_label(status.phase)
        counts = f": {status.step:,} of {status.steps:,}, {clock(status.seconds_left)} left" if status.phase else ""
        row.progress(min(1.0, status.step / (status.steps or 1)), f"{heading} · **{doing}**{counts}")
    elif summary:
        score = headline(run)
        row.markdown(f":blue-badge[finished] {heading}" + (score and f" · **{score}**"), width="stretch")
    else:
        badge = ":red-badge[failed]" if status.state == "failed" else ":gray-badge[stopped]"
        why = literal(in_page_terms(status.reason)) or f"It stopped at step {status.step:,}."
        row.markdown(f"{badge} {heading}  \n{why}", width="stretch")
    with row:
        if status.active:
            st.button("Stop", key=f"stop-{key}", icon=":material/stop:", on_click=queue.stop, args=(run,))
        elif summary:
            inspect_link(run)
        else:
            if queue.can_resume(run):
                st.button("Resume", key=f"resume-{key}", icon=":material/resume:", on_click=queue.enqueue, args=(run,))
            if st.button("Change settings", key=f"change-{key}", icon=":material/tune:"):
                _change_settings(run)


def curve_panel(run: Run) -> None:
    """The learning curve so far."""
    chart(figures.learning_curve(run), "learning-curve", lambda: curves.learning_curve(run))


@st.fragment(run_every=1)
@explained()
def until_finished(run: Run, **then: str) -> None:
    """Follow an unfinished run. When it finishes, redraw the page with ``then`` in its address."""
    run = Run(run.path)
    if run.summary:
        address.write(**then)
        st.rerun()
    state_panel(run)
    if run.rows(1):
        curve_panel(run)


@st.fragment(run_every=0.25)
def _waiting(run: Run, analysis: Analysis, arguments: tuple[Any, ...]) -> None:
    progress = analyses.request(run, analysis, *arguments)
    if progress.done or progress.error:
        st.rerun()
    st.progress(progress.share, f"{progress.doing}…")


def ready(run: Run, analysis: Analysis, *arguments: Any) -> bool:
    """Whether an analysis is cached. If not, a helper process starts on it, and the page is redrawn when it is."""
    progress = analyses.request(run, analysis, *arguments)
    if progress.error:
        st.warning(literal(in_page_terms(progress.error)))
        key = f"again-{analysis.path(run, *arguments).stem}"
        st.button("Try again", key=key, on_click=analyses.forget, args=(run, analysis, *arguments))
    elif not progress.done:
        with st.container():
            _waiting(run, analysis, arguments)
    return progress.done
