"""Numbers and names as a page shows them. Nothing that is guaranteed is rounded in its own favour."""

import math
import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

# XML forbids most of these, and the rest would silently reorder the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since ground atoms and paths differ at their ends."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 3
    return f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"


def percent(rate: float | None) -> str:
    """Rounded down, so that 100% means all."""
    if rate is None or math.isnan(rate):
        return "n/a"
    tenths = math.floor(Decimal(f"{rate:.15g}") * 1000)
    return "<0.1%" if rate > 0 and not tenths else f"{tenths / 10:g}%"


def interval(lower: float, upper: float) -> str:
    if math.isnan(lower) or math.isnan(upper):
        return "n/a"
    step = Decimal("0.001")
    return f"{Decimal(lower).quantize(step, ROUND_FLOOR)} to {Decimal(upper).quantize(step, ROUND_CEILING)}"


def number(value: float | None, shape: str = ".3f") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, shape)
