"""Arrow tables and record batches."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.frames.base import Categories, Frame, Interleaved, Numbers, Result, in_turns

if TYPE_CHECKING:
    import polars as pl


class ArrowFrame(Frame):
    def __init__(self, native: Any) -> None:
        self._native = native
        self.names = tuple(native.schema.names)
        self.height = native.num_rows

    def rows(self, rows: Ints) -> Frame:
        return ArrowFrame(self._native.take(rows))

    def _decoded(self, position: int) -> Any:
        """polars reads no runs, and dictionaries only of text."""
        column = self._native.column(position)
        if pa.types.is_run_end_encoded(column.type):
            import pyarrow.compute

            column = pyarrow.compute.run_end_decode(column)
        if pa.types.is_dictionary(column.type) and not pa.types.is_string_view(column.type.value_type):
            return column.cast(column.type.value_type)
        return column

    def column(self, position: int) -> "pl.Series":
        import polars as pl

        return pl.Series(self.names[position], self._decoded(position))

    def floats(self, position: int) -> NDArray[Any] | None:
        column = self._decoded(position)
        numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        return column.to_numpy(zero_copy_only=False) if numeric else None

    def _arrays(self, result: Result) -> Iterable[Any]:
        if isinstance(result, Interleaved):
            return in_turns(map(self._arrays, result.parts))
        if isinstance(result, Numbers):
            masks = result.masks()
            whole = pa.array(result.values.ravel(), mask=None if masks is None else masks.ravel())
        else:
            codes = result.codes.ravel()
            whole = pa.DictionaryArray.from_arrays(codes, pa.array(result.words, pa.string()), mask=codes < 0)
            whole = whole if isinstance(result, Categories) else whole.dictionary_decode()
        return [whole.slice(index * self.height, self.height) for index in range(len(result.names))]

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        names = [*carried.values(), *(name for result in results for name in result.names)]
        columns = [*map(self._native.column, carried), *chain.from_iterable(map(self._arrays, results))]
        return type(self._native).from_arrays(columns, names=names)
