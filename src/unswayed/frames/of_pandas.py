"""pandas keeps float columns as one block in the engine's own layout, so they cross with no copy."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.frames.base import Categories, Frame, Result, Words

if TYPE_CHECKING:
    import polars as pl


@lru_cache(maxsize=64)
def _header(names: tuple[str, ...]) -> Any:
    return pd.Index(names)


class PandasFrame(Frame):
    def __init__(self, native: Any) -> None:
        self._native = native
        self.names = tuple(map(str, native.columns.tolist()))
        self.height = len(native)

    def _take(self, positions: Sequence[int]) -> Any:
        if positions[-1] - positions[0] + 1 != len(positions) or list(positions) != sorted(positions):
            return self._native.take(positions, axis=1)
        if len(positions) == len(self.names):
            return self._native
        return self._native.iloc[:, positions[0] : positions[-1] + 1]

    def block(self, positions: tuple[int, ...]) -> NDArray[Any] | None:
        values: NDArray[Any] = self._take(positions).to_numpy()
        return values.T if values.dtype.kind in "fiub" else None

    def floats(self, position: int) -> NDArray[Any] | None:
        column = self._native.iloc[:, position]
        return column.to_numpy(dtype=np.float64, na_value=np.nan) if column.dtype.kind in "fiub" else None

    def words(self, position: int) -> Words:
        codes, distinct = pd.factorize(self._native.iloc[:, position])
        return Words(self.names[position], codes, [str(word) for word in distinct])

    def column(self, position: int) -> "pl.Series":
        import polars as pl

        return pl.Series(self.names[position], self.words(position).objects().tolist(), dtype=pl.String)

    def rows(self, rows: Ints) -> Frame:
        return PandasFrame(self._native.iloc[rows])

    def _parts(self, results: Sequence[Result]) -> Iterator[Any]:
        index = self._native.index
        for result in results:
            if isinstance(result, Categories):
                dtype = pd.CategoricalDtype(_header(result.words))
                whole = pd.Categorical.from_codes(result.codes.ravel(), dtype=dtype, validate=False)
                columns = {
                    i: whole[i * self.height : (i + 1) * self.height] for i in range(len(result.names))
                }
                yield pd.DataFrame(columns, index=index, copy=False).set_axis(
                    _header(result.names).view(), axis=1
                )
            elif isinstance(result, Words):
                words = pd.Categorical.from_codes(result.codes, pd.Index(list(result.words)))
                yield pd.Series(words, index=index, name=result.name).to_frame()
            elif (masks := result.masks()) is not None and result.values.dtype.kind == "i":
                integers = map(pd.arrays.IntegerArray, result.values, masks.copy())
                yield pd.DataFrame(dict(zip(result.names, integers, strict=True)), index=index)
            else:
                header = _header(result.names).view()
                yield pd.DataFrame(result.with_nan().T, index=index, columns=header, copy=False)

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        parts = list(self._parts(results))
        if carried:
            renamed = {self.names[i]: name for i, name in carried.items() if name != self.names[i]}
            kept = self._take(list(carried))
            parts.insert(0, kept.rename(columns=renamed) if renamed else kept)
        return parts[0] if len(parts) == 1 else pd.concat(parts, axis=1)


class PandasRow(PandasFrame):
    """A Series, such as `frame.iloc[0]`, is one row."""

    one_row = True

    def __init__(self, native: Any) -> None:
        super().__init__(native.to_frame().T.infer_objects())

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        return super().with_results(carried, results).iloc[0]
