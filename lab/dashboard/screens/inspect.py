"""Every view of one run."""

import streamlit as st

from lab.analysis.embeddings import embedding
from lab.analysis.summary import SCORES, describe
from lab.dashboard import address
from lab.dashboard.run_widgets import no_runs, run_id, until_finished
from lab.dashboard.views import views_of
from lab.jobs import analyses
from lab.runs.run import Run, list_runs

MEANINGS = {
    "h_score": "The harmonic mean of the accuracy on known classes and on new ones.",
    "target_accuracy": "The share of the target that is answered rightly. Its labels serve only to score.",
    "rejected": "The share of the target that is answered “unknown”.",
    "source_accuracy": "The share of the source that is answered rightly.",
}
CHANGE = " Below it is the change since the end of pre-training."


def headline(run: Run) -> None:
    """The scores at the last step, each with its change through adaptation."""
    summary = run.summary
    with st.container(horizontal=True, gap="medium"):
        for key in (key for key in MEANINGS if key in summary):
            change = f"{100 * (summary[key] - summary[f'{key}_before']):+.1f} points"
            label = SCORES[key] + " (oracle)" * summary["oracle"]
            st.metric(label, f"{summary[key]:.1%}", change, "off", help=MEANINGS[key] + CHANGE, width="content")
        if "target_accuracy_adabn" in summary and not run.config.universal:
            explanation = "The pre-trained model with the target's normalisation statistics, and no further training."
            st.metric("AdaBN control", f"{summary['target_accuracy_adabn']:.1%}", help=explanation, width="content")
        if "commonness" in summary:
            explanation = "The share of all classes that both domains have."
            st.metric("Commonness ξ", f"{summary['commonness']:.2f}", help=explanation, width="content")
        st.metric("Time", f"{summary['seconds']:.0f} s", width="content")


runs = {run_id(run): run for run in list_runs()}
if not runs:
    st.title("Inspect", anchor=False)
    no_runs()
    st.stop()

names = {key: f"{describe(run)} · {run.created.astimezone():%d %b %H:%M:%S} · {key[:4]}" for key, run in runs.items()}
if (key := address.read("run", newest := next(iter(runs)))) not in runs:
    st.warning("The run in that link has been deleted or moved, so this is another one.")
run = runs[key := key if key in runs else newest]
address.write(run=key)  # or a newer run would take its place
with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Inspect", anchor=False, width=110)
    address.choice(st.selectbox, "Run", "run", list(runs), None, format_func=names.get, label_visibility="collapsed")
if not run.summary:
    until_finished(run)
else:
    views, look = views_of(run), {"label_visibility": "collapsed", "required": True}
    headline(run)
    views[address.choice(st.segmented_control, "View", "view", list(views), next(iter(views)), **look)](run)
    analyses.request(run, embedding, "pca")  # most other views rest on this, so it is under way before they are opened
