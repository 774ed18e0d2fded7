"""The endings of the files that the lab reads, and what a reader needs to know besides the path."""

from typing import NamedTuple

from lab.config import READER

TEXT = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
TABLES = (*TEXT, *WORKBOOKS, *JSON, ".parquet")
ARRAYS = (".npz", ".npy")
UPLOADS = ("zip", "gz", *(ending[1:] for ending in (*TABLES, *ARRAYS)))


class Reading(NamedTuple):
    """How a domain is to be read."""

    is_source: bool = False  # a source leaves out what has no label, and a target keeps everything
    label_column: str | None = None
    reader: int = READER  # a stored run reads its data as it first did
