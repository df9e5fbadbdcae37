"""The chains of one row: starting them apart, and running them until they agree."""

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.lanes import workspace
from unswayed.engine.sampling.kernels import CHAINS, LANES, possible, sweep
from unswayed.engine.sampling.schedule import Schedule

CONVERGED_BELOW = 1.05  # of split R-hat
FIRST_SWEEPS = 16

_NEGLIGIBLE = 1e-3  # chains whose marginals are far closer than this agree, however little they move
_NO_MOMENTS = np.empty((0, CHAINS))


class Chains:
    def __init__(
        self, plan: Schedule, values: Floats, unary: Floats, exact: Bools, rng: np.random.Generator
    ) -> None:
        """`exact` marks the states whose marginals do not depend on what is drawn."""
        self._exact = exact
        self._plan, self._values, self._unary, self._rng = plan, values, unary, rng
        self.states = np.zeros((len(plan.slots) - 1, CHAINS))
        self._chance = np.empty((len(plan.buckets), CHAINS))
        self._tables = workspace(plan.entries, LANES.dtype).view(np.float64).reshape(-1, CHAINS)

    def cool(self, sweeps: int) -> Bools:
        """Start from noise, and let weights and hard rules take hold. Says which chains obey those."""
        hard, ruled_out = self._values == -np.inf, self._unary == -np.inf
        for penalty in [0.0, *np.geomspace(0.5, 16, sweeps), 1e3, 1e6]:
            cap = min(penalty / 2, 8.0)
            values = np.where(hard, -penalty, np.maximum(self._values, -cap))
            self._sweep(values, np.where(ruled_out, -np.inf, np.maximum(self._unary, -cap)), _NO_MOMENTS)
        return possible(self._plan, self._values, self.states, LANES)

    def settle(self, slots: Ints, tolerance: float, max_sweeps: int) -> tuple[Floats, Floats, float]:
        """These states' means and standard errors, and their largest split R-hat.

        A run whose halves disagree becomes warm-up. One that only lacks precision becomes a first half.
        """
        half = FIRST_SWEEPS // 2
        self._moments(half, slots)
        first = self._moments(half, slots)
        while True:
            second = self._moments(half, slots)
            means, squares = np.concatenate([first, second], axis=2).swapaxes(0, 1)
            within = np.maximum((squares - means**2).mean(axis=1), 0.0)
            r_hat = float(np.sqrt(1 + means.var(axis=1, ddof=1) / (within + _NEGLIGIBLE**2)).max())
            whole = (first + second) / 2
            errors = whole[:, 0].std(axis=1, ddof=1) / np.sqrt(CHAINS)
            # A state that was never drawn leaves no spread, yet its probability may be one in all the draws.
            errors = np.where(self._exact[slots], 0.0, np.hypot(errors, 1 / (2 * half * CHAINS)))
            half *= 2
            if (r_hat < CONVERGED_BELOW and errors.max() <= tolerance) or 2 * half > max_sweeps:
                return whole[:, 0].mean(axis=1).clip(0, 1), errors, r_hat
            first = whole if r_hat < CONVERGED_BELOW else self._moments(half, slots)

    def _sweep(self, values: Floats, unary: Floats, moments: Floats) -> None:
        self._rng.random(out=self._chance)
        sweep(self._plan, values, unary, self.states, self._tables, self._chance, moments, LANES)

    def _moments(self, sweeps: int, slots: Ints) -> Floats:
        """The mean and the mean square of each of these states' marginals, by chain."""
        sums = np.zeros((len(self._unary), 3, CHAINS))
        for _ in range(sweeps):
            self._sweep(self._values, self._unary, sums.reshape(-1, CHAINS))
        return sums[slots, 1:] / sums[slots, :1]
