"""The paper's tables, with the figures measured here beside those that it cites."""

import streamlit as st

from lab.dashboard.widgets import from_url, section
from lab.paper.tables import NOT_RUN, TABLES, paper_table, render
from lab.runs.run import list_runs

ENDINGS = {"markdown": ("Markdown", "md"), "csv": ("CSV", "csv"), "latex": ("LaTeX", "tex")}

st.title("Tables", anchor=False)
numbers = list(map(str, TABLES))
from_url("table", numbers, numbers[0])
choice = st.selectbox("Table", numbers, key="table", format_func=lambda n: f"Table {n}: {TABLES[int(n)][0]}", width=520)
st.query_params["table"], number = choice, int(choice)
table = paper_table(number, list_runs())
cited = table["Origin"] == "cited"

section(
    "Measured",
    "Accuracy in percent at the last step: the mean ± the standard deviation over seeds. “Recorded” results ship with "
    "the lab. The quick recipe is not the paper's protocol, so compare its methods with each other first.",
)
faded = table[~cited].style.map(lambda cell: "color: #8c8c8c" if cell == NOT_RUN else "")
st.dataframe(faded, hide_index=True, height="content")
tasks = " ".join(dict.fromkeys(TABLES[number][1].values()))
st.code(f"uda-lab sweep {tasks} --methods source-only,muda --seeds 0,1,2 --recipe paper", "bash", wrap_lines=True)
section("Cited by the paper", "As printed in Lee and Lee's paper, which takes most of them from each method's own.")
st.dataframe(table[cited].drop(columns=["Origin", "Recipe", "Seeds"]), hide_index=True, height="content")
with st.container(horizontal=True):
    for file_format, (label, ending) in ENDINGS.items():
        st.download_button(
            label, render(table, file_format), f"table-{number}.{ending}", icon=":material/download:", on_click="ignore"
        )
