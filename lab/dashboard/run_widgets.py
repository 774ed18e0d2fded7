"""Pieces for pages that show runs: links, progress, and waiting for an analysis."""

from typing import Any

import streamlit as st

from lab import figures
from lab.analysis import curves
from lab.analysis.cache import Analysis
from lab.analysis.summary import headline
from lab.dashboard.shell import page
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
    st.page_link(page("train"), label="Train one", icon=":material/play_circle:")


def state_panel(run: Run) -> None:
    """Where a run stands, with a button to stop or resume it."""
    status, summary = run.status, run.summary
    text, buttons = st.columns([5, 1], vertical_alignment="center")
    heading = f"**{literal(run.name)}** · {run.config.recipe}, seed {run.config.seed}"
    if status.state == "queued":
        queue.wake()
        text.markdown(f"{heading} · :gray-badge[queued]")
    elif status.state == "running":
        doing = "Stopping" if run.stop_requested else phase_label(status.phase)
        counts = f": {status.step:,} of {status.steps:,}, {clock(status.seconds_left)} left" if status.phase else ""
        text.progress(min(1.0, status.step / (status.steps or 1)), f"{heading} · {doing}{counts}")
    elif summary:
        text.markdown(f"{heading} · :blue-badge[finished] {headline(run)}")
    else:
        badge = ":red-badge[failed]" if status.state == "failed" else ":gray-badge[stopped]"
        text.markdown(f"{heading} · {badge} at step {status.step:,}. {literal(status.reason)}")
    with buttons:
        if status.active:
            st.button("Stop", key=f"stop-{run_id(run)}", icon=":material/stop:", on_click=queue.stop, args=(run,))
        elif not summary:
            st.button(
                "Resume", key=f"resume-{run_id(run)}", icon=":material/resume:", on_click=queue.enqueue, args=(run,)
            )
        else:
            inspect_link(run)


def curve_panel(run: Run) -> None:
    """The learning curve so far."""
    chart(figures.learning_curve(run), "learning-curve", lambda: curves.learning_curve(run))


@st.fragment(run_every=1)
@explained()
def until_finished(run: Run) -> None:
    """Follow an unfinished run, and redraw the page when it finishes."""
    run = Run(run.path)
    if run.summary:
        st.rerun()
    state_panel(run)
    if run.setup:
        curve_panel(run)


@st.fragment(run_every=0.3)
def _waiting(run: Run, analysis: Analysis, arguments: tuple[Any, ...]) -> None:
    progress = analyses.request(run, analysis, *arguments)
    if progress.done or progress.error:
        st.rerun()
    st.progress(progress.share, f"{progress.doing}…")


def ready(run: Run, analysis: Analysis, *arguments: Any) -> bool:
    """Whether an analysis is cached. If not, a helper process starts on it, and the page is redrawn when it is."""
    progress = analyses.request(run, analysis, *arguments)
    if progress.error:
        st.warning(literal(progress.error))
        key = f"again-{analysis.path(run, *arguments).stem}"
        st.button("Try again", key=key, on_click=analyses.forget, args=(run, analysis, *arguments))
    elif not progress.done:
        with st.container():
            _waiting(run, analysis, arguments)
    return progress.done
