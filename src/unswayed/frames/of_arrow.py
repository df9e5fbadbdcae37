"""Arrow tables and record batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.frames.base import Categories, Frame, Numbers, Result

if TYPE_CHECKING:
    import polars as pl


class ArrowFrame(Frame):
    def __init__(self, native: Any) -> None:
        self._native = native
        self.names = tuple(native.schema.names)
        self.height = native.num_rows

    def rows(self, rows: Ints) -> Frame:
        return ArrowFrame(self._native.take(rows))

    def column(self, position: int) -> "pl.Series":
        import polars as pl

        return pl.Series(self.names[position], self._native.column(position))

    def floats(self, position: int) -> NDArray[Any] | None:
        column = self._native.column(position)
        numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        return column.to_numpy(zero_copy_only=False) if numeric else None

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        names = list(carried.values())
        columns = [self._native.column(position) for position in carried]
        for result in results:
            if isinstance(result, Numbers):
                masks = result.masks()
                whole = pa.array(result.values.ravel(), mask=None if masks is None else masks.ravel())
            else:
                codes, words = result.codes.ravel(), pa.array(result.words, pa.string())
                whole = pa.DictionaryArray.from_arrays(codes, words, mask=codes < 0)
                whole = whole if isinstance(result, Categories) else whole.dictionary_decode()
            names += result.names
            columns += [whole.slice(i * self.height, self.height) for i in range(len(result.names))]
        return type(self._native).from_arrays(columns, names=names)
