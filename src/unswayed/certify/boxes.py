"""Parts of a region, in odds: their centres, their most promising corners, and how they split."""

import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import HIGH, LOW, NOMINAL, REST_HIGH, REST_LOW, Region
from unswayed.engine import Engine
from unswayed.jit import kernel

# A box gives each column a corner's code, or one of these: anywhere between the rest ends; or that, or moved.
RESTING, FREE = NOMINAL + 1, NOMINAL + 2
_PROBE_LIMIT = 1e9  # slopes are read at odds no more extreme, since they vanish at a certainty


class Space(NamedTuple):
    """A region over all of the model's columns."""

    ends: Floats  # (rows, columns, 4), indexed by code
    sensor: Ints
    budget: int
    whole: Ints  # the box that is all of it

    @staticmethod
    def of(engine: Engine, region: Region) -> "Space":
        columns = len(engine.variable_of)
        ends = np.ones((region.row_count, columns, 4))
        for code in range(4 if region.budget else 2):
            odds = engine.trust.odds(region.ends[code], region.given)
            _scatter(np.ascontiguousarray(odds), np.asarray(region.given, np.int64), code, ends)
        whole = np.full(columns, RESTING, np.int8)
        whole[region.given[region.exposed & (region.budget > 0)]] = FREE
        return Space(ends, engine.variable_of, region.budget, whole)


@kernel
def _scatter(odds: Floats, given: Ints, code: int, ends: Floats) -> None:
    for row in range(len(ends)):
        for line in range(len(given)):
            ends[row, given[line], code] = odds[line, row] if odds[line, row] >= 0 else 1.0


@kernel
def resolve(space: Space, row: int, box: Ints, ends: Floats, paid: np.ndarray) -> int:
    """Write the box's own ends, for (columns, 4), and return what is left of the budget."""
    left = space.budget
    for column in range(len(box) if left else 0):
        paid[space.sensor[column]] = False
    for column in range(len(box) if left else 0):
        if LOW <= box[column] <= HIGH and not paid[space.sensor[column]]:
            paid[space.sensor[column]] = True
            left -= 1
    for column in range(len(box)):
        code = box[column]
        low, high = (np.int64(code), np.int64(code)) if code < RESTING else (REST_LOW, REST_HIGH)
        if code == FREE and paid[space.sensor[column]]:
            low, high = LOW, HIGH
        ends[column, REST_LOW], ends[column, REST_HIGH] = (
            space.ends[row, column, low],
            space.ends[row, column, high],
        )
        if code == FREE and left:
            low, high = LOW, HIGH
        ends[column, LOW], ends[column, HIGH] = space.ends[row, column, low], space.ends[row, column, high]
    return left


@kernel
def place_probes(space: Space, rows: Ints, boxes: Ints, corners: Ints, probes: Floats) -> None:
    """A point of each box near its corner, or its centre for RESTING, where all that can be possible is."""
    ends, paid = np.empty((boxes.shape[1], 4)), np.zeros(boxes.shape[1], np.bool_)
    for box in range(len(boxes)):
        resolve(space, rows[box], boxes[box], ends, paid)
        for column in range(len(ends)):
            floor = max(ends[column, LOW], min(1 / _PROBE_LIMIT, ends[column, HIGH]))
            ceiling = min(ends[column, HIGH], max(_PROBE_LIMIT, ends[column, LOW]))
            if corners[box, column] < RESTING:
                probes[column, box] = min(
                    max(space.ends[rows[box], column, corners[box, column]], floor), ceiling
                )
            else:
                low = min(max(ends[column, REST_LOW], floor), ceiling)
                probes[column, box] = math.sqrt(low) * math.sqrt(
                    min(max(ends[column, REST_HIGH], floor), ceiling)
                )


@kernel
def _gain(odds: float, probe: float, wanted: float, unwanted: float) -> float:
    """By what factor the goal's odds change when one column alone goes from `probe` to `odds`."""
    step = min(max(odds / probe, 1e-30), 1e30)
    gain = (1 - wanted + wanted * step) / (1 - unwanted + unwanted * step)
    return gain if gain > 0 else 1.0


@kernel
def choose_corners(
    space: Space,
    rows: Ints,
    boxes: Ints,
    probes: Floats,
    wanted: Floats,
    unwanted: Floats,
    raising: Bools,
    corners: Ints,
    sway: Floats,
) -> None:
    """Follow the sign of each column's covariance with the goal, and spend the budget where it gains most.

    `wanted` and `unwanted` are the marginals given the event that the attacker raises, and the one it lowers.
    """
    ends, paid = np.empty((boxes.shape[1], 4)), np.zeros(boxes.shape[1], np.bool_)
    benefit = np.empty(boxes.shape[1])
    for box in range(len(boxes)):
        left = resolve(space, rows[box], boxes[box], ends, paid)
        benefit[:] = 1.0
        for column in range(len(ends)):
            code, slopes = (
                boxes[box, column],
                (probes[column, box], wanted[column, box], unwanted[column, box]),
            )
            side = 1 if slopes[1] > slopes[2] else 0
            if slopes[1] == slopes[2]:
                # If both only round to 0 or 1, it is the goal's own atom that truly fixes this column, so
                # lowering that atom takes the unlikely way: unless its end is a certainty, maybe impossible.
                likely = slopes[1] > 0.5
                safe = ends[column, LOW] > 0 if likely else ends[column, HIGH] < math.inf
                side = 1 if likely != (safe and not raising[box]) else 0
            corners[box, column], sway[box, column] = code if code < RESTING else side, 0.0
            if ends[column, LOW] < ends[column, HIGH]:
                best = _gain(ends[column, LOW + side], *slopes)
                sway[box, column] = best / _gain(ends[column, HIGH - side], *slopes)
                if code == FREE and left:
                    benefit[space.sensor[column]] *= best / _gain(ends[column, side], *slopes)
        for _ in range(left):
            chosen = -1
            for sensor in range(len(benefit)):
                if not paid[sensor] and benefit[sensor] > (1.0 if chosen < 0 else benefit[chosen]):
                    chosen = sensor
            if chosen >= 0:
                paid[chosen] = True
        for column in range(len(ends) if space.budget else 0):
            if boxes[box, column] == FREE and paid[space.sensor[column]]:
                corners[box, column] += LOW


@kernel
def corner_odds(space: Space, rows: Ints, corners: Ints, odds: Floats) -> None:
    for box in range(len(corners)):
        for column in range(len(odds)):
            odds[column, box] = space.ends[rows[box], column, corners[box, column]]


@kernel
def split(
    space: Space, rows: Ints, boxes: Ints, corners: Ints, sway: Floats, depth: int, parts: Ints, parents: Ints
) -> int:
    """Cover each box's corners with smaller boxes, and return how many. A single point gives none.

    The `depth` most swaying columns are fixed in turn as the best corner has them. What is cut off at each
    step has a strong sensor working against the attacker, so it is usually dismissed at once.
    """
    ends, paid = np.empty((boxes.shape[1], 4)), np.zeros(boxes.shape[1], np.bool_)
    count = 0
    for box in range(len(boxes)):
        rest, first = boxes[box], count
        for _ in range(depth):
            resolve(space, rows[box], rest, ends, paid)
            column = -1
            for other in range(len(ends)):
                if ends[other, LOW] < ends[other, HIGH] and (
                    column < 0 or sway[box, other] > sway[box, column]
                ):
                    column = other
            if column < 0:
                break
            movable = rest[column] == FREE and (
                paid[space.sensor[column]]
                or ends[column, LOW] < ends[column, REST_LOW]
                or ends[column, REST_HIGH] < ends[column, HIGH]
            )
            kept = corners[box, column] if not movable or corners[box, column] >= LOW else RESTING
            kept = kept if movable else kept & 1
            for code in (REST_LOW, REST_HIGH, LOW, HIGH, RESTING):
                if code != kept and (code >= LOW) == movable:
                    for other in range(len(rest)):
                        parts[count, other] = rest[other]
                    parts[count, column], parents[count] = code, box
                    count += 1
            rest[column] = kept
        if count > first:
            for other in range(len(rest)):
                parts[count, other] = rest[other]
            parents[count] = box
            count += 1
    return count
