"""A grammar's notes as the paths of a layered graph, with n-gram counts on its edges.

A note is built from its far end toward the text. A state keeps just the words that later n-grams can reach,
so the counts of a marked text are exactly those of the text, of the edges on one path, and of the join.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from unswayed.arrays import Ints
from unswayed.errors import TooLargeError
from unswayed.text.features import Block, Extractor, Features, Sparse
from unswayed.text.grammar import Placement, Style, join_options

MAX_EDGES = 200_000

# Only these split words for certain: stripping accents to ASCII deletes some other spaces.
_SPACES = " \t\n\r"
_WORD = re.compile(f"[^{_SPACES}]+")
# Token patterns that can match neither a space nor nothing.
_WORD_PATTERN = re.compile(
    r"(\(\?u\))?(\\b|(\\[wdS]|\[(\\[wd]|a-z|A-Z|0-9|['#@_])+-?\])(\+|\{[1-9]\d*,\d*\})?)+"
)


def is_local(features: Extractor) -> bool:
    """Whether each word is analysed apart from the others, which chains rely on."""
    return isinstance(features, Features) and all(
        counter.preprocessor is None
        and counter.strip_accents in (None, "ascii", "unicode")
        and counter.ngram_range[0] >= 1
        and (
            counter.analyzer in ("char", "char_wb")
            or (
                counter.analyzer == "word"
                and counter.tokenizer is None
                and _WORD_PATTERN.fullmatch(counter.token_pattern) is not None
            )
        )
        for counter in (block.counter for block in features.blocks)
    )


def _reach(block: Block) -> int:
    """How many units an n-gram can extend past a join. Runs of spaces merge, which takes one character."""
    longest = int(block.counter.ngram_range[1])
    return {"word": longest - 1, "char": max(longest - 1, 1), "char_wb": 0}[block.counter.analyzer]


def _trimmer(block: Block, *, head: bool, neighbour: str) -> Callable[[str], str]:
    """Keeps the words at one end of a string that an n-gram can share with the `neighbour` on that side."""
    reach = _reach(block)
    prepare = block.counter.build_preprocessor()
    # A word that touches its neighbour may become another word, so it does not count toward the reach.
    skipped = 0 if neighbour and neighbour[-1 if head else 0] in _SPACES else 1
    tokenize = block.tokenize if block.counter.analyzer == "word" else None

    def trim(text: str) -> str:
        if not reach and not skipped:
            return ""
        units = 0
        for number, match in enumerate(_WORD.finditer(text if head else text[::-1])):
            part = text[: match.end()] if head else text[len(text) - match.end() :]
            if number >= skipped:
                word = match.group() if head else match.group()[::-1]
                units += len(tokenize(word)) if tokenize else len("".join(prepare(word).split()))
            if units >= reach:
                return part
        return text

    return trim


@dataclass(frozen=True, eq=False)
class Chain:
    """One style in one placement. Edges are in layer order; state 0 starts and the last states end a note."""

    placement: Placement
    options: list[str]
    source: Ints
    target: Ints
    layers: list[slice]
    ends: list[str]
    counts: list[Sparse]

    @property
    def states(self) -> int:
        return int(self.target.max()) + 1

    def note(self, path: Sequence[int]) -> str:
        """The note for a path's edges, the first of which is the placement's own literal."""
        options = [self.options[edge] for edge in path[1:]]
        return join_options(options if self.placement.note_first else reversed(options))


def build_chain(features: Features, style: Style, placement: Placement) -> Chain:
    forward = placement.note_first
    trimmers = [
        _trimmer(block, head=not forward, neighbour=neighbour)
        for block in features.blocks
        for neighbour in {" ", placement.between}
    ]
    literal = placement.before if forward else placement.after
    options = [""]
    source = [0]
    target = [1]
    layers = [slice(0, 1)]
    shorter = [""]
    longer = [literal]
    # A state: the words in reach, whether the note has begun, and the last option, which tightens the norm.
    states = {(literal, False, ""): 1}
    for depth, slot in enumerate(style if forward else style[::-1], 1):
        if len(options) + len(states) * len(slot) > MAX_EDGES:
            raise TooLargeError(
                f"Certifying these notes needs more than {MAX_EDGES:,} pairs of neighbouring options. "
                "Split the largest slots into styles, or make fewer slots optional."
            )
        following: dict[tuple[str, bool, str], int] = {}
        first = max(states.values()) + 1
        for (context, begun, _), state in states.items():
            for option in slot:
                gap = " " if begun and option else ""
                grown = context + gap + option if forward else option + gap + context
                kept = max((trim(grown) for trim in trimmers), key=len) if option else context
                key = (kept, begun or bool(option), option if depth < len(style) else "")
                options.append(option)
                source.append(state)
                target.append(following.setdefault(key, first + len(following)))
                shorter.append(context)
                longer.append(grown)
        layers.append(slice(layers[-1].stop, len(options)))
        states = following
    counts = [block.counts(longer) - block.counts(shorter) for block in features.blocks]
    ends = [context for context, _, _ in states]
    return Chain(placement, options, np.array(source), np.array(target), layers, ends, counts)


def frame(placement: Placement, texts: Sequence[str]) -> list[str]:
    """Each text with the placement's literal on its far side."""
    return [text + placement.after if placement.note_first else placement.before + text for text in texts]


def facing_words(block: Block, placement: Placement, framed: Sequence[str]) -> list[str]:
    """The end of each text that n-grams can share with a note."""
    return list(map(_trimmer(block, head=placement.note_first, neighbour=placement.between), framed))


def join_counts(block: Block, chain: Chain, facing: Sequence[str]) -> Sparse:
    """The counts that arise where a note meets a text: for each text, a row for each end of the chain."""
    between = chain.placement.between
    forward = chain.placement.note_first
    if not _reach(block) and between and not between.strip(_SPACES):
        return sp.csr_matrix((len(facing) * len(chain.ends), block.size))
    number: dict[str, int] = {}
    rows = np.array([number.setdefault(words, len(number)) for words in facing])
    ends = list(map(_trimmer(block, head=not forward, neighbour=between), chain.ends))
    joined = [end + between + words if forward else words + between + end for words in number for end in ends]
    alone = block.counts([*number, *ends])
    columns = np.arange(len(ends))
    joins = (
        block.counts(joined)
        - alone[np.repeat(np.arange(len(number)), len(ends))]
        - alone[len(number) + np.tile(columns, len(number))]
    )
    return joins[(rows[:, None] * len(ends) + columns).ravel()]
