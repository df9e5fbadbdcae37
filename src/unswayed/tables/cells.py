"""Finding a column, and reading its cells as numbers."""

from collections.abc import Iterable

import polars as pl

from unswayed.arrays import Floats
from unswayed.errors import DataError, Place
from unswayed.names import MISSING_WORDS, NameIndex, suggestion

_TRUTH_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def find_column(columns: Iterable[str], name: str, *, source: str = "the table") -> str:
    """Find a column, whatever its letter case and spacing.

    Args:
        columns: The table's columns.
        name: The column that is wanted.
        source: The name that messages give to the table.

    Returns:
        The column's name as the table spells it.

    Raises:
        DataError: No column, or more than one, fits the name.
    """
    columns = list(columns)
    found = NameIndex(columns).find(name)
    if found is None:
        raise DataError(f"{source} has no column {name!r}. {suggestion(name, columns)}")
    return found


def _parse_loosely(text: pl.Series, place: Place) -> pl.Series:
    words = text.str.strip_chars().str.to_lowercase().replace(_TRUTH_WORDS)
    # Moving the exponent, where a division would round again, makes 7% the very same float as 0.07.
    digits = words.str.replace(",", ".", literal=True).str.replace(r"\s*%$", "e-2")
    values = digits.cast(pl.Float64, strict=False)
    unread = values.is_null() & ~words.is_in(MISSING_WORDS).fill_null(True)
    if unread.any():
        row = unread.arg_true()[0]
        raise DataError(
            f"{place.cell(row, text.name)}: {text[row]!r} is not a number. Write one, or leave it empty."
        )
    return values


def numbers(column: pl.Series, place: Place | None = None, *, counts: bool = False) -> Floats:
    """Read cells as numbers. Decimal commas, percentages, true and false are understood.

    Args:
        column: The cells.
        place: Where the rows came from, for messages.
        counts: Whether the cells are counts. Then 1,000 or 1.000 could be one or a thousand, and is refused.

    Returns:
        The numbers, with NaN for an empty cell.

    Raises:
        DataError: A cell is not a number.
    """
    place = place or Place()
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64).to_numpy()
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise DataError(f"{place.source}: column {column.name!r} holds {column.dtype}. It must hold numbers.")
    text = column.cast(pl.String)
    if counts and (grouped := text.str.contains(r"^\s*[1-9]\d{0,2}[.,]\d{3}\s*$")).any():
        row = grouped.arg_true()[0]
        raise DataError(
            f"{place.cell(row, text.name)}: {text[row]!r} could be a fraction or thousands. "
            "Write counts as plain digits."
        )
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() != text.null_count():
        values = _parse_loosely(text, place)
    return values.to_numpy()
