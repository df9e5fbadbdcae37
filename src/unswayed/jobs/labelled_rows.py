"""A bounded sample of one atom's labelled rows, which is the same however the table is cut into chunks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import Region

MOST_OF_EACH_LABEL = 2000
# Multiples of the golden ratio spread evenly over any run of rows, and follow no short period of the table.
_GOLDEN_STEP = 0x61C8864680B583EB


def row_keys(first: int, count: int) -> Ints:
    """A fixed order of a table's rows that looks random. The products wrap around."""
    return np.arange(first, first + count, dtype=np.int64) * _GOLDEN_STEP


def sampled(keys: Ints, truth: Ints) -> Ints:
    """The positives and the negatives with the least keys, so that a rare label is kept whole."""
    chosen = []
    for label in (0, 1):
        rows = np.flatnonzero(truth == label)
        if len(rows) > MOST_OF_EACH_LABEL:
            rows = rows[keys[rows].argpartition(MOST_OF_EACH_LABEL)[:MOST_OF_EACH_LABEL]]
        chosen.append(rows[keys[rows].argsort()])
    return np.concatenate(chosen)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Each array has an entry for each row.

    Attributes:
        keys: From `row_keys`.
        truth: 1 or 0.
        marginals: The atom's. A row with no answer has the infinite value that is always wrong.
        lower: Its lower bounds, if the run worked them out.
        flagged: The decisions.
        worst: The decisions as the worst attack may leave them.
        region: Where the scores may go.
        sensors: The names of the region's lines that hold scores.
    """

    keys: Ints
    truth: Ints
    marginals: Floats
    lower: Floats | None
    flagged: Bools
    worst: Bools
    region: Region
    sensors: tuple[str, ...]

    def __add__(self, other: Self) -> Self:
        rows = sampled(np.append(self.keys, other.keys), np.append(self.truth, other.truth))

        def joined(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return np.concatenate([own, theirs], axis=-1)[..., rows]

        # The files of a folder may list their columns in different orders.
        line_of = {column: line for line, column in enumerate(other.region.given.tolist())}
        lines = [line_of[column] for column in self.region.given.tolist()]
        pairs = zip(self.region.ends, other.region.ends, strict=True)
        return replace(
            self,
            keys=joined(self.keys, other.keys),
            truth=joined(self.truth, other.truth),
            marginals=joined(self.marginals, other.marginals),
            lower=None if self.lower is None or other.lower is None else joined(self.lower, other.lower),
            flagged=joined(self.flagged, other.flagged),
            worst=joined(self.worst, other.worst),
            region=replace(self.region, ends=tuple(joined(own, theirs[lines]) for own, theirs in pairs)),
        )
