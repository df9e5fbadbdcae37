"""A table of Parquet files, cut into runs of rows that a worker can read by itself."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from unswayed.errors import DataError, Place
from unswayed.files import StrPath
from unswayed.tables.parquet import ParquetTable, Run, is_parquet


@dataclass(frozen=True)
class Partition:
    run: Run
    place: Place

    @property
    def rows(self) -> int:
        return self.run.rows

    def read(self) -> pl.DataFrame:
        return self.run.read("Every worker must see the same files at the same path.")


class Dataset(ParquetTable):
    """The rows in the order in which one machine reads them."""

    def __init__(self, path: StrPath) -> None:
        root = Path(path)
        if not root.exists():
            raise DataError(f"{path}: No such file or folder. Check the path.")
        if not (root.is_dir() or is_parquet(root)):
            raise DataError(f"{path} holds no Parquet files, which a cluster needs. Convert the table first.")
        super().__init__(root, str(path))

    def partition(self, start: int, rows: int) -> Partition:
        return Partition(self.run(start, rows), Place(self.source, start))
