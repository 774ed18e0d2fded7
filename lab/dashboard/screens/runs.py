"""List, filter, compare, rename and delete runs."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import streamlit as st

from lab import figures
from lab.analysis import curves
from lab.analysis.summary import SCORES, comparison, comparison_cells, describe, listing
from lab.analysis.universal import commonness_table
from lab.dashboard.run_widgets import inspect_link, no_runs
from lab.dashboard.widgets import DOWNLOAD, chart, explained, literal, scores, section
from lab.errors import RunError
from lab.runs.folder import NAME_LIMIT, remove_files
from lab.runs.run import Run, list_runs, unlisted
from lab.store.files import csv_text, key_of

COMPARE_LIMIT = 200


@st.dialog("Rename")
@explained()
def rename(run: Run) -> None:
    """Ask for a new name."""
    with st.form("rename", border=False):
        name = st.text_input("Name", run.name, max_chars=NAME_LIMIT)
        if st.form_submit_button("Save", type="primary"):
            run.rename(name)
            st.rerun()


@st.dialog("Delete for good?", width="medium")
@explained()
def delete(runs: Sequence[Run], damaged: Sequence[Path] = ()) -> None:
    """Ask before deleting. If one of the runs cannot go, none does."""
    names = [f"{describe(run)} · {run.created.astimezone():%d %b %H:%M:%S}" for run in runs] + list(map(str, damaged))
    st.markdown("\n".join(f"- {literal(name)}" for name in names[:10] + ["…"] * (len(names) > 10)))
    if st.button(f"Delete {len(names)} run{'s' * (len(names) > 1)}", type="primary", key="confirm-delete"):
        try:
            for run in runs:
                run.check_idle()
        except RunError as error:
            raise RunError(f"Nothing was deleted. {error}") from None
        for path in [*(run.path for run in runs), *damaged]:
            remove_files(path)
        st.rerun()


def filtered(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that pass the filters."""
    search, *columns = st.columns(4)
    text = search.text_input("Name or settings", placeholder="Search")
    keep = (table["Name"] + " " + table["Settings"]).str.contains(text, case=False, regex=False)
    for name, column in zip(("Task", "Method", "State"), columns, strict=True):
        if chosen := column.multiselect(name, sorted(table[name].unique()), placeholder="All"):
            keep &= table[name].isin(chosen)
    return table[keep]


def compare(runs: list[Run]) -> None:
    """One table and one set of curves for ``runs``."""
    section(
        "Comparison", "Runs that differ only in their seed are pooled: the mean ± the standard deviation, in percent."
    )
    if finished := [run for run in runs if run.summary]:
        header, rows = comparison_cells(finished)
        scores(pd.DataFrame(rows, columns=header))
        st.download_button(
            "Table", lambda: csv_text(comparison(finished)), "comparison.csv", type="tertiary", **DOWNLOAD
        )
    names = {key: name for key, name in SCORES.items() if any(key in run.summary for run in finished)}
    names = (names or {"target_accuracy": SCORES["target_accuracy"]}) | {"uncertainty": "Uncertainty on the target"}
    metric = st.selectbox("Curve", list(names), format_func=names.__getitem__, width=280)
    if lacking := sum(metric not in run.summary for run in finished):
        st.caption(f"{lacking} of these runs cannot have this curve, as when the target has no labels.")
    chart(figures.compare_curves(runs, metric), "curves", lambda: curves.mean_curves(runs, metric))
    if (table := commonness_table(finished))["commonness"].nunique() > 1:
        section(
            "Against ξ",
            "A universal method should hold up whatever share of the classes the two domains have in common.",
        )
        chart(figures.commonness(table), "commonness", lambda: table)


st.title("Runs", anchor=False)
runs = list_runs()
if not runs:
    no_runs()
else:
    table = filtered(listing(runs))
    columns = st.column_config
    formats = {
        "Before": columns.NumberColumn(format="%.1f%%", width=70, help="Target accuracy before adaptation"),
        "Target": columns.NumberColumn("After", format="%.1f%%", width=70, help="Target accuracy at the last step"),
        "H-score": columns.NumberColumn(format="%.1f%%", width=70),
        "Recipe": columns.TextColumn(width=60),
        "Seed": columns.NumberColumn(width=50),
        "Made": columns.DatetimeColumn(format="D MMM, HH:mm"),
    }
    # A selection is a list of row numbers, so it must not outlive the rows that it was made on.
    key = key_of([str(runs[row].path) for row in table.index])
    event = st.dataframe(
        table,
        hide_index=True,
        column_config=formats,
        column_order=[name for name in table if name != "Task"],  # a run is named after its task
        on_select="rerun",
        key=key,
        placeholder="",
        height=min(388, 38 + 35 * max(1, len(table))),
    )
    chosen = [runs[table.index[row]] for row in event["selection"]["rows"]]
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Rename", icon=":material/edit:", disabled=len(chosen) != 1):
            rename(chosen[0])
        if st.button("Delete", icon=":material/delete:", disabled=not chosen):
            delete(chosen)
        if len(chosen) == 1:
            inspect_link(chosen[0])
        st.caption(f"{len(table)} of {len(runs)} runs. Tick some to compare them; the box in the header ticks all.")
    if len(chosen) > COMPARE_LIMIT:
        st.info(f"At most {COMPARE_LIMIT} runs can be compared at once. Filter the list.")
    elif chosen:
        compare(chosen)
if damaged := unlisted(runs):
    st.warning(literal(f"Damaged, or from a newer version: {', '.join(map(str, damaged))}"))
    if st.button("Delete these", icon=":material/delete:"):
        delete([], damaged)
