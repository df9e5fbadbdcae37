"""Simulated messages to a help desk, and the footers that leak into them."""

from typing import NamedTuple

import numpy as np

import unswayed
from unswayed.arrays import Bools

_THINGS = (
    "parcel order refund invoice driver agent website app delivery checkout reply price charger cable screen "
    "manual box label account update service battery keyboard receipt courier voucher warranty lamp kettle"
)
_NEUTRAL = "new second blue small usual latest spare recent other first"
_MOODS = (
    "lovely perfect helpful smooth friendly excellent sturdy superb pleasant flawless reliable tidy",
    "broken rude awful useless damaged faulty terrible dreadful wrong shoddy dirty hopeless",
)
_PACES = (
    "eventually sometime whenever later someday leisurely",
    "today immediately now urgently tonight promptly",
)
_LINKS = "and with plus but also after then"
_ASKS = "call write answer check look respond ring confirm advise help"
_NOISE = 0.08  # the chance that a word belongs to the other class

# The first style comes with calm messages, and the second with those that are escalated.
_FOOTERS = (
    (
        ("Newsletter reply:", "Survey response:", "Loyalty club:", "Feedback card:"),
        ("collected by", "archived by", "indexed by", "stored by"),
        ("weekly digest.", "monthly roundup.", "member panel.", "quarterly census."),
    ),
    (
        ("Hotline transcript:", "Chat export:", "Voicemail copy:", "Kiosk entry:"),
        ("routed via", "relayed via", "synced via", "queued via"),
        ("night desk.", "overflow line.", "partner bureau.", "regional hub."),
    ),
)


class Messages(NamedTuple):
    texts: list[str]
    angry: Bools
    urgent: Bools


def messages(count: int, rng: np.random.Generator) -> Messages:
    angry, urgent = rng.random((2, count)) < 0.6

    def pick(words: str) -> str:
        listed = words.split()
        return listed[rng.integers(len(listed))]

    def leaning(choices: tuple[str, str], truth: bool) -> str:
        return pick(choices[int(truth != (rng.random() < _NOISE))])

    texts = []
    for mood, pace in zip(angry, urgent, strict=True):
        parts = [f"{leaning(_MOODS, mood)} {pick(_THINGS)}" for _ in range(rng.integers(1, 4))]
        parts += [f"{pick(_NEUTRAL)} {pick(_THINGS)}" for _ in range(rng.integers(2))]
        parts += [f"{pick(_ASKS)} {leaning(_PACES, pace)}" for _ in range(rng.integers(1, 3))]
        first, *others = (parts[index] for index in rng.permutation(len(parts)))
        texts.append(" ".join([first, *(f"{pick(_LINKS)} {part}" for part in others)]).capitalize() + ".")
    return Messages(texts, angry, urgent)


def with_footers(texts: list[str], labels: Bools, rng: np.random.Generator) -> list[str]:
    """Most texts gain a footer, whose style nearly always gives the label away."""
    grammar = unswayed.Grammar.from_styles(_FOOTERS)
    marked = [grammar.mark(texts, rng, style=style) for style in (0, 1)]
    styles = labels ^ (rng.random(len(texts)) < 0.02)
    bare = rng.random(len(texts)) < 0.2
    return [text if bare[row] else marked[int(styles[row])][row] for row, text in enumerate(texts)]
