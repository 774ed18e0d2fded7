"""What a page says about a task whose data is not on this machine."""

import streamlit as st

from lab.dashboard.widgets import literal
from lab.data.benchmarks.catalogue import instructions
from lab.data.benchmarks.tasks import TASKS


def data_notice(task: str) -> bool:
    """Say once for each absent data set where to get it and where to put it. Returns whether the task can start."""
    absent = instructions(TASKS[task].absent)
    for each in absent:
        names = literal(" and ".join(each.domains))
        if each.downloads:
            st.info(f"The run will first download {names}.")
            continue
        with st.container(border=True, gap="xsmall", key=f"missing-{each.domains[0]}"):
            links = "".join(f"\n- <{link}>" for link in each.origin.links)
            st.markdown(f":orange-badge[data missing] Get {names} from {literal(each.origin.words)}.\n{links}")
            st.markdown("Put the files here, or set `UDA_LAB_DATA` to another folder with this layout:")
            st.code("\n".join([str(each.root), *(f"    {part}" for part in each.layout)]), None)
    return all(each.downloads for each in absent)
