"""The view of a universal run."""

import streamlit as st

from lab import figures
from lab.analysis import universal
from lab.analysis.outputs import has_images, has_labels, outputs, pictures, sample_table
from lab.analysis.summary import SCORES
from lab.dashboard.run_widgets import ready, run_id
from lab.dashboard.widgets import chart, explained, section
from lab.runs.run import Run, list_runs


@st.fragment
@explained()
def _threshold(run: Run) -> None:
    low, own, high = universal.threshold_range(run)
    threshold = st.slider("Threshold", low, high, own, (high - low) / 200, "%.3f", key=f"threshold-{run_id(run)}")
    table = universal.scores_at(run, [threshold])
    with st.container(horizontal=True, gap="large"):
        for key in (key for key in SCORES if key in table):
            st.metric(SCORES[key], f"{table[key][0]:.1%}", width="content")
    chart(figures.threshold_curve(run, threshold), "threshold", lambda: universal.threshold_table(run))


def unknowns_view(run: Run) -> None:
    """The threshold, the four groups of samples, the rejects, and how the method fares across ξ."""
    section(
        "The threshold",
        "Inputs whose knownness is below it are answered “unknown”. The run chose its own without target labels; "
        "moving it here shows what was possible, and changes nothing in the run.",
    )
    if not ready(run, outputs):
        return
    _threshold(run)

    section(
        "The four groups",
        "UAN's weights rest on these orderings of the groups' means. Pale shapes are classes that only one domain has.",
    )
    if not has_labels(run):
        st.info("The groups are told apart by target labels, and this target has none.")
    elif ready(run, universal.domain_similarity):
        groups = universal.group_table(run)
        chart(figures.sample_groups(run), "groups", lambda: groups)
        table = universal.inequalities(groups)
        st.dataframe(table.replace({"holds": {True: "yes", False: "no"}}), hide_index=True)

    section(
        "What was rejected",
        "Each row is a group of similar rejects. A row of one kind of thing is probably a new class.",
    )
    rejects = sample_table(run).query("prediction_after == 'unknown'")
    if rejects.empty:
        st.info("This run rejected nothing.")
    elif not has_images(run):
        st.dataframe(rejects, hide_index=True)
    elif ready(run, universal.rejected_groups) and ready(run, pictures, "target", universal.typical_rejects(run)):
        chart(figures.rejected(run), "rejected", lambda: rejects)

    section(
        "Against ξ", "Runs on this task with other label sets. A universal method should hold up across all of them."
    )
    peers = [other for other in list_runs() if (other.title, other.config.backbone) == (run.title, run.config.backbone)]
    if (by_commonness := universal.commonness_table(peers))["commonness"].nunique() > 1:
        chart(figures.commonness(by_commonness), "commonness", lambda: by_commonness)
    else:
        st.info(
            "Train this task with other label sets to draw the curve, such as: `uda-lab sweep TASK "
            "--labels 4/3/3,7/0/3,10/0/0`"
        )
