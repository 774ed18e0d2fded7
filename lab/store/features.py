"""The cache of a frozen backbone's features: one SQLite file an encoder, one row an image with its checksum."""

import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import numpy as np

from lab.store.paths import cache_root


class FeatureCache:
    """Feature vectors by the digest of an image's content. Several processes can share it."""

    def __init__(self, key: str) -> None:
        self._path = cache_root() / "features" / f"{key}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def _use(self, work: Callable[[sqlite3.Connection], object]) -> None:
        """A cache that is full or damaged costs time, never the result. A damaged one is started afresh."""
        try:
            with closing(sqlite3.connect(self._path, timeout=120)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS features (digest BLOB PRIMARY KEY, vector BLOB, crc INT)")
                work(database)
        except sqlite3.OperationalError:
            pass
        except sqlite3.DatabaseError:
            with suppress(OSError):  # Windows refuses while another process has it open
                self._path.unlink()

    def fill(self, digests: Sequence[bytes], out: np.ndarray) -> np.ndarray:
        """Copy the cached vectors into the rows of ``out``, and return the indices of the others."""
        missing = np.ones(len(digests), dtype=bool)

        def read(database: sqlite3.Connection) -> None:
            for row, digest in enumerate(digests):
                found = database.execute("SELECT vector, crc FROM features WHERE digest = ?", (digest,)).fetchone()
                if found and isinstance(found[0], bytes) and zlib.crc32(found[0]) == found[1]:
                    out[row], missing[row] = np.frombuffer(found[0], dtype=np.float32), False

        self._use(read)
        return np.flatnonzero(missing)

    def put(self, digests: Sequence[bytes], vectors: np.ndarray) -> None:
        """Store one float32 vector a digest."""
        rows = ((digest, v.tobytes(), zlib.crc32(v.data)) for digest, v in zip(digests, vectors, strict=True))
        self._use(lambda database: database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows))
