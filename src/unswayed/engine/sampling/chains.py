"""The chains of one row: starting them apart, and running them until they agree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.engine.lanes import workspace
from unswayed.engine.sampling.kernels import CHAINS, LANES, possible, sweep
from unswayed.engine.sampling.schedule import Schedule

CONVERGED_BELOW = 1.05  # of split R-hat
FIRST_SWEEPS = 16

_NEGLIGIBLE = 1e-3  # chains whose marginals are far closer than this agree, however little they move
_SLOW = 2.0  # (R-hat - 1) x sweeps, which is about the sweeps that one independent draw takes
_NO_MOMENTS = np.empty((0, CHAINS))


class Run(NamedTuple):
    """One number for each state of each site."""

    means: Floats
    errors: Floats
    r_hat: Floats


def _judged(first: Floats, second: Floats, sweeps: int, exact: Bools) -> Run:
    means, squares = np.concatenate([first, second], axis=2).swapaxes(0, 1)
    within = np.maximum((squares - means**2).mean(axis=1), 0.0)
    r_hat = np.sqrt(1 + means.var(axis=1, ddof=1) / (within + _NEGLIGIBLE**2))
    by_chain = (first[:, 0] + second[:, 0]) / 2
    # A state that was never drawn leaves no spread, yet its probability may be one in all the draws.
    errors = np.hypot(by_chain.std(axis=1, ddof=1) / np.sqrt(CHAINS), 1 / (sweeps * CHAINS))
    return Run(by_chain.mean(axis=1).clip(0, 1), np.where(exact, 0.0, errors), r_hat)


class Chains:
    def __init__(
        self, plan: Schedule, values: Floats, unary: Floats, exact: Bools, rng: np.random.Generator
    ) -> None:
        """`exact` marks the states whose marginals do not depend on what is drawn."""
        self._plans, self._values, self._unary, self._exact, self._rng = [plan], values, unary, exact, rng
        self.states = np.zeros((len(plan.slots) - 1, CHAINS))

    def cool(self, sweeps: int) -> Bools:
        """Start from noise, and let weights and hard rules take hold. Says which chains obey those."""
        hard, ruled_out = self._values == -np.inf, self._unary == -np.inf
        for penalty in [0.0, *np.geomspace(0.5, 16, sweeps), 1e3, 1e6]:
            cap = min(penalty / 2, 8.0)
            values = np.where(hard, -penalty, np.maximum(self._values, -cap))
            self._sweep(values, np.where(ruled_out, -np.inf, np.maximum(self._unary, -cap)), _NO_MOMENTS)
        return possible(self._plans[0], self._values, self.states, LANES)

    def settle(
        self, tolerance: float, max_sweeps: int, rescue: Callable[[Bools, int], Schedule], survey: Schedule
    ) -> Run:
        """Double the run until it is good enough.

        One that only lacks precision becomes the first half of the next. One that mixes badly becomes
        warm-up, and its slow states get a block from `rescue`: no kept draw has steered its own blocks.
        So does one that has overlooked a region which the wide blocks of `survey` can see. Those then join
        every sweep.
        """
        half = FIRST_SWEEPS // 2
        self._moments(half)
        first = self._moments(half)
        while True:
            second = self._moments(half)
            run, half = _judged(first, second, 2 * half, self._exact), 2 * half
            agree, error = run.r_hat.max() < CONVERGED_BELOW, run.errors.max()
            last = 2 * half > max_sweeps
            if (agree and error <= tolerance) or last:
                surveying = any(plan is survey for plan in self._plans)
                if surveying or not (overlooked := self._overlooked(run, survey)).any():
                    return run
                if last:
                    return run._replace(r_hat=np.where(overlooked, np.inf, run.r_hat))
                self._plans.append(survey)
                self._moments(FIRST_SWEEPS // 4)
                first = self._moments(half := half // 2)
                continue
            slow = (run.r_hat - 1) * half > _SLOW
            if agree and (error < 2 * tolerance or not slow.any()):
                first = (first + second) / 2
                continue
            if slow.any():
                self._plans.append(rescue(slow, int(self._rng.integers(1 << 62))))
                self._moments(FIRST_SWEEPS // 4)
            first = self._moments(half)

    def _overlooked(self, run: Run, survey: Schedule) -> Bools:
        """The states to which a wide block gives far more weight than the run did.

        Chains that all miss one region agree with each other. A block that spans the way there sums over it.
        """
        sums = np.zeros((len(self._unary), 3, CHAINS))
        self._sweep(self._values, self._unary, sums.reshape(-1, CHAINS), survey)
        seen = np.divide(sums[:, 1], sums[:, 0], out=np.zeros_like(sums[:, 1]), where=sums[:, 0] > 0)
        at_least = seen.mean(axis=1) - 3 * seen.std(axis=1, ddof=1) / np.sqrt(CHAINS)
        return np.asarray((at_least > 2 * (run.means + 2 * run.errors)) & ~self._exact)

    def _sweep(self, values: Floats, unary: Floats, moments: Floats, only: Schedule | None = None) -> None:
        for plan in self._plans if only is None else [only]:
            tables = workspace(plan.entries, LANES.dtype).view(np.float64).reshape(-1, CHAINS)
            chance = self._rng.random((len(plan.buckets), CHAINS))
            sweep(plan, values, unary, self.states, tables, chance, moments, LANES)

    def _moments(self, sweeps: int) -> Floats:
        """The mean and the mean square of each state's marginal, by chain."""
        sums = np.zeros((len(self._unary), 3, CHAINS))
        for _ in range(sweeps):
            self._sweep(self._values, self._unary, sums.reshape(-1, CHAINS))
        return sums[:, 1:] / sums[:, :1]
