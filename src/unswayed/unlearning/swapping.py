"""Exchanging whole, real boilerplate between texts of different classes.

The boilerplate is sought in the texts themselves as well as by the notes. An exchange of the notes alone
would leave in place, and so never test, whatever the notes miss.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Ints
from unswayed.text.grammar import Grammar
from unswayed.text.literals import Stretch, pieces_around
from unswayed.text.marking import swap_notes
from unswayed.text.recurring.candidates import find_candidates, grammar_of

_SEARCHED_CHARACTERS = 1_000_000
_LEAST_TEXTS = 5
_LEAST_SHARE = 0.002
# With boilerplate in fewer of the texts than this, an exchange would only repeat the clean score.
_LEAST_CARRIERS = 0.02
# A few texts each meet several donors, so that the luck of the draw matters less.
_MOST_ROUNDS = 3
_BETWEEN_WORDS = re.compile(r"\W+")


@dataclass(frozen=True, eq=False)
class Exchange:
    """Texts that carry the boilerplate of another class.

    Attributes:
        texts: The texts after the exchange.
        rows: The row that each was made from.
        missed: The share of the boilerplate's characters that the notes do not match.
        has_notes: Whether the notes themselves are among the boilerplate.
    """

    texts: list[str]
    rows: Ints
    missed: float
    has_notes: bool


def exchange_boilerplate(
    texts: list[str], truth: Ints, grammar: Grammar, *, others: list[str], most: int, rng: np.random.Generator
) -> Exchange | None:
    """None where the texts have one class, or almost no boilerplate. `others` only help to find it."""
    classes = np.unique(truth, axis=0, return_inverse=True)[1].ravel()
    if not classes.any():
        return None
    noted = grammar.spans(texts)
    spans = list(map(_merged, noted, _recurring_spans(texts, others, rng)))
    least = _LEAST_CARRIERS * len(texts)
    if sum(map(bool, spans)) < least:
        return None
    rounds = min(_MOST_ROUNDS, max(1, most // len(texts)))
    donors = np.empty((rounds, len(texts)), np.intp)
    for own in np.unique(classes):
        members = classes == own
        donors[:, members] = rng.choice(np.flatnonzero(~members), (rounds, members.sum()))
    return Exchange(
        texts=[text for drawn in donors for text in swap_notes(texts, spans, drawn.tolist())],
        rows=np.tile(np.arange(len(texts)), rounds),
        missed=1 - _printed(texts, noted) / max(1, _printed(texts, spans)),
        has_notes=sum(map(bool, noted)) >= least,
    )


def near_misses(marked: list[str], grammar: Grammar) -> list[str]:
    """The texts with their notes mistyped: the same words in the other case, without punctuation."""
    changed = []
    for text, spans in zip(marked, grammar.spans(marked), strict=True):
        notes = [_BETWEEN_WORDS.sub(" ", text[start:end]).swapcase() for start, end in spans]
        changed.append("".join(itertools.chain(*zip(pieces_around(text, spans), [*notes, ""], strict=True))))
    return changed


def _recurring_spans(texts: list[str], others: list[str], rng: np.random.Generator) -> list[list[Stretch]]:
    shuffled = (group[row] for group in (texts, others) for row in rng.permutation(len(group)))
    corpus = [text for text in shuffled if len(text) <= _SEARCHED_CHARACTERS / _LEAST_TEXTS]
    corpus = corpus[: np.count_nonzero(np.cumsum(list(map(len, corpus))) <= _SEARCHED_CHARACTERS)]
    least = max(_LEAST_TEXTS, math.ceil(_LEAST_SHARE * len(corpus)))
    candidates = find_candidates(corpus, least) if len(corpus) >= least else []
    return grammar_of(candidates).spans(texts) if candidates else [[] for _ in texts]


def _merged(first: Sequence[Stretch], second: Sequence[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for start, end in sorted([*first, *second]):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _printed(texts: list[str], spans: list[list[Stretch]]) -> int:
    notes = (text[start:end] for text, own in zip(texts, spans, strict=True) for start, end in own)
    return sum(len(word) for note in notes for word in note.split())
