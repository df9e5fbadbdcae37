"""A report: a claim, what it assumes, and sections of charts, tables and texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, singledispatch
from importlib.metadata import version

import jinja2
from markupsafe import Markup

from unswayed.files import StrPath, atomic_path
from unswayed.report.canvas import Plot
from unswayed.wording import printable, shortened

_CONTEXT = 400
_LONGEST_NOTE = 2_000


@dataclass(frozen=True)
class Tile:
    value: str
    meaning: str
    beside: str = ""


@dataclass(frozen=True)
class Chart:
    name: str
    figure: Plot
    caption: str = ""


@dataclass(frozen=True)
class Grid:
    """The first `text_columns` hold words, and the others numbers."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    folded_as: str = ""  # the title to click, if it starts closed


def _shared(one: str, other: str) -> int:
    """The length of their common start."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


@dataclass(frozen=True)
class Quote:
    """Pieces of a text, each with whether a note added it."""

    pieces: Sequence[tuple[str, bool]]
    caption: str = ""

    @staticmethod
    def of(text: str, marked: str, caption: str = "") -> "Quote":
        if text and text in marked:
            before, _, after = marked.partition(text)
            head = before.rstrip()
            tail = after.lstrip()
            pieces = [(head, True), (marked[len(head) : len(marked) - len(tail)], False), (tail, True)]
        else:
            start = _shared(text, marked)
            end = len(marked) - _shared(text[start:][::-1], marked[start:][::-1])
            pieces = [(marked[:start], False), (marked[start:end], True), (marked[end:], False)]
        return Quote._cut(pieces, caption)

    @staticmethod
    def around(note: str, marked: str, caption: str = "") -> "Quote":
        pieces = marked.partition(note) if note else (marked, "", "")
        return Quote._cut(list(zip(pieces, (False, True, False), strict=True)), caption)

    @staticmethod
    def _cut(pieces: Sequence[tuple[str, bool]], caption: str) -> "Quote":
        cut = [(shortened(piece, _LONGEST_NOTE if new else _CONTEXT), new) for piece, new in pieces if piece]
        return Quote(cut, caption)


@dataclass(frozen=True)
class Card:
    """One case, closed until it is clicked unless `is_open`."""

    title: str
    verdict: str
    aside: str
    blocks: Sequence["Block"]
    is_open: bool = False


Block = str | Chart | Grid | Quote | Card


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def _charts(blocks: Sequence[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Chart):
            yield block
        elif isinstance(block, Card):
            yield from _charts(block.blocks)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unswayed.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["image"] = lambda plot: Markup(plot._repr_html_())
    return environment.get_template("page.html")


@dataclass(frozen=True, kw_only=True)
class Report:
    """One page that needs no other file, no network and no script. It shows itself in a notebook.

    Attributes:
        kind: The kind of page, such as "Certificate".
        subject: What it is about.
        claim: Its first sentence.
        tiles: The headline figures.
        warnings: What a reader might not expect.
        assumptions: Pairs of a topic and what is assumed about it.
        sections: The charts, tables and texts.
    """

    kind: str
    subject: str = ""
    claim: str
    tiles: Sequence[Tile] = field(default=(), repr=False)
    warnings: Sequence[str] = field(default=(), repr=False)
    assumptions: Sequence[tuple[str, str]] = field(default=(), repr=False)
    sections: Sequence[Section] = field(default=(), repr=False)

    @property
    def figures(self) -> dict[str, Plot]:
        """The page's plots by name, as matplotlib figures. Changes to them show in the page."""
        return {chart.name: chart.figure for section in self.sections for chart in _charts(section.blocks)}

    def html(self) -> str:
        """Render the page.

        Returns:
            The whole HTML document.
        """
        return _template().render(page=self, whole=True, version=version("unswayed"))

    def save(self, path: StrPath) -> None:
        """Write the page atomically.

        Args:
            path: The file to write.

        Raises:
            OutputError: It cannot be written.
        """
        page = self.html()
        with atomic_path(path) as scratch:
            scratch.write_text(page, encoding="utf-8")

    def _repr_html_(self) -> str:
        return _template().render(page=self, whole=False)


@singledispatch
def page_of(result: object) -> Report | None:
    """The page for a result, or None. A module of pages adds its own with `@page_of.register`."""
    return None
