"""Writing a table of any format, chunk by chunk, so that the path never holds a part of it."""

import itertools
import queue
import re
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import polars as pl

from unswayed.errors import OptionError, OutputError
from unswayed.files import StrPath, atomic_path, is_stream, refuse_overwriting
from unswayed.tables.formats import Format, format_of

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
        elif dtype in (pl.String, pl.Categorical, pl.Enum):
            text = frame.get_column(name).cast(pl.String)
            if (formula := text.str.contains(_FORMULA)).any():
                risky = (formula & ~text.str.contains(_HARMLESS)).fill_null(False)
                guarded.append(("'" + text).zip_with(risky, text).alias(name))
    risky_names = [n for n in frame.columns if re.match(_FORMULA, n) and not re.match(_HARMLESS, n)]
    return frame.with_columns(guarded).rename({name: f"'{name}" for name in risky_names})


def _write_parquet(chunks: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """Polars pulls rows from a source, so it runs in a thread while this one, which sees Ctrl-C, pushes."""
    from polars.io.plugins import register_io_source

    first = next(chunks)
    if (second := next(chunks, None)) is None:
        first.write_parquet(file)
        return
    waiting: queue.Queue[pl.DataFrame | None] = queue.Queue(maxsize=1)

    def pull(*_: object) -> Iterator[pl.DataFrame]:
        while (chunk := waiting.get()) is not None:
            yield chunk

    source = register_io_source(pull, schema=first.schema)
    rows_a_group = max(first.height, 1024)
    chunks = itertools.chain([first, second], chunks)
    del first, second
    with ThreadPoolExecutor(1) as thread:
        sink = thread.submit(source.sink_parquet, file, compression="snappy", row_group_size=rows_a_group)

        def push(chunk: pl.DataFrame | None) -> bool:
            while not sink.done():
                with suppress(queue.Full):
                    waiting.put(chunk, timeout=0.05)
                    return True
            return False

        try:
            all(map(push, chunks))
        finally:
            push(None)
        sink.result()


@contextmanager
def _sink(path: StrPath) -> Iterator[IO[bytes]]:
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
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


def write_chunks(chunks: Iterable[pl.DataFrame], path: StrPath) -> None:
    """Write one or more frames of the same schema; `-` is standard output, as CSV. Floats are in full."""
    kind = format_of(path, error=OptionError)
    with _sink(path) as file:
        if kind is Format.PARQUET:
            try:
                _write_parquet(iter(chunks), file)
            except pl.exceptions.PolarsError as cause:
                raise OutputError(f"Cannot write {path}: {cause}. Nothing was changed.") from None
            return
        for index, chunk in enumerate(chunks):
            if kind is Format.JSON_LINES:
                text = _printable(chunk).write_ndjson()
            else:
                separator = "\t" if kind is Format.TSV else ","
                text = _as_text(_printable(chunk)).write_csv(include_header=index == 0, separator=separator)
            file.write(text.encode())  # not by polars, whose errors would hide a closed pipe or a full disk


def write_table(frame: pl.DataFrame, path: StrPath) -> None:
    write_chunks([frame], path)
