"""The task's own CSV files. An entry cannot use the package's table reader, which needs polars."""

import csv
import io

from unswayed.errors import DataError
from unswayed.files import StrPath, read_text

_OTHER_NAMES = {"text": "sentence"}


def read_columns(path: StrPath, *wanted: str) -> list[list[str]]:
    """The cells of each wanted column."""
    try:
        header, *rows = [row for row in csv.reader(io.StringIO(read_text(path))) if any(row)] or [[]]
    except csv.Error as cause:
        raise DataError(f"{path}: {cause}. Mend the CSV.") from None
    names = [name.strip().lower() for name in header]
    found = [name if name in names else _OTHER_NAMES.get(name, name) for name in wanted]
    if not set(found) <= set(names):
        raise DataError(
            f"{path} begins with {header[:8]}. It needs comma-separated columns {' and '.join(wanted)}."
        )
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise DataError(f"{path}: row {number} has {len(row)} cells, not {len(names)}. Check its quotes.")
    return [[row[column] for row in rows] for column in map(names.index, found)]
