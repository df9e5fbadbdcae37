"""Running a job from one file to another, in bounded memory."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

import polars as pl

from unswayed.errors import DataError, Place
from unswayed.files import StrPath
from unswayed.reasoner.core import Reasoner
from unswayed.tables import TableReader, check_output, keeps_types, open_table, write_chunks

_Summary = TypeVar("_Summary", covariant=True)


class Job(Protocol[_Summary]):
    @property
    def reasoner(self) -> Reasoner: ...

    @property
    def rows_at_once(self) -> int: ...

    def __call__(self, scores: Any, place: Place | None = None) -> tuple[Any, _Summary]: ...


class Companion:
    """A second table, whose rows are taken in step with those of the scores."""

    def __init__(self, table: TableReader) -> None:
        self.source = table.source
        self._chunks = table.chunks()
        self._held = next(self._chunks)

    def take(self, rows: int) -> pl.DataFrame:
        while self._held.height < rows and (chunk := next(self._chunks, None)) is not None:
            self._held = pl.concat([self._held, chunk])
        taken, self._held = self._held.head(rows), self._held.slice(rows)
        return taken


def stream(
    job: Job[_Summary],
    scores: StrPath | None,
    output: StrPath,
    *,
    companions: Sequence[StrPath] = (),
    advance: Callable[[float], None] = lambda share: None,
) -> _Summary:
    """Write the job's results for every row of `scores`, or for one row with no scores, and sum them up.

    `advance` is told the share of the work that each chunk was. The job is also given the matching rows of
    each of the `companions`, as a pair of the frame and its place.
    """
    check_output(output, [scores, *companions])
    expect = job.reasoner.vocabulary.variable_of.keys()
    total: list[_Summary] = []

    def results(table: TableReader, others: list[Companion]) -> Iterator[pl.DataFrame]:
        types = {}
        if keeps_types(output):
            known = job.reasoner.vocabulary.index
            types = table.lossless_types(name for name in table.schema if known.find(name) is None)
        rows, done = 0, 0.0
        for chunk in table.chunks(job.rows_at_once):
            beside = [(other.take(chunk.height), Place(other.source, rows)) for other in others]
            for frame, place in beside:
                if frame.height < chunk.height:
                    raise DataError(f"{place.source} has fewer rows than {table.source}. Give one for each.")
            result, summary = job(
                chunk.cast(dict(types)) if types else chunk, Place(table.source, rows), *beside
            )
            total[:] = [operator.add(total[0], summary) if total else summary]
            yield result
            advance(table.share_read - done)
            rows, done = rows + chunk.height, table.share_read
        for other in others:
            if other.take(1).height:
                raise DataError(f"{other.source} has more rows than {table.source}. Give one for each.")

    if scores is None:
        row, summary = job(None)
        write_chunks([pl.DataFrame([row]).cast({pl.Null: pl.String})], output)
        return summary
    with ExitStack() as stack:
        table, *rest = (
            stack.enter_context(open_table(path, expect=expect)) for path in (scores, *companions)
        )
        write_chunks(results(table, [Companion(other) for other in rest]), output)
    return total[0]
