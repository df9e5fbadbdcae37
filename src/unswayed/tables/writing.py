"""Writing a table of any format, chunk by chunk, so that the path never holds a part of it."""

import itertools
import queue
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import polars as pl

from unswayed.errors import OptionError, OutputError
from unswayed.files import StrPath, atomic_path, is_stream, refuse_overwriting
from unswayed.tables.formats import Format, format_of

Write = Callable[[pl.DataFrame], None]

_CELLS_IN_A_ROW_GROUP = 1 << 21
# A spreadsheet evaluates a cell that starts with one of these, unless it is a number or signs alone.
_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^\s*(?:[+\-=@]+|[+\-](?:[0-9.,]+(?:[eE][+\-]?[0-9]+)?\s?%?|(?i:inf|infinity)))\s*$"


def _printable(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.Binary).bin.encode("hex"), pl.col(pl.Duration).dt.to_string("iso"))


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Flatten what CSV cannot hold, and put an apostrophe before what a spreadsheet would run."""
    guarded = []
    for name, dtype in frame.schema.items():
        if dtype.is_nested():
            encoded = frame.get_column(name).alias("v").to_frame().select(pl.struct("v").struct.json_encode())
            guarded.append(encoded.to_series().str.slice(5).str.strip_suffix("}").alias(name))
        elif isinstance(dtype, pl.Enum) and not dtype.categories.str.contains(_FORMULA).any():
            continue
        elif dtype in (pl.String, pl.Categorical, pl.Enum):
            text = frame.get_column(name).alias("v").cast(pl.String)  # polars reads `*` as every column
            if (formula := text.str.contains(_FORMULA)).any():
                risky = (formula & ~text.str.contains(_HARMLESS)).fill_null(False)
                guarded.append(("'" + text).zip_with(risky, text).alias(name))
    risky_names = [n for n in frame.columns if re.match(_FORMULA, n) and not re.match(_HARMLESS, n)]
    return frame.with_columns(guarded).rename({name: f"'{name}" for name in risky_names})


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Write]:
    """polars pulls rows from a source, so it runs in a thread while this one, which sees Ctrl-C, pushes."""
    from polars.io.plugins import register_io_source

    waiting: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=1)
    sinks: list[Future[None]] = []

    def pull(*_: object) -> Iterator[pl.DataFrame]:
        while (chunk := waiting.get()) is not None:
            yield chunk

    def drain(schema: pl.Schema) -> None:
        rows = max(_CELLS_IN_A_ROW_GROUP // max(len(schema), 1), 1024)
        try:
            register_io_source(pull, schema=schema).sink_parquet(
                file, compression="snappy", row_group_size=rows
            )
        except pl.exceptions.PolarsError as cause:
            raise OSError(str(cause)) from None

    def push(chunk: pl.DataFrame | None) -> None:
        if chunk is not None and not sinks:
            sinks.append(thread.submit(drain, chunk.schema))
        while sinks and not sinks[0].done():
            with suppress(queue.Full):
                return waiting.put(chunk, timeout=0.05)
        if chunk is not None:
            sinks[0].result()

    with ThreadPoolExecutor(1) as thread:
        try:
            yield push
        finally:
            push(None)
    for sink in sinks:
        sink.result()


def _text_writer(file: IO[bytes], kind: Format) -> Write:
    written = itertools.count()

    def write(chunk: pl.DataFrame) -> None:
        if kind is Format.JSON_LINES:
            text = _printable(chunk).write_ndjson()
        else:
            separator = "\t" if kind is Format.TSV else ","
            text = _as_text(_printable(chunk)).write_csv(
                include_header=not next(written), separator=separator
            )
        file.write(text.encode())  # not by polars, whose errors would hide a closed pipe or a full disk

    return write


@contextmanager
def _sink(path: StrPath) -> Iterator[IO[bytes]]:
    if str(path) in ("-", "/dev/stdout"):
        try:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as cause:
            raise OutputError(f"Cannot write to standard output: {cause.strerror}.") from None
    else:
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            yield file


def check_output(path: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work is done, a path that has no known format or that is one of the inputs."""
    format_of(path, error=OptionError)
    if not is_stream(path):
        refuse_overwriting(path, inputs := list(inputs))
        if any(source and Path(source).resolve() in Path(path).resolve().parents for source in inputs):
            raise OutputError(f"{path} is inside an input folder. Choose another path for the output.")
        if Path(path).is_dir():
            raise OutputError(f"{path} is a folder. Name a file for the output.")


def keeps_types(path: StrPath) -> bool:
    """Whether the format tells numbers from text."""
    return format_of(path, error=OptionError) in (Format.PARQUET, Format.JSON_LINES)


@contextmanager
def table_writer(path: StrPath) -> Iterator[Write]:
    """Yield a function that takes frames of one schema. `-` is standard output, as CSV."""
    kind = format_of(path, error=OptionError)
    with _sink(path) as file:
        if kind is Format.PARQUET:
            with _parquet_writer(file) as write:
                yield write
        else:
            yield _text_writer(file, kind)


def write_chunks(chunks: Iterable[pl.DataFrame], path: StrPath) -> None:
    with table_writer(path) as write:
        for chunk in chunks:
            write(chunk)


def write_table(frame: pl.DataFrame, path: StrPath) -> None:
    write_chunks([frame], path)
