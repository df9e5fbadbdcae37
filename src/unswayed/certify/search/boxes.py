"""Parts of a region, in odds: their centres, their most promising corners, and how they split."""

import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import HIGH, LOW, NOMINAL, REST_HIGH, REST_LOW, Region
from unswayed.certify.sources import spanning_sensors
from unswayed.engine import Engine
from unswayed.jit import kernel

# A box gives each column a corner's code, or one of these two.
RESTING = NOMINAL + 1  # anywhere between the rest ends
FREE = NOMINAL + 2  # that, or moved if the budget allows
ENDS = HIGH + 1  # the number of codes that stand for ends
_SOURCE_BITS = 63  # more sources than this share bits, which only loosens a bound
_PROBE_LIMIT = 1e9  # slopes are read at odds no more extreme, since they vanish at a certainty
_STEP_LIMIT = 1e30  # keeps a gain finite at a certainty


class Space(NamedTuple):
    """A region as odds after trust, over all of the model's columns, in a form that kernels take.

    Attributes:
        ends: (rows, columns, ENDS). A column with no score has odds of 1.
        sensor: For each column, the first of those that count once against the budget together with it.
        budget: As in `Region`.
        whole: The box that is all of the region.
        source_bits: For each column, a bit that all the variables of its source have, or 0 if it is in none.
    """

    ends: Floats
    sensor: Ints
    budget: int
    whole: Ints
    source_bits: Ints

    @staticmethod
    def of(engine: Engine, region: Region) -> "Space":
        """Read a region's scores as odds.

        Args:
            engine: The compiled model.
            region: Where the scores may go.
        """
        columns = len(engine.variable_of)
        ends = np.ones((region.row_count, columns, ENDS))
        codes = range(ENDS) if region.budget else (REST_LOW, REST_HIGH)
        for code in codes:
            odds, scored = region.odds(engine.trust, code)
            _scatter(np.ascontiguousarray(odds), np.asarray(scored, np.int64), code, ends)
        whole = np.full(columns, RESTING, np.int8)
        sensor = np.arange(columns)
        if region.budget:
            whole[region.given[region.exposed]] = FREE
            _, first, sensor_of = np.unique(region.sensor, return_index=True, return_inverse=True)
            sensor[region.given] = region.given[first[sensor_of]]
        return Space(ends, sensor, region.budget, whole, _source_bits(engine, region))


def _source_bits(engine: Engine, region: Region) -> Ints:
    bits = np.zeros(len(engine.variable_of), np.int64)
    if region.budget:
        sources = spanning_sensors(region, engine.variable_of)
        shared = region.exposed & np.isin(region.sensor, sources)
        bits[region.given[shared]] = 1 << (sources.searchsorted(region.sensor[shared]) % _SOURCE_BITS)
    return bits


@kernel
def _scatter(odds: Floats, given: Ints, code: int, ends: Floats) -> None:
    for row in range(len(ends)):
        for at in range(len(given)):
            ends[row, given[at], code] = odds[at, row]


@kernel
def resolve(space: Space, row: int, box: Ints, ends: Floats, paid: Bools) -> int:
    """Work out a box's own ends, and return what is left of the budget.

    Args:
        space: The whole region.
        row: The box's row.
        box: A code for each column.
        ends: Receives the ends, as (columns, ENDS).
        paid: Receives, for each sensor, whether the box has spent budget on it.
    """
    left = space.budget
    if left:
        for column in range(len(box)):
            paid[space.sensor[column]] = False
        for column in range(len(box)):
            if LOW <= box[column] <= HIGH and not paid[space.sensor[column]]:
                paid[space.sensor[column]] = True
                left -= 1
    for column in range(len(box)):
        code = box[column]
        low, high = (np.int64(code), np.int64(code)) if code < RESTING else (REST_LOW, REST_HIGH)
        if code == FREE and paid[space.sensor[column]]:  # the sensor's other scores move at no further cost
            low, high = LOW, HIGH
        ends[column, REST_LOW] = space.ends[row, column, low]
        ends[column, REST_HIGH] = space.ends[row, column, high]
        if code == FREE and left:
            low, high = LOW, HIGH
        ends[column, LOW] = space.ends[row, column, low]
        ends[column, HIGH] = space.ends[row, column, high]
    return left


@kernel
def place_probes(space: Space, rows: Ints, boxes: Ints, corners: Ints, probes: Floats) -> None:
    """Choose a point of each box at which to read slopes. Whatever is possible in the box is possible there.

    Args:
        space: The whole region.
        rows: Each box's row.
        boxes: (boxes, columns).
        corners: The corner to stay near, with RESTING for the centre.
        probes: Receives the odds, as (columns, boxes).
    """
    ends = np.empty((boxes.shape[1], ENDS))
    paid = np.zeros(boxes.shape[1], np.bool_)
    for box in range(len(boxes)):
        resolve(space, rows[box], boxes[box], ends, paid)
        for column in range(len(ends)):
            floor = max(ends[column, LOW], min(1 / _PROBE_LIMIT, ends[column, HIGH]))
            ceiling = min(ends[column, HIGH], max(_PROBE_LIMIT, ends[column, LOW]))
            if corners[box, column] < RESTING:
                odds = space.ends[rows[box], column, corners[box, column]]
                probes[column, box] = min(max(odds, floor), ceiling)
            else:
                low = min(max(ends[column, REST_LOW], floor), ceiling)
                high = min(max(ends[column, REST_HIGH], floor), ceiling)
                probes[column, box] = math.sqrt(low) * math.sqrt(high)


@kernel
def _gain(odds: float, probe: float, wanted: float, unwanted: float) -> float:
    """By what factor the goal's odds change when one column alone goes from `probe` to `odds`."""
    step = min(max(odds / probe, 1 / _STEP_LIMIT), _STEP_LIMIT)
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

    Args:
        space: The whole region.
        rows: Each box's row.
        boxes: (boxes, columns).
        probes: The odds at which the slopes were read, as (columns, boxes).
        wanted: The marginals there, given the event that the attacker raises.
        unwanted: The same, given the event that the attacker lowers.
        raising: False where the goal is to lower an atom.
        corners: Receives a corner of each box.
        sway: Receives the factor by which each column's interval can change the goal's odds.
    """
    ends = np.empty((boxes.shape[1], ENDS))
    paid = np.zeros(boxes.shape[1], np.bool_)
    benefit = np.empty(boxes.shape[1])  # of spending the budget on each sensor
    for box in range(len(boxes)):
        left = resolve(space, rows[box], boxes[box], ends, paid)
        benefit[:] = 1.0
        for column in range(len(ends)):
            code = boxes[box, column]
            if_wanted, if_unwanted = wanted[column, box], unwanted[column, box]
            side = 1 if if_wanted > if_unwanted else 0
            if if_wanted == if_unwanted:
                # If both only round to 0 or 1, it is the goal's own atom that truly fixes this column, so
                # lowering that atom takes the unlikely way: unless its end is a certainty, maybe impossible.
                likely = if_wanted > 0.5
                safe = ends[column, LOW] > 0 if likely else ends[column, HIGH] < math.inf
                side = 1 if likely != (safe and not raising[box]) else 0
            corners[box, column] = code if code < RESTING else side
            sway[box, column] = 0.0
            if ends[column, LOW] < ends[column, HIGH]:
                slopes = (probes[column, box], if_wanted, if_unwanted)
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
        if space.budget:
            for column in range(len(ends)):
                if boxes[box, column] == FREE and paid[space.sensor[column]]:
                    corners[box, column] += LOW  # from a rest end to the moved end on the same side


@kernel
def corner_odds(space: Space, rows: Ints, corners: Ints, odds: Floats) -> None:
    """Look up the odds at some corners.

    Args:
        space: The whole region.
        rows: Each corner's row.
        corners: (corners, columns).
        odds: Receives the odds, as (columns, corners).
    """
    for box in range(len(corners)):
        for column in range(len(odds)):
            odds[column, box] = space.ends[rows[box], column, corners[box, column]]


@kernel
def split(
    space: Space, rows: Ints, boxes: Ints, corners: Ints, sway: Floats, depth: int, parts: Ints, parents: Ints
) -> int:
    """Cover each box's corners with smaller boxes, and return how many. A single point gives none.

    The most swaying columns are fixed in turn as the best corner has them. What is cut off at each step has a
    strong sensor working against the attacker, so it is usually dismissed at once.

    Args:
        space: The whole region.
        rows: Each box's row.
        boxes: (boxes, columns). They are overwritten.
        corners: The best corner known in each.
        sway: How much each column matters in each.
        depth: How many columns to fix.
        parts: Receives the smaller boxes: at most 2 * depth + 1 for each.
        parents: Receives the box that each came from.
    """
    ends = np.empty((boxes.shape[1], ENDS))
    paid = np.zeros(boxes.shape[1], np.bool_)
    count = 0
    for box in range(len(boxes)):
        rest = boxes[box]
        first = count
        for _ in range(depth):
            resolve(space, rows[box], rest, ends, paid)
            column = -1
            for other in range(len(ends)):
                is_open = ends[other, LOW] < ends[other, HIGH]
                if is_open and (column < 0 or sway[box, other] > sway[box, column]):
                    column = other
            if column < 0:
                break
            wider = ends[column, LOW] < ends[column, REST_LOW] or ends[column, REST_HIGH] < ends[column, HIGH]
            movable = rest[column] == FREE and (paid[space.sensor[column]] or wider)
            # A column that can move splits into LOW, HIGH and RESTING, and any other into its rest ends.
            kept = corners[box, column] if not movable or corners[box, column] >= LOW else RESTING
            kept = kept if movable else kept & 1
            for code in (REST_LOW, REST_HIGH, LOW, HIGH, RESTING):
                if code != kept and (code >= LOW) == movable:
                    for other in range(len(rest)):
                        parts[count, other] = rest[other]
                    parts[count, column] = code
                    parents[count] = box
                    count += 1
            rest[column] = kept
        if count > first:
            for other in range(len(rest)):
                parts[count, other] = rest[other]
            parents[count] = box
            count += 1
    return count
