"""The chains of one row: starting them apart, and running them until they agree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.engine.lanes import workspace
from unswayed.engine.sampling.kernels import CHAINS, LANES, MOMENTS, possible, sweep
from unswayed.engine.sampling.schedule import Schedule

CONVERGED_BELOW = 1.05  # of split R-hat
FIRST_SWEEPS = 16

_NEGLIGIBLE = 1e-3  # chains whose marginals are far closer than this agree, however little they move
_SLOW = 2.0  # (R-hat - 1) x sweeps, which is about the sweeps that one independent draw takes
_WARM_UP = FIRST_SWEEPS // 4  # after a block is added
_SOFT_PENALTIES = (0.5, 16)  # the range through which the cost of breaking a hard rule rises,
_HARD_PENALTIES = (1e3, 1e6)  # and its last two values
_STRONGEST_WEIGHT = 8.0  # during cooling, so that no soft rule freezes the chains or outweighs a hard one
_NO_MOMENTS = np.empty((0, CHAINS))


class ChainSummary(NamedTuple):
    """One number for each state of each site."""

    means: Floats
    errors: Floats
    r_hat: Floats


def _judged(first: Floats, second: Floats, sweeps: int, exact: Bools) -> ChainSummary:
    """Compare the two halves of a run, each given as means and mean squares by state and chain."""
    means, squares = np.concatenate([first, second], axis=2).swapaxes(0, 1)
    within = np.maximum((squares - means**2).mean(axis=1), 0.0)
    r_hat = np.sqrt(1 + means.var(axis=1, ddof=1) / (within + _NEGLIGIBLE**2))
    by_chain = (first[:, 0] + second[:, 0]) / 2
    # A state that was never drawn leaves no spread, yet its probability may be one in all the draws.
    errors = np.hypot(by_chain.std(axis=1, ddof=1) / np.sqrt(CHAINS), 1 / (sweeps * CHAINS))
    estimates = by_chain.mean(axis=1).clip(0, 1)
    # Chains that mix slowly hold fewer independent draws (see `_SLOW`), so they can miss a likelier state.
    one_draw = (min(r_hat.max(), CONVERGED_BELOW) - 1) / CHAINS
    unseen = np.minimum(estimates, 1 - estimates) < one_draw
    errors = np.where(unseen, np.maximum(errors, one_draw), errors)
    return ChainSummary(estimates, np.where(exact, 0.0, errors), r_hat)


class Chains:
    """The Markov chains of one row, side by side.

    Args:
        plan: The blocks of an ordinary sweep.
        values: The log-weights of all factors, end to end.
        unary: The log-weight of each state, with the row's scores.
        exact: The states whose marginals do not depend on what is drawn.
        rng: The row's random numbers.
    """

    def __init__(
        self, plan: Schedule, values: Floats, unary: Floats, exact: Bools, rng: np.random.Generator
    ) -> None:
        self._plans = [plan]
        self._values = values
        self._unary = unary
        self._exact = exact
        self._rng = rng
        self.states = np.zeros((len(plan.slots) - 1, CHAINS))

    def cool(self, sweeps: int) -> Bools:
        """Start from noise, and let weights and hard rules take hold. Says which chains obey those."""
        for penalty in [0.0, *np.geomspace(*_SOFT_PENALTIES, sweeps), *_HARD_PENALTIES]:
            cap = min(penalty / 2, _STRONGEST_WEIGHT)
            values = np.where(self._values == -np.inf, -penalty, np.maximum(self._values, -cap))
            unary = np.where(self._unary == -np.inf, -np.inf, np.maximum(self._unary, -cap))
            self._sweep(self._plans, values, unary, _NO_MOMENTS)
        return possible(self._plans[0], self._values, self.states, LANES)

    def settle(
        self, tolerance: float, max_sweeps: int, rescue: Callable[[Bools, int], Schedule], survey: Schedule
    ) -> ChainSummary:
        """Double the run until it is good enough.

        One that only lacks precision becomes the first half of the next. One that mixes badly becomes
        warm-up, and its slow states get a block from `rescue`: no kept draw has steered its own blocks.
        So does one that has overlooked a region which the wide blocks of `survey` can see. Those then join
        every sweep.
        """
        sweeps = FIRST_SWEEPS // 2
        self._moments(sweeps)
        first = self._moments(sweeps)
        while True:
            second = self._moments(sweeps)
            sweeps *= 2
            run = _judged(first, second, sweeps, self._exact)
            agree = run.r_hat.max() < CONVERGED_BELOW
            last = 2 * sweeps > max_sweeps
            slow = (run.r_hat - 1) * sweeps > _SLOW
            if (agree and run.errors.max() <= tolerance) or last:
                surveying = any(plan is survey for plan in self._plans)
                if surveying or not (overlooked := self._overlooked(run, survey)).any():
                    return run
                if last:
                    return run._replace(r_hat=np.where(overlooked, np.inf, run.r_hat))
                self._add_blocks(survey)
                sweeps //= 2
            elif agree and (run.errors.max() < 2 * tolerance or not slow.any()):
                first = (first + second) / 2
                continue
            elif slow.any():
                self._add_blocks(rescue(slow, int(self._rng.integers(1 << 62))))
            first = self._moments(sweeps)

    def _add_blocks(self, plan: Schedule) -> None:
        self._plans.append(plan)
        self._moments(_WARM_UP)

    def _overlooked(self, run: ChainSummary, survey: Schedule) -> Bools:
        """The states to which a wide block gives far more weight than the run did.

        Chains that all miss one region agree with each other. A block that spans the way there sums over it.
        """
        seen = self._moments(1, [survey])[:, 0]
        # Both sides get a margin of some standard errors, so that noise seldom restarts a run.
        at_least = seen.mean(axis=1) - 3 * seen.std(axis=1, ddof=1) / np.sqrt(CHAINS)
        return np.asarray((at_least > 2 * (run.means + 2 * run.errors)) & ~self._exact)

    def _sweep(self, plans: list[Schedule], values: Floats, unary: Floats, moments: Floats) -> None:
        for plan in plans:
            tables = workspace(plan.entries, LANES.dtype).view(np.float64).reshape(-1, CHAINS)
            chance = self._rng.random((len(plan.buckets), CHAINS))
            sweep(plan, values, unary, self.states, tables, chance, moments, LANES)

    def _moments(self, sweeps: int, plans: list[Schedule] | None = None) -> Floats:
        """The mean and the mean square of each state's marginal, by chain. Both are 0 outside the blocks."""
        sums = np.zeros((len(self._unary), MOMENTS, CHAINS))
        for _ in range(sweeps):
            self._sweep(plans or self._plans, self._values, self._unary, sums.reshape(-1, CHAINS))
        return sums[:, 1:] / np.maximum(sums[:, :1], 1.0)
