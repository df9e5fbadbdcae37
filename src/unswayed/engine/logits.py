"""Logits as the engine's odds: log-odds for a Boolean column, and log-likelihoods for a variable's states."""

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.core import Engine
from unswayed.engine.trust import LARGEST_LOG_ODDS


def state_groups(engine: Engine, given: Ints) -> list[Ints]:
    """For each many-valued variable, where its states stand among the given columns."""
    variables = engine.variable_of[given]
    many_valued = np.unique(variables[~engine.trust.boolean[given]])
    return [np.flatnonzero(variables == variable) for variable in many_valued]


def odds_of_logits(logits: Floats, groups: list[Ints]) -> Floats:
    """Finite and positive odds. Each group of states gets its softmax, so a common offset does not matter."""
    if groups:
        logits = np.nan_to_num(logits, nan=np.nan)  # infinities become the largest finite numbers
    for states in groups:
        # States that are empty stay so, and do not blank the others, so that the row can be refused.
        with np.errstate(over="ignore", divide="ignore"):
            shifted = logits[states] - np.fmax.reduce(logits[states])
            logits[states] = shifted - np.log(np.nansum(np.exp(shifted), axis=0))
    return np.asarray(np.exp(logits.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)))
