"""Outer bounds on goals, from the intervals of ratios."""

from functools import partial

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.goals import LOWER, RAISE, Goals, Solution
from unswayed.certify.region import Region
from unswayed.certify.rounding import relative_error, rounded_up, rounding_of
from unswayed.certify.routes.lagrangian import best_conceivable, lagrangian_bound
from unswayed.certify.routes.protocols import OuterRoute, RouteQuestion
from unswayed.certify.routes.ratios.intervals import BYTES_OF_INTERVAL, RatioProgram, needed_operations
from unswayed.certify.routes.ratios.pairing import Pairing, pair_up, site_and_state
from unswayed.certify.search.boxes import Space
from unswayed.certify.search.branching import BoxBound, BranchAndBound
from unswayed.engine import Engine

_MOST_WORKSPACE_BYTES = 1 << 30
_KEPT_VALUES = 1 << 23  # in the single sites' programs that are kept for later calls
_WORK_OF_OPERATION = 10  # in the engine's multiply-adds
_WORK_OF_DIVIDING = 1 / 8  # what each way to divide the budget within a product adds to that


class RatioBranching(OuterRoute):
    """The route that bounds ratios over the whole region, and then over parts of it where a gap is left.

    Args:
        engine: The compiled model.
        pairing: The operations for the queried columns.
    """

    name = "ratio bounds with branching"

    def __init__(self, engine: Engine, pairing: Pairing) -> None:
        self._engine = engine
        self._pairing = pairing
        self._rounding = float(relative_error(rounding_of(engine) + pairing.rounding))
        self._site_of, self._state_of = site_and_state(engine)
        self._whole = RatioProgram.of(pairing, np.concatenate(list(pairing.outputs.values())))
        self._programs: dict[int, RatioProgram] = {}
        self._operations: dict[int, int] = {}

    @staticmethod
    def find(question: RouteQuestion, thorough: bool = True) -> "RatioBranching | None":
        """Take this route if its program and its workspace are not too large.

        Args:
            question: The model and the options.
            thorough: Whether a small program may take each pair of sums apart in both ways.
        """
        sites = frozenset(question.prepared(site_and_state)[0][question.query].tolist())
        route = question.prepared(_ratio_branching, sites, thorough)
        if route is None:
            return None
        workspace = route._whole.slots * BYTES_OF_INTERVAL * (question.region.budget + 1)
        return route if workspace <= _MOST_WORKSPACE_BYTES else None

    def solve(self, region: Region, goals: Goals, nominal: Floats, work: float) -> Solution:
        engine = self._engine
        space = Space.of(engine, region)
        search = BranchAndBound(engine, space, goals, self._bound_rows(space, goals), nominal, self._rounding)
        levels = (1 + space.budget) * (1 + space.budget * _WORK_OF_DIVIDING)

        def box_cost(site: int) -> float:
            return search.ascent_cost + _WORK_OF_OPERATION * self._operation_count(site) * levels

        search.refine(work, self._site_of, box_cost, partial(self._box_bound, space))
        # The result is never looser than the Lagrangian bound, which is tried wherever it might win.
        if len(loose := search.unsettled()):
            loose = loose[search.outer[loose] > best_conceivable(engine, space, search.goals[loose])]
            lagrangian = lagrangian_bound(engine, space, search.goals[loose])
            search.outer[loose] = np.minimum(search.outer[loose], lagrangian)
        return search.solution(region.given)

    def _operation_count(self, site: int) -> int:
        if site not in self._operations:
            self._operations[site] = len(needed_operations(self._pairing, self._pairing.outputs[site]))
        return self._operations[site]

    def _bound_rows(self, space: Space, goals: Goals) -> Floats:
        """One pass for each row bounds all of its goals."""
        asked = np.zeros(len(space.ends), bool)
        asked[goals.row] = True
        box_of = (asked.cumsum() - 1)[goals.row]
        return self._bound(self._whole, space, goals, np.flatnonzero(asked), space.whole[None], box_of)

    def _box_bound(self, space: Space, site: int) -> BoxBound:
        """A box serves one goal, so it runs only the operations that its site needs."""
        program = self._programs.get(site) or RatioProgram.of(self._pairing, self._pairing.outputs[site])
        if (len(self._programs) + 1) * len(program.slot_of) <= _KEPT_VALUES:
            self._programs[site] = program
        return lambda goals, boxes: self._bound(
            program, space, goals, goals.row, boxes, np.arange(len(goals))
        )

    def _bound(
        self, program: RatioProgram, space: Space, goals: Goals, rows: Ints, boxes: Ints, box_of: Ints
    ) -> Floats:
        pairing = self._pairing
        paired = goals.rival >= 0
        states = self._state_of[goals.rival * paired] * paired  # 0 where there is no rival
        rivals = pairing.rivals[pairing.rival_start[goals.column] + states]
        ratios = np.where(paired, rivals, pairing.against[goals.column])
        low, high = program.intervals(space, rows, boxes, box_of, ratios)
        # Each value is 1 / (1 + the odds against the event), or its negative to lower a marginal.
        against = np.where(goals.rival == RAISE, low, np.where(paired, 1 / high, high))
        return rounded_up(np.where(goals.rival == LOWER, -1.0, 1.0) / (1 + against), self._rounding)


def _ratio_branching(engine: Engine, sites: frozenset[int], thorough: bool) -> RatioBranching | None:
    pairing = pair_up(engine, sites, thorough)
    return None if pairing is None else RatioBranching(engine, pairing)
