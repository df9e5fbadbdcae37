"""The set of notes that may be attached to a text, held without listing them."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.errors import DataError, TooLargeError

Slot = tuple[str, ...]
Style = tuple[Slot, ...]

PREFIX, SUFFIX = "{note} {text}", "{text} {note}"
MAX_OPTIONS = 100_000
MAX_SLOTS = 64
MAX_PLACEMENTS = 32
MAX_OPTION_LENGTH = 10_000

_FIELD = re.compile(r"(\{note\}|\{text\})")
# Scripts that put no space between words, by the start of their characters' Unicode names.
_UNSPACED = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "HALFWIDTH KATAKANA",
    "FULLWIDTH",
    "BOPOMOFO",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
    "TIBETAN",
)


@dataclass(frozen=True)
class Placement:
    """A template with one `{note}` and one `{text}`, cut into its literal parts."""

    before: str
    between: str
    after: str
    note_first: bool

    @classmethod
    def parse(cls, template: str) -> "Placement":
        parts = _FIELD.split(template)
        if sorted(parts[1::2]) != ["{note}", "{text}"]:
            raise DataError(
                f"The placement {template!r} must hold {{note}} and {{text}} once each, as in {PREFIX!r}."
            )
        return cls(parts[0], parts[2], parts[4], parts[1] == "{note}")

    def apply(self, note: str, text: str) -> str:
        first, second = (note, text) if self.note_first else (text, note)
        return f"{self.before}{first}{self.between}{second}{self.after}"

    @property
    def template(self) -> str:
        return self.apply("{note}", "{text}")


def join_options(options: Iterable[str]) -> str:
    return " ".join(filter(None, options))


def join_pieces(pieces: Sequence[str]) -> str:
    """The text around some notes, with a space for each, unless it stood within unspaced writing."""
    if len(pieces) == 1:
        return pieces[0]
    kept = [piece for piece in pieces if piece.strip()]
    parts = [piece.strip() for piece in kept[:1]]
    for left, right in itertools.pairwise(kept):
        seam = left[-1] + right[0]
        closed = any(map(_is_unspaced, seam)) and not any(map(str.isspace, seam))
        parts.append(right.strip() if closed else f" {right.strip()}")
    return "".join(parts)


@dataclass(frozen=True)
class Grammar:
    """A note is one option from each slot of one style, joined by spaces. An empty option is skipped.

    >>> grammar = Grammar.from_slots([["filed", "sent"], ["", "late"], ["by mail."]])
    >>> list(grammar.notes())
    ['filed by mail.', 'filed late by mail.', 'sent by mail.', 'sent late by mail.']
    """

    styles: tuple[Style, ...]
    placements: tuple[Placement, ...]

    @classmethod
    def from_styles(
        cls, styles: Iterable[Iterable[Iterable[str]]], *, placements: Iterable[str] = (PREFIX, SUFFIX)
    ) -> "Grammar":
        return cls(
            tuple(
                tuple(tuple(dict.fromkeys(option.strip() for option in slot)) for slot in style)
                for style in styles
            ),
            tuple(Placement.parse(template) for template in dict.fromkeys(placements)),
        )

    @classmethod
    def from_slots(
        cls, slots: Iterable[Iterable[str]], *, placements: Iterable[str] = (PREFIX, SUFFIX)
    ) -> "Grammar":
        return cls.from_styles([slots], placements=placements)

    @classmethod
    def from_notes(cls, notes: Iterable[str], *, placements: Iterable[str] = (PREFIX, SUFFIX)) -> "Grammar":
        return cls.from_styles([[[note for note in notes if note.strip()]]], placements=placements)

    def __post_init__(self) -> None:
        if not self.styles or not self.placements:
            raise DataError("There are no notes. Give at least one note and one placement.")
        for number, style in enumerate(self.styles, 1):
            if not all(style) or not any(map(any, style)):
                raise DataError(f"Style {number} has no notes. Give each of its slots at least one option.")
        options = [option for style in self.styles for slot in style for option in slot]
        for what, size, limit in (
            ("options", len(options), MAX_OPTIONS),
            ("slots in one style", max(map(len, self.styles)), MAX_SLOTS),
            ("placements", len(self.placements), MAX_PLACEMENTS),
            ("characters in one option", max(map(len, options)), MAX_OPTION_LENGTH),
        ):
            if size > limit:
                raise TooLargeError(f"The notes have {size:,} {what}. Keep to {limit:,}.")

    @property
    def size(self) -> int:
        """The number of combinations of options."""
        return sum(math.prod(map(len, style)) for style in self.styles)

    def notes(self) -> Iterator[str]:
        for style in self.styles:
            yield from map(join_options, itertools.product(*style))

    def spanning_notes(self) -> Iterator[str]:
        """Notes that show each option beside each option that can come next.

        Their n-gram counts span those of every note, provided that no n-gram reaches across a whole option.
        """
        for style in self.styles:
            base = ["" if "" in slot else slot[0] for slot in style]
            for i, slot in enumerate(style):
                yield from (join_options([*base[:i], option, *base[i + 1 :]]) for option in slot)
            for i, slot in enumerate(style):
                for j in range(i + 1, len(style)):
                    for left, right in itertools.product(slot, style[j]):
                        yield join_options([*base[:i], left, *base[i + 1 : j], right, *base[j + 1 :]])
                    if base[j]:
                        break

    def sample(self, count: int, rng: np.random.Generator, *, style: int | None = None) -> list[str]:
        """Draw notes: a style uniformly, unless one is given, and then each option uniformly."""
        styles = rng.integers(len(self.styles), size=count) if style is None else np.full(count, style)
        notes = np.empty(count, object)
        for index in np.unique(styles):
            rows = np.flatnonzero(styles == index)
            columns = [rng.choice(np.array(slot, object), len(rows)) for slot in self.styles[index]]
            notes[rows] = [join_options(options) for options in zip(*columns, strict=True)]
        return list(notes)

    def attach(self, texts: Sequence[str], notes: Sequence[str], rng: np.random.Generator) -> list[str]:
        """Attach each note to its text in a random placement."""
        chosen = rng.integers(len(self.placements), size=len(texts)).tolist()
        return [
            self.placements[i].apply(note, text) for i, note, text in zip(chosen, notes, texts, strict=True)
        ]

    def mark(self, texts: Sequence[str], rng: np.random.Generator, *, style: int | None = None) -> list[str]:
        """Attach a random note to each text."""
        return self.attach(texts, self.sample(len(texts), rng, style=style), rng)

    def split(self, texts: Iterable[str]) -> list[list[str]]:
        """Each text, cut into the pieces around its verbatim notes, wherever they stand."""
        finders = [(_opening_pattern(style), list(map(_group_by_length, style))) for style in self.styles]
        touching = {placement.note_first for placement in self.placements if not placement.between}
        edges = _Edges(opens=True in touching, closes=False in touching)
        return [_split(text, finders, edges) for text in texts]

    def strip(self, texts: Iterable[str]) -> list[str]:
        """Delete every verbatim note. Audits compare with this simple remedy."""
        return list(map(join_pieces, self.split(texts)))

    def to_spec(self) -> dict[str, object]:
        """The JSON form, which `unswayed.text.spec.read_notes` reads."""
        return {
            "styles": [{"slots": [list(slot) for slot in style]} for style in self.styles],
            "placements": [placement.template for placement in self.placements],
        }


def opening_options(style: Style) -> Iterator[str]:
    """The options with which a note can begin."""
    for slot in style:
        yield from filter(None, slot)
        if "" not in slot:
            return


def _opening_pattern(style: Style) -> re.Pattern[str]:
    """Matches wherever a note may begin. Alternatives are tried in turn, so their number is kept low."""
    for width in (8, 4, 2, 1):
        prefixes = {option[:width] for option in opening_options(style)}
        if len(prefixes) <= 256:
            break
    return re.compile("|".join(map(re.escape, sorted(prefixes))))


def _group_by_length(slot: Slot) -> dict[int, set[str]]:
    groups: dict[int, set[str]] = {}
    for option in slot:
        groups.setdefault(len(option), set()).add(option)
    return groups


def _is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _splits_word(text: str, position: int) -> bool:
    """In unspaced writing a word may end anywhere, but never between a letter and its accent."""
    if not 0 < position < len(text):
        return False
    before = text[position - 1]
    after = text[position]
    if _is_mark(after):
        return before.isalnum() or _is_mark(before)
    within = (before.isalnum() or _is_mark(before)) and after.isalnum()
    return within and not (_is_unspaced(before) or _is_unspaced(after))


@dataclass(frozen=True)
class _Edges:
    """Whether a placement lets a note touch the text that it opens, or the one that it closes."""

    opens: bool
    closes: bool

    def allow(self, text: str, start: int, end: int) -> bool:
        if (self.opens and start == 0) or (self.closes and end == len(text)):
            return True
        return not (_splits_word(text, start) or _splits_word(text, end))


def _note_end(text: str, start: int, slots: list[dict[int, set[str]]], edges: _Edges) -> int:
    """Where the longest note at `start` ends. One regular expression would backtrack exponentially."""
    ends = {start}
    for slot in slots:
        begins = [end + (end > start) for end in ends if end == start or text[end : end + 1] == " "]
        ends = (ends if 0 in slot else set()) | {
            begin + length
            for begin in begins
            for length, options in slot.items()
            if length and text[begin : begin + length] in options
        }
    return max((end for end in ends if edges.allow(text, start, end)), default=start)


def _split(
    text: str, finders: list[tuple[re.Pattern[str], list[dict[int, set[str]]]]], edges: _Edges
) -> list[str]:
    spans = []
    for opening, slots in finders:
        position = 0
        while match := opening.search(text, position):
            start = match.start()
            end = _note_end(text, start, slots, edges)
            if end > start:
                spans.append((start, end))
            position = max(end, start + 1)
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces.append(text[done:start])
        done = max(done, end)
    return [*pieces, text[done:]]
