"""The edge between users' tables and the engine's arrays. A library is imported only if a user brings it."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from unswayed.errors import DataError
from unswayed.frames.base import Categories, Frame, Interleaved, Numbers, Result, Words
from unswayed.frames.foreign import ConvertedFrame
from unswayed.frames.of_python import (
    ArrayFrame,
    ColumnsFrame,
    RecordsFrame,
    RowFrame,
    as_record,
    is_column,
    unmasked,
)
from unswayed.names import listing

__all__ = ["ArrayFrame", "Categories", "Frame", "Interleaved", "Numbers", "Result", "Words", "wrap"]

# glibc hands freed arrays back to the system until it has seen a larger one freed, and faulting them in
# again on every call takes three times as long as the kernel. This one is never touched, so it costs nothing.
np.empty(30 << 20, np.uint8)


Layouts = Sequence[Sequence[str]]

# Where tables and rows keep their names. An object with any of these is never read by position.
_NAME_ATTRIBUTES = ("columns", "column_names", "colnames", "schema", "keys", "design_info")


def _has_names(table: Any) -> bool:
    if isinstance(table, list | tuple):
        return as_record(table) is not None
    if _is_a(table, "polars", "Series"):
        return bool(table.name)
    if _is_a(table, "xarray", "DataArray"):
        return bool(table.coords)
    index = getattr(table, "index", None)
    if index is not None and not callable(index):  # a sequence has a method of that name
        return True
    return any(getattr(table, attribute, None) is not None for attribute in _NAME_ATTRIBUTES)


def _not_a_table(table: Any) -> DataError:
    return DataError(
        f"Scores cannot be a {type(table).__name__}. Pass a dataframe, an Arrow table, a dict or an array. "
        "To read a file, use unswayed.tables.read_table."
    )


def _wrap_array(table: Any, layouts: Layouts) -> Frame:
    try:
        values = unmasked(table)
    except ValueError:
        raise DataError("The rows differ in length. Give each row one score for each sensor.") from None
    except (TypeError, RuntimeError) as cause:  # a tensor that tracks gradients, say
        raise DataError(f"The scores cannot be read as an array: {cause}") from None
    for names in layouts:
        if values.ndim in (1, 2) and values.shape[-1] == len(names):
            return ArrayFrame(values, names)
    wanted = layouts[0] if layouts else ()
    raise DataError(
        f"The scores have shape {values.shape}. An array needs shape (rows, {len(wanted)}), "
        f"with these columns in order: {listing(wanted)}. Or pass a dataframe with named columns."
    )


def _wrap_rows(rows: Sequence[Any], layouts: Layouts) -> Frame:
    kinds = {type(row): row for row in rows}.values()
    if not any(as_record(row) is not None or _has_names(row) for row in kinds):
        return _wrap_array(rows, layouts)
    records = [record for record in map(as_record, rows) if record is not None]
    if len(records) < len(rows):
        raise DataError("The scores' parts have names, but not all are rows. Pass one table, or dicts.")
    return RecordsFrame(records)


def _wrap_numpy(array: Any, layouts: Layouts) -> Frame:
    if array.dtype.names and array.ndim:
        if array.size != len(array):
            raise DataError(f"The records have shape {array.shape}. Give them one axis, for the rows.")
        return ColumnsFrame({name: array.reshape(-1)[name] for name in array.dtype.names})
    if array.dtype.names:
        return RowFrame({name: array[name][()] for name in array.dtype.names})
    if array.dtype == object and array.ndim == 1:
        return _wrap_rows(array.tolist(), layouts)
    return _wrap_array(array, layouts)


def _is_a(table: Any, module: str, *classes: str) -> bool:
    """Whether it is of one of those classes. Nobody holds one unless their module is imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(table, tuple(getattr(library, name) for name in classes))


def _wrap_labelled_array(array: Any, layouts: Layouts) -> Frame:
    """xarray's names are the coordinates of the last axis."""
    if not array.coords:
        return _wrap_array(array.to_numpy(), layouts)
    if array.ndim not in (1, 2) or array.dims[-1] not in array.indexes:
        raise DataError(
            f"The scores have the axes {listing(map(str, array.dims))}. Give them one for the rows, "
            "and then one whose coordinates name the sensors."
        )
    return ConvertedFrame(wrap(array.to_pandas()), lambda result: type(array)(result, dims=array.dims))


def _wrap_series(series: Any, layouts: Layouts) -> Frame:
    """A polars Series is a table if it holds structs, one column if it has a name, and else an array."""
    if series.dtype == sys.modules["polars"].Struct:
        return wrap(series.struct.unnest())
    return wrap(series.to_frame()) if series.name else _wrap_array(series, layouts)


def _wrap_other(table: Any, layouts: Layouts) -> Frame:
    if _is_a(table, "dask.dataframe", "DataFrame"):
        from_pandas = sys.modules["dask.dataframe"].from_pandas
        restore = partial(from_pandas, npartitions=table.npartitions, sort=False)
        return ConvertedFrame(wrap(table.compute()), restore)
    if _is_a(table, "narwhals", "DataFrame", "LazyFrame"):
        return ConvertedFrame(wrap(table.to_native()), sys.modules["narwhals"].from_native)
    if _is_a(table, "narwhals", "Series"):
        return wrap(table.to_native(), layouts=layouts)
    if _is_a(table, "xarray", "DataArray"):
        return _wrap_labelled_array(table, layouts)
    if _is_a(table, "polars", "Series"):
        return _wrap_series(table, layouts)
    if _is_a(table, "pyarrow", "Array", "ChunkedArray"):
        return _wrap_rows(table.to_pylist(), layouts)
    if _is_a(table, "pyarrow", "RecordBatchReader"):
        return wrap(table.read_all())
    if hasattr(table, "__arrow_c_stream__"):  # how DuckDB, Ibis and many others hand over a table
        import polars as pl

        return wrap(pl.DataFrame(table))
    if (record := as_record(table)) is not None:
        return _wrap_mapping(record)
    if _has_names(table) or not hasattr(table, "__array__"):
        raise _not_a_table(table)
    return _wrap_array(table, layouts)


def _wrap_mapping(table: Mapping[Any, Any]) -> Frame:
    return ColumnsFrame(table) if table and all(map(is_column, table.values())) else RowFrame(table)


def wrap(table: Any, *, layouts: Layouts = ()) -> Frame:
    """Whatever has names keeps them, or is refused. None is one row of nothing.

    `layouts` are the lists of names that the columns of a plain array may stand for.
    """
    if type(table) is np.ndarray and table.dtype.kind == "f":
        return _wrap_array(table, layouts)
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
        return _wrap_mapping(table)
    if isinstance(table, np.ndarray | np.void) and (table.dtype.names or not _has_names(table)):
        return _wrap_numpy(table, layouts)
    if isinstance(table, list | tuple) and not _has_names(table):
        return _wrap_rows(table, layouts)
    return _wrap_other(table, layouts)
