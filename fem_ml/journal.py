"""Samples as they finish: one SQLite file for each rank, which survives a kill at any moment."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

Sample = dict[str, np.ndarray]
#: Name, dtype and shape of each array.
Layout = list[tuple[str, str, list[int]]]


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, index: int, sample: Sample | None, failure: str | None = None) -> None:
        arrays = sorted((sample or {}).items())
        layout = None if sample is None else json.dumps([(name, a.dtype.str, a.shape) for name, a in arrays])
        data = b"".join(array.tobytes() for _, array in arrays)
        self._connection.execute("REPLACE INTO samples VALUES (?, ?, ?, ?)", (index, layout, failure, data))

    def finished(self) -> Iterator[int]:
        return (index for (index,) in self._connection.execute("SELECT id FROM samples WHERE failure IS NULL"))

    def failures(self) -> dict[int, str]:
        return dict(self._connection.execute("SELECT id, failure FROM samples WHERE failure IS NOT NULL"))

    def layouts(self) -> list[tuple[int, Layout]]:
        """Each layout, with the first sample that has it."""
        rows = self._connection.execute("SELECT min(id), layout FROM samples WHERE failure IS NULL GROUP BY layout")
        return [(index, json.loads(layout)) for index, layout in rows]

    def samples(self) -> Iterator[tuple[int, Sample]]:
        """In the order of their indices, one at a time."""
        query = "SELECT id, layout, data FROM samples WHERE failure IS NULL ORDER BY id"
        for index, layout, data in self._connection.execute(query):
            sample, offset = {}, 0
            for name, dtype, shape in json.loads(layout):
                sample[name] = np.ndarray(shape, dtype, data, offset)
                offset += sample[name].nbytes
            yield index, sample


@contextmanager
def opened(path: Path) -> Iterator[Journal]:
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            # An exclusive log needs no shared memory, so it works on network file systems.
            for setting in (
                "locking_mode = EXCLUSIVE",
                "journal_mode = WAL",
                "synchronous = NORMAL",
                "cache_size = 16",
            ):
                connection.execute(f"PRAGMA {setting}")
            connection.execute("CREATE TABLE IF NOT EXISTS samples (id INTEGER PRIMARY KEY, layout, failure, data)")
            yield Journal(connection)
    except sqlite3.Error as error:
        hint = "; is another run writing the same output?" if "locked" in str(error) else ""
        raise OSError(f"cannot use {path}: {error}{hint}") from error
