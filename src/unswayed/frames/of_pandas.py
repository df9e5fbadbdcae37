"""pandas keeps float columns as one block in the engine's own layout, so they cross with no copy."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.frames.base import Categories, Frame, Interleaved, Result, Words, cell_text

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # before pandas 3
    create_dataframe_from_blocks = None


_TEXT = "string" if create_dataframe_from_blocks is None else "str"
_Block = tuple[Any, Ints]  # an array, and the positions of its columns


@lru_cache(maxsize=64)
def _header(names: tuple[str, ...]) -> Any:
    return pd.Index(names)


def _blocks(result: Result, positions: Ints) -> Iterator[_Block]:
    if isinstance(result, Interleaved):
        for turn, part in enumerate(result.parts):
            yield from _blocks(part, positions[turn :: len(result.parts)].copy())
    elif isinstance(result, Words):
        yield pd.array(result.objects(), dtype=_TEXT), positions
    elif isinstance(result, Categories):
        dtype = pd.CategoricalDtype(_header(result.words))
        for codes, position in zip(result.codes, positions[:, None], strict=True):
            yield pd.Categorical.from_codes(codes, dtype=dtype, validate=False), position
    elif (masks := result.masks()) is not None and result.values.dtype.kind == "i":
        integers = map(pd.arrays.IntegerArray, result.values, masks.copy())
        yield from zip(integers, positions[:, None], strict=True)
    else:
        yield result.with_nan(), positions


def _assemble(blocks: list[_Block], index: Any, header: Any) -> Any:
    if create_dataframe_from_blocks is not None:
        return create_dataframe_from_blocks(blocks, index, header)
    parts = [pd.DataFrame(values.T, index=index, columns=at, copy=False) for values, at in blocks]
    table = parts[0] if len(parts) == 1 else pd.concat(parts, axis=1).sort_index(axis=1)
    return table.set_axis(header, axis=1)


class PandasFrame(Frame):
    def __init__(self, native: Any) -> None:
        self._native = native
        self.names = tuple(map(str, native.columns.tolist()))
        self.height = len(native)

    @property
    def index(self) -> Any:
        return None if self.one_row else self._native.index

    def _take(self, positions: Sequence[int]) -> Any:
        if positions[-1] - positions[0] + 1 != len(positions) or list(positions) != sorted(positions):
            return self._native.take(positions, axis=1)
        if len(positions) == len(self.names):
            return self._native
        return self._native.iloc[:, positions[0] : positions[-1] + 1]

    def block(self, positions: tuple[int, ...]) -> NDArray[Any] | None:
        columns = self._take(positions)
        try:
            with np.errstate(invalid="ignore"):
                values: NDArray[Any] = columns.to_numpy()
        except NotImplementedError:  # an Arrow type that numpy lacks
            return None
        if values.dtype.kind == "f":
            return values.T
        # Beside integers, pandas turns an empty cell of an integer categorical into a number.
        whole = values.dtype.kind in "iub" and all(isinstance(dtype, np.dtype) for dtype in columns.dtypes)
        return values.T if whole else None

    def floats(self, position: int) -> NDArray[Any] | None:
        column = self._native.iloc[:, position]
        return column.to_numpy(dtype=np.float64, na_value=np.nan) if column.dtype.kind in "fiub" else None

    def words(self, position: int) -> Words:
        try:
            codes, distinct = pd.factorize(self._native.iloc[:, position])
        except (TypeError, NotImplementedError):
            raise self.not_words(position) from None
        return Words(self.names[position], codes, [cell_text(word) or "" for word in distinct])

    def rows(self, rows: Ints) -> Frame:
        return PandasFrame(self._native.iloc[rows])

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        names: tuple[str, ...] = ()
        blocks: list[_Block] = []
        for result in results:
            added = result.names
            blocks += _blocks(result, np.arange(len(names), len(names) + len(added)))
            names += added
        table = _assemble(blocks, self._native.index.view(), _header(names).view())
        if not carried:
            return table
        renamed = {self.names[i]: name for i, name in carried.items() if name != self.names[i]}
        kept = self._take(list(carried))
        return pd.concat([kept.rename(columns=renamed) if renamed else kept, table], axis=1)


class PandasRow(PandasFrame):
    """A Series, such as `frame.iloc[0]`, is one row."""

    one_row = True

    def __init__(self, native: Any) -> None:
        super().__init__(native.to_frame().T.infer_objects())

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        return super().with_results(carried, results).iloc[0]
