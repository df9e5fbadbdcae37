"""The edge between users' tables and the engine's arrays. A library is imported only if a user brings it."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unswayed.errors import DataError
from unswayed.frames.base import Categories, Frame, Interleaved, Numbers, Result, Words
from unswayed.frames.of_python import ArrayFrame, ColumnsFrame, RecordsFrame, RowFrame, is_column
from unswayed.names import listing

__all__ = ["ArrayFrame", "Categories", "Frame", "Interleaved", "Numbers", "Result", "Words", "wrap"]

# glibc hands freed arrays back to the system until it has seen a larger one freed, and faulting them in
# again on every call takes three times as long as the kernel. This one is never touched, so it costs nothing.
np.empty(30 << 20, np.uint8)


def _wrap_array(table: Any, layouts: Sequence[Sequence[str]]) -> Frame:
    try:
        values = np.asarray(table)
    except ValueError:
        raise DataError("The rows differ in length. Give each row one score for each sensor.") from None
    if values.dtype.names:
        return ColumnsFrame({name: values[name] for name in values.dtype.names})
    for names in layouts:
        if values.ndim in (1, 2) and values.shape[-1] == len(names):
            return ArrayFrame(values, names)
    wanted = layouts[0] if layouts else ()
    raise DataError(
        f"The scores have shape {values.shape}. An array needs shape (rows, {len(wanted)}), "
        f"with these columns in order: {listing(wanted)}. Or pass a dataframe with named columns."
    )


def wrap(table: Any, *, layouts: Sequence[Sequence[str]] = ()) -> Frame:
    """`layouts` are the lists of names that an array's columns may stand for. None is one row of nothing."""
    if (pandas := sys.modules.get("pandas")) and isinstance(table, pandas.DataFrame | pandas.Series):
        from unswayed.frames.of_pandas import PandasFrame, PandasRow

        return PandasFrame(table) if table.ndim == 2 else PandasRow(table)
    if (polars := sys.modules.get("polars")) and isinstance(table, polars.DataFrame | polars.LazyFrame):
        from unswayed.frames.of_polars import LazyPolarsFrame, PolarsFrame

        return PolarsFrame(table) if isinstance(table, polars.DataFrame) else LazyPolarsFrame(table)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(table, arrow.Table | arrow.RecordBatch):
        from unswayed.frames.of_arrow import ArrowFrame

        return ArrowFrame(table)
    if isinstance(table, Frame):
        return table
    if table is None:
        return RowFrame({})
    if isinstance(table, Mapping):
        return ColumnsFrame(table) if table and all(map(is_column, table.values())) else RowFrame(table)
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        return RecordsFrame(table)
    if isinstance(table, list | tuple) or hasattr(table, "__array__"):
        return _wrap_array(table, layouts)
    raise DataError(
        f"Scores cannot be a {type(table).__name__}. Pass a dataframe, an Arrow table, a dict or an array. "
        "To read a file, use unswayed.tables.read_table."
    )
