"""polars frames. Numbers cross without polars' thread pool, which does not survive a fork."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.frames.base import Categories, Frame, Interleaved, Numbers, Result, in_turns


def _series(result: Result) -> Iterator[pl.Series]:
    if isinstance(result, Interleaved):
        yield from in_turns(map(_series, result.parts))
        return
    if isinstance(result, Numbers):
        whole = pl.Series(result.with_nan().ravel(), nan_to_null=result.empty is not None)
        if result.empty is not None and result.values.dtype.kind == "i":
            whole = whole.cast(pl.Series(result.values[:0, :0].ravel()).dtype)
    else:
        dtype = pl.Enum(result.words) if isinstance(result, Categories) else pl.String
        whole = pl.Series([*result.words, None], dtype=dtype).gather(result.codes.ravel())  # -1 is the last
    rows = len(whole) // max(len(result.names), 1)
    for index, name in enumerate(result.names):
        yield whole.slice(index * rows, rows).alias(name)


class PolarsFrame(Frame):
    def __init__(self, native: pl.DataFrame) -> None:
        self._native = native
        self.names = tuple(native.columns)
        self.height = native.height

    def block(self, positions: tuple[int, ...]) -> NDArray[Any] | None:
        if positions == tuple(range(len(self.names))):
            with suppress(RuntimeError):  # the columns are not neighbours in memory
                values = self._native.to_numpy(allow_copy=False)
                return values.T if values.dtype.kind in "fiu" else None
        return None

    def rows(self, rows: Ints) -> Frame:
        return PolarsFrame(self._native[rows])

    def column(self, position: int) -> pl.Series:
        return self._native.to_series(position)

    def floats(self, position: int) -> NDArray[Any] | None:
        column = self._native.to_series(position)
        dtype = column.dtype
        if dtype.is_integer() and str(dtype).endswith("128"):  # which numpy lacks
            return column.cast(pl.Float64).to_numpy()
        return column.to_numpy() if dtype.is_float() or dtype.is_integer() else None

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        kept = [self._native.to_series(position).alias(name) for position, name in carried.items()]
        return pl.DataFrame([*kept, *(column for result in results for column in _series(result))])


class LazyPolarsFrame(PolarsFrame):
    def __init__(self, native: pl.LazyFrame) -> None:
        super().__init__(native.collect())

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        return super().with_results(carried, results).lazy()
