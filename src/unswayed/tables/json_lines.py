"""JSON Lines: one object a line, whose keys need not be the same on every line."""

import io
import json
from collections.abc import Iterator
from typing import Any, TextIO

import polars as pl

from unswayed.errors import DataError

_INT64 = range(-(2**63), 2**63)
_REMEDY = "Write one object a line."


def _objects(block: str, source: str, first_line: int) -> Iterator[dict[str, Any]]:
    for line, text in enumerate(block.split("\n"), first_line):
        if text.strip():
            try:
                value = json.loads(text, parse_constant=_constant, parse_int=_integer)
            except (ValueError, RecursionError) as fault:
                raise DataError(f"{source}, line {line} is not JSON ({fault}). {_REMEDY}") from None
            if not isinstance(value, dict):
                raise DataError(f"{source}, line {line} is not a JSON object. {_REMEDY}")
            yield value


def _constant(word: str) -> str | None:
    """Python writes NaN and Infinity, which JSON lacks."""
    return None if word == "NaN" else word


def _integer(digits: str) -> int | str:
    """An id too long for polars is kept as text."""
    return int(digits) if int(digits) in _INT64 else digits


def _standard(block: str, source: str, first_line: int, schema: pl.Schema | None) -> str:
    """Find the line at fault, or else mend what Python's JSON allows and polars does not."""
    rows = list(_objects(block, source, first_line))
    numeric = {name for row in rows for name, cell in row.items() if type(cell) in (int, float)}
    if schema is not None:
        numeric = {name for name, dtype in schema.items() if dtype.is_numeric()}
    for row in rows:
        row.update({name: int(cell) for name, cell in row.items() if type(cell) is bool and name in numeric})
    return "\n".join(map(json.dumps, rows))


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
                frame = parse(_standard(block, source, line, schema))
            yield frame
        line += block.count("\n")


def find_schema(stream: TextIO, source: str, *, characters: int) -> pl.Schema:
    """Look at every line: a key that first appears late must not be lost."""
    empties = [frame.clear() for frame in read_objects(stream, source, characters=characters)]
    if not empties:
        raise DataError(f"{source} is empty. Write one JSON object a line.")
    return pl.concat(empties, how="diagonal_relaxed").schema
