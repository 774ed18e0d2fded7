"""The cache of a frozen backbone's features: one SQLite file an encoder, one row an image."""

import sqlite3
from collections.abc import Sequence

import numpy as np

from lab.store.paths import cache_root


class FeatureCache:
    """Feature vectors by the digest of an image's content. Several processes can share it."""

    def __init__(self, key: str) -> None:
        path = cache_root() / "features" / f"{key}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, timeout=120)
        self._database.execute("CREATE TABLE IF NOT EXISTS features (digest BLOB PRIMARY KEY, vector BLOB)")

    def fill(self, digests: Sequence[bytes], out: np.ndarray) -> np.ndarray:
        """Copy the cached vectors into the rows of ``out``, and return the indices of the others."""
        missing = []
        for row, digest in enumerate(digests):
            found = self._database.execute("SELECT vector FROM features WHERE digest = ?", (digest,)).fetchone()
            if found:
                out[row] = np.frombuffer(found[0], dtype=np.float32)
            else:
                missing.append(row)
        return np.array(missing, dtype=np.int64)

    def put(self, digests: Sequence[bytes], vectors: np.ndarray) -> None:
        """Store one float32 vector a digest."""
        with self._database:
            rows = zip(digests, (vector.tobytes() for vector in vectors), strict=True)
            self._database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    def close(self) -> None:
        """Let go of the file."""
        self._database.close()
