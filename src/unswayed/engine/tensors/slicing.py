"""Fitting a tree into memory: by checkpoints, and then by fixing a few axes to each joint state in turn."""

import math
from dataclasses import dataclass

import numpy as np

from unswayed.engine.tensors.schedule import Scheduler, Sweep
from unswayed.engine.tensors.tree import ContractionTree

_SHARES_FOR_CHECKPOINTS = (0.5, 0.4, 0.25, 0.125, 0.0)  # of the memory; the rest is for the steps at work
_COMFORTABLE_SHARE = 1 / 16  # of the memory, down to which slicing goes on while it costs next to nothing
_CHEAP_GROWTH = 1.1


class TensorsTooLargeError(Exception):
    """The tensors fit in memory in no way that ends soon enough."""


@dataclass(frozen=True, eq=False)
class Slicing:
    """A way to run a tree within some memory.

    Attributes:
        sliced: The axes that are fixed to one state at a time. Z is the sum over their joint states.
        scheduler: For the tree in which those have the length 1.
        sweeps: The order of the forward and backward steps.
        cases: The number of joint states of the sliced axes.
        peak: The most entries in memory at once.
        seconds: An estimate for all the marginals of one row.
    """

    sliced: tuple[int, ...]
    scheduler: Scheduler
    sweeps: list[Sweep]
    cases: int
    peak: float
    seconds: float


def fit_in_memory(tree: ContractionTree, max_entries: float, most_seconds: float) -> Slicing:
    """Slice as few axes as will do.

    Args:
        tree: The contractions.
        max_entries: The most entries that large tensors may hold at once.
        most_seconds: The limit on the estimate for all the marginals of one row.

    Raises:
        TensorsTooLargeError: Every way that fits would take too long.
    """
    sliced: list[int] = []
    best = None
    while True:
        sizes = tree.sizes.copy()
        sizes[sliced] = 1
        scheduler = Scheduler(tree, sizes)
        cases = math.prod(tree.sizes[sliced].tolist())
        if scheduler.forward_seconds * cases > most_seconds:
            break
        found = _checkpointed(tree, tuple(sliced), scheduler, max_entries, most_seconds)
        if best and (found is None or found.seconds > _CHEAP_GROWTH * best.seconds):
            break
        best = found
        if (best and best.peak <= _COMFORTABLE_SHARE * max_entries) or not scheduler.large.any():
            break
        sliced.append(_axis_to_slice(tree, scheduler))
    if best is None:
        raise TensorsTooLargeError
    return best


def _checkpointed(
    tree: ContractionTree,
    sliced: tuple[int, ...],
    scheduler: Scheduler,
    max_entries: float,
    most_seconds: float,
) -> Slicing | None:
    if scheduler.entries[scheduler.large].max(initial=0.0) > max_entries:
        return None
    cases = math.prod(tree.sizes[list(sliced)].tolist())
    small = float(scheduler.entries[~scheduler.large].sum())
    for share in _SHARES_FOR_CHECKPOINTS:
        sweeps = scheduler.sweeps(share * max_entries, most_seconds / cases)
        if sweeps is None:
            return None
        schedule = scheduler.derivatives(sweeps, np.arange(len(tree.sites)))
        if schedule.peak <= max_entries and scheduler.choices(sweeps).peak <= max_entries:
            seconds = schedule.seconds * cases
            found = Slicing(sliced, scheduler, sweeps, cases, schedule.peak + small, seconds)
            return found if seconds <= most_seconds else None
    return None


def _axis_to_slice(tree: ContractionTree, scheduler: Scheduler) -> int:
    """The axis that adds the least work: tensors that lack it are computed again for each of its states."""
    sizes = scheduler.sizes
    lengths, axes = tree.flat_scopes
    entries = np.where(scheduler.large, scheduler.entries, 0.0)[: len(lengths)]
    touched = np.bincount(axes, entries.repeat(lengths), len(sizes)) / entries.sum()
    candidates = np.flatnonzero((touched > 0) & (sizes > 1))
    growth = touched[candidates] + (1 - touched[candidates]) * sizes[candidates]
    return int(candidates[np.argmin(np.log(growth) / np.log(sizes[candidates]))])
