"""The general route: an outer bound, a witness, and branch and bound to close the gap between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.boxes import Space, split
from unswayed.certify.goals import LOWER, Goals, best_of_each, passes, rounded_up
from unswayed.certify.region import NOMINAL
from unswayed.certify.witnesses import ascend
from unswayed.engine import Engine

TOLERANCE = 1e-10  # a gap this small is not worth more work
_FIRST_STEPS, _LATER_STEPS = 6, 2
_DEPTH = 3
_MOST_BOXES_A_ROUND = 64  # for one goal
_MOST_CELLS = 1 << 26  # boxes times columns, held at once

BoxBound = Callable[[Goals, Ints], Floats]


@dataclass(eq=False)
class Search:
    """What is known of some goals. No row's course depends on another, so results repeat in any batch."""

    engine: Engine
    space: Space
    goals: Goals
    outer: Floats
    reached: Floats
    rounding: float

    def __post_init__(self) -> None:
        self.corners = np.full((len(self.goals), len(self.space.whole)), NOMINAL, np.int8)

    def unsettled(self, tolerance: float = TOLERANCE) -> Bools:
        everything = np.arange(len(self.goals))
        return self._worth_work(everything, self.outer, tolerance)

    def find_witnesses(self, chosen: Ints) -> None:
        step = max(1, _MOST_CELLS // 16 // len(self.space.whole))
        for some in (chosen[start : start + step] for start in range(0, len(chosen), step)):
            self._climb(some, np.tile(self.space.whole, (len(some), 1)), _FIRST_STEPS)

    def refine(self, chosen: Ints, bound: BoxBound, allowances: Ints) -> None:
        """Best first, until each chosen goal is settled or has had its allowance of boxes bounded."""
        cells = np.minimum(allowances, _MOST_CELLS // 8 // len(self.space.whole)).cumsum() * len(
            self.space.whole
        )
        for part in np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(cells // _MOST_CELLS)) + 1):
            left = np.zeros(len(self.goals), np.int64)
            left[chosen[part]] = allowances[part]
            self._refine(chosen[part], bound, left)

    def _refine(self, chosen: Ints, bound: BoxBound, left: Ints) -> None:
        owner, boxes, bounds = chosen, np.tile(self.space.whole, (len(chosen), 1)), self.outer[chosen]
        shelved, quota = np.full(len(self.goals), -np.inf), 1
        while len(owner):
            alive = self._worth_work(owner, bounds, TOLERANCE) & (left[owner] > 0)
            np.maximum.at(shelved, owner[~alive], bounds[~alive])
            order = np.flatnonzero(alive)
            order = order[np.lexsort((-bounds[order], owner[order]))]
            rank = np.arange(len(order)) - owner[order].searchsorted(owner[order])
            now = rank < np.minimum(quota, -(-left[owner[order]] // (_DEPTH + 1)))
            taken, waiting = order[now], order[~now]
            parts, parents = self._divide(owner[taken], boxes[taken], bounds[taken], shelved)
            owners = owner[taken][parents]
            tighter = np.minimum(bound(self.goals[owners], parts), bounds[taken][parents])
            np.subtract.at(left, owners, 1)
            owner, bounds = np.append(owner[waiting], owners), np.append(bounds[waiting], tighter)
            boxes, quota = np.vstack([boxes[waiting], parts]), min(2 * quota, _MOST_BOXES_A_ROUND)
        reached = rounded_up(self.reached[chosen], self.rounding)
        self.outer[chosen] = np.minimum(self.outer[chosen], np.maximum(shelved[chosen], reached))

    def _divide(self, owners: Ints, boxes: Ints, bounds: Floats, shelved: Floats) -> tuple[Ints, Ints]:
        corners, sway, hopeless = self._climb(owners, boxes, _LATER_STEPS)
        bounds = np.where(hopeless, np.where(self.goals.rival[owners] == LOWER, -1.0, 0.0), bounds)
        alive = self._worth_work(owners, bounds, TOLERANCE) & ~hopeless
        np.maximum.at(shelved, owners[~alive], bounds[~alive])
        kept, most = np.flatnonzero(alive), int(alive.sum()) * (2 * _DEPTH + 1)
        parts, parents = np.empty((most, boxes.shape[1]), np.int8), np.empty(most, np.int64)
        count = split(
            self.space,
            self.goals.row[owners[kept]],
            boxes[kept],
            corners[kept],
            sway[kept],
            _DEPTH,
            parts,
            parents,
        )
        return parts[:count], kept[parents[:count]]

    def _climb(self, owners: Ints, boxes: Ints, steps: int) -> tuple[Ints, Floats, Bools]:
        found = ascend(self.engine, self.space, self.goals[owners], boxes, steps)
        best = best_of_each(owners, found.value, np.flatnonzero(found.value > self.reached[owners]))
        self.reached[owners[best]], self.corners[owners[best]] = found.value[best], found.corners[best]
        return found.corners, found.sway, found.hopeless

    def _worth_work(self, owners: Ints, bounds: Floats, tolerance: float) -> Bools:
        reached = rounded_up(self.reached[owners], 3 * self.rounding)
        if not self.goals.for_verdicts:
            return bounds > reached + tolerance
        refuted = np.zeros(self.goals.family.max(initial=0) + 1, bool)
        refuted[self.goals.family[passes(self.reached, self.goals.target, self.rounding)]] = True
        return (
            (bounds >= self.goals.target[owners]) & (bounds > reached) & ~refuted[self.goals.family[owners]]
        )
