"""Dicts, lists of dicts and numpy arrays."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.errors import DataError
from unswayed.frames.base import Frame, Interleaved, Numbers, Result, Words, cell_text, in_turns


def _named(results: Sequence[Result]) -> Iterator[tuple[str, NDArray[Any]]]:
    for result in results:
        if isinstance(result, Interleaved):
            yield from in_turns(_named([part]) for part in result.parts)
        elif isinstance(result, Numbers):
            yield from zip(result.names, result.with_nan(), strict=True)
        else:
            cells = np.array([*result.words, None], dtype=object)[np.atleast_2d(result.codes)]
            yield from zip(result.names, cells, strict=True)


def _library_frame(column: Any) -> Frame | None:
    """polars and Arrow have types that numpy lacks, which their own frames know how to read."""
    if (polars := sys.modules.get("polars")) and isinstance(column, polars.Series):
        from unswayed.frames.of_polars import PolarsFrame

        return PolarsFrame(column.to_frame())
    if (arrow := sys.modules.get("pyarrow")) and isinstance(column, arrow.Array | arrow.ChunkedArray):
        from unswayed.frames.of_arrow import ArrowFrame

        return ArrowFrame(arrow.table({"column": column}))
    return None


def _cells(column: Any) -> list[Any]:
    if hasattr(column, "to_pylist"):  # Arrow's own cells are wrappers
        return list(column.to_pylist())
    return list(column.tolist() if hasattr(column, "tolist") else column)


def _may_hold_masks(cells: Sequence[Any]) -> bool:
    """Looking at every cell doubles the time, and among floats numpy reads a masked cell as NaN."""
    if not cells or type(cells[0]) is float:
        return False
    kinds = set(map(type, cells))
    if kinds <= {list, tuple}:
        starts_with_float = bool(cells[0]) and type(cells[0][0]) is float
        return not starts_with_float and any(map(_may_hold_masks, cells))
    return any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)


def unmasked(cells: Any) -> NDArray[Any]:
    """As `np.asarray`, which would show what a mask hides. Here a masked cell is NaN, or None among text."""
    if type(cells) is np.ndarray:
        return cells
    if isinstance(cells, list | tuple):
        if _may_hold_masks(cells):
            return np.array([unmasked(part) for part in cells])
        values = np.asarray(cells)
        # Among text, numpy would print the numbers, and some of them short.
        return np.array(cells, dtype=object) if values.dtype.kind == "U" else values
    if not isinstance(cells, np.ma.MaskedArray):
        return np.asarray(cells)
    if cells.dtype.kind in "fiub":
        return np.where(np.ma.getmaskarray(cells), np.nan, np.asarray(cells.data, np.float64))
    return np.array(cells.tolist(), dtype=object)


def as_record(row: Any) -> Mapping[Any, Any] | None:
    """The cells of a row that has names, such as a named tuple or a database's row; None for any other."""
    if isinstance(row, Mapping):
        return row
    if isinstance(row, np.void | np.ma.mvoid):
        names = row.dtype.names
    elif hasattr(row, "_asdict"):
        return dict(row._asdict())
    elif hasattr(row, "asDict"):  # Spark's Row
        return dict(row.asDict())
    else:
        names = list(row.keys()) if hasattr(row, "keys") and hasattr(row, "__getitem__") else None
    return None if names is None else {name: row[name] for name in names}


def _refuse_unaligned(names: Sequence[str], columns: Sequence[Any]) -> None:
    """pandas pairs the cells of Series by their labels, and not by their positions."""
    if set(map(type, columns)) <= {list, np.ndarray} or not (pandas := sys.modules.get("pandas")):
        return
    named = zip(names, columns, strict=True)
    labelled = [(name, column.index) for name, column in named if isinstance(column, pandas.Series)]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]):
            raise DataError(
                f"The columns {labelled[0][0]!r} and {name!r} have different indexes. Join them in a "
                "DataFrame to pair their cells by label, or pass arrays to pair them by position."
            )


class ColumnsFrame(Frame):
    """A dict of columns. The results are numpy arrays."""

    def __init__(self, columns: Mapping[Any, Any], height: int | None = None) -> None:
        self.names = tuple(map(str, columns))
        self._columns = list(columns.values())
        heights = {len(c) if is_column(c) else None for c in self._columns} or {height}
        if len(heights) != 1:
            raise DataError("The columns differ in length. Give lists of one length, or one row of values.")
        self.height = heights.pop() or 0
        _refuse_unaligned(self.names, self._columns)

    def floats(self, position: int) -> NDArray[Any] | None:
        column = self._columns[position]
        if type(column) is not np.ndarray and (own := _library_frame(column)) is not None:
            return own.floats(0)
        try:
            values = unmasked(column)
        except (ValueError, NotImplementedError):  # ragged, or of a type that numpy lacks
            return None
        return values if values.dtype.kind in "fiub" and values.ndim == 1 else None

    def rows(self, rows: Ints) -> Frame:
        columns = ([cells[row] for row in rows.tolist()] for cells in map(_cells, self._columns))
        return ColumnsFrame(dict(zip(self.names, columns, strict=True)), len(rows))

    def words(self, position: int) -> Words:
        codes: dict[str, int] = {}
        texts = map(cell_text, _cells(self._columns[position]))
        cells = [-1 if text is None else codes.setdefault(text, len(codes)) for text in texts]
        return Words(self.names[position], np.array(cells, dtype=np.int64), list(codes))

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        return {name: self._columns[position] for position, name in carried.items()} | dict(_named(results))


class RecordsFrame(ColumnsFrame):
    """A list of dicts. A key that some rows lack is an empty cell there."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]], names: Iterable[Any] = ()) -> None:
        names = names or dict.fromkeys(name for row in rows for name in row)
        super().__init__({name: [row.get(name) for row in rows] for name in names}, len(rows))

    def rows(self, rows: Ints) -> Frame:
        named = dict(zip(self.names, self._columns, strict=True))
        return RecordsFrame([{name: cells[row] for name, cells in named.items()} for row in rows], self.names)

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        columns = super().with_results(carried, results)
        lists = [column if isinstance(column, list) else column.tolist() for column in columns.values()]
        return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


class RowFrame(RecordsFrame):
    """One dict of values."""

    one_row = True

    def __init__(self, row: Mapping[Any, Any]) -> None:
        super().__init__([row])

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        return super().with_results(carried, results)[0]


class ArrayFrame(ColumnsFrame):
    """Shape (rows, columns), or one row. The result is an array of the numeric results alone."""

    def __init__(self, values: NDArray[Any], names: Sequence[str]) -> None:
        self.one_row = values.ndim == 1
        self._values = np.atleast_2d(values).T
        self._columns = self._values  # type: ignore[assignment]
        self.names = tuple(names)
        self.height = self._values.shape[1]

    def block(self, positions: tuple[int, ...]) -> NDArray[Any] | None:
        if self._values.dtype.kind not in "fiub":
            return None
        return self._values if positions == tuple(range(len(self.names))) else self._values[list(positions)]

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        numeric = [result for result in results if isinstance(result, Numbers | Interleaved)]
        if len(numeric) == 1 and isinstance(numeric[0], Numbers):
            values = numeric[0].with_nan()
        else:
            values = np.array([column for _, column in _named(numeric)])
        return values[:, 0] if self.one_row else values.T


def is_column(value: object) -> bool:
    if isinstance(value, list | tuple | range):
        return True
    return getattr(value, "shape", ()) != () or hasattr(value, "to_pylist")
