"""Arrow tables and record batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import NDArray

from unswayed.frames.base import Frame, Numbers, Result

if TYPE_CHECKING:
    import polars as pl


class ArrowFrame(Frame):
    def __init__(self, native: Any) -> None:
        self._native = native
        self.names = tuple(native.schema.names)
        self.height = native.num_rows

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
                names += result.names
                columns += [whole.slice(i * self.height, self.height) for i in range(len(result.names))]
            else:
                names.append(result.name)
                codes = pa.array(result.codes, mask=result.codes < 0)
                columns.append(pa.array(result.words, pa.string()).take(codes))
        return type(self._native).from_arrays(columns, names=names)
