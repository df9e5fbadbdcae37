"""A table of Parquet files, cut into runs of rows that a worker can read by itself."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import polars as pl

from unswayed.errors import DataError, Place
from unswayed.files import StrPath

_FOOTERS_AT_ONCE = 16


@contextmanager
def _reading(source: object, remedy: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as cause:
        detail = str(cause).partition("\n")[0]
        raise DataError(f"{source} cannot be read as Parquet: {detail}. {remedy}") from None


@dataclass(frozen=True)
class Partition:
    files: tuple[Path, ...]
    offset: int  # into the first file
    rows: int
    schema: pl.Schema
    place: Place

    def read(self) -> pl.DataFrame:
        if not self.rows:
            return pl.DataFrame(schema=self.schema)
        remedy = "Every worker must see the same files at the same path, and all must have the same columns."
        with _reading(self.place.source, remedy):
            scan = pl.scan_parquet(list(self.files), glob=False, schema=self.schema, hive_partitioning=False)
            frame = scan.slice(self.offset, self.rows).collect()
        if frame.height != self.rows:
            raise DataError(f"{self.place.source} changed during the run. Start again when it is complete.")
        return frame


class Dataset:
    """The rows in the order in which one machine reads them. Only the files' footers are read here."""

    def __init__(self, path: StrPath) -> None:
        self.source, root = str(path), Path(path).resolve()
        self._files = sorted(root.rglob("*.parquet")) if root.is_dir() else [root]
        if not root.exists():
            raise DataError(f"{path}: No such file or folder. Check the path.")
        if not self._files or not (root.is_dir() or root.suffix.lower() in (".parquet", ".pq")):
            raise DataError(f"{path} holds no Parquet files, which a cluster needs. Convert the table first.")
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            footers = list(pool.map(self._footer, self._files))
        self._starts = [0, *accumulate(rows for rows, _ in footers)]
        self.rows, self.schema = self._starts[-1], footers[0][1]

    @staticmethod
    def _footer(file: Path) -> tuple[int, pl.Schema]:
        with _reading(file, "Export it again."):
            scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            return scan.select(pl.len()).collect().item(), scan.collect_schema()

    def partition(self, start: int, rows: int) -> Partition:
        end = min(start + rows, self.rows)
        first, last = bisect_right(self._starts, start) - 1, bisect_left(self._starts, end)
        files, place = tuple(self._files[first:last]), Place(self.source, start)
        return Partition(files, start - self._starts[first], end - start, self.schema, place)
