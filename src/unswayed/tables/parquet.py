"""A Parquet file or a folder of them as one table, from which any run of rows can be read."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from unswayed.errors import DataError
from unswayed.names import listing

MAGIC = b"PAR1"
_FOOTERS_AT_ONCE = 16
_NOT_DATA = (".", "_")  # how the names of hidden files, markers and unfinished attempts start
_EMPTY_KEY = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def _reading(source: object, remedy: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as cause:
        detail = str(cause).partition("\n")[0]
        raise DataError(f"{source} cannot be read as Parquet: {detail}. {remedy}") from None


def _numeric_order(name: str) -> tuple[list[str | int], str]:
    """Dask numbers its files without padding, and `part.2` comes before `part.10`."""
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"([0-9]+)", name))], name


def is_parquet(file: Path) -> bool:
    """Hive and Trino give their files no extension, so the first bytes count as well."""
    if file.suffix.lower() in (".parquet", ".pq"):
        return True
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise DataError(f"{folder} links to a folder that holds it. Remove the link.")
    for name in sorted(os.listdir(folder), key=_numeric_order):
        if name.startswith(_NOT_DATA):
            continue
        if (path := folder / name).is_dir():
            yield from _files_under(path, (*above, real))
        elif is_parquet(path):
            yield path


def _scan(file: Path) -> pl.LazyFrame:
    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


@dataclass(frozen=True)
class ParquetPart:
    """One file. `keys` are the columns that its folders' names hold, as in `day=3/part-0.parquet`."""

    file: Path
    rows: int
    schema: pl.Schema
    keys: dict[str, str | None]

    @staticmethod
    def of(file: Path, root: Path) -> "ParquetPart":
        with _reading(file, "Export it again."):
            schema = _scan(file).collect_schema()
            rows = _scan(file).select(pl.len()).collect().item()
        folders = (name.partition("=") for name in file.relative_to(root).parts[:-1])
        keys = {
            unquote(key): None if value == _EMPTY_KEY else unquote(value)
            for key, sign, value in folders
            if sign and unquote(key) not in schema
        }
        return ParquetPart(file, rows, schema, keys)

    @property
    def types(self) -> dict[str, pl.DataType]:
        return {**self.schema, **dict.fromkeys(self.keys, pl.String())}

    def scan(self, schema: pl.Schema) -> pl.LazyFrame:
        keys = (pl.lit(value, pl.String).alias(key) for key, value in self.keys.items())
        scan = _scan(self.file).with_columns(keys) if self.keys else _scan(self.file)
        if list(self.types.items()) == list(schema.items()):
            return scan
        position = {name: at for at, name in enumerate(self.types)}  # polars reads some names as patterns
        return scan.select(pl.nth(position[name]).cast(dtype) for name, dtype in schema.items())


def _common_schema(parts: list[ParquetPart]) -> pl.Schema:
    """A column that is empty throughout a file has no type there, and takes that of the other files."""
    common = parts[0].types
    for part in parts[1:]:
        types = part.types
        if differing := sorted(types.keys() ^ common.keys()):
            raise DataError(
                f"Only one of {parts[0].file} and {part.file} has {listing(differing)}. "
                "Give all the files the same columns."
            )
        for name, dtype in types.items():
            if common[name] == pl.Null:
                common[name] = dtype
            elif dtype not in (pl.Null, common[name]):
                raise DataError(
                    f"{part.file}: column {name!r} holds {dtype}, and in earlier files {common[name]}. "
                    "Give all the files the same columns, of the same types."
                )
    return pl.Schema(common)


@dataclass(frozen=True)
class Run:
    """Consecutive rows. It is picklable, so that a worker can read them by itself."""

    parts: tuple[ParquetPart, ...]
    offset: int  # into the first part
    rows: int
    schema: pl.Schema
    source: str

    def read(self, remedy: str = "Export it again.") -> pl.DataFrame:
        if not self.rows:
            return pl.DataFrame(schema=self.schema)
        scans = []
        offset = self.offset
        wanted = self.rows
        with _reading(self.source, remedy):
            for part in self.parts:
                rows = min(wanted, part.rows - offset)
                scans.append(part.scan(self.schema).slice(offset, rows))
                wanted -= rows
                offset = 0
            frame = pl.concat(scans).collect()
        if frame.height != self.rows:
            raise DataError(f"{self.source} changed during the run. Start again when it is complete.")
        return frame


class ParquetTable:
    """The files that pyarrow would read, in numeric order of name. Only their footers are read here."""

    def __init__(self, path: Path, source: str) -> None:
        self.source = source
        root = path.resolve()
        with _reading(source, "Check the path."):
            files = list(_files_under(root)) if root.is_dir() else [root]
        if not files:
            raise DataError(f"{source} holds no Parquet files. Name a table, or a folder of Parquet files.")
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            parts = list(pool.map(lambda file: ParquetPart.of(file, root), files))
        self._parts = [part for part in parts if part.rows] or parts[:1]
        self._starts = [0, *accumulate(part.rows for part in self._parts)]
        self.rows = self._starts[-1]
        self.schema = _common_schema(self._parts)

    def run(self, start: int, rows: int) -> Run:
        """That many rows from `start`, or as many as there are."""
        end = min(start + rows, self.rows)
        first = bisect_right(self._starts, start) - 1
        parts = tuple(self._parts[first : bisect_left(self._starts, end)])
        return Run(parts, start - self._starts[first], end - start, self.schema, self.source)
