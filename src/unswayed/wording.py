"""Numbers, counts and names as summaries and pages show them."""

import math
import re
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

# XML forbids most of these, and the rest would silently reorder the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_ALMOST_ALL = 0.9999


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def share(count: float | None, total: int) -> float | None:
    """None if there is no count, or nothing to count among."""
    return count / total if count is not None and total else None


def aligned(table: list[list[str]]) -> Iterator[str]:
    """The lines of a table, with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for title, *cells in table:
        yield "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def printable(text: str) -> str:
    """With control characters written as escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since ground atoms and paths differ at their ends."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 3
    return f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"


def percent(rate: float | None) -> str:
    """With two decimals, for a table of text. 100.00% means all."""
    return "-" if rate is None else f"{rate if rate >= 1 else min(rate, _ALMOST_ALL):.2%}"


def floored_percent(rate: float | None) -> str:
    """A short percentage for a page's claims. It is rounded down, so never in the claim's favour."""
    if rate is None or math.isnan(rate):
        return "n/a"
    tenths = math.floor(Decimal(f"{rate:.15g}") * 1000)
    return "<0.1%" if rate > 0 and not tenths else f"{tenths / 10:g}%"


def interval(lower: float, upper: float) -> str:
    """Rounded outward."""
    if math.isnan(lower) or math.isnan(upper):
        return "n/a"
    step = Decimal("0.001")
    return f"{Decimal(lower).quantize(step, ROUND_FLOOR)} to {Decimal(upper).quantize(step, ROUND_CEILING)}"


def number(value: float | None, shape: str = ".3f") -> str:
    """A figure that may be missing."""
    return "n/a" if value is None or math.isnan(value) else format(value, shape)
