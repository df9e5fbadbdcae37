"""Every marked form of a text, for a grammar that has finitely many."""

import itertools
import math
from collections.abc import Iterator, Sequence

from unswayed.text.erasing import spellings
from unswayed.text.grammar import Grammar, join_options, word_gaps
from unswayed.text.literals import Stretch, pieces_around

Marked = tuple[str, str]  # a note, and the text with it in place


def count_notes(grammar: Grammar) -> int:
    """The number of literal notes, whatever else the grammar has."""
    return sum(math.prod(map(len, style)) for style in grammar.styles)


def variants_if_few(grammar: Grammar, text: str, most: float) -> list[Marked] | None:
    """The text under each exchange of its terms, without a note and with any one note in any placement.

    It is None if there are more than `most` of those, and for a grammar with patterns.
    """
    if grammar.patterns:
        return None
    spans = [] if grammar.is_listed else grammar.spans([text])[0]
    choices = {span: terms for span in spans if (terms := _alternatives(grammar, text[slice(*span)]))}
    places = len(grammar.placements) + (len(word_gaps(text, spans)) if grammar.inside else 0)
    exchanges = math.prod(map(len, choices.values()))
    if exchanges * (count_notes(grammar) * places + 1) - 1 > most:
        return None
    pieces = pieces_around(text, list(choices))
    variants = []
    for terms in itertools.product(*choices.values()):
        exchanged = "".join(itertools.chain(*zip(pieces, [*terms, ""], strict=True)))
        if grammar.substitutions:
            variants.append((", ".join(terms), exchanged))
        variants += _with_each_note(grammar, exchanged)
    return variants


def _alternatives(grammar: Grammar, term: str) -> Sequence[str]:
    groups = map(spellings, grammar.substitutions)
    return list(dict.fromkeys(other for group in groups if term in group for other in group))


def _with_each_note(grammar: Grammar, text: str) -> Iterator[Marked]:
    spans: list[Stretch] = grammar.spans([text])[0] if grammar.inside else []
    gaps = word_gaps(text, spans) if grammar.inside else []
    for style in grammar.styles:
        for note in map(join_options, itertools.product(*style)):
            yield from ((note, placement.apply(note, text)) for placement in grammar.placements)
            yield from ((note, text[:at] + note + space + text[at:]) for at, space in gaps)
