"""The proxy texts as features: clean, and for the first rows twice more under random notes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.text.features import Sparse, keep_columns, used_columns
from unswayed.text.grammar import Grammar, join_pieces
from unswayed.text.linear import LinearClassifier, activate

MARKED_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class Proxy:
    """Rows are in random order, and `order` gives each one's place among the texts.

    `targets` are what the classifier's outputs should be.
    """

    clean: Sparse
    first: Sparse
    second: Sparse
    targets: Floats
    order: Ints

    @classmethod
    def build(
        cls,
        model: LinearClassifier,
        texts: Sequence[str],
        classes: Ints | None,
        grammar: Grammar,
        rng: np.random.Generator,
    ) -> "Proxy":
        order = rng.permutation(len(texts))
        transform = model.features.transform
        pieces = grammar.split(texts[row] for row in order)
        clean = transform(list(map(join_pieces, pieces)))
        if classes is None:
            targets = activate(model.score_features(clean), model.link)
        else:
            targets = np.eye(len(model.classes))[classes[order], -len(model.bias) :]
        first, second = (transform(_marked(pieces[:MARKED_ROWS], grammar, rng)) for _ in range(2))
        return cls(clean, first, second, targets, order)

    @property
    def marked_rows(self) -> int:
        return int(self.first.shape[0])

    @property
    def columns(self) -> Ints:
        return used_columns(self.clean, self.first, self.second)

    def take(self, rows: Ints) -> "Proxy":
        """Some of the rows, given in rising order."""
        marked = rows[rows < self.marked_rows]
        return Proxy(
            self.clean[rows], self.first[marked], self.second[marked], self.targets[rows], self.order[rows]
        )

    def within(self, columns: Ints) -> "Proxy":
        clean, first, second = (keep_columns(m, columns) for m in (self.clean, self.first, self.second))
        return replace(self, clean=clean, first=first, second=second)


def _marked(pieces: list[list[str]], grammar: Grammar, rng: np.random.Generator) -> list[str]:
    """A text that came with notes gets its new note in their place, among the words that surround one."""
    notes = grammar.sample(len(pieces), rng)
    attached = grammar.attach([parts[0] for parts in pieces], notes, rng)
    return [
        note.join(parts) if len(parts) > 1 else text
        for parts, note, text in zip(pieces, notes, attached, strict=True)
    ]
