"""An upper bound on a normalised score over every path of a chain.

Each group of blocks scores `s * r(q)`, where s and q are sums along the path and r is convex and falling.
A McCormick plane bounds the product, and a chord or a tangent bounds r. What is left is linear in the steps,
so one longest path bounds all groups together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unswayed.arrays import Floats, Ints
from unswayed.jit import kernel
from unswayed.text.chains import Chain
from unswayed.text.increments import Sum


@kernel
def _longest_paths(
    gains: Floats, source: Ints, target: Ints, states: int, totals: Floats, paths: NDArray[np.int64]
) -> None:
    best, arrival = np.empty(states + 1), np.zeros(states + 1, np.int64)
    for row in range(len(gains)):
        for state in range(states + 1):
            best[state] = -np.inf
        best[0] = 0.0
        for step in range(len(source)):
            value, state = best[source[step]] + gains[row, step], target[step]
            if value > best[state]:
                best[state], arrival[state] = value, step
        totals[row], state = best[states], source[arrival[states]]
        for depth in range(paths.shape[1] - 1, -1, -1):
            paths[row, depth] = arrival[state]
            state = source[arrival[state]]


class Paths:
    """Longest paths through a chain's edges and then one of its joins."""

    def __init__(self, chain: Chain) -> None:
        self._states = chain.states
        self._depth = len(chain.layers)
        ends = len(chain.ends)
        self._source = np.concatenate([chain.source, np.arange(self._states - ends, self._states)])
        self._target = np.concatenate([chain.target, np.full(ends, self._states)])

    def longest(self, gains: Floats) -> tuple[Floats, Ints]:
        totals = np.empty(len(gains))
        paths = np.empty((len(gains), self._depth), np.int64)
        _longest_paths(gains, self._source, self._target, self._states, totals, paths)
        return totals, paths

    def range(self, total: Sum) -> tuple[Floats, Floats]:
        return (
            total.base - self.longest(total.radius - total.middle)[0],
            total.base + self.longest(total.radius + total.middle)[0],
        )


class Reciprocal:
    """Bounds on `q ** -power` for a sum q that is either 0, when the score is 0 too, or at least `floor`."""

    def __init__(self, size: Sum, paths: Paths, power: float, floor: float) -> None:
        self.size = size
        least, most = paths.range(size)
        # Where q may be 0 no line follows the curve, and the constant bounds stand in.
        curved = least > floor / 2
        least = np.maximum(least, floor)
        most = np.maximum(most, least * (1 + 1e-6))
        self.low = most**-power
        self.high = least**-power
        chord = curved * (self.low - self.high) / (most - least)
        touch = 0.25 * least + 0.75 * most
        tangent = curved * -power * touch ** (-power - 1)
        self._above = self.high + chord * (size.base - least), chord
        self._below = np.where(curved, touch**-power, self.low) + tangent * (size.base - touch), tangent

    def line_above(self, factor: Floats) -> tuple[Floats, Floats]:
        """`factor * r` is at most the first value plus the second times the path's share of q."""
        constant, slope = np.where(factor >= 0, self._above, self._below)
        return factor * constant, factor * slope


@dataclass(frozen=True)
class Group:
    score: Sum
    reciprocal: Reciprocal | None


def extremes(groups: Sequence[Group], paths: Paths) -> list[tuple[Floats, Ints]]:
    """Upper bounds on the score and on its negative, each with the path that comes closest to it."""
    ranges = [paths.range(group.score) if group.reciprocal else None for group in groups]
    found = []
    for sign in (1, -1):
        first, second = (_bound(groups, ranges, paths, sign, at_top) for at_top in (True, False))
        found.append(
            (np.minimum(first[0], second[0]), np.where((first[0] <= second[0])[:, None], first[1], second[1]))
        )
    return found


def _bound(
    groups: Sequence[Group],
    ranges: Sequence[tuple[Floats, Floats] | None],
    paths: Paths,
    sign: int,
    at_top: bool,
) -> tuple[Floats, Ints]:
    constant = np.zeros_like(groups[0].score.base)
    gains = np.zeros_like(groups[0].score.middle)
    for group, ends in zip(groups, ranges, strict=True):
        score = group.score
        reciprocal = group.reciprocal
        if reciprocal is None or ends is None:
            rate = np.ones_like(constant)
        else:
            # s r <= corner r + rate (s - corner), at (highest s, lowest r) and at (lowest s, highest r).
            corner = sign * ends[at_top == (sign > 0)]
            rate = reciprocal.low if at_top else reciprocal.high
            offset, slope = reciprocal.line_above(corner)
            constant += offset - rate * corner
            _add_steps(gains, reciprocal.size.middle, reciprocal.size.radius, slope)
        constant += sign * rate * score.base
        _add_steps(gains, score.middle, score.radius, sign * rate)
    totals, path = paths.longest(gains)
    return constant + totals, path


@kernel
def _add_steps(gains: Floats, middle: Floats, radius: Floats, factors: Floats) -> None:
    for row in range(len(gains)):
        factor = factors[row]
        for step in range(gains.shape[1]):
            gains[row, step] += factor * middle[row, step] + abs(factor) * radius[row, step]
