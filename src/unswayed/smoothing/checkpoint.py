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
from unswayed.smoothing.identity import Identity

_TABLES = {
    "smoothing_run": "(only INTEGER PRIMARY KEY, settings TEXT, seed TEXT)",
    "smoothed_rows": "(key BLOB PRIMARY KEY, look INTEGER, counts BLOB, probe BLOB)",
}
_SECONDS_TO_WAIT_FOR_A_LOCK = 60
# Single precision differs a little between processors, and it resolves far less next to 1 than next to 0.
_RELATIVE_DRIFT = 1e-3
_DRIFT_NEAR_0 = 1e-30
_DRIFT_NEAR_1 = 1e-6


@dataclass(frozen=True)
class Checkpoint:
    """Rows are found by their values.

    Each row also keeps a probe: a few of the pipeline's answers near it. A probe that agrees proves nothing,
    but one that differs shows a mistaken `assume_same_model`, or a library that now computes differently.
    """

    path: StrPath
    seed: int
    _database: sqlite3.Connection

    def load(self, key: bytes, probe: Floats) -> tuple[int, Floats] | None:
        """The look at which the row stopped, and its counts."""
        found = self._database.execute("SELECT * FROM smoothed_rows WHERE key = ?", (key,)).fetchone()
        if found is None:
            return None
        _, look, counts, saved_probe = found
        if not _agree(np.frombuffer(saved_probe, "<f8"), probe.ravel()):
            raise OptionError(
                f"{self.path} was written by a pipeline that answers differently, so its counts do not hold "
                "for this one. Choose another checkpoint."
            )
        return look, np.frombuffer(counts, "<f8")

    def save(self, key: bytes, probe: Floats, look: int, counts: Floats) -> None:
        """Keep a finished row."""
        row = key, look, counts.astype("<f8").tobytes(), probe.astype("<f8").tobytes()
        self._database.execute("INSERT OR IGNORE INTO smoothed_rows VALUES (?, ?, ?, ?)", row)


def _agree(before: Floats, now: Floats) -> bool:
    return (
        before.shape == now.shape
        and np.allclose(before, now, _RELATIVE_DRIFT, _DRIFT_NEAR_0, equal_nan=True)
        and np.allclose(1 - before, 1 - now, _RELATIVE_DRIFT, _DRIFT_NEAR_1, equal_nan=True)
    )


@contextmanager
def open_checkpoint(
    path: StrPath, settings: dict[str, object], identity: Identity, seed: int, *, assume_same_model: bool
) -> Iterator[Checkpoint]:
    """`seed` serves a new file. One that exists has its own, and must be of these settings and models."""
    try:
        connection = sqlite3.connect(path, timeout=_SECONDS_TO_WAIT_FOR_A_LOCK, isolation_level=None)
        with closing(connection) as database:
            tables = {name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")}
            if tables - _TABLES.keys():
                raise sqlite3.DatabaseError("it is a database of something else")
            for name, columns in _TABLES.items():
                database.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
            run = json.dumps(settings | {"identity": identity}), str(seed)
            is_new = database.execute("INSERT OR IGNORE INTO smoothing_run VALUES (0, ?, ?)", run).rowcount
            _, saved_text, saved_seed = database.execute("SELECT * FROM smoothing_run").fetchone()
            if not is_new:
                saved = json.loads(saved_text)
                _check_settings(path, saved, settings)
                _check_identity(path, saved.get("identity", {}), identity, assume_same_model)
            yield Checkpoint(path, int(saved_seed), database)
    except sqlite3.Error as cause:
        raise OutputError(f"Cannot use {path} as a checkpoint: {cause}. Choose another path.") from None


def _check_settings(path: StrPath, saved: dict[str, object], settings: dict[str, object]) -> None:
    as_stored = json.loads(json.dumps(settings))  # tuples come back as lists
    for name, value in as_stored.items():
        if saved.get(name) != value:
            raise OptionError(
                f"{path} belongs to a run with {name} = {saved.get(name)!r}, not {value!r}. Use the same "
                "settings, or another checkpoint."
            )


def _check_identity(path: StrPath, saved: Identity, identity: Identity, assume_same_model: bool) -> None:
    unknown = [part for part, digest in identity.items() if digest is None or saved.get(part) is None]
    for part, digest in identity.items():
        if part not in unknown and saved[part] != digest:
            raise OptionError(
                f"{path} was written before a change to {part}, so its counts do not hold for this "
                "pipeline. Choose another checkpoint."
            )
    if unknown and not assume_same_model:
        reason = "does not record which models wrote it"
        if saved:
            reason = f"cannot be tied to {unknown[0]}, which holds a function or other code that is opaque"
        raise OptionError(
            f"{path} {reason}. If the models, their preprocessing and the rules are unchanged, pass "
            "assume_same_model=True to go on from it. Otherwise choose another checkpoint."
        )
