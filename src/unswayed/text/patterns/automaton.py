"""Thompson's automaton of an expression, for reasoning about all of its matches at once.

A thread is a state that a match in progress has reached. Threads are kept in the order in which a
backtracking engine would try them, which is what decides between matches that begin at one place.
"""

import functools
import itertools
from collections.abc import Iterable

from unswayed.errors import TooLargeError
from unswayed.text.literals import is_mark, is_unspaced, within_word
from unswayed.text.patterns.tree import (
    WORD_CHARACTER,
    Alternation,
    Anchor,
    Character,
    Concatenation,
    Expression,
    Repetition,
    literal,
    widths,
)

Threads = tuple[int, ...]

ACCEPT = 0
MAX_STATES = 3_000_000

_KINDS: dict[tuple[bool, ...], str] = {}


class Automaton:
    """Each state reads a character, tests an anchor, or only leads on to its targets.

    Args:
        tree: The expression.
        longest: Whether the longest match counts, and not the first that backtracking would find.

    Raises:
        TooLargeError: There are too many states, or a repeated part can be empty, on which engines differ.
    """

    def __init__(self, tree: Expression, *, longest: bool = False) -> None:
        self.tests: list[Character | Anchor | None] = [None]
        self.targets: list[Threads] = [()]
        self.start = self._add(tree, ACCEPT)
        self._longest = longest
        self._ready = functools.lru_cache(maxsize=2**12)(self._follow)

    def advance(self, threads: Threads, before: str, character: str) -> tuple[Threads, bool]:
        """The threads after a character, and whether one accepted just before it.

        `before` is the `kind_of` the previous character. An empty string is an end of the text.
        """
        # Most of a literal note is one thread that expects one character.
        if len(threads) == 1 and isinstance(only := self.tests[threads[0]], Character):
            return (self.targets[threads[0]] if only.holds(character) else ()), False
        readers, accepted = self._ready(threads, before, kind_of(character))
        moved = (target for test, target in readers if test.holds(character))
        return tuple(dict.fromkeys(moved)), accepted

    def next_sets(self, threads: Threads) -> list[Character]:
        """The sets that the next character may be read by, whatever the anchors say."""
        return [test for test, _ in self._follow(threads, None, "")[0]]

    def _follow(
        self, threads: Threads, before: str | None, after: str
    ) -> tuple[list[tuple[Character, int]], bool]:
        readers = []
        seen = set()
        pending = list(reversed(threads))
        while pending:
            state = pending.pop()
            if state in seen:
                continue
            seen.add(state)
            test = self.tests[state]
            if state == ACCEPT and not self._longest and before is not None:
                break  # Backtracking would never reach the remaining threads.
            if isinstance(test, Character):
                readers.append((test, self.targets[state][0]))
            elif test is None or before is None or _holds(test, before, after):
                pending += reversed(self.targets[state])
        return readers, ACCEPT in seen

    def _state(self, test: Character | Anchor | None, *targets: int) -> int:
        if len(self.tests) >= MAX_STATES:
            raise TooLargeError(f"Its automaton has over {MAX_STATES:,} states.")
        self.tests.append(test)
        self.targets.append(targets)
        return len(self.tests) - 1

    def _add(self, tree: Expression, following: int) -> int:
        """Add states that read `tree` and then go on to `following`, and return the first."""
        match tree:
            case Concatenation(items):
                for item in reversed(items):
                    following = self._add(item, following)
                return following
            case Alternation(options):
                return self._state(None, *(self._add(option, following) for option in options))
            case Repetition():
                return self._add_repetition(tree, following)
            case _:
                return self._state(tree, following)

    def _add_repetition(self, tree: Repetition, following: int) -> int:
        if tree.most != 1 and not widths(tree.item)[0]:
            raise TooLargeError("It repeats a part that can be empty.")
        order = -1 if tree.lazy else 1
        if tree.most is None:
            first = self._state(None)
            self.targets[first] = (self._add(tree.item, first), following)[::order]
        else:
            first = following
            for _ in range(tree.most - tree.least):
                first = self._state(None, *(self._add(tree.item, first), following)[::order])
        for _ in range(tree.least):
            first = self._add(tree.item, first)
        return first


@functools.lru_cache(maxsize=2**16)
def kind_of(character: str) -> str:
    """One character for all those that no anchor tells apart."""
    if character in ("", "\n"):
        return character
    traits = (
        WORD_CHARACTER.holds(character),
        character.isalnum(),
        is_mark(character),
        is_unspaced(character),
    )
    return _KINDS.setdefault(traits, character)


def alphabet(tests: Iterable[Character | Anchor | None]) -> list[str]:
    """One character for all those that neither these sets nor a pattern's anchors tell apart."""
    sets = {WORD_CHARACTER, literal("\n"), *(test for test in tests if isinstance(test, Character))}
    toggles: dict[int, int] = {0: 0}
    for bit, characters in enumerate(sets):
        for point in itertools.chain.from_iterable(characters.ranges):
            toggles[point] = toggles.get(point, 0) ^ (1 << bit)
    members: dict[int, str] = {}
    membership = 0
    for point in sorted(toggles):
        membership ^= toggles[point]
        if point <= 0x10FFFF:
            members.setdefault(membership, chr(point))
    return list(members.values())


def _holds(anchor: Anchor, before: str, after: str) -> bool:
    match anchor:
        case Anchor.TEXT_START:
            return not before
        case Anchor.TEXT_END:
            return not after
        case Anchor.LINE_START:
            return before in ("", "\n")
        case Anchor.LINE_END:
            return after in ("", "\n")
        case Anchor.WORD_EDGE:
            return not within_word(before, after)
    return (WORD_CHARACTER.holds(before) != WORD_CHARACTER.holds(after)) == (anchor is Anchor.BOUNDARY)
