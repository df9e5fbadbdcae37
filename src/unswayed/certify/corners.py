"""Few sensors: try every corner.

A marginal is a ratio of two functions that are affine in each score, so its extremes over the possible
points of a box lie at the possible corners.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from unswayed.arrays import Ints
from unswayed.certify.goals import LOWER, RAISE, Goals, Solution, rival_share, rounded_up, rounding_of
from unswayed.certify.region import LOW, NOMINAL, REST_LOW, Region
from unswayed.engine import Engine
from unswayed.jit import kernel

_CORNERS_AT_ONCE = 1 << 12


def corner_count(region: Region) -> float:
    """Moving one more sensor never hurts the attacker, so only corners that spend the whole budget count."""
    sensors = np.unique(region.sensor[region.exposed], return_counts=True)[1]
    loose = int(region.loose.sum())
    if max(loose, region.budget) > 64:
        return math.inf
    ways = np.zeros(region.budget + 1)
    ways[0] = 2.0**loose
    for lines in sensors if not region.loose[region.exposed].any() else np.zeros_like(sensors):
        ways[1:] = ways[1:] + ways[:-1] * 2.0 ** min(int(lines), 64)
        ways = np.minimum(ways, 1e200)
    return float(ways[-1])


def enumerate_corners(engine: Engine, region: Region, goals: Goals) -> Solution:
    rows, row_of = np.unique(goals.row, return_inverse=True)
    planes, everything = np.array(region.rows(rows).ends), np.arange(len(engine.model.columns))
    lines = np.arange(len(region.given))[:, None]
    reached, best = np.full(len(goals), -np.inf), np.full((len(goals), len(lines)), NOMINAL, np.int8)
    for corners in _corners(region):
        step = max(1, _CORNERS_AT_ONCE // corners.shape[1])
        for start in range(0, len(rows), step):
            part = planes[:, :, start : start + step]
            scores = (
                part[corners, lines].transpose(0, 2, 1).reshape(len(lines), part.shape[2] * corners.shape[1])
            )
            marginals = engine.run(scores, region.given, everything, threads=1).marginals
            some = slice(*row_of.searchsorted([start, start + step]))
            marginals = marginals.reshape(len(everything), -1, corners.shape[1])
            own, rival = marginals[goals.column[some], row_of[some] - start], goals.rival[some]
            own[rival == LOWER] *= -1
            if (paired := rival > RAISE).any():
                own[paired] = rival_share(marginals[rival[paired], row_of[some][paired] - start], own[paired])
            _keep_best(own, corners, reached[some], best[some])
    return Solution(goals, rounded_up(reached, rounding_of(engine)), reached, best, rounding_of(engine))


def _corners(region: Region) -> Iterator[Ints]:
    """Batches of (lines, corners)."""
    sensors = np.unique(region.sensor[region.exposed])
    pending: list[Ints] = []
    for chosen in combinations(sensors, region.budget):
        moved = region.exposed & np.isin(region.sensor, chosen)
        free = np.flatnonzero(moved | region.loose)
        for start in range(0, 1 << len(free), _CORNERS_AT_ONCE):
            numbers = np.arange(start, min(start + _CORNERS_AT_ONCE, 1 << len(free)))
            corners = np.where(moved, LOW, REST_LOW).astype(np.int8)[:, None].repeat(len(numbers), axis=1)
            corners[free] += (numbers >> np.arange(len(free))[:, None] & 1).astype(np.int8)
            pending.append(corners)
            if len(pending) * len(numbers) >= _CORNERS_AT_ONCE:
                yield np.hstack(pending)
                pending = []
    if pending:
        yield np.hstack(pending)


@kernel
def _keep_best(values: np.ndarray, corners: Ints, reached: np.ndarray, best: Ints) -> None:
    for goal in range(len(values)):
        winner = -1
        for corner in range(values.shape[1]):
            if values[goal, corner] > reached[goal]:  # never true of an impossible corner's NaN
                reached[goal], winner = values[goal, corner], corner
        for line in range(len(corners) if winner >= 0 else 0):
            best[goal, line] = corners[line, winner]
