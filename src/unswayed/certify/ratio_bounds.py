"""Outer bounds on goals, from the intervals of ratios."""

from functools import partial

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.boxes import Space
from unswayed.certify.branching import BoxBound
from unswayed.certify.goals import LOWER, RAISE, Goals, rounded_up, rounding_of
from unswayed.certify.pairing import Pairing, pair_up, site_and_state
from unswayed.certify.ratios import WIDTH, RatioProgram, needed_operations
from unswayed.engine import Engine

_MOST_WORKSPACE_BYTES = 1 << 30
_KEPT_VALUES = 1 << 23  # in the single sites' programs that are kept for later calls


class RatioBounds:
    def __init__(self, engine: Engine, pairing: Pairing, sites: frozenset[int]) -> None:
        self.rounding = rounding_of(engine) + pairing.rounding
        self._pairing = pairing
        self._site_of, self._state_of = site_and_state(engine)
        self._sites = engine.plan.graph.sites
        self._all = RatioProgram.of(pairing, np.concatenate([self._outputs(site) for site in sorted(sites)]))
        self._programs: dict[int, RatioProgram] = {}
        self._operations: dict[int, int] = {}

    @staticmethod
    def of(engine: Engine, sites: frozenset[int]) -> "RatioBounds | None":
        pairing = pair_up(engine, sites)
        return None if pairing is None else RatioBounds(engine, pairing, sites)

    def fits(self, budget: int) -> bool:
        return self._all.slots * 16 * WIDTH * (budget + 1) <= _MOST_WORKSPACE_BYTES

    def operations(self, site: int) -> int:
        """What one box costs, for a goal on this site."""
        if site not in self._operations:
            self._operations[site] = len(needed_operations(self._pairing, self._outputs(site)))
        return self._operations[site]

    def whole(self, space: Space, goals: Goals) -> Floats:
        """One pass for each row bounds all of its goals."""
        rows = np.zeros(len(space.ends), bool)
        rows[goals.row] = True
        box_of = (rows.cumsum() - 1)[goals.row]
        return self._bound(self._all, space, goals, np.flatnonzero(rows), space.whole[None], box_of)

    def for_site(self, space: Space, site: int) -> BoxBound:
        if (program := self._programs.get(site)) is None:
            program = RatioProgram.of(self._pairing, self._outputs(site))
            if (len(self._programs) + 1) * len(program.slot_of) <= _KEPT_VALUES:
                self._programs[site] = program
        return partial(self._bound_each, program, space)

    def _bound_each(self, program: RatioProgram, space: Space, goals: Goals, boxes: Ints) -> Floats:
        return self._bound(program, space, goals, goals.row, boxes, np.arange(len(goals)))

    def _bound(
        self, program: RatioProgram, space: Space, goals: Goals, rows: Ints, boxes: Ints, box_of: Ints
    ) -> Floats:
        pairing, paired = self._pairing, goals.rival >= 0
        rivals = pairing.rivals[
            pairing.rival_start[goals.column] + self._state_of[goals.rival * paired] * paired
        ]
        low, high = program.intervals(
            space, rows, boxes, box_of, np.where(paired, rivals, pairing.against[goals.column])
        )
        against = np.where(goals.rival == RAISE, low, np.where(paired, 1 / high, high))
        return rounded_up(np.where(goals.rival == LOWER, -1.0, 1.0) / (1 + against), self.rounding)

    def _outputs(self, site: int) -> Ints:
        columns, size = list(self._sites[site].columns), self._sites[site].size
        rivals = self._pairing.rival_start[columns][:, None] + np.arange(size)
        return np.append(self._pairing.against[columns], self._pairing.rivals[rivals])
