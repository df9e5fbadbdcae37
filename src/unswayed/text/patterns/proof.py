"""Proving, text by text, that adding notes or exchanging terms cannot change what the eraser returns.

The eraser returns the same string if its search finds the text's own notes, the added notes, and nothing
else. That claim can be checked from left to right with finitely many obligations:

- A *rival* is a thread that must never accept, because it began outside every note, or because it would
  make a note's match longer.
- The *search* itself holds the threads of the note that it is in, and must accept where that note ends.

Where notes may be added, each obligation is carried through the automaton of all those notes, so that one
walk along the text covers every choice of them. A text is proved if no obligation can fail.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from unswayed.arrays import Bools
from unswayed.errors import TooLargeError
from unswayed.text.eraser import MARK, Eraser, mask, pattern_spans
from unswayed.text.grammar import word_gaps
from unswayed.text.literals import Stretch
from unswayed.text.patterns.automaton import Automaton, Threads, alphabet, kind_of
from unswayed.text.patterns.instances import home, needs_own_line
from unswayed.text.patterns.parsing import parse_pattern
from unswayed.text.patterns.tree import Alternation, Expression, literal, literal_notes, whole_words

# How many states the notes may need beyond one for each of their characters.
MAX_EXTRA_STATES = 20_000
# The steps that a proof may take through the notes' automata, and the further steps for each character of a
# literal note. Long wildcards multiply one another's states, and would take minutes.
_MOST_STEPS = 200_000
_STEPS_PER_CHARACTER = 30

# Where a character stands: outside the notes, first in one, or later in one.
_Position = Literal["outside", "opens", "continues"]


@dataclass(frozen=True)
class Edits:
    """What may be done to a text, any number of times.

    Attributes:
        before: The white space that may follow a note which is put before the text.
        after: The white space that may precede a note which is put after it.
        inside: Whether a note may also stand between two words, outside the text's own notes.
        styles: The literal notes that may be added. Those of the eraser's patterns always may.
        substitutions: Groups of terms that may take one another's place.
    """

    before: tuple[str, ...]
    after: tuple[str, ...]
    inside: bool
    styles: tuple[tuple[tuple[str, ...], ...], ...]
    substitutions: tuple[tuple[str, ...], ...]


def prove_erased(eraser: Eraser, edits: Edits, texts: Sequence[str]) -> Bools:
    """For each text, True if no edits can change the eraser's output. False only means unproved."""
    proved = np.array([MARK not in text for text in texts], bool)
    if any(MARK in option for style in eraser.styles for slot in style for option in slot):
        return np.zeros(len(texts), bool)
    spans = eraser.spans(texts)
    matches = pattern_spans(eraser.patterns, texts)
    try:
        passes = _passes(eraser, edits)
        for row, text in enumerate(texts):
            proved[row] &= all(one.holds(text, spans[row], set(matches[row])) for one in passes)
    except (TooLargeError, RecursionError):
        return np.zeros(len(texts), bool)
    return proved


class _StepBudget:
    """What one proof may still spend."""

    def __init__(self, eraser: Eraser) -> None:
        characters = sum(len(option) for style in eraser.styles for slot in style for option in slot)
        self._left = _MOST_STEPS + _STEPS_PER_CHARACTER * characters

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooLargeError("The notes have too many forms.")


class _Obligation(NamedTuple):
    """A rival, or the search. The search has no threads while it is outside the notes."""

    is_rival: bool
    before: str
    threads: Threads | None


_FAILED = _Obligation(True, "", None)
_Obligations = frozenset[_Obligation]


class _NoteLanguage:
    """The deterministic automaton of the strings that an expression matches whole when they stand alone."""

    def __init__(
        self, tree: Expression, budget: _StepBudget, letters: Sequence[str] = (), *, longest: bool = False
    ) -> None:
        automaton = Automaton(tree, longest=longest)
        states: list[tuple[Threads, str]] = [((automaton.start,), "")]
        numbers = {states[0]: 0}
        self.edges: list[list[tuple[str, int]]] = []
        self.final: list[bool] = []
        for threads, before in states:
            if len(states) > len(automaton.tests) + MAX_EXTRA_STATES:
                raise TooLargeError("The notes have too many forms.")
            sets = automaton.next_sets(threads)
            spelt = all(characters.only for characters in sets)
            possible = {characters.only for characters in sets} if spelt else letters
            budget.spend(len(possible))
            self.edges.append([])
            self.final.append(automaton.advance(threads, before, "")[1])
            for character in possible:
                state = (automaton.advance(threads, before, character)[0], kind_of(character))
                if not state[0]:
                    continue
                if state not in numbers:
                    numbers[state] = len(states)
                    states.append(state)
                self.edges[-1].append((character, numbers[state]))


class _Insertion(NamedTuple):
    """Any note of a language between some white space. `taken` says whether this pass must match it."""

    left: str
    notes: _NoteLanguage
    right: str
    taken: bool


class _EraserPass:
    """One of the eraser's two searches, with the notes that may be added as that search sees them."""

    def __init__(self, automaton: Automaton, budget: _StepBudget, *, literal_pass: bool) -> None:
        self._budget = budget
        self._automaton = automaton
        self._literal_pass = literal_pass
        # Each place has stages in the order in which their notes stand. A stage that repeats is marked True.
        self.stages: dict[str, list[tuple[list[_Insertion], bool]]] = {}
        self.terms: dict[str, _NoteLanguage] = {}
        self._read = functools.cache(self._read_one)
        self._read_all = functools.cache(self._read_each)
        self._through = functools.cache(self._through_notes)
        self._add_notes = functools.cache(self._add_stages)

    def holds(self, text: str, spans: list[Stretch], matches: set[Stretch]) -> bool:
        """Whether this search finds just the notes, given the text's `spans` and its pattern `matches`."""
        gaps = dict(word_gaps(text, spans)) if " " in self.stages else {}
        seen = mask(text, sorted(matches)) if self._literal_pass else text
        duties = self._add_notes(frozenset({_Obligation(False, "", None)}), "start")
        done = 0
        for start, end in [*spans, (len(text), len(text))]:
            for index in range(done, start + 1):
                if index in gaps:
                    duties = self._add_notes(duties, gaps[index])
                if index < start:
                    duties = self._read_all(duties, seen[index], "outside")
            is_match = (start, end) in matches
            taken = is_match != self._literal_pass
            if not is_match and text[start:end] in self.terms:
                duties = self._insert(duties, _Insertion("", self.terms[text[start:end]], "", taken))
            else:
                duties = self._read_text(duties, seen[start:end], taken)
            done = end
        return _FAILED not in self._read_all(self._add_notes(duties, "end"), "", "outside")

    def _read_one(self, duty: _Obligation, character: str, position: _Position) -> _Obligations:
        if duty == _FAILED:
            return frozenset({_FAILED})
        advance = self._automaton.advance
        threads, accepted = advance(duty.threads or (), duty.before, character)
        kind = kind_of(character)
        if duty.is_rival:
            return frozenset({_FAILED} if accepted else (_Obligation(True, kind, (one,)) for one in threads))
        if position == "continues":
            return frozenset({_Obligation(False, kind, threads) if threads else _FAILED})
        if duty.threads is not None and not accepted:
            return frozenset({_FAILED})
        begun = advance((self._automaton.start,), duty.before, character)[0]
        rivals = threads if position == "opens" else threads + begun
        search = _Obligation(False, kind, begun if position == "opens" else None)
        return frozenset({search, *(_Obligation(True, kind, (one,)) for one in rivals)})

    def _read_each(self, duties: _Obligations, character: str, position: _Position) -> _Obligations:
        return _carry(duties, lambda duty: self._read(duty, character, position))

    def _read_text(self, duties: _Obligations, text: str, taken: bool) -> _Obligations:
        for index, character in enumerate(text):
            duties = self._read_all(duties, character, _position(taken, index == 0))
        return duties

    def _through_notes(self, duty: _Obligation, notes: _NoteLanguage, taken: bool) -> _Obligations:
        """What an obligation can become by the end of any one note."""
        seen = {(0, duty)}
        pending = [(0, duty)]
        while pending:
            state, current = pending.pop()
            self._budget.spend(len(notes.edges[state]))
            for character, target in notes.edges[state]:
                for following in self._read_one(current, character, _position(taken, state == 0)):
                    if following == _FAILED:
                        return frozenset({_FAILED})
                    if (target, following) not in seen:
                        seen.add((target, following))
                        pending.append((target, following))
        return frozenset(reached for state, reached in seen if notes.final[state])

    def _insert(self, duties: _Obligations, insertion: _Insertion) -> _Obligations:
        duties = self._read_text(duties, insertion.left, False)
        duties = _carry(duties, lambda duty: self._through(duty, insertion.notes, insertion.taken))
        return self._read_text(duties, insertion.right, False)

    def _add_stages(self, duties: _Obligations, place: str) -> _Obligations:
        for insertions, repeats in self.stages.get(place, ()):
            grown = True
            while grown:
                more = duties.union(*(self._insert(duties, insertion) for insertion in insertions))
                grown = repeats and more != duties
                duties = more
        return duties


def _position(taken: bool, first: bool) -> _Position:
    if not taken:
        return "outside"
    return "opens" if first else "continues"


def _carry(duties: Iterable[_Obligation], step: Callable[[_Obligation], _Obligations]) -> _Obligations:
    reached = frozenset[_Obligation]().union(*map(step, duties))
    return frozenset({_FAILED}) if _FAILED in reached else reached


class _Addable(NamedTuple):
    """Notes as one pass sees them, and where they can stand."""

    notes: _NoteLanguage
    taken: bool
    home: str = "anywhere"
    own_line: bool = False


def _passes(eraser: Eraser, edits: Edits) -> list[_EraserPass]:
    budget = _StepBudget(eraser)
    trees = list(map(parse_pattern, eraser.patterns))
    literals = [_NoteLanguage(literal_notes(edits.styles), budget, longest=True)] if edits.styles else []
    passes = []
    if trees:
        automaton = Automaton(Alternation(tuple(trees)))
        letters = alphabet(automaton.tests)
        addable = [
            _Addable(_NoteLanguage(tree, budget, letters), True, home(tree), needs_own_line(tree))
            for tree in trees
        ]
        addable += [_Addable(notes, False) for notes in literals]
        passes.append(_EraserPass(automaton, budget, literal_pass=False))
        passes[-1].stages = _stages(addable, edits)
    if len(eraser.styles):
        styles = [tuple(map(tuple, style)) for style in eraser.styles]
        automaton = Automaton(whole_words(literal_notes(styles), eraser.touches), longest=True)
        masked = _NoteLanguage(literal(MARK), budget)
        addable = [_Addable(masked, False, home(tree), needs_own_line(tree)) for tree in trees]
        addable += [_Addable(notes, True) for notes in literals]
        passes.append(_EraserPass(automaton, budget, literal_pass=True))
        passes[-1].stages = _stages(addable, edits)
    for terms in edits.substitutions:
        language = _NoteLanguage(literal_notes([(terms,)]), budget, longest=True)
        for one in passes:
            one.terms.update(dict.fromkeys(terms, language))
    return passes


def _stages(addable: list[_Addable], edits: Edits) -> dict[str, list[tuple[list[_Insertion], bool]]]:
    """A note that is anchored to an end stands outermost, once. Notes on their own lines come next."""

    def insertions(where: str, spaces: tuple[str, ...], *, leading: bool) -> list[_Insertion]:
        return [
            _Insertion("" if leading else space, one.notes, space if leading else "", one.taken)
            for one in addable
            if one.home == where
            for space in (("\n",) if one.own_line and spaces else spaces)
        ]

    # An anchored note has only one place, whatever the placements say.
    stages = {
        "start": [
            (insertions("start", edits.before or (" ",), leading=True), False),
            (insertions("line", edits.before, leading=True), True),
            (insertions("anywhere", edits.before, leading=True), True),
        ],
        "end": [
            (insertions("anywhere", edits.after, leading=False), True),
            (insertions("line", edits.after, leading=False), True),
            (insertions("end", edits.after or (" ",), leading=False), False),
        ],
    }
    if edits.inside:
        for space in ("", " ", "\n"):
            stages[space] = [(insertions("anywhere", (space,), leading=True), True)]
        stages["\n"][0][0].extend(insertions("line", ("\n",), leading=True))
    return stages
