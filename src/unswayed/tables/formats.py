"""Which format a path stands for."""

from enum import Enum
from pathlib import Path

from unswayed.errors import UnswayedError
from unswayed.files import StrPath, is_stream


class Format(Enum):
    CSV = "CSV"
    TSV = "TSV"
    PARQUET = "Parquet"
    JSON_LINES = "JSON Lines"


_BY_EXTENSION = {
    ".csv": Format.CSV,
    ".tsv": Format.TSV,
    ".tab": Format.TSV,
    ".parquet": Format.PARQUET,
    ".pq": Format.PARQUET,
    ".jsonl": Format.JSON_LINES,
    ".ndjson": Format.JSON_LINES,
}


def format_of(path: StrPath, *, error: type[UnswayedError]) -> Format:
    extension = Path(path).suffix.lower()
    if extension in _BY_EXTENSION:
        return _BY_EXTENSION[extension]
    if is_stream(path):
        return Format.CSV
    raise error(f"{path}: a table's name must end in .csv, .tsv, .parquet or .jsonl, which gives its format.")
