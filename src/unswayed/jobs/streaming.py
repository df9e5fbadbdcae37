"""Running a job from one file to another, in bounded memory."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import polars as pl

from unswayed.errors import DataError, Place
from unswayed.files import StrPath
from unswayed.jobs.inferring import Job
from unswayed.jobs.summaries import Summary
from unswayed.tables import TableReader, check_output, keeps_types, open_table, table_writer, write_table

if TYPE_CHECKING:
    from unswayed.jobs.certifying import CertifyJob

_FIRST_ROWS = 64
_SECONDS_A_CHUNK = 1.0  # so that progress shows, and Ctrl-C is heard, however slow a row is


class _Rows:
    """A table whose rows are taken in any amounts."""

    def __init__(self, table: TableReader) -> None:
        self.source, self._table, self._chunks = table.source, table, table.chunks()
        self._held = next(self._chunks)
        self.rows_taken, self._rows_read = 0, self._held.height

    @property
    def place(self) -> Place:
        return Place(self.source, self.rows_taken)

    @property
    def share_taken(self) -> float:
        return self._table.share_read * self.rows_taken / max(self._rows_read, 1)

    def take(self, rows: int, *, exactly: bool = False) -> pl.DataFrame:
        """No rows means that the table has ended. Unless `exactly`, fewer may come sooner than that."""
        while (
            self._held.height < (rows if exactly else 1) and (chunk := next(self._chunks, None)) is not None
        ):
            self._held = pl.concat([self._held, chunk]) if self._held.height else chunk
            self._rows_read += chunk.height
        taken, self._held = self._held.head(rows), self._held.slice(rows)
        self.rows_taken += taken.height
        return taken


def _paced(table: _Rows, most: int) -> Iterator[tuple[pl.DataFrame, Place]]:
    """Chunks that grow until each takes about a second. No row's result depends on its chunk."""
    rows = _FIRST_ROWS
    while True:
        place, started = table.place, time.monotonic()
        chunk = table.take(min(rows, most))
        if not chunk.height and place.rows_before:
            return
        yield chunk, place
        if not chunk.height:
            return
        if time.monotonic() - started < _SECONDS_A_CHUNK / 4:
            rows = min(4 * rows, most)


def _within(job: "CertifyJob", ends: list[_Rows], rows: int, source: str) -> Job:
    places = ends[0].place, ends[1].place
    lower, upper = (table.take(rows, exactly=True) for table in ends)
    for frame, place in zip((lower, upper), places, strict=True):
        if frame.height < rows:
            raise DataError(f"{place.source} has fewer rows than {source}. Give one for each row of scores.")
    return job.within(lower, upper, places)


def stream(
    job: Job,
    scores: StrPath | None,
    output: StrPath,
    *,
    intervals: tuple[StrPath, StrPath] | None = None,
    witnesses: StrPath | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Summary:
    """Write the job's results for every row of `scores`, or for one row with no scores, and sum them up.

    For a `CertifyJob`, `intervals` are its files of lower and upper ends, and `witnesses` is a second
    output. `advance` is told the share of the rows that each chunk was.
    """
    outputs = [output] if witnesses is None else [output, witnesses]
    for path in outputs:
        check_output(path, [scores, *(intervals or ())])
    if scores is None:
        outcome = job(None)
        write_table(pl.DataFrame([outcome.table]).cast({pl.Null: pl.String}).fill_nan(None), output)
        return outcome.summary
    vocabulary, summaries, done = job.reasoner.vocabulary, list[Summary](), 0.0
    with ExitStack() as stack:
        paths = (scores, *(intervals or ()))
        tables = [stack.enter_context(open_table(path, expect=vocabulary.variable_of)) for path in paths]
        carried = [name for name in tables[0].schema if vocabulary.index.find(name) is None]
        types = tables[0].lossless_types(carried if any(map(keeps_types, outputs)) else ())
        writers = [stack.enter_context(table_writer(path)) for path in outputs]
        table, *ends = map(_Rows, tables)
        for chunk, place in _paced(table, job.rows_at_once):
            part = _within(job, ends, chunk.height, table.source) if ends else job  # type: ignore[arg-type]
            outcome = part(
                chunk.with_columns(chunk[name].cast(dtype) for name, dtype in types.items()), place
            )
            for write, frame in zip(writers, (outcome.table, outcome.witnesses), strict=False):
                write(frame)
            summaries = [summaries[0] + outcome.summary if summaries else outcome.summary]
            advance(table.share_taken - done)
            done = table.share_taken
        for other in ends:
            if other.take(1).height:
                raise DataError(
                    f"{other.source} has more rows than {table.source}. Give one for each row of scores."
                )
    return summaries[0]
