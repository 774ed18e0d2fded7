"""The table of a user's columns, in which each one's role can be changed."""

from typing import get_args

import pandas as pd
import streamlit as st

from lab.config import Config, Role
from lab.dashboard import address
from lab.dashboard.terms import in_page_terms
from lab.store.files import key_of

ROWS = 7  # that show without scrolling


def _change(config: Config, columns: list[str], key: str) -> None:
    changes = {columns[int(row)]: edit["role"] for row, edit in st.session_state[key]["edited_rows"].items()}
    replaced = {"label"} & set(changes.values())  # there is only one
    roles = {name: role for name, role in (config.roles or {}).items() if role not in replaced}
    address.write(roles=roles | changes, **{"label_column": None} if replaced else {})


def column_editor(config: Config, columns: pd.DataFrame) -> None:
    """Show ``Preview.columns``. A changed role goes into the address, as ``roles``."""
    kinds, key = st.column_config, f"roles-{key_of(config.source, config.target, config.roles)}"
    about = "A number is a quantity. A category is one of a few values, in no order. An id names the rows."
    look = {
        "column": kinds.TextColumn("Column"),
        "role": kinds.SelectboxColumn("Role", options=get_args(Role), required=True, width=110, help=about),
        "example": kinds.TextColumn("Example"),
        "reason": kinds.TextColumn("Why"),
    }
    st.data_editor(
        columns.assign(reason=columns["reason"].map(in_page_terms))[list(look)],
        key=key,
        column_config=look,
        disabled=[name for name in look if name != "role"],
        hide_index=True,
        height=38 + 35 * min(ROWS, len(columns)),
        on_change=_change,
        args=(config, columns["column"].tolist(), key),
    )
