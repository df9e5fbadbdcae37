"""Finished rows on disk, so that a long run can go on after an interruption."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import OptionError, OutputError
from unswayed.files import StrPath

_TABLES = {
    "smoothing_run": "(only INTEGER PRIMARY KEY, settings TEXT, seed TEXT)",
    "smoothed_rows": "(key BLOB PRIMARY KEY, look INTEGER, counts BLOB, probe BLOB)",
}
_SECONDS_TO_WAIT_FOR_A_LOCK = 60


@dataclass(frozen=True)
class Checkpoint:
    """Rows are found by their values. Each keeps a few of the pipeline's answers, to notice a new model."""

    path: StrPath
    seed: int
    _database: sqlite3.Connection

    def load(self, key: bytes, probe: Floats) -> tuple[int, Floats] | None:
        """The look at which the row stopped, and its counts."""
        found = self._database.execute("SELECT * FROM smoothed_rows WHERE key = ?", (key,)).fetchone()
        if found is None:
            return None
        _, look, counts, saved = found
        before, now = np.frombuffer(saved, "<f8"), probe.ravel()
        if before.shape != now.shape or not all(
            np.allclose(old, new, rtol=1e-3, atol=floor, equal_nan=True)
            for old, new, floor in ((before, now, 1e-30), (1 - before, 1 - now, 1e-6))
        ):
            raise OptionError(
                f"{self.path} was written by a pipeline that answers differently, so its counts do not hold "
                "for this one. Choose another checkpoint."
            )
        return look, np.frombuffer(counts, "<f8")

    def save(self, key: bytes, probe: Floats, look: int, counts: Floats) -> None:
        row = key, look, counts.astype("<f8").tobytes(), probe.astype("<f8").tobytes()
        self._database.execute("INSERT OR IGNORE INTO smoothed_rows VALUES (?, ?, ?, ?)", row)


@contextmanager
def open_checkpoint(path: StrPath, settings: dict[str, object], seed: int) -> Iterator[Checkpoint]:
    """`seed` serves a new file. One that exists has its own, and must have been made with these settings."""
    try:
        with closing(
            sqlite3.connect(path, timeout=_SECONDS_TO_WAIT_FOR_A_LOCK, isolation_level=None)
        ) as database:
            if {name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")} - _TABLES.keys():
                raise sqlite3.DatabaseError("it is a database of something else")
            for name, columns in _TABLES.items():
                database.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
            text = json.dumps(settings)
            database.execute("INSERT OR IGNORE INTO smoothing_run VALUES (0, ?, ?)", (text, str(seed)))
            _, saved_text, saved_seed = database.execute("SELECT * FROM smoothing_run").fetchone()
            saved = json.loads(saved_text)
            for name, value in json.loads(text).items():
                if saved.get(name) != value:
                    raise OptionError(
                        f"{path} belongs to a run with {name} = {saved.get(name)!r}, not {value!r}. Use the "
                        "same settings, or another checkpoint."
                    )
            yield Checkpoint(path, int(saved_seed), database)
    except sqlite3.Error as cause:
        raise OutputError(f"Cannot use {path} as a checkpoint: {cause}. Choose another path.") from None
