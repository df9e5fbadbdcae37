"""Trading time for memory: fix a few sites to each of their joint states in turn, and mix the answers.

Every factor gets a private copy of each fixed site. New columns hold the copies at one state, so a single
circuit serves all the joint states, and they run side by side as rows do.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.execution import Answer, Status
from unswayed.engine.factors import Factor, FactorGraph, Kind, Site

_VALUES_AT_ONCE = 1 << 22
_FEWEST_AT_ONCE = 64  # cases, which keeps the vector lanes full


@dataclass(frozen=True, eq=False)
class Cutset:
    """The sites that are fixed in turn. It is empty for a model that compiles whole."""

    states: tuple[Ints, ...] = ()  # the possible states of each fixed site
    place: tuple[int, ...] = ()  # for each new column, which fixed site it holds...
    state: tuple[int, ...] = ()  # ...at which state

    @property
    def cases(self) -> int:
        """The number of joint states of the fixed sites."""
        return math.prod(map(len, self.states))

    def batches(self, scores: Floats, outputs: int) -> Iterator[tuple[slice, Floats]]:
        """Some rows, each repeated for some cases, with the new columns after the given ones."""
        at_once = max(_FEWEST_AT_ONCE, _VALUES_AT_ONCE // (outputs + len(scores) + len(self.place)))
        rows_at_once = max(1, at_once // self.cases)
        for start in range(0, scores.shape[1], rows_at_once):
            rows = slice(start, min(start + rows_at_once, scores.shape[1]))
            for first in range(0, self.cases, at_once):
                cases = np.arange(first, min(first + at_once, self.cases))
                choices = np.unravel_index(cases, [len(states) for states in self.states])
                held = np.array([states[choice] for states, choice in zip(self.states, choices, strict=True)])
                switches = held[list(self.place)] == np.array(self.state)[:, None]
                repeated = scores[:, rows].repeat(len(cases), axis=1)
                yield rows, np.vstack([repeated, np.tile(switches, rows.stop - rows.start)])

    def mix(self, run: Callable[[Floats], Answer], scores: Floats, queries: int) -> Answer:
        """The marginals that `run` gives for each case, averaged with the cases' Z as weights."""
        marginals = np.zeros((queries, scores.shape[1]))
        log_z = np.full(scores.shape[1], -np.inf)
        for rows, batch in self.batches(scores, queries):
            answer = run(batch)
            count = rows.stop - rows.start
            # The mixture so far takes part as one more case, weighted by its Z.
            logs = np.hstack([log_z[rows, None], answer.log_z.reshape(count, -1)])
            parts = answer.marginals.reshape(queries, count, logs.shape[1] - 1)
            parts = np.nan_to_num(np.concatenate([marginals[:, rows, None], parts], axis=2))
            with np.errstate(invalid="ignore", divide="ignore"):
                top = logs.max(axis=1)
                weights = np.exp(logs - np.where(top == -np.inf, 0.0, top)[:, None])
                marginals[:, rows] = (parts * weights).sum(axis=2) / weights.sum(axis=1)
                log_z[rows] = top + np.log(weights.sum(axis=1))
        return Answer(marginals, status_of(log_z), log_z)

    def best(
        self, run: Callable[[Floats], tuple[Bools, Floats]], scores: Floats, columns: int
    ) -> tuple[Bools, Floats]:
        """Each row's best world among those that `run` finds for the cases, and its log-weight."""
        worlds = np.zeros((columns, scores.shape[1]), bool)
        log_weights = np.full(scores.shape[1], -np.inf)
        for rows, batch in self.batches(scores, columns):
            found, logs = run(batch)
            count = rows.stop - rows.start
            winners = logs.reshape(count, -1).argmax(axis=1) + np.arange(count) * (len(logs) // count)
            better = ~(logs[winners] <= log_weights[rows])  # so that NaN, an invalid row, wins
            worlds[:, rows] = np.where(better, found[:columns, winners], worlds[:, rows])
            log_weights[rows] = np.maximum(logs[winners], log_weights[rows])
        return worlds, log_weights


def status_of(log_weights: Floats) -> Ints:
    """Each row's status: a log-weight of -inf is impossible, and one of NaN is invalid."""
    status = np.where(log_weights == -np.inf, Status.IMPOSSIBLE, Status.OK)
    return np.where(np.isnan(log_weights), Status.INVALID, status).astype(np.uint8)


def condition(graph: FactorGraph, fixed: Sequence[int], columns: int) -> tuple[FactorGraph, Cutset]:
    """The graph with private copies of the fixed sites, which read new columns from `columns` on."""
    sites = list(graph.sites)
    unary = list(graph.unary)
    place: list[int] = []
    state: list[int] = []

    def copy(site: int) -> int:
        if site not in fixed:
            return site
        size = graph.sites[site].size
        first = columns + len(place)
        sites.append(Site(Kind.STATES, size, tuple(range(first, first + size))))
        unary.append(np.where(graph.unary[site] > -np.inf, 0.0, -np.inf))
        place.extend([fixed.index(site)] * size)
        state.extend(range(size))
        return len(sites) - 1

    factors = [Factor(tuple(map(copy, factor.scope)), factor.log_values) for factor in graph.factors]
    for site in fixed:
        factors.append(Factor((site, copy(site)), np.where(np.eye(sites[site].size), 0.0, -np.inf)))
    states = tuple(np.flatnonzero(graph.unary[site] > -np.inf) for site in fixed)
    split = replace(graph, sites=tuple(sites), unary=tuple(unary), factors=tuple(factors))
    return split, Cutset(states, tuple(place), tuple(state))
