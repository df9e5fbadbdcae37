"""Reading a table of any format, in chunks of bounded size."""

import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

import polars as pl

from unswayed.errors import DataError
from unswayed.files import StrPath, is_stream
from unswayed.tables import delimited, json_lines
from unswayed.tables.formats import Format, format_of
from unswayed.tables.parquet import MAGIC, ParquetTable

_BLOCK_CHARACTERS = 1 << 23
_CHUNK_CELLS = 1 << 21


@contextmanager
def _explaining(source: str, kind: Format) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise DataError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as cause:
        raise DataError(f"{source}: {cause.strerror or cause}. Check the path.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as cause:
        detail = str(cause).partition("\n")[0]
        raise DataError(f"{source} cannot be read as {kind.value}: {detail}. Export it again.") from None


class TableReader:
    """An open table, from `open_table`. Columns of CSV and TSV are text, and an empty cell is null.

    Attributes:
        source: The name that messages give to the table.
        schema: The names and types of its columns.
        share_read: How much of the file `chunks` has read, from 0 to 1.
    """

    def __init__(self, path: Path, kind: Format, source: str, expect: Collection[str]) -> None:
        self.source = source
        self.share_read = 0.0
        self._path = path
        self._format = kind
        with _explaining(source, kind):
            path.stat()
            if kind is Format.PARQUET:
                self._parquet = ParquetTable(path, source)
                self.schema = self._parquet.schema
                return
            with self._open() as stream:
                if kind is Format.JSON_LINES:
                    self.schema = json_lines.find_schema(stream, source, characters=_BLOCK_CHARACTERS)
                else:
                    separator = "\t" if kind is Format.TSV else ","
                    self._layout = delimited.find_layout(stream, source, separator=separator, expect=expect)
                    self.schema = self._layout.schema

    def _open(self) -> TextIO:
        newline = None if self._format is Format.JSON_LINES else ""  # a quoted cell keeps its line ends
        return self._path.open(encoding="utf-8-sig", newline=newline)

    def _blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        """Frames of the size that suits the format, each with the share of the file read by its end."""
        if self._format is Format.PARQUET:
            total = self._parquet.rows
            step = max(2 * _CHUNK_CELLS // max(len(self.schema), 1), 1)
            for start in range(0, total, step):
                yield self._parquet.run(start, step).read(), min((start + step) / total, 1.0)
            return
        size = max(self._path.stat().st_size, 1)
        with self._open() as stream:
            if self._format is Format.JSON_LINES:
                frames = json_lines.read_objects(
                    stream, self.source, characters=_BLOCK_CHARACTERS, schema=self.schema
                )
            else:
                frames = delimited.read_rows(stream, self._layout, self.source, characters=_BLOCK_CHARACTERS)
            for frame in frames:
                yield frame, stream.buffer.tell() / size

    def chunks(self) -> Iterator[pl.DataFrame]:
        """All rows in order, some megabytes at a time. A table with no rows gives one empty chunk."""
        empty = True
        with _explaining(self.source, self._format):
            for frame, share in self._blocks():
                self.share_read = share
                empty = False
                yield frame
        if empty:
            yield pl.DataFrame(schema=self.schema)

    def row(self, index: int) -> pl.DataFrame:
        """Read one row.

        Args:
            index: The row's number, counted from 0.

        Returns:
            A frame of that row.

        Raises:
            DataError: The table has fewer rows.
        """
        before = 0
        for chunk in self.chunks():
            if index < before + chunk.height:
                return chunk.slice(index - before, 1)
            before += chunk.height
        raise DataError(f"{self.source} has no row {index + 1:,}: the last is row {before:,}.")

    def lossless_types(self, names: Iterable[str]) -> dict[str, pl.DataType]:
        """Find the columns of a CSV or TSV that hold numbers which print back just as they stand.

        Args:
            names: The columns to try.

        Returns:
            The numeric type of each such column.
        """
        fits: dict[str, list[pl.DataType]] = {name: [pl.Int64(), pl.Float64()] for name in names}
        if not fits or self._format not in (Format.CSV, Format.TSV):
            return {}
        for chunk in self.chunks():
            for name, types in fits.items():
                text = chunk.get_column(name).alias("v")
                types[:] = [t for t in types if text.cast(t, strict=False).cast(pl.String).equals(text)]
            if not any(fits.values()):
                break
        return {name: types[0] for name, types in fits.items() if types}


@contextmanager
def open_table(path: StrPath, *, expect: Collection[str] = ()) -> Iterator[TableReader]:
    """Open a table, to read it in chunks.

    Args:
        path: A CSV, TSV, Parquet or JSON Lines file, a folder of Parquet files, a pipe, or `-` for
            standard input.
        expect: Names that the header may have. They tell it from a title above it.

    Yields:
        The open table.

    Raises:
        DataError: The table cannot be read. The message names the place and the remedy.
    """
    if not is_stream(path):
        kind = Format.PARQUET if Path(path).is_dir() else format_of(path, error=DataError)
        yield TableReader(Path(path), kind, str(path), expect)
        return
    with tempfile.TemporaryDirectory(prefix="unswayed-") as folder:
        copy = Path(folder, "table")  # a pipe can be read only once
        piped = str(path) == "-"
        with nullcontext(sys.stdin.buffer) if piped else open(path, "rb") as pipe, copy.open("w+b") as spool:
            shutil.copyfileobj(pipe, spool)
            spool.seek(0)
            start = spool.read(len(MAGIC))
        kind = Format.PARQUET if start == MAGIC else Format.JSON_LINES if start[:1] == b"{" else Format.CSV
        yield TableReader(copy, kind, "standard input" if piped else str(path), expect)


def read_table(path: StrPath, *, expect: Collection[str] = ()) -> pl.DataFrame:
    """Read a whole table, as people save them.

    Args:
        path: A CSV, TSV, Parquet or JSON Lines file, a folder of Parquet files, a pipe, or `-` for
            standard input.
        expect: Names that the header may have. They tell it from a title above it.

    Returns:
        The table. The columns of CSV and TSV are text, which a `Reasoner` reads as it needs.

    Raises:
        DataError: The table cannot be read. The message names the place and the remedy.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "scores.csv").write_text("Scores for March\\n\\nid;dog\\n007;0,9\\n")
        ...     read_table(Path(folder, "scores.csv")).to_dicts()
        [{'id': '007', 'dog': '0,9'}]
    """
    with open_table(path, expect=expect) as table:
        return pl.concat(table.chunks(), rechunk=True)
