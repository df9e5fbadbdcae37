"""Finding bad corners by following covariances: the derivative of P(q) in a log-odds is Cov(q, x)."""

from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.boxes import RESTING, Space, choose_corners, corner_odds, place_probes
from unswayed.certify.goals import LOWER, RAISE, Goals
from unswayed.engine import Engine, Status

_VALUES_AT_ONCE = 1 << 16


class Ascent(NamedTuple):
    value: Floats  # -inf if no possible corner was met
    corners: Ints  # (boxes, columns)
    sway: Floats  # how much each column's interval matters; 0 if it is a point
    hopeless: Bools  # the event that the attacker wants is impossible throughout the box


def ascend(engine: Engine, space: Space, goals: Goals, boxes: Ints, steps: int) -> Ascent:
    """Seek the best corner of each goal's box."""
    found = Ascent(np.full(len(goals), -np.inf), boxes & 1, np.zeros(boxes.shape), np.zeros(len(goals), bool))
    everything, at_once = np.arange(boxes.shape[1]), max(64, _VALUES_AT_ONCE // boxes.shape[1])
    for start in range(0, len(goals), at_once):
        active = np.arange(start, min(start + at_once, len(goals)))
        corners = np.full((len(active), len(everything)), RESTING, np.int8)
        for step in range(steps):
            some, before, probes = goals[active], corners, np.empty((len(everything), len(active)))
            place_probes(space, some.row, boxes[active], corners, probes)
            wanted, unwanted, hopeless = conditionals(engine, space.sensor, probes, some)
            corners, sway = np.empty_like(before), np.empty(before.shape)
            raising = some.rival != LOWER
            choose_corners(space, some.row, boxes[active], probes, wanted, unwanted, raising, corners, sway)
            if step == 0:
                found.corners[active], found.sway[active], found.hopeless[active] = corners, sway, hopeless
            changed = (corners != before).any(axis=1)
            active, some, corners = active[changed], some[changed], corners[changed]
            value, odds = _evaluate(engine, space, some, corners)
            if len(void := np.flatnonzero(np.isnan(value))):
                corners[void] = _one_certainty(corners[void], odds[:, void].T, sway[changed][void])
                value[void] = _evaluate(engine, space, some[void], corners[void])[0]
            better = value > found.value[active]
            found.value[active[better]], found.corners[active[better]] = value[better], corners[better]
            going = better & (value <= some.target) if some.for_verdicts else better
            active, corners = active[going], corners[going]
            if not len(active):
                break
    return found


def _evaluate(engine: Engine, space: Space, goals: Goals, corners: Ints) -> tuple[Floats, Floats]:
    everything, odds = np.arange(corners.shape[1]), np.empty(corners.shape[::-1])
    corner_odds(space, goals.row, corners, odds)
    marginals = engine.run_odds(odds, everything, everything, threads=1).marginals
    return goals.values(marginals, np.arange(len(goals))), odds


def _one_certainty(corners: Ints, odds: Floats, sway: Floats) -> Ints:
    """Scores pushed to 0 and 1 may rule out every world. The strongest alone is often enough to win."""
    certain = ((odds == 0) | (odds == np.inf)) & (sway > 0)
    certain[np.arange(len(corners)), (sway * certain).argmax(axis=1)] = False
    return np.asarray(corners ^ certain)


def conditionals(
    engine: Engine, variable_of: Ints, odds: Floats, goals: Goals
) -> tuple[Floats, Floats, Bools]:
    """Marginals given the event that each goal raises, and the one it lowers; where the first cannot be."""
    everything, paired = np.arange(len(odds)), goals.rival >= 0
    wanted = held(
        engine, variable_of, odds, np.where(paired, goals.rival, goals.column), goals.rival != LOWER
    )
    unwanted = held(engine, variable_of, odds, goals.column, goals.rival != RAISE)
    first, second = (
        engine.run_odds(lines, everything, everything, threads=1) for lines in (wanted, unwanted)
    )
    return first.marginals, second.marginals, first.status == Status.IMPOSSIBLE


def held(engine: Engine, variable_of: Ints, odds: Floats, columns: Ints, true: Bools) -> Floats:
    """The odds with one column of each row made certain. That overrides the column's own score."""
    boolean, rows = engine.trust.boolean[columns], np.arange(len(columns))
    odds = (
        odds.copy()
        if boolean.all()
        else np.where((variable_of[:, None] == variable_of[columns]) & true, 0.0, odds)
    )
    odds[columns, rows] = np.where(true, np.where(boolean, np.inf, 1.0), 0.0)
    return odds


def influences(engine: Engine, given: Ints, nominal: Floats, moved: Floats, goals: Goals) -> Floats:
    """How far each score's move, made alone, takes its goal's log-odds. Certainty counts as 1e12 to 1."""
    trust, everything = engine.trust, np.ones((len(engine.model.columns), len(goals)))
    before, after = (np.nan_to_num(trust.odds(scores, given), nan=1.0) for scores in (nominal, moved))
    before, after = (np.where(odds == 0, 1e-12, np.minimum(odds, 1e12)) for odds in (before, after))
    everything[given] = before
    wanted, unwanted = (
        marginals[given] for marginals in conditionals(engine, engine.variable_of, everything, goals)[:2]
    )
    with np.errstate(all="ignore"):
        step = after / before
        return np.nan_to_num(np.log((1 - wanted + wanted * step) / (1 - unwanted + unwanted * step)))
