"""The paper's tables, with the figures measured here beside those that it cites."""

import streamlit as st

from lab.dashboard import address
from lab.dashboard.widgets import DOWNLOAD, literal, scores, section
from lab.methods import BASELINE, PAPER_METHOD
from lab.paper.tables import NOT_RUN, TABLES, paper_table, render
from lab.runs.run import list_runs

ENDINGS = {"markdown": ("Markdown", "md"), "csv": ("CSV", "csv"), "latex": ("LaTeX", "tex")}
KEYS = {
    1: "Each column is source → target. M is MNIST, U is USPS, and G is the German traffic signs (GTSRB). S is SVHN in "
    "S→M, and the synthetic signs in S→G. A star means all training images; M→U draws 2,000 and 1,800 of them.",
    2: "Each column is source → target. A is Amazon's product photographs, D a DSLR camera's, and W a webcam's.",
    3: "The source is rendered from 3D models, and the target is photographs. Each column is a class.",
    4: "Each column names the target. SYN is the synthetic digits.",
    5: "Each column names the target.",
}

st.title("Tables", anchor=False)
titles = {number: f"Table {number}: {title}" for number, (title, _) in TABLES.items()}
with st.container(horizontal=True, vertical_alignment="center"):
    look = {"format_func": titles.get, "width": 520, "label_visibility": "collapsed"}
    number = address.choice(st.selectbox, "Table", "table", list(TABLES), 1, **look)
    table = paper_table(number, list_runs())
    for file_format, (label, ending) in ENDINGS.items():
        st.download_button(label, render(table, file_format), f"table-{number}.{ending}", type="tertiary", **DOWNLOAD)
st.markdown(literal(KEYS.get(number, "")))
cited, columns = table["Origin"] == "cited", TABLES[number][1]
tips = {name: st.column_config.Column(help=f"The task {task}") for name, task in columns.items()}

section(
    "Measured",
    "Accuracy in percent at the last step: the mean ± the standard deviation over seeds. “Recorded” results ship with "
    "the lab. The quick recipe is not the paper's protocol, so compare its methods with each other first.",
)
scores(table[~cited], NOT_RUN, column_config=tips)
tasks = " ".join(dict.fromkeys(columns.values()))
st.code(
    f"uda-lab sweep {tasks} --methods {BASELINE},{PAPER_METHOD} --seeds 0,1,2 --recipe paper", "bash", wrap_lines=True
)
section("Cited by the paper", "As printed in Lee and Lee's paper, which takes most of them from each method's own.")
scores(table[cited].drop(columns=["Origin", "Recipe", "Seeds"]), "–", column_config=tips)
