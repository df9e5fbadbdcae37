"""Running one contraction tree on some rows of likelihoods."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.factors import ROUNDOFF
from unswayed.engine.lanes import block_dtype, workspace
from unswayed.engine.tensors.kernels import PANEL, contract_best, contract_floats, contract_unbounded
from unswayed.engine.tensors.likelihoods import StateTable
from unswayed.engine.tensors.loops import COUNTER, MOST_LOOPS, TILE
from unswayed.engine.tensors.schedule import Timetable
from unswayed.engine.tensors.slicing import Slicing
from unswayed.engine.tensors.tree import ContractionTree
from unswayed.engine.tensors.wide_floats import WideFloats

Advance = Callable[[float], None]  # is told the estimated seconds of the work that is done

_TIMETABLES_KEPT = 4
_ROUNDINGS_OF_INPUT = 4  # besides those that grow with its logarithm


class _Case:
    """The inputs of a tree with each sliced axis at one state.

    Attributes:
        states: The state that each entry of the likelihoods stands for.
        log_tables: The constant tensors, end to end.
    """

    def __init__(self, states: Ints, log_tables: Floats, table_starts: Ints) -> None:
        self.states = states
        self.log_tables = log_tables
        self._table_starts = table_starts

    @cached_property
    def plain_tables(self) -> tuple[Floats, Floats, Bools]:
        """The constants as `WideFloats.centred` gives them."""
        return WideFloats.exp(self.log_tables).centred(self._table_starts)


class Part:
    """A tree laid out in memory: its small tensors side by side, and each large one on its own.

    Args:
        tree: The contractions.
        slicing: How they fit in memory.
        table: The states of all sites.
    """

    def __init__(self, tree: ContractionTree, slicing: Slicing, table: StateTable) -> None:
        self.tree = tree
        self.slicing = slicing
        scheduler = slicing.scheduler
        self._sizes = scheduler.sizes
        self._entries = scheduler.entries.astype(np.int64)
        offset = len(tree.scopes)
        in_common = np.where(scheduler.large, 0, self._entries)
        in_common[offset + len(tree.sites) : offset + tree.unit] = 0  # constants have no derivatives
        self._common_entries = int(in_common.sum())
        self._places = np.where(scheduler.large, 0, in_common.cumsum() - in_common)
        self._starts = self._places[: len(tree.sites)]  # of the likelihoods, which come first
        derivatives = self._places[offset] + np.arange(self._sizes.sum())
        self._outputs = np.append(derivatives, self._places[tree.roots])
        lengths, axes = tree.flat_scopes
        bounds = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1)
        self._shapes = np.tile(bounds, (2, 1)), axes, self._sizes
        self._table = table
        self._timetables: dict[bytes, Timetable] = {}
        self._only_case = None if slicing.sliced else self._case(())

    @property
    def terms(self) -> int:
        """The multiply-adds of one forward pass, over all cases."""
        return int(self.slicing.scheduler.terms.sum()) * self.slicing.cases

    def rounding(self) -> float:
        """Bound the relative error that the arithmetic adds to any derivative. No terms cancel."""
        scheduler = self.slicing.scheduler
        steps = self.tree.steps
        # A derivative takes one backward step for each step on its way to the root.
        backward = scheduler.terms[:, None] / scheduler.entries[steps[:, 1:]]
        backward[(steps[:, 1:] >= len(self.tree.sites)) & (steps[:, 1:] <= self.tree.unit)] = 0.0
        roundings = float(scheduler.summed.sum() + backward.max(axis=1).sum()) + 2 * len(steps)
        return ROUNDOFF * (roundings + _ROUNDINGS_OF_INPUT * self.tree.unit + int(self.tree.sizes.max()))

    def marginals(self, likelihoods: WideFloats, sites: Ints, marginals: Floats, advance: Advance) -> Floats:
        """Compute each row's log Z, and the marginals of those of `sites` that this part has.

        Args:
            likelihoods: Rows by states. The rows run side by side.
            sites: The wanted sites.
            marginals: Rows by states, at first zero. It receives the wanted sites' marginals.
            advance: Is told of progress.
        """
        wanted = np.isin(self.tree.sites, sites)
        # The cases are weighed as wide floats, since a large log Z has few digits left for their ratios.
        z = WideFloats.of(np.zeros(len(marginals)))
        for case in self._cases():
            own = likelihoods.at(slice(None), case.states)
            derivatives, weight = self._differentiate(case, own, wanted, advance)
            beliefs = own.times(derivatives).shares(self._starts)
            if case is self._only_case:
                marginals[:, case.states] = beliefs
                return weight.log()
            top = np.nan_to_num(np.maximum(z.power, weight.power))
            before, added = (part.fraction * np.exp2(part.power - top) for part in (z, weight))
            total = np.where(before + added > 0, before + added, 1.0)
            marginals[:, self._possible_states] *= (before / total)[:, None]
            marginals[:, case.states] += beliefs * (added / total)[:, None]
            z = WideFloats.of(before + added, top)
        return z.log()

    def gains(self, likelihoods: WideFloats, others: WideFloats, advance: Advance) -> WideFloats:
        """For each axis, the factor by which Z grows when that axis alone takes the other likelihood.

        The rows must be possible, and the part must not be sliced.
        """
        (case,) = self._cases()
        own, other = (weights.at(slice(None), case.states) for weights in (likelihoods, others))
        derivatives, _ = self._differentiate(case, own, np.ones(len(self._starts), bool), advance)
        return other.times(derivatives).totals(self._starts).over(own.times(derivatives).totals(self._starts))

    def best(self, log_likelihoods: Floats, advance: Advance) -> tuple[Ints, float]:
        """The states that hold in one row's best world, and its log-weight."""
        best: tuple[Ints, float] = np.empty(0, np.int64), -np.inf
        for case in self._cases():
            common = self._common(np.dtype(np.float64))
            inputs = np.concatenate([log_likelihoods[case.states], case.log_tables])
            common[: len(inputs)] = inputs
            chosen = np.zeros(len(self.tree.sites), np.int64)
            self._run(contract_best, self._choices, common, advance, chosen)
            log_weight = float(common[self._places[self.tree.roots]].sum())
            if log_weight > best[1]:
                best = case.states[self._starts + chosen], log_weight
        return best

    @cached_property
    def _choices(self) -> Timetable:
        return self.slicing.scheduler.choices(self.slicing.sweeps)

    @cached_property
    def _possible_states(self) -> Ints:
        """Those of each axis in turn."""
        possible = np.flatnonzero(self._table.possible)
        firsts = possible.searchsorted(self._table.starts[self.tree.sites])
        sizes = self.tree.sizes
        return np.asarray(
            possible[(firsts - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(sizes.sum())]
        )

    def _timetable(self, axes: Ints) -> Timetable:
        if (timetable := self._timetables.get(axes.tobytes())) is None:
            timetable = self.slicing.scheduler.derivatives(self.slicing.sweeps, axes)
            recent = list(self._timetables.items())[1 - _TIMETABLES_KEPT :]
            self._timetables = dict(recent) | {axes.tobytes(): timetable}
        return timetable

    def _cases(self) -> Iterator[_Case]:
        if self._only_case:
            return iter([self._only_case])
        sizes = self.tree.sizes[list(self.slicing.sliced)]
        return map(self._case, itertools.product(*map(range, sizes)))

    def _case(self, choices: tuple[int, ...]) -> _Case:
        tree = self.tree
        sizes = self._sizes
        firsts = tree.sizes.cumsum() - tree.sizes
        firsts[list(self.slicing.sliced)] += np.array(choices, np.int64)
        states = self._possible_states[(firsts - self._starts).repeat(sizes) + np.arange(sizes.sum())]
        within_site = states - self._table.starts[tree.sites].repeat(sizes)
        sites = tree.sites.tolist()
        lengths = sizes.tolist()
        tables = []
        for factor, scope in zip(tree.factors, tree.scopes[len(sites) :], strict=False):
            values = factor.log_values.transpose([factor.scope.index(sites[axis]) for axis in scope])
            for place, axis in enumerate(scope):
                if values.shape[place] != lengths[axis]:
                    values = values.take(within_site[self._starts[axis] :][: lengths[axis]], place)
            tables.append(values)
        table_starts = self._places[len(sites) : tree.unit + 1] - len(states)
        return _Case(states, np.concatenate([*tables, 0.0], axis=None), table_starts)

    def _differentiate(
        self, case: _Case, likelihoods: WideFloats, wanted: Bools, advance: Advance
    ) -> tuple[WideFloats, WideFloats]:
        """Z's derivatives in the wanted axes' likelihoods, each axis up to a factor of its own, and Z."""
        timetable = self._timetable(np.flatnonzero(wanted))
        rows, states = likelihoods.fraction.shape
        tables, power_of_tables, too_wide = case.plain_tables
        values, power, lost = likelihoods.centred(self._starts)
        lost |= too_wide
        common = self._common(block_dtype(rows))
        lanes = common.view(np.float64).reshape(-1, rows)
        lanes[self._outputs] = 0.0
        if not lost.all():
            lanes[:states] = values.T
            lanes[states : states + len(tables)] = tables[:, None]
            shifts = np.zeros((len(self._entries), rows))
            self._run(contract_floats, timetable, common, advance, shifts, lost)
            power += power_of_tables + shifts[: len(self.tree.scopes)].sum(axis=0)
        outputs = WideFloats.of(np.ascontiguousarray(lanes[self._outputs].T))
        for row in np.flatnonzero(lost).tolist():
            outputs.fraction[row], outputs.power[row] = self._unbounded(
                case, likelihoods.at(row), timetable, advance
            )
            power[row] = 0.0
        roots = outputs.at(slice(None), slice(states, None))
        with np.errstate(divide="ignore"):
            z = WideFloats.exp(np.log(roots.fraction).sum(axis=1))
        z.power[:] += roots.power.sum(axis=1) + power
        return outputs.at(slice(None), slice(states)), z

    def _unbounded(
        self, case: _Case, likelihoods: WideFloats, timetable: Timetable, advance: Advance
    ) -> Floats:
        """The outputs' fractions and powers, for one row whose tensors span more than floats can."""
        common = self._common(block_dtype(2))
        pairs = common.view(np.float64).reshape(-1, 2)
        inputs = np.hstack([likelihoods, WideFloats.exp(case.log_tables)]).T
        pairs[: len(inputs)] = inputs
        pairs[self._outputs] = 0.0, -np.inf
        self._run(contract_unbounded, timetable, common, advance)
        return np.asarray(pairs[self._outputs].T)

    def _common(self, dtype: np.dtype) -> np.ndarray:
        return workspace(self._common_entries, dtype)

    def _run(
        self,
        contract: Callable[..., None],
        timetable: Timetable,
        common: np.ndarray,
        advance: Advance,
        *more: Any,
    ) -> None:
        longest = max(TILE, int(self._sizes.max()))
        scratch = (
            np.empty((MOST_LOOPS + 3, COUNTER + 1), np.int64),
            np.empty((3, 3, longest), np.uint64),
            np.zeros(longest + 1, PANEL),
        )
        large = self.slicing.scheduler.large
        own: dict[int, np.ndarray] = {}
        for steps, (result, first, second), released, seconds in timetable.stretches:
            if result >= 0 and large[result]:
                own[result] = np.empty(self._entries[result], common.dtype)
            memories = own.get(result, common), own.get(first, common), own.get(second, common)
            contract(steps, self._shapes, self._places, memories, scratch, *more)
            del memories
            for tensor in released:
                del own[tensor]
            advance(seconds)
