"""Turning corners into witnesses: their scores, what they reach, and which scores matter."""

from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.goals import Goals
from unswayed.certify.region import NOMINAL, Region
from unswayed.certify.results import Purpose, Witnesses
from unswayed.certify.search.ascent import conditionals
from unswayed.engine import Engine

_CERTAINTY = 1e12  # the odds that stand for a score of 1, so that its influence is finite


class WitnessCorners(NamedTuple):
    """A corner for each goal, as (goals, given columns) in the codes of `Region`, and what it shows."""

    goals: Goals
    codes: Ints
    purpose: Ints | Purpose


def described(engine: Engine, region: Region, corners: WitnessCorners, sensors: int) -> Witnesses:
    """Replay corners through the model.

    Args:
        engine: The model that the region's columns belong to.
        region: The region that has these corners.
        corners: The corners.
        sensors: How many of the given columns are the user's. The rest are the indicators of rules.
    """
    goals = corners.goals
    ends = region.ends_at(goals.row)
    scores = np.choose(corners.codes.T, ends)
    columns, position_of = np.unique(goals.column, return_inverse=True)
    marginals = engine.run(scores, region.given, columns, threads=1).marginals
    return Witnesses(
        row=goals.row,
        column=goals.column,
        purpose=np.full(len(goals), corners.purpose),
        marginal=marginals[position_of, np.arange(len(goals))],
        scores=scores[:sensors],
        influence=_influences(engine, region.given, ends[NOMINAL], scores, goals)[:sensors],
        weight_changes=np.log(scores[sensors:]) - np.log1p(-scores[sensors:]),
    )


def _influences(engine: Engine, given: Ints, nominal: Floats, moved: Floats, goals: Goals) -> Floats:
    """How far each score's move, made alone, takes its goal's log-odds."""

    def finite_odds(scores: Floats) -> Floats:
        everything = np.full((len(engine.model.columns), len(goals)), np.nan)
        everything[given] = scores
        odds = np.nan_to_num(engine.trust.odds(everything, np.arange(len(everything))), nan=1.0)
        return np.where(odds == 0, 1 / _CERTAINTY, np.minimum(odds, _CERTAINTY))

    odds = finite_odds(nominal)
    wanted, unwanted, _ = conditionals(engine, odds, goals)
    # Multiplying one column's odds by `step` multiplies an event's weight by 1 - m + m * step, where m is
    # that column's marginal given the event.
    with np.errstate(all="ignore"):
        step = finite_odds(moved) / odds
        return np.nan_to_num(np.log((1 - wanted + wanted * step) / (1 - unwanted + unwanted * step)))[given]
