"""The one runner: a job from one file to another in bounded memory, on this machine or on Dask."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import polars as pl

from unswayed.errors import DataError, OptionError, Place
from unswayed.files import StrPath
from unswayed.jobs.distributed.outputs import check_outputs
from unswayed.jobs.inferring import Job
from unswayed.jobs.summaries import Summary
from unswayed.tables import TableReader, keeps_types, open_table, table_writer, write_table

if TYPE_CHECKING:
    from unswayed.jobs.distributed.partitions import Partition

_FIRST_ROWS = 64
_SECONDS_A_CHUNK = 1.0  # so that progress shows, and Ctrl-C is heard, however slow a row is


class _RowSupply:
    """A table whose rows are taken in any amounts."""

    def __init__(self, table: TableReader) -> None:
        self.source = table.source
        self._table = table
        self._chunks = table.chunks()
        self._held = next(self._chunks)
        self.rows_taken = 0
        self._rows_read = self._held.height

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
        taken = self._held.head(rows)
        self._held = self._held.slice(rows)
        self.rows_taken += taken.height
        return taken


def _paced(table: _RowSupply, most: int) -> Iterator[tuple[pl.DataFrame, Place]]:
    """Chunks that grow until each takes about a second. No row's result depends on its chunk."""
    rows = _FIRST_ROWS
    while True:
        place = table.place
        started = time.monotonic()
        chunk = table.take(min(rows, most))
        if not chunk.height and place.rows_before:
            return
        yield chunk, place
        if not chunk.height:
            return
        if time.monotonic() - started < _SECONDS_A_CHUNK / 4:
            rows = min(4 * rows, most)


def _in_step(table: _RowSupply, rows: int, source: str) -> tuple[pl.DataFrame, Place]:
    place = table.place
    frame = table.take(rows, exactly=True)
    if frame.height < rows:
        raise DataError(f"{place.source} has fewer rows than {source}. Give one for each row of scores.")
    return frame, place


def _stream(
    job: Job, inputs: Sequence[StrPath], outputs: Sequence[StrPath], advance: Callable[[float], None]
) -> Summary:
    vocabulary = job.reasoner.vocabulary
    summaries: list[Summary] = []
    done = 0.0
    with ExitStack() as stack:
        tables = [stack.enter_context(open_table(path, expect=vocabulary.variable_of)) for path in inputs]
        carried = [name for name in tables[0].schema if vocabulary.index.find(name) is None]
        types = tables[0].lossless_types(carried if any(map(keeps_types, outputs)) else ())
        writers = [stack.enter_context(table_writer(path)) for path in outputs]
        table, *others = map(_RowSupply, tables)
        for chunk, place in _paced(table, job.rows_at_once):
            part = job.for_chunk([_in_step(other, chunk.height, table.source) for other in others])
            outcome = part(
                chunk.with_columns(chunk[name].cast(dtype) for name, dtype in types.items()), place
            )
            for write, frame in zip(writers, (outcome.table, outcome.witnesses), strict=False):
                write(frame)
            summaries = [summaries[0] + outcome.summary if summaries else outcome.summary]
            advance(table.share_taken - done)
            done = table.share_taken
        for other in others:
            if other.take(1).height:
                raise DataError(
                    f"{other.source} has more rows than {table.source}. Give one for each row of scores."
                )
    return summaries[0]


@dataclass(frozen=True)
class _OnWorker:
    job: Job

    @property
    def rows_at_once(self) -> int:
        return self.job.rows_at_once

    def __call__(self, partitions: Sequence["Partition"]) -> tuple[Sequence[pl.DataFrame], Summary]:
        # This is the worker's own copy, and Dask already runs a task on each core.
        self.job.reasoner.threads = self.job.reasoner.threads or 1
        scores, *others = [(partition.read(), partition.place) for partition in partitions]
        outcome = self.job.for_chunk(others)(*scores)
        return (outcome.table, outcome.witnesses), outcome.summary


def run(
    job: Job,
    scores: StrPath | None,
    output: StrPath,
    *,
    witnesses: StrPath | None = None,
    scheduler: Any = None,
    rows_per_task: int | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Summary:
    """Write a job's results for every row of a file, and sum them up.

    Args:
        job: The verb and its options.
        scores: The table's path, or None for one row with no scores.
        output: The path of the results.
        witnesses: A second output, for a job that finds witnesses.
        scheduler: A Dask scheduler's address or a `Client`. By default, the job runs on this machine.
        rows_per_task: On a cluster, the rows in one task.
        advance: Is told the share of the rows that each chunk was.

    Returns:
        The summary of all rows.

    Raises:
        OptionError: An input is not a path.
        OutputError: An output cannot be written, or would overwrite an input.
    """
    outputs = [output] if witnesses is None else [output, witnesses]
    if not all(isinstance(path, str | PathLike) for path in (*outputs, *job.tables)):
        raise OptionError("A run over files takes paths, for the threat's tables too. Write them first.")
    if not isinstance(scores, str | PathLike | None):
        raise OptionError("A run over files takes a path. For a table in memory, use marginals or certify.")
    check_outputs(outputs, [scores, *job.tables], folders=scheduler is not None)
    if scores is None:
        if scheduler is not None or witnesses is not None:
            raise OptionError("A scheduler, like witnesses, needs a table of scores. Name one.")
        outcome = job(None)
        write_table(pl.DataFrame([outcome.table]).cast({pl.Null: pl.String}).fill_nan(None), output)
        return job.finished(outcome.summary)
    inputs = [scores, *job.tables]
    if scheduler is None:
        return job.finished(_stream(job, inputs, outputs, advance))
    from unswayed.jobs.distributed.scheduling import distribute

    return job.finished(distribute(_OnWorker(job), inputs, outputs, scheduler, rows_per_task, advance))
