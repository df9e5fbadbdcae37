"""Branch and bound, which narrows the gap between an outer bound and a witness."""

from collections.abc import Callable

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.goals import LOWER, Goals, Solution, best_of_each
from unswayed.certify.region import NOMINAL
from unswayed.certify.rounding import ALLOWANCES_IN_A_GAP, rounded_up
from unswayed.certify.search.ascent import Ascent, ascend
from unswayed.certify.search.boxes import Space, split
from unswayed.engine import Engine

# Work is counted in the engine's multiply-adds, of which a core does about three billion a second.
WORK_FOR_BOUNDS = 1e8  # for one row, shared by its open bounds
WORK_FOR_VERDICT = 4e9  # for one decision that is still open
CLOSE_ENOUGH = 1e-10  # a gap this small is not worth more work
_WORK_OF_COLUMN = 200  # in one search for a witness
_FIRST_STEPS = 6  # of ascent, in the whole region
_LATER_STEPS = 2  # in a part of it
_DEPTH = 3  # columns fixed by one split
_FEWEST_BOXES = 8  # fewer than this would hardly tighten a bound
_MOST_BOXES = 1 << 40
_MOST_BOXES_A_ROUND = 64  # for one goal
_MOST_CELLS = 1 << 26  # boxes times columns, held at once
_MOST_CELLS_OF_A_GOAL = _MOST_CELLS // 8
_MOST_CELLS_OF_ASCENT = _MOST_CELLS // 16  # these hold floats

BoxBound = Callable[[Goals, Ints], Floats]  # an outer bound on each goal within its own box


def default_work(goals: Goals) -> float:
    """Give the multiply-adds that a family of goals shares, or for bounds a row's goals.

    Args:
        goals: Goals for verdicts, or for bounds.
    """
    return WORK_FOR_VERDICT if goals.for_verdicts else WORK_FOR_BOUNDS


class BranchAndBound:
    """An outer bound and a witness for some goals. It finds the first witnesses as it is made.

    No row's course depends on another, so results repeat in any batch.

    Args:
        engine: The compiled model.
        space: Where the odds may go.
        goals: What the attacker maximises. Those that cannot reach their targets are dropped.
        outer: An outer bound on each goal over the whole space.
        nominal: Each goal's value at the scores as they stand.
        rounding: The relative error of a goal's value.
    """

    def __init__(
        self, engine: Engine, space: Space, goals: Goals, outer: Floats, nominal: Floats, rounding: float
    ) -> None:
        kept = outer >= goals.target if goals.for_verdicts else slice(None)
        self.engine = engine
        self.space = space
        self.goals = goals[kept]
        self.outer = outer[kept]
        self.reached = nominal[kept].copy()
        self.rounding = rounding
        self.corners = np.full((len(self.goals), len(space.whole)), NOMINAL, np.int8)
        self.ascent_cost = 2 * engine.cost + _WORK_OF_COLUMN * len(space.whole)
        # One refutation settles a family, and its weakest member is the likeliest.
        if self.goals.for_verdicts:
            self._find_witnesses(best_of_each(self.goals.family, self.outer, self.unsettled()))
        self._find_witnesses(self.unsettled(tolerance=0.0))

    def unsettled(self, tolerance: float = CLOSE_ENOUGH) -> Ints:
        """List the goals that more work could still help.

        Args:
            tolerance: For bounds, the gap that counts as closed.
        """
        return np.flatnonzero(self._worth_work(np.arange(len(self.goals)), self.outer, tolerance))

    def refine(
        self,
        work: float,
        site_of: Ints,
        box_cost: Callable[[int], float],
        box_bound: Callable[[int], BoxBound],
    ) -> None:
        """Split boxes, best first, until each goal is settled or has had its share of the work.

        Args:
            work: Multiplies `default_work`.
            site_of: Each column's site.
            box_cost: The multiply-adds that one box takes, for a goal on a given site.
            box_bound: The bound for goals on a given site.
        """
        unsettled = self.unsettled()
        sharers = (self.goals.family if self.goals.for_verdicts else self.goals.row)[unsettled]
        shares = work * default_work(self.goals) / np.bincount(sharers)[sharers]
        sites = site_of[self.goals.column[unsettled]]
        for site in np.unique(sites).tolist():
            allowances = np.minimum(shares[sites == site] // box_cost(site), _MOST_BOXES).astype(np.int64)
            if (enough := allowances >= _FEWEST_BOXES).any():
                self._refine_in_batches(unsettled[sites == site][enough], box_bound(site), allowances[enough])

    def solution(self, given: Ints) -> Solution:
        """Report what is known so far.

        Args:
            given: The columns whose codes the corners are to have.
        """
        return Solution(self.goals, self.outer, self.reached, self.corners[:, given], self.rounding)

    def _find_witnesses(self, chosen: Ints) -> None:
        step = max(1, _MOST_CELLS_OF_ASCENT // len(self.space.whole))
        for start in range(0, len(chosen), step):
            some = chosen[start : start + step]
            self._climb(some, np.tile(self.space.whole, (len(some), 1)), _FIRST_STEPS)

    def _refine_in_batches(self, chosen: Ints, bound: BoxBound, allowances: Ints) -> None:
        columns = len(self.space.whole)
        cells = np.minimum(allowances, _MOST_CELLS_OF_A_GOAL // columns).cumsum() * columns
        for batch in np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(cells // _MOST_CELLS)) + 1):
            left = np.zeros(len(self.goals), np.int64)
            left[chosen[batch]] = allowances[batch]
            self._refine(chosen[batch], bound, left)

    def _refine(self, chosen: Ints, bound: BoxBound, left: Ints) -> None:
        """`left` has the number of boxes that each goal may still have bounded."""
        owners = chosen  # each open box's goal
        boxes = np.tile(self.space.whole, (len(chosen), 1))
        bounds = self.outer[chosen]
        shelved = np.full(len(self.goals), -np.inf)  # each goal's greatest bound on a box that was set aside
        quota = 1
        while len(owners):
            alive = self._worth_work(owners, bounds) & (left[owners] > 0)
            np.maximum.at(shelved, owners[~alive], bounds[~alive])
            order = np.flatnonzero(alive)
            order = order[np.lexsort((-bounds[order], owners[order]))]
            rank = np.arange(len(order)) - owners[order].searchsorted(owners[order])  # among its goal's boxes
            # A split makes about _DEPTH + 1 boxes.
            affordable = (left[owners[order]] + _DEPTH) // (_DEPTH + 1)
            now = rank < np.minimum(quota, affordable)
            taken = order[now]
            waiting = order[~now]
            parts, parents = self._divide(owners[taken], boxes[taken], bounds[taken], shelved)
            parents = taken[parents]
            tighter = np.minimum(bound(self.goals[owners[parents]], parts), bounds[parents])
            np.subtract.at(left, owners[parents], 1)
            owners = np.append(owners[waiting], owners[parents])
            boxes = np.vstack([boxes[waiting], parts])
            bounds = np.append(bounds[waiting], tighter)
            quota = min(2 * quota, _MOST_BOXES_A_ROUND)
        # Every corner was either evaluated or lies in a box that was set aside.
        reached = rounded_up(self.reached[chosen], self.rounding)
        self.outer[chosen] = np.minimum(self.outer[chosen], np.maximum(shelved[chosen], reached))

    def _divide(self, owners: Ints, boxes: Ints, bounds: Floats, shelved: Floats) -> tuple[Ints, Ints]:
        """Seek a witness in each box, and split those that stay open. Returns the parts and their boxes."""
        found = self._climb(owners, boxes, _LATER_STEPS)
        least_values = np.where(self.goals.rival[owners] == LOWER, -1.0, 0.0)
        bounds = np.where(found.hopeless, least_values, bounds)
        alive = self._worth_work(owners, bounds) & ~found.hopeless
        np.maximum.at(shelved, owners[~alive], bounds[~alive])
        kept = np.flatnonzero(alive)
        parents = np.empty(len(kept) * (2 * _DEPTH + 1), np.int64)
        parts = np.empty((len(parents), boxes.shape[1]), np.int8)
        rows = self.goals.row[owners[kept]]
        count = split(
            self.space, rows, boxes[kept], found.corners[kept], found.sway[kept], _DEPTH, parts, parents
        )
        return parts[:count], kept[parents[:count]]

    def _climb(self, owners: Ints, boxes: Ints, steps: int) -> Ascent:
        found = ascend(self.engine, self.space, self.goals[owners], boxes, steps)
        best = best_of_each(owners, found.value, np.flatnonzero(found.value > self.reached[owners]))
        self.reached[owners[best]] = found.value[best]
        self.corners[owners[best]] = found.corners[best]
        return found

    def _worth_work(self, owners: Ints, bounds: Floats, tolerance: float = CLOSE_ENOUGH) -> Bools:
        goals = self.goals
        reached = rounded_up(self.reached[owners], ALLOWANCES_IN_A_GAP * self.rounding)
        if not goals.for_verdicts:
            return bounds > reached + tolerance
        refuted = np.zeros(goals.family.max() + 1, bool)
        refuted[goals.family[goals.passed(self.reached, self.rounding)]] = True
        return (bounds >= goals.target[owners]) & (bounds > reached) & ~refuted[goals.family[owners]]
