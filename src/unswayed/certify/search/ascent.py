"""Finding bad corners by following covariances: the derivative of P(q) in a log-odds is Cov(q, x)."""

from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.goals import LOWER, RAISE, Goals
from unswayed.certify.search.boxes import RESTING, Space, choose_corners, corner_odds, place_probes
from unswayed.engine import Engine, Status
from unswayed.engine.execution import Answer

_VALUES_AT_ONCE = 1 << 16
_FEWEST_AT_ONCE = 64


class Ascent(NamedTuple):
    """The best corner that was found in each box.

    Attributes:
        value: The goal's value there, or -inf if no possible corner was met.
        corners: (boxes, columns).
        sway: How much each column's interval matters to the goal. It is 0 for a point.
        hopeless: Whether the event that the attacker wants is impossible throughout the box.
    """

    value: Floats
    corners: Ints
    sway: Floats
    hopeless: Bools


def ascend(engine: Engine, space: Space, goals: Goals, boxes: Ints, steps: int) -> Ascent:
    """Seek the best corner of each goal's box, from its centre.

    Args:
        engine: The compiled model.
        space: Where the odds may go.
        goals: What the attacker maximises.
        boxes: (goals, columns).
        steps: The most corners to try for a goal.
    """
    found = Ascent(np.full(len(goals), -np.inf), boxes & 1, np.zeros(boxes.shape), np.zeros(len(goals), bool))
    columns = boxes.shape[1]
    at_once = max(_FEWEST_AT_ONCE, _VALUES_AT_ONCE // columns)
    for start in range(0, len(goals), at_once):
        active = np.arange(start, min(start + at_once, len(goals)))
        before = np.full((len(active), columns), RESTING, np.int8)
        for step in range(steps):
            corners, sway, hopeless = _next_corners(engine, space, goals[active], boxes[active], before)
            if step == 0:
                found.corners[active] = corners
                found.sway[active] = sway
                found.hopeless[active] = hopeless
            changed = (corners != before).any(axis=1)
            active = active[changed]
            corners = corners[changed]
            some = goals[active]
            value, odds = _evaluate(engine, space, some, corners)
            if len(void := np.flatnonzero(np.isnan(value))):
                corners[void] = _one_certainty(corners[void], odds[:, void].T, sway[changed][void])
                value[void] = _evaluate(engine, space, some[void], corners[void])[0]
            better = value > found.value[active]
            found.value[active[better]] = value[better]
            found.corners[active[better]] = corners[better]
            going = better & (value <= some.target) if some.for_verdicts else better
            active = active[going]
            before = corners[going]
            if not len(active):
                break
    return found


def _next_corners(
    engine: Engine, space: Space, goals: Goals, boxes: Ints, before: Ints
) -> tuple[Ints, Floats, Bools]:
    """Where the slopes near `before` point, with `Ascent`'s sway and hopelessness."""
    probes = np.empty(before.shape[::-1])
    place_probes(space, goals.row, boxes, before, probes)
    wanted, unwanted, hopeless = conditionals(engine, probes, goals)
    corners = np.empty_like(before)
    sway = np.empty(before.shape)
    choose_corners(space, goals.row, boxes, probes, wanted, unwanted, goals.rival != LOWER, corners, sway)
    return corners, sway, hopeless


def _evaluate(engine: Engine, space: Space, goals: Goals, corners: Ints) -> tuple[Floats, Floats]:
    odds = np.empty(corners.shape[::-1])
    corner_odds(space, goals.row, corners, odds)
    return goals.values(all_marginals(engine, odds).marginals, np.arange(len(goals))), odds


def _one_certainty(corners: Ints, odds: Floats, sway: Floats) -> Ints:
    """Scores pushed to 0 and 1 may rule out every world. The strongest alone is often enough to win."""
    certain = ((odds == 0) | (odds == np.inf)) & (sway > 0)
    certain[np.arange(len(corners)), (sway * certain).argmax(axis=1)] = False
    return np.asarray(corners ^ certain)  # the two ends' codes differ in the last bit


def all_marginals(engine: Engine, odds: Floats) -> Answer:
    """Run the model on this thread.

    Args:
        engine: The compiled model.
        odds: (all columns, points), after trust.
    """
    everything = np.arange(len(odds))
    return engine.run_odds(odds, everything, everything, threads=1)


def conditionals(engine: Engine, odds: Floats, goals: Goals) -> tuple[Floats, Floats, Bools]:
    """Condition the model on the two events that each goal weighs against each other.

    Args:
        engine: The compiled model.
        odds: (all columns, goals), after trust.
        goals: What the attacker maximises.

    Returns:
        All marginals given the event that is raised, the same given the event that is lowered, and where
        the first event is impossible.
    """
    raised = np.where(goals.rival >= 0, goals.rival, goals.column)
    wanted = all_marginals(engine, _held(engine, odds, raised, goals.rival != LOWER))
    unwanted = all_marginals(engine, _held(engine, odds, goals.column, goals.rival != RAISE))
    return wanted.marginals, unwanted.marginals, wanted.status == Status.IMPOSSIBLE


def _held(engine: Engine, odds: Floats, columns: Ints, true: Bools) -> Floats:
    """The odds with one column of each point made certain. That overrides the column's own score."""
    boolean = engine.trust.boolean[columns]
    if boolean.all():
        odds = odds.copy()
    else:  # a state is made certain by ruling out the other states of its variable
        odds = np.where((engine.variable_of[:, None] == engine.variable_of[columns]) & true, 0.0, odds)
    odds[columns, np.arange(len(columns))] = np.where(true, np.where(boolean, np.inf, 1.0), 0.0)
    return odds
