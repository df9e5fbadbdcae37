"""Marginals estimated by independent Markov chains, with standard errors and a convergence check."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numba
import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.core import Engine
from unswayed.engine.execution import Status, spread_rows
from unswayed.engine.factors import Kind, lower
from unswayed.engine.groups import exclusive_groups
from unswayed.engine.propagation import ContradictionError
from unswayed.engine.sampling.blocks import Blocker
from unswayed.engine.sampling.chains import FIRST_SWEEPS, Chains
from unswayed.engine.sampling.kernels import CHAINS
from unswayed.engine.sampling.schedule import Schedule, flat_values, lay_out
from unswayed.engine.trust import TrustTable
from unswayed.errors import OptionError
from unswayed.model import Model, Rule
from unswayed.model.formulas import Not

# The status of a row with too few possible worlds found, which is not proved impossible.
UNSOLVED = max(Status) + 1

_ENTRIES_AT_ONCE = 1 << 16
_NO_SCORE = -1.0  # stands for an empty cell in a digest, since NaN has many bit patterns
_COOLINGS = (8, 32, 128, 512)  # sweeps in each attempt to find possible worlds


@dataclass(frozen=True, slots=True)
class Sampling:
    """When a row's sampling stops. Its run doubles until the chains agree and are precise enough.

    Args:
        tolerance: The largest standard error to aim for.
        max_sweeps: The longest run. A row that reaches it may keep larger errors.
        seed: With a row's own scores, this decides its random numbers.

    Raises:
        OptionError: An option is out of range.
    """

    tolerance: float = 0.01
    max_sweeps: int = 1024
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < 1:
            raise OptionError(f"The tolerance is {self.tolerance}. It must lie between 0 and 1.")
        if self.max_sweeps < FIRST_SWEEPS:
            raise OptionError(f"max_sweeps is {self.max_sweeps}. It must be at least {FIRST_SWEEPS}.")
        if self.seed < 0:
            raise OptionError(f"The seed is {self.seed}. It must not be negative.")


class Estimate(NamedTuple):
    """Rows whose status is not OK hold NaN. None of these numbers is a bound."""

    marginals: Floats  # (queries, rows)
    status: Ints
    errors: Floats  # the standard error of each marginal, from the spread of the chains' means
    r_hat: Floats  # each row's largest split R-hat, over all atoms, whether queried or not


class Sampler:
    """Blocked Gibbs sampling, with the array conventions of `Engine.run`. Picklable and safe to share.

    Every world that is visited obeys the hard rules. A row's estimate depends on its scores and the seed,
    and not on the other rows. The chains start apart, so R-hat shows those that are caught in different
    regions, and a last sweep of far wider blocks looks for a region that none of them found.

    Args:
        model: The ground model.
        sampling: When to stop, and the seed.
        table_size: The most entries in a table of an ordinary block, apart from its longest axis.

    Raises:
        ModelError: The hard rules contradict each other.
    """

    def __init__(self, model: Model, sampling: Sampling | None = None, *, table_size: int = 16) -> None:
        self.model = model
        self.sampling = sampling or Sampling()
        self._trust = TrustTable.of(model)
        try:
            graph = lower(model, exclusive_groups(model))
        except ContradictionError:
            Engine(model)  # which meets the same contradiction, and names its rules
            raise
        self._graph = graph
        self._blocker = Blocker(graph, table_size)
        self._plan = lay_out(graph, self._blocker.blocks)
        self._survey = lay_out(graph, self._blocker.survey())
        self._values = flat_values(graph)
        self._unary = np.concatenate(graph.unary)
        self._site_of = np.repeat(np.arange(len(graph.sites)), np.diff(self._plan.slots))
        self._exact = self._blocker.exact[self._site_of]
        self._slot_of = np.empty(len(model.columns), np.int64)
        for site, first in zip(graph.sites, self._plan.slots, strict=False):
            skipped = site.kind is Kind.BOOLEAN  # whose one column is its second state
            self._slot_of[list(site.columns)] = first + skipped + np.arange(len(site.columns))

    def rows_at_once(self, threads: int | None = None) -> int:
        """Enough for every thread, and otherwise a few seconds' work, after which Ctrl-C is heard."""
        each = max(_ENTRIES_AT_ONCE // int(self._plan.buckets[:, 2].sum()), 1)
        return each * (threads or int(numba.config.NUMBA_NUM_THREADS))

    def run(
        self,
        scores: Floats,
        given: Ints,
        query: Ints,
        *,
        facts: Ints | None = None,
        threads: int | None = None,
    ) -> Estimate:
        """Estimate marginals.

        Args:
            scores: Given columns by rows. NaN is an empty cell.
            given: The index in `model.columns` of each given column.
            query: The columns to estimate.
            facts: The columns that hold facts, which trust leaves as they are.
            threads: The most threads to use. The default is numba's.

        Returns:
            The estimates, with their standard errors and each row's status and R-hat.
        """
        rows = scores.shape[1]
        empty = np.full((len(query), rows), np.nan)
        estimate = Estimate(empty, np.zeros(rows, np.uint8), empty.copy(), np.full(rows, np.nan))
        outside = (scores < 0) | (scores > 1)
        trust = self._trust if facts is None else self._trust.observing(facts)
        odds, columns = trust.completed(trust.odds(np.where(outside, np.nan, scores), given), given)
        slots = self._slot_of[query]

        def work(first: int, start: int, end: int) -> None:
            for row in range(first + start, first + end):
                if outside[:, row].any():
                    estimate.status[row] = Status.INVALID
                    continue
                found = self._start(odds[:, row], columns, self._generator(scores[:, row], given))
                if isinstance(found, int):
                    estimate.status[row] = found
                    continue
                run = found.settle(
                    self.sampling.tolerance, self.sampling.max_sweeps, self._rescue, self._survey
                )
                estimate.marginals[:, row] = run.means[slots]
                estimate.errors[:, row] = run.errors[slots]
                estimate.r_hat[row] = run.r_hat.max()

        step = self.rows_at_once(threads)
        for first in range(0, rows, step):
            count = min(step, rows - first)
            spread_rows(partial(work, first), count, count, threads)
        return estimate

    def _rescue(self, slow: Bools, seed: int) -> Schedule:
        return lay_out(self._graph, [self._blocker.rescue(set(self._site_of[slow].tolist()), seed)])

    def _log_likelihoods(self, odds: Floats, given: Ints) -> Floats:
        """Each state's own log-weight. A certain score rules out the other states of its site."""
        unary = self._unary.copy()
        slots = self._slot_of[given]
        certain = slots[odds == np.inf]
        with np.errstate(divide="ignore"):
            unary[slots] += np.log(np.where(np.isfinite(odds), odds, 1.0))
        claims = np.bincount(self._site_of[certain], minlength=len(self._plan.slots))[self._site_of]
        claims[certain] -= 1
        return np.where(claims > 0, -np.inf, unary)

    def _generator(self, scores: Floats, given: Ints) -> np.random.Generator:
        """A row's own random numbers. They come from its raw scores, as logarithms vary by processor."""
        by_column = np.full(len(self.model.columns), _NO_SCORE, "<f8")
        by_column[given] = np.nan_to_num(scores, nan=_NO_SCORE) + 0.0  # which makes -0.0 into 0.0
        digest = int.from_bytes(hashlib.sha256(by_column.tobytes()).digest())
        return np.random.default_rng([self.sampling.seed, digest])

    def _start(self, odds: Floats, given: Ints, rng: np.random.Generator) -> Chains | int:
        """Chains in possible worlds that were found independently, or else the row's status."""
        unary = self._log_likelihoods(odds, given)
        tops = np.maximum.reduceat(unary, self._plan.slots[:-1])
        if tops.min() == -np.inf:
            return Status.IMPOSSIBLE
        unary -= tops[self._site_of]
        possible_states = np.add.reduceat(unary > -np.inf, self._plan.slots[:-1], dtype=np.int64)
        exact = self._exact | (unary == -np.inf) | (possible_states == 1)[self._site_of]
        chains = Chains(self._plan, self._values, unary, exact, rng)
        worlds = chains.states[:, :0]
        for sweeps in _COOLINGS:
            found = chains.cool(sweeps)
            worlds = np.hstack([worlds, chains.states[:, found]])
            if worlds.shape[1] >= CHAINS:
                chains.states[:] = worlds[:, :CHAINS]
                return chains
            if sweeps == _COOLINGS[0] and not found.any() and self._refuted(odds, given):
                return Status.IMPOSSIBLE
        return UNSOLVED

    def _refuted(self, odds: Floats, given: Ints) -> bool:
        """Whether the certain scores and the hard factors lead to a contradiction by propagation alone."""
        atoms = list(self.model.columns.values())
        rules = [rule for rule in self.model.rules if rule.weight is None]
        rules += [Rule(atoms[column]) for column in given[odds == np.inf]]
        rules += [Rule(Not(atoms[column])) for column in given[odds == 0]]
        try:
            lower(replace(self.model, rules=tuple(rules)), exclusive_groups(self.model))
        except ContradictionError:
            return True
        return False
