"""How a chapter of the demo is laid out."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_WIDTH = 88


@dataclass(frozen=True)
class Chapter:
    """`figures` holds the numbers that the text shows."""

    name: str
    title: str
    blocks: Sequence[str]
    figures: Mapping[str, object]

    def __str__(self) -> str:
        return "\n\n".join([f"{self.title}\n{'=' * len(self.title)}", *self.blocks])


def prose(text: str) -> str:
    return textwrap.fill(text, _WIDTH)


def listing(*lines: str) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def table(*rows: Sequence[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return listing(
        *("   ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for title, *cells in rows)
    )
