"""Every view of one run."""

import streamlit as st

from lab.analysis.summary import SCORES
from lab.dashboard.run_widgets import no_runs, run_id, until_finished
from lab.dashboard.views import views_of
from lab.dashboard.widgets import from_url
from lab.jobs import analyses
from lab.runs.run import Run, list_runs

HEADLINES = ("h_score", "target_accuracy", "rejected", "source_accuracy")


def headline(run: Run) -> None:
    """The scores at the last step, each with its change through adaptation."""
    summary = run.summary
    with st.container(horizontal=True, gap="medium"):
        for key in (key for key in HEADLINES if key in summary):
            change = f"{100 * (summary[key] - summary[f'{key}_before']):+.1f} points"
            label = SCORES[key] + " (oracle)" * summary["oracle"]
            st.metric(
                label,
                f"{summary[key]:.1%}",
                change,
                "off",
                help="The change since the end of pre-training.",
                width="content",
            )
        if "target_accuracy_adabn" in summary and not run.config.universal:
            explanation = "The pre-trained model with the target's normalisation statistics, and no further training."
            st.metric("AdaBN control", f"{summary['target_accuracy_adabn']:.1%}", help=explanation, width="content")
        if "commonness" in summary:
            st.metric("Commonness ξ", f"{summary['commonness']:.2f}", width="content")
        st.metric("Time", f"{summary['seconds']:.0f} s", width="content")


runs = {run_id(run): run for run in list_runs()}
if not runs:
    st.title("Inspect", anchor=False)
    no_runs()
    st.stop()

names = {
    key: f"{run.name} · seed {run.config.seed} · {run.created.astimezone():%d %b %H:%M:%S} · {key[:4]}"
    for key, run in runs.items()
}
if st.query_params.get("run", next(iter(runs))) not in runs:
    st.warning("The run in that link has been deleted or moved, so this is another one.")
from_url("run", list(runs), next(iter(runs)))
picker, scores = st.columns([1, 2], gap="large")
picker.title("Inspect", anchor=False)
run = runs[picker.selectbox("Run", list(runs), key="run", format_func=names.__getitem__, label_visibility="collapsed")]
st.query_params["run"] = run_id(run)
if not run.summary:
    until_finished(run)
else:
    with scores:
        headline(run)
    views = views_of(run)
    from_url("view", list(views), next(iter(views)))
    st.query_params["view"] = view = (
        st.segmented_control("View", list(views), key="view", label_visibility="collapsed") or ""
    )
    views[view](run)
    analyses.warm_up()
