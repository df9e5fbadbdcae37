"""What an empty cell should count as.

Silence is not neutral. Under `4 toxic => unsafe`, a sensor that says nothing is as likely true as false, and
a fitted bias that offsets its usual low scores is gone as well. So an empty cell gets a score close to
what the sensor typically gives when there is nothing to find, which leaves the decision to the other sensors.
"""

import numpy as np
from scipy.special import expit

from unswayed.arrays import Bools, Floats
from unswayed.engine.trust import TrustTable
from unswayed.learn.parameters import readable
from unswayed.learn.sample import Sample
from unswayed.model import Model, Role

_LARGEST_LOG_ODDS = 8.0  # so that a few scores of 0 or 1 do not decide a mean
_LARGEST_SCORE = 0.9999
_IMAGINED_EMPTY_CELLS = 10  # it takes more real ones than this to show which labels they go with


def _loud_rows(sample: Sample) -> Bools:
    """For each sensor, the rows with something to find: its own label is true, or else some atom's is."""
    atoms = [subject for subject in sample.subjects if not subject.is_class]
    targets = [subject for subject in atoms if subject.lines is None] or atoms
    loud = np.zeros((sample.sensors, len(sample)), bool)
    for subject in targets:
        loud |= (sample.truth[subject.span] == 1).any(axis=0)
    for subject in atoms:
        if subject.lines is not None:
            loud[subject.lines] = sample.truth[subject.span] == 1
    return loud


def _mean(logs: Floats, rows: Bools, otherwise: Floats) -> Floats:
    counts = rows.sum(axis=1)
    return np.where(counts > 0, logs.sum(axis=1, where=rows) / np.maximum(counts, 1), otherwise)


def _loud_share(empty: Bools, loud: Bools) -> Floats:
    """For each sensor, how often an empty cell is taken to hide something.

    Where true labels are rare, it is their own rate, which saves some recall. As they near one half, that
    rate would itself raise alarms, so the share falls to 0. Real empty cells outvote this guess.
    """
    rate = loud.mean(axis=1)
    guess = np.minimum(rate, 0.5 - rate).clip(min=0)
    hidden = (empty & loud).sum(axis=1) + _IMAGINED_EMPTY_CELLS * guess
    return np.asarray(hidden / (empty.sum(axis=1) + _IMAGINED_EMPTY_CELLS))


def _summed_out(model: Model, sample: Sample) -> Bools:
    """The sensors that are a network's optional variables, whose tables already say what to expect."""
    tabled = {variable for table in model.tables for variable in table.scope}
    optional = [variable for variable in tabled if model.variables[variable].role is Role.OPTIONAL]
    variable_of = np.array([atom.variable for atom in model.columns.values()])
    return np.isin(variable_of[sample.given[: sample.sensors]], optional)


def learn_stand_ins(model: Model, sample: Sample) -> Floats:
    """A score for each sensor of the sample, or NaN for one whose empty cells should stay silent."""
    trust = TrustTable.of(model)
    columns = sample.given[: sample.sensors]
    with np.errstate(divide="ignore"):
        logs = np.log(trust.raw_odds(sample.scores[: sample.sensors], columns))
    logs = logs.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
    empty = np.isnan(logs)
    loud = _loud_rows(sample)
    overall = _mean(logs, ~empty, np.full(len(logs), np.nan))
    when_quiet = _mean(logs, ~empty & ~loud, overall)
    when_loud = _mean(logs, ~empty & loud, overall)
    typical = when_quiet + _loud_share(empty, loud) * (when_loud - when_quiet)
    scores = np.where(trust.boolean[columns], expit(typical), np.minimum(np.exp(typical), _LARGEST_SCORE))
    scores[_summed_out(model, sample)] = np.nan
    return np.array([readable(score) for score in scores])
