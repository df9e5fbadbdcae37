"""Known signs: two corners bound every atom.

If all factors are attractive once some atoms are flipped, every covariance is non-negative (the FKG
inequality), so each marginal rises with each score.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.certify.exact import Extremes, two_state_columns
from unswayed.certify.goals import rounding_of
from unswayed.certify.region import REST_HIGH, REST_LOW, Region
from unswayed.engine import Engine
from unswayed.engine.factors import Factor, FactorGraph


@dataclass(frozen=True, eq=False)
class KnownSigns:
    engine: Engine
    rounding: float
    aligned: Bools  # all of these columns rise together, while all the others fall

    @staticmethod
    def find(engine: Engine, graph: FactorGraph) -> "KnownSigns | None":
        columns = two_state_columns(graph)
        flipped = None if columns is None else _flips(graph)
        return (
            None
            if columns is None or flipped is None
            else KnownSigns(engine, rounding_of(engine), columns[1] != flipped[columns[0]])
        )

    def extremes(self, region: Region, query: Ints) -> Extremes:
        ends = _swapped(region.ends[REST_LOW], region.ends[REST_HIGH], self.aligned[region.given])
        down, up = (self.engine.run(end, region.given, query, threads=1).marginals for end in ends)

        def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
            high = (raising == self.aligned[columns])[:, None] == self.aligned[region.given]
            return np.where(high, REST_HIGH, REST_LOW)

        return Extremes(*_swapped(down, up, self.aligned[query]), self.rounding, corners)


def _swapped(first: np.ndarray, second: np.ndarray, kept: Bools) -> tuple[np.ndarray, np.ndarray]:
    if kept.all():
        return first, second
    return np.where(kept[:, None], first, second), np.where(kept[:, None], second, first)


def _flips(graph: FactorGraph) -> Bools | None:
    """Which sites to flip so that no pair repels, if that can be done."""
    links = defaultdict(list)
    for factor in graph.factors:
        for first, second in combinations(range(len(factor.scope)), 2):
            attracts, repels = _interaction(factor, first, second)
            if attracts and repels:
                return None
            if attracts or repels:
                links[factor.scope[first]].append((factor.scope[second], repels))
                links[factor.scope[second]].append((factor.scope[first], repels))
    flipped: dict[int, bool] = {}
    for start in range(len(graph.sites)):
        pending = [] if start in flipped else [(start, False)]
        while pending:
            site, flip = pending.pop()
            if site not in flipped:
                flipped[site] = flip
                pending += [(other, flip != repels) for other, repels in links[site]]
            elif flipped[site] != flip:
                return None
    return np.array([flipped[site] for site in range(len(graph.sites))], bool)


def _interaction(factor: Factor, first: int, second: int) -> tuple[bool, bool]:
    if len(factor.scope) > 2 and factor.log_values.min() == -np.inf:
        return True, True  # with impossible entries, attraction pair by pair does not add up to the whole
    values = np.moveaxis(factor.log_values, (first, second), (0, 1))
    alike, unlike = values[0, 0] + values[1, 1], values[0, 1] + values[1, 0]
    return bool(np.any(alike > unlike)), bool(np.any(alike < unlike))
