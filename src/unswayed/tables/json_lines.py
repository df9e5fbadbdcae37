"""JSON Lines: one object a line, whose keys need not be the same on every line."""

import io
import json
from collections.abc import Iterator
from typing import TextIO

import polars as pl

from unswayed.errors import DataError


def _explain(block: str, source: str, first_line: int, cause: Exception) -> DataError:
    for line, text in enumerate(block.split("\n"), first_line):
        try:
            if text.strip() and not isinstance(json.loads(text), dict):
                return DataError(f"{source}, line {line} is not a JSON object. Write one object a line.")
        except (ValueError, RecursionError) as fault:
            return DataError(f"{source}, line {line} is not JSON ({fault}). Write one object a line.")
    return DataError(f"{source} cannot be read as JSON Lines ({cause}). Write null for a missing value.")


def read_objects(
    stream: TextIO, source: str, *, characters: int, schema: pl.Schema | None = None
) -> Iterator[pl.DataFrame]:
    line = 1
    while block := stream.read(characters) + stream.readline():
        if block.strip():
            try:
                frame = pl.read_ndjson(io.BytesIO(block.encode()), schema=schema, infer_schema_length=None)
            except pl.exceptions.PolarsError as cause:
                raise _explain(block, source, line, cause) from None
            yield frame
        line += block.count("\n")


def find_schema(stream: TextIO, source: str, *, characters: int) -> pl.Schema:
    """Look at every line: a key that first appears late must not be lost."""
    empties = [frame.clear() for frame in read_objects(stream, source, characters=characters)]
    if not empties:
        raise DataError(f"{source} is empty. Write one JSON object a line.")
    return pl.concat(empties, how="diagonal_relaxed").schema
