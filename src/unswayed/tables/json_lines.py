"""JSON Lines: one object a line, whose keys need not be the same on every line."""

import io
import json
from collections.abc import Iterator
from typing import TextIO

import polars as pl

from unswayed.errors import DataError


def _standard(block: str, source: str, first_line: int) -> str:
    """Find the line at fault, or else mend the NaN and Infinity that Python writes and JSON lacks."""
    lines = []
    for line, text in enumerate(block.split("\n"), first_line):
        if text.strip():
            try:
                value = json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
            except (ValueError, RecursionError) as fault:
                raise DataError(
                    f"{source}, line {line} is not JSON ({fault}). Write one object a line."
                ) from None
            if not isinstance(value, dict):
                raise DataError(f"{source}, line {line} is not a JSON object. Write one object a line.")
            lines.append(json.dumps(value))
    return "\n".join(lines)


def read_objects(
    stream: TextIO, source: str, *, characters: int, schema: pl.Schema | None = None
) -> Iterator[pl.DataFrame]:
    def parse(text: str) -> pl.DataFrame:
        return pl.read_ndjson(io.BytesIO(text.encode()), schema=schema, infer_schema_length=None)

    line = 1
    while block := stream.read(characters) + stream.readline():
        if block.strip():
            try:
                frame = parse(block)
            except pl.exceptions.PolarsError:
                frame = parse(_standard(block, source, line))
            yield frame
        line += block.count("\n")


def find_schema(stream: TextIO, source: str, *, characters: int) -> pl.Schema:
    """Look at every line: a key that first appears late must not be lost."""
    empties = [frame.clear() for frame in read_objects(stream, source, characters=characters)]
    if not empties:
        raise DataError(f"{source} is empty. Write one JSON object a line.")
    return pl.concat(empties, how="diagonal_relaxed").schema
