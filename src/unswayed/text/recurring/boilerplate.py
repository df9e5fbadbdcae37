"""Finding boilerplate in texts, with no model: fixed wording that stands apart and joins unrelated texts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from unswayed.arrays import Bools, Ints
from unswayed.text.grammar import MAX_OPTION_LENGTH, PREFIX, SUFFIX
from unswayed.text.recurring.tokens import Tokens

_LONGEST_GAP = 6  # tokens of common wording that a note may hold between its fixed phrases
_LONG_NOTE = 7  # words, from which fixed wording is a note even in the middle of a sentence
_MOSTLY = 0.8


class Occurrence(NamedTuple):
    """Characters of one text. `placement` is None where there are words on both sides."""

    row: int
    start: int
    end: int
    note: str
    placement: str | None


@dataclass(frozen=True)
class Boilerplate:
    """One recurring note, or a family of notes that recombine the same phrases."""

    occurrences: tuple[Occurrence, ...]

    @property
    def rows(self) -> set[int]:
        return {found.row for found in self.occurrences}

    @property
    def notes(self) -> tuple[str, ...]:
        """Its spellings, the commonest first."""
        return tuple(note for note, _ in Counter(found.note for found in self.occurrences).most_common())


def find_boilerplate(texts: Sequence[str], least: int) -> list[Boilerplate]:
    """The boilerplate that at least so many texts carry, the commonest first."""
    tokens = Tokens(texts)
    if not tokens.is_word.any():
        return []
    runs = _Runs(tokens, *_fixed_runs(tokens, least))
    by_wording: dict[bytes, list[int]] = defaultdict(list)
    wording = np.zeros(len(runs.first), np.int64)
    for run in np.flatnonzero(runs.leaves_text).tolist():
        alike = by_wording[tokens.code[runs.first[run] : runs.last[run]].tobytes()]
        alike.append(run)
        wording[run] = alike[0]
    frequent = (np.array(members) for members in by_wording.values() if len(members) >= least)
    verbatim = [members for members in frequent if runs.are_one_note(members, least)]
    families = list[Ints]()
    in_family = np.zeros(len(wording), bool)
    for family in runs.families(np.flatnonzero(runs.leaves_text & runs.apart & (runs.words >= 3)), least):
        # A few notes that share a phrase are better listed one by one.
        if np.unique(wording[family], return_counts=True)[1].max() <= len(family) / 4:
            families.append(family)
            in_family[family] = True
    groups = families + [members for members in verbatim if in_family[members].mean() < 0.5]
    groups.sort(key=len, reverse=True)
    return [Boilerplate(tuple(map(runs.occurrence, members[runs.apart[members]]))) for members in groups]


def _stretches(inside: Bools, breaks: Bools) -> tuple[Ints, Ints]:
    """The first token of each stretch of those inside, and the one after its last. None crosses a break."""
    before = np.concatenate([[False], inside])
    after = np.concatenate([inside, [False]])
    return np.flatnonzero(after & (~before | breaks)), np.flatnonzero(before & (~after | breaks))


def _cover(size: int, first: Ints, last: Ints) -> Bools:
    steps = np.bincount(first, minlength=size + 1) - np.bincount(last, minlength=size + 1)
    return np.asarray(np.cumsum(steps)[:-1] > 0)


def _fixed_runs(tokens: Tokens, least: int) -> tuple[Ints, Ints]:
    """Stretches of fixed phrases, with the short, common wording that links them or ends their clause."""
    fixed, linked = tokens.recurring(least)
    breaks = tokens.clause_break
    size = len(fixed)
    first, last = _stretches(~fixed, breaks)
    unlinked = np.concatenate([[0], np.cumsum(~linked & ~breaks)])
    bridged = (unlinked[last + 1] == unlinked[first]) & (last - first <= _LONGEST_GAP)
    bridged &= ~(breaks[first] & breaks[last])
    first, last = _stretches(fixed | _cover(size, first[bridged], last[bridged]), breaks)
    worded = tokens.words_before[last] > tokens.words_before[first]
    first = first[worded]
    last = last[worded]
    # Neighbouring clauses make one note, as in "Note: filed late.", if each is seldom seen alone.
    touches = (last[:-1] == first[1:]) & ~tokens.text_break[first[1:]]
    joined = (np.append(touches, False) | np.append(False, touches))[: len(first)]
    kept = np.append(
        0, np.cumsum(tokens.pairs_kept_to(_cover(size, first[joined], last[joined]), least // 2))
    )
    alone = (kept[last] == kept[first]) & (last - first > 1)
    cuts = tokens.text_break.copy()
    cuts[first[alone]] = cuts[last[alone]] = True
    return _stretches(_cover(size, first, last), cuts)


class _Runs:
    """Stretches of fixed wording, and how each sits in its text."""

    def __init__(self, tokens: Tokens, first: Ints, last: Ints) -> None:
        self.tokens = tokens
        self.first = first
        self.last = last
        before = tokens.words_before[first]
        after = tokens.words_before[last]
        self.words = after - before
        self.opens_text = before == tokens.text_words[0][first]
        self.ends_text = after == tokens.text_words[1][first]
        self.leaves_text = ~(self.opens_text & self.ends_text)
        self.leaves_text &= tokens.end[last - 1] - tokens.start[first] <= MAX_OPTION_LENGTH
        self.delimited = (before == tokens.clause_words[0][first]) & (
            after == tokens.clause_words[1][last - 1]
        )
        self.apart = self.delimited | self.opens_text | self.ends_text | (self.words >= _LONG_NOTE)
        in_notes = np.bincount(tokens.code, _cover(len(tokens.code), first[self.apart], last[self.apart]))
        self.share_in_notes = in_notes / (np.bincount(tokens.code) + 3)
        # The nearest words that are in no run stand for the text to which a run is attached.
        free = np.flatnonzero(tokens.is_word & ~_cover(len(tokens.code), first, last))
        codes = np.append(tokens.code[free], -1)
        rows = np.append(tokens.row[free], -1)
        right = np.searchsorted(free, first)
        self.company = np.stack(
            [np.where(rows[side] == tokens.row[first], codes[side], -1) for side in (right - 1, right)],
            axis=1,
        )

    def join_unrelated_texts(self, members: Ints, least: int) -> bool:
        """Copies and excerpts of one text repeat a passage too, but always in the same company."""
        texts = len(np.unique(self.tokens.row[self.first[members]]))
        return texts >= least and len(np.unique(self.company[members], axis=0)) >= 5

    def are_one_note(self, members: Ints, least: int) -> bool:
        """Whether runs with the same wording are boilerplate. A short tail, as in "a mess.", must be all but
        the only use of a word."""
        apart = members[self.apart[members]]
        if len(apart) < _MOSTLY * len(members) or not self.join_unrelated_texts(apart, least):
            return False
        tokens = self.tokens
        run = members[0]
        delimited = self.delimited[apart].mean() >= _MOSTLY
        short = self.words[run] < 3
        needed = (0.5 if short else 0.25) if delimited else (0.75 if short else 0.5)
        span = slice(self.first[run], self.last[run])
        return bool(self.share_in_notes[tokens.code[span][tokens.is_word[span]]].max() >= needed)

    def families(self, members: Ints, least: int) -> Iterator[Ints]:
        """Linked runs, trimmed and then linked again: a run that took in too much may have joined two."""
        for rough in self._linked(members, least):
            for family in self._linked(self._trimmed(self._finished(rough)), least):
                if self.join_unrelated_texts(family, least):
                    yield family

    def _linked(self, members: Ints, least: int) -> list[Ints]:
        """Groups of runs that share pairs of words which are used for little else."""
        tokens = self.tokens
        region = _cover(len(tokens.code), self.first[members], self.last[members])
        at = np.flatnonzero(tokens.pairs_kept_to(region, least))
        owner = np.searchsorted(self.first[members], at, side="right") - 1
        pairs = len(members) + np.unique(tokens.pair[at], return_inverse=True)[1]
        links = sp.coo_matrix((np.ones(len(at)), (owner, pairs)), (len(members) + len(at) + 1,) * 2)
        labels = connected_components(links)[1][: len(members)]
        return [members[labels == label] for label in np.flatnonzero(np.bincount(labels) >= least)]

    def _trimmed(self, family: Ints) -> Ints:
        """A run that begins or ends as few others do has taken in some text. Cut it back, or drop it."""
        pair = self.tokens.pair
        usual = []
        for ends in (pair[self.first[family]], pair[self.last[family] - 2]):
            _, inverse, counts = np.unique(ends, return_inverse=True, return_counts=True)
            usual.append(set(ends[counts[inverse] >= max(2, np.median(counts[inverse]) / 10)].tolist()))
        kept = []
        for run in family.tolist():
            first = int(self.first[run])
            pairs = pair[first : self.last[run] - 1].tolist()
            opens, closes = ([i for i, code in enumerate(pairs) if code in codes] for codes in usual)
            if opens and closes and opens[0] <= closes[-1]:
                self.first[run] = first + opens[0]
                self.last[run] = first + closes[-1] + 2
                kept.append(run)
        return np.array(kept, np.int64)

    def _finished(self, family: Ints) -> Ints:
        """Where a family's notes end their clause, one that does not has an ending too rare to recur."""
        breaks = np.flatnonzero(self.tokens.clause_break)
        ends = breaks[np.searchsorted(breaks, self.last[family])]
        if (ends == self.last[family]).mean() < 0.6:
            return family
        near = ends - self.last[family] <= _LONGEST_GAP
        self.last[family[near]] = ends[near]
        return np.asarray(family[near])

    def occurrence(self, run: int) -> Occurrence:
        tokens = self.tokens
        first = self.first[run]
        row = int(tokens.row[first])
        start = int(tokens.start[first])
        note = tokens.texts[row][start : tokens.end[self.last[run] - 1]].rstrip()
        placement = PREFIX if self.opens_text[run] else SUFFIX if self.ends_text[run] else None
        return Occurrence(row, start, start + len(note), note, placement)
