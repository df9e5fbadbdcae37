"""Drawing strings that a pattern matches, and telling where in a text they can stand."""

import functools
import string
from typing import Literal

import numpy as np

from unswayed.text.patterns.tree import (
    Alternation,
    Anchor,
    Character,
    Concatenation,
    Expression,
    Repetition,
    extremities,
    widths,
)

Home = Literal["start", "end", "line", "anywhere"]

# A set's members are drawn from the first of these that it holds any of, so that instances look like text.
_PREFERRED = (string.ascii_lowercase, string.ascii_uppercase, string.digits, " ", string.punctuation, "\n")
_MOST_EXTRA_LETTERS = 7
_MOST_EXTRA_GROUPS = 2
_MOST_MEMBERS = 256


def home(tree: Expression) -> Home:
    """Where a note of this pattern stands: at one end of a text, on lines of its own, or anywhere."""
    firsts = set(extremities(tree, 0))
    lasts = set(extremities(tree, -1))
    if firsts == {Anchor.TEXT_START}:
        return "start"
    if all(last is Anchor.TEXT_END or _runs_over(last, "a \n") for last in lasts):
        return "end"
    return "line" if needs_own_line(tree) else "anywhere"


def needs_own_line(tree: Expression) -> bool:
    """Whether the pattern is anchored to a line, or takes the rest of one."""
    lasts = extremities(tree, -1)
    ends_line = any(last is Anchor.LINE_END or _runs_over(last, "a ") for last in lasts)
    return ends_line or Anchor.LINE_START in extremities(tree, 0)


def draw(tree: Expression, rng: np.random.Generator) -> str:
    """A random string of the pattern's form. Anchors are ignored, so the caller checks that it matches."""
    match tree:
        case Concatenation(items):
            return "".join(draw(item, rng) for item in items)
        case Alternation(options):
            possible = [option for option in options if not isinstance(option, Character) or option.ranges]
            return draw(possible[rng.integers(len(possible))], rng) if possible else ""
        case Repetition(item, least, most):
            extra = _MOST_EXTRA_LETTERS if widths(item)[1] == 1 else _MOST_EXTRA_GROUPS
            count = rng.integers(least, (least + extra if most is None else min(most, least + extra)) + 1)
            return "".join(draw(item, rng) for _ in range(count))
        case Character():
            members = tree.only or _likely_members(tree)
            return members[rng.integers(len(members))] if members else ""
        case _:
            return ""


def _runs_over(part: Expression, characters: str) -> bool:
    if not isinstance(part, Repetition) or part.lazy or not isinstance(part.item, Character):
        return False
    return part.most is None and all(map(part.item.holds, characters))


@functools.lru_cache(maxsize=4096)
def _likely_members(characters: Character) -> str:
    for preferred in _PREFERRED:
        if members := "".join(filter(characters.holds, preferred)):
            return members
    start, end = max(characters.ranges, key=lambda span: span[1] - span[0], default=(0, 0))
    return "".join(map(chr, range(start, min(end, start + _MOST_MEMBERS))))
