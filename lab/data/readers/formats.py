"""The endings of the files that the lab reads."""

TEXT = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
TABLES = (*TEXT, *WORKBOOKS, *JSON, ".parquet")
ARRAYS = (".npz", ".npy")
UPLOADS = ("zip", "gz", *(ending[1:] for ending in (*TABLES, *ARRAYS)))
