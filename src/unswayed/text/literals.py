"""Finding notes of fixed wording in texts, as whole words in any script, without listing the notes."""

import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

Slot = tuple[str, ...]
Style = tuple[Slot, ...]
Stretch = tuple[int, int]

# How many of a note's first characters are looked for before the note itself is looked up.
_OPENING = 8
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


@functools.lru_cache(maxsize=2**16)
def is_unspaced(character: str) -> bool:
    """Whether a character belongs to a script that puts no space between words."""
    return unicodedata.name(character, "").startswith(_UNSPACED)


def is_mark(character: str) -> bool:
    """Whether a character is an accent or a vowel sign that attaches to the one before it."""
    return unicodedata.category(character).startswith("M")


def within_word(before: str, after: str) -> bool:
    """Whether two neighbouring characters belong to one word. An empty string is an end of the text.

    In unspaced writing a word may end anywhere, but never between a letter and its accent.
    """
    if not before or not after or not (before.isalnum() or is_mark(before)):
        return False
    if is_mark(after):
        return True
    return after.isalnum() and not (is_unspaced(before) or is_unspaced(after))


def pieces_around(text: str, spans: Sequence[Stretch]) -> list[str]:
    """What stands before, between and after the spans."""
    cuts = [0, *itertools.chain.from_iterable(spans), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def shared_length(sequences: Iterable[Sequence[str]]) -> int:
    """The length of the beginning that some strings, or lists of words, have in common."""
    columns = zip(*sequences, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda column: len(set(column)) == 1, columns))


def opening_options(style: Style) -> Iterator[str]:
    """The options with which a note can begin."""
    for slot in style:
        yield from filter(None, slot)
        if "" not in slot:
            return


def merge_lists(styles: Iterable[Style]) -> list[Style]:
    """The same notes, with all the styles of one slot gathered into a single style."""
    styles = list(styles)
    listed = tuple(note for style in styles if len(style) == 1 for note in style[0] if note)
    slotted = [style for style in styles if len(style) > 1]
    return [*slotted, (listed,)] if listed else slotted


class LiteralNotes:
    """Styles of notes, indexed so that a search costs no more for many notes than for few.

    Args:
        styles: A note is one option from each slot of a style, joined by spaces.
        touches: The ends of a text, "start" and "end", at which a note need not be whole words.
    """

    def __init__(self, styles: Iterable[Style], touches: Collection[str] = ()) -> None:
        styles = merge_lists(styles)
        self._touches = touches
        openings = [{option[:_OPENING] for option in opening_options(style)} for style in styles]
        self._opening = re.compile(_any_prefix(sorted(set().union(*openings))) if styles else "(?!)")
        self._styles_by_opening: dict[str, list[list[_IndexedSlot]]] = defaultdict(list)
        for style, prefixes in zip(styles, openings, strict=True):
            slots = [_IndexedSlot(slot) for slot in style]
            for shortest in {match.group() for match in map(self._opening.match, prefixes) if match}:
                self._styles_by_opening[shortest].append(slots)

    def spans(self, text: str) -> list[Stretch]:
        """Where the notes stand, from left to right. Of those that begin at one place the longest counts."""
        spans = []
        position = 0
        while match := self._opening.search(text, position):
            start = match.start()
            styles = self._styles_by_opening[match.group()]
            ends = [end for slots in styles for end in _note_ends(text, start, slots)]
            end = max((end for end in ends if self._stands_whole(text, start, end)), default=start)
            if end > start:
                spans.append((start, end))
            position = max(end, start + 1)
        return spans

    def _stands_whole(self, text: str, start: int, end: int) -> bool:
        if (start == 0 and "start" in self._touches) or (end == len(text) and "end" in self._touches):
            return True
        return not any(within_word(text[max(cut - 1, 0) : cut], text[cut : cut + 1]) for cut in (start, end))


class _IndexedSlot:
    """A slot's options, with their lengths filed under their first characters."""

    def __init__(self, slot: Slot) -> None:
        self.optional = "" in slot
        self._options = set(filter(None, slot))
        self._width = min(map(len, self._options), default=0)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for option in self._options:
            self._lengths[option[: self._width]].add(len(option))

    def ends(self, text: str, begin: int) -> Iterator[int]:
        for length in self._lengths.get(text[begin : begin + self._width], ()):
            if begin + length <= len(text) and text[begin : begin + length] in self._options:
                yield begin + length


def _note_ends(text: str, start: int, slots: list[_IndexedSlot]) -> set[int]:
    """Where the notes that begin at `start` end. One regular expression would backtrack exponentially."""
    ends = {start}
    for slot in slots:
        begins = [end + (end > start) for end in ends if end == start or text[end : end + 1] == " "]
        reached = {end for begin in begins for end in slot.ends(text, begin)}
        ends = ends | reached if slot.optional else reached
    return ends


def _any_prefix(prefixes: list[str]) -> str:
    """An expression that matches the shortest of these sorted prefixes, and never tries a character twice."""
    if not prefixes[0]:
        return ""
    branches = [
        re.escape(first) + _any_prefix([prefix[1:] for prefix in group])
        for first, group in itertools.groupby(prefixes, key=lambda prefix: prefix[0])
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"
