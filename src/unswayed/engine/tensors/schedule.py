"""The order of a tree's forward and backward steps, and when each large tensor is let go.

The backward pass needs the forward pass's tensors. Where those do not fit in memory together, a few are kept
as checkpoints and the others are computed again (Griewank's binomial checkpointing).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.tensors.kernels import CHOICE
from unswayed.engine.tensors.tree import ContractionTree

LARGE = 1 << 13  # a result with this many entries has memory of its own, and only while it is needed
_MOST_SMALL_ENTRIES = 1 << 24  # of all the other results; in a very long model, smaller ones count as large
_NEVER_LARGE = 64
_SECONDS_A_STEP = 1e-7
_SECONDS_A_LARGE_STEP = 5e-6  # which takes a call of its own
_SECONDS_AN_ENTRY = 1e-9  # that is read or written
_SECONDS_A_TERM = 1e-10


class Sweep(NamedTuple):
    """The tree's steps from `start` to `end`, or their derivatives from `end` back to `start`."""

    forward: bool
    start: int
    end: int


class Stretch(NamedTuple):
    """Steps that run in one call: any number on small tensors, or one that touches a large tensor."""

    steps: Ints
    operands: tuple[int, ...]  # those of its first step
    released: tuple[int, ...]  # large tensors that are not needed afterwards
    seconds: float


@dataclass(frozen=True, eq=False)
class Timetable:
    """All that runs for one row. The derivative in tensor t is tensor `len(tree.scopes) + t`."""

    stretches: tuple[Stretch, ...]
    peak: float  # the most entries that large tensors hold at once
    seconds: float  # an estimate


class Scheduler:
    """Schedules a tree whose axes have the given lengths.

    Attributes:
        sizes: The length of each axis.
        entries: The entries of each tensor, and then of each derivative.
        large: Which of those have memory of their own.
        summed: The number of terms in each entry of each step's result.
        terms: The multiply-adds of each step.
    """

    def __init__(self, tree: ContractionTree, sizes: Ints) -> None:
        self._tree = tree
        self.sizes = sizes
        entries = tree.entries(sizes)
        is_result = np.arange(len(entries)) > tree.unit
        least = LARGE
        while least > _NEVER_LARGE and entries[is_result & (entries < least)].sum() > _MOST_SMALL_ENTRIES:
            least //= 2
        large = is_result & (entries >= least)
        self.entries: Floats = np.tile(entries, 2)
        self.large: Bools = np.tile(large, 2)
        self.summed = np.ones(len(tree.steps))
        self.summed[tree.bucket_ends - 1] = sizes[::-1]
        self.terms = entries[tree.steps[:, 0]] * self.summed
        moved = entries[tree.steps].sum(axis=1)
        self._seconds = _SECONDS_A_STEP + _SECONDS_AN_ENTRY * moved + _SECONDS_A_TERM * self.terms
        self._seconds += _SECONDS_A_LARGE_STEP * large[tree.steps].any(axis=1)
        # Large entries that are made, and that are still needed, after each number of buckets.
        held = np.where(large, entries, 0.0)[tree.steps]
        self._made = np.append(0.0, held[:, 0].cumsum()[tree.bucket_ends - 1])
        self._needed = self._made - np.append(0.0, held[:, 1:].sum(axis=1).cumsum()[tree.bucket_ends - 1])
        self._ends = np.append(0, tree.bucket_ends)

    @property
    def forward_seconds(self) -> float:
        """An estimate for one forward pass."""
        return float(self._seconds.sum())

    def sweeps(self, room: float, most_seconds: float) -> list[Sweep] | None:
        """Sweeps that keep about `room` large entries for later, or None if they would take too long."""
        elapsed = np.append(0.0, self._seconds.cumsum())
        # Unconnected parts take turns with the memory. Those with no large tensor join the next.
        last_steps = self._tree.roots - self._tree.unit
        free = np.append(0, self._ends.searchsorted(last_steps))
        cuts = free[np.unique(self._made[free], return_index=True)[1]]
        found = []
        for start, end in pairwise(sorted({*cuts.tolist(), len(self._ends) - 1})):
            for sweep in self._reversal(start, end, room):
                found.append(sweep)
                most_seconds -= elapsed[sweep.end] - elapsed[sweep.start]
                if most_seconds < 0:
                    return None
        return found

    def derivatives(self, sweeps: list[Sweep], axes: Ints) -> Timetable:
        """Compute Z, and its derivatives in the likelihoods of these axes."""
        tree = self._tree
        offset = len(tree.scopes)
        if not len(axes):
            sweeps = [Sweep(True, 0, len(tree.steps))]
        result, first, second = tree.steps.T
        outside = np.where(np.isin(result, tree.roots), tree.unit, result + offset)
        backward = np.array([[first + offset, outside, second], [second + offset, outside, first]])
        return self._schedule(sweeps, backward.transpose(2, 0, 1), tree.leading_to(axes)[tree.steps[:, 1:]])

    def choices(self, sweeps: list[Sweep]) -> Timetable:
        """Compute the best world's weight, and go back through the buckets to choose each site's state."""
        backward = self._tree.steps.copy()
        backward[:, 0] = CHOICE
        sums = np.zeros(len(backward), bool)
        sums[self._tree.bucket_ends - 1] = True
        return self._schedule(sweeps, backward[:, None], sums[:, None])

    def _reversal(self, start: int, end: int, room: float) -> Iterator[Sweep]:
        """Go forward and back through some buckets, whose operands from earlier buckets are at hand."""
        ends = self._ends
        pending = [(start, end, room)]
        while pending:
            start, end, room = pending.pop()
            mass = self._made[end] - self._made[start]
            if mass <= room or end - start == 1:
                yield Sweep(True, ends[start], ends[end])
                yield Sweep(False, ends[start], ends[end])
                continue
            link = np.diff(self._made[start : end + 1]).max()
            # What is needed at a cut is what a checkpoint there would hold.
            kept = np.minimum(self._needed[start:end], self._made[start:end] - self._made[start])
            checkpoint = max(float(np.median(kept)), link / 2)
            share = _share_before_checkpoint(mass / link, int(room // checkpoint))
            middle = int(self._made.searchsorted(self._made[start] + share * mass))
            middle = min(max(middle, start + 1), end - 1)
            yield Sweep(True, ends[start], ends[middle])
            pending += [(start, middle, room), (middle, end, max(room - kept[middle - start], 0.0))]

    def _schedule(self, sweeps: list[Sweep], backward: Ints, wanted: Bools) -> Timetable:
        """`backward` has some lines for each step of the tree, and `wanted` says which of them run."""
        parts = []
        origins = []
        for forward, start, end in sweeps:
            if forward:
                parts.append(self._tree.steps[start:end])
                origins.append(np.arange(start, end))
            else:
                step, line = np.nonzero(wanted[start:end])
                parts.append(backward[start + step[::-1], line[::-1]])
                origins.append(start + step[::-1])
        steps = np.concatenate(parts)
        elapsed = np.append(0.0, self._seconds[np.concatenate(origins)].cumsum())
        is_large = self.large[steps] & (steps != CHOICE)
        alone = np.flatnonzero(is_large.any(axis=1))
        released, peak = self._lifetimes(alone, np.where(is_large, steps, -1)[alone])
        edges = np.unique(np.concatenate([[0, len(steps)], alone, alone + 1]))
        stretches = tuple(
            Stretch(steps[start:end], tuple(operands), released.get(start, ()), seconds)
            for (start, end), operands, seconds in zip(
                pairwise(edges.tolist()),
                steps[edges[:-1]].tolist(),
                np.diff(elapsed[edges]).tolist(),
                strict=True,
            )
        )
        return Timetable(stretches, peak, float(elapsed[-1]))

    def _lifetimes(self, places: Ints, steps: Ints) -> tuple[dict[int, tuple[int, ...]], float]:
        """What each step releases, and the most entries alive at once. Small tensors are given as -1."""
        alive: set[int] = set()
        released = {}
        held = peak = 0.0
        for place, step in zip(places[::-1].tolist(), steps[::-1].tolist(), strict=True):
            last_uses = released[place] = tuple({tensor for tensor in step if tensor >= 0} - alive)
            alive.update(last_uses)
            held += sum(self.entries[tensor] for tensor in last_uses)
            peak = max(peak, held)
            if step[0] >= 0:
                alive.remove(step[0])
                held -= self.entries[step[0]]
        return released, peak


def _share_before_checkpoint(length: float, checkpoints: int) -> float:
    """Where to put the first checkpoint of a chain, so that each link is computed the fewest times."""
    if not checkpoints:
        return 1.0
    repeats = 1
    while math.comb(checkpoints + repeats, repeats) < length:
        repeats += 1
    return repeats / (checkpoints + repeats)
