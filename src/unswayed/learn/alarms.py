"""A model for a threat that takes over whole sources: each source raises an alarm of its own.

A weighted sum lets a source that reports nothing drag down the evidence of the others. Here silence subtracts
nothing. With trusted log-odds u, a source's alarm has the log-odds `sum(softplus(u)) + bias`, and the target
has the log-odds `sum(softplus(alarm)) + bias`. That is what `sensor => alarm` and `alarm => target` compute.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from unswayed.arrays import Bools, Floats
from unswayed.learn.additions import AdditionKind
from unswayed.learn.direct import DirectDraft
from unswayed.learn.drafts import Draft
from unswayed.learn.goal import Goal
from unswayed.learn.reach import LARGEST_LOG_ODDS, Reach, log_odds
from unswayed.learn.sample import Sample
from unswayed.model import Model
from unswayed.model.formulas import Not

_FIRST_SPREAD = 4.0  # of a source's trusted log-odds
_LEAST_SPREAD = 0.05  # of its raw ones, so that a constant source gets a finite scale
_POOLED_AT_PIVOT = 8.0  # an alarm starts to count where its sensors add up to about this
_FIRST_BIAS = 1 - _POOLED_AT_PIVOT
_OWN_SPREADS = (0.18, 0.6)  # of the prior on a sensor's log-scale and on its bias
_SHARED_SPREADS = (0.09, 0.3, 0.6)  # on those of a whole source, and on its alarm's bias
_PRICE_OF_FALSE_ALARMS = 0.25  # the recall that the allowed false positives are worth together
_LEAST_PIVOT_SHARE = 0.02
_FALSE_SHARE_FOR_RECALL = 0.2
_CLEARLY_OPPOSED = -3.0  # in standard errors
_LARGEST_BIAS = 200.0
_BISECTIONS = 30
_STEPS = 60
_TINY = 1e-9


def _softplus(values: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, values))


def correlations(logs: Floats, truth: Bools) -> Floats:
    """Each sensor's, with the label."""
    centred = logs - logs.mean(axis=1, keepdims=True)
    label = truth - truth.mean()
    return np.asarray(centred @ label / (np.linalg.norm(centred, axis=1) * np.linalg.norm(label) + _TINY))


def directions(logs: Floats, truth: Bools) -> Floats:
    """For each sensor, -1 if it is clearly lower on the true rows, and otherwise 1."""
    return np.where(correlations(logs, truth) * np.sqrt(len(truth)) < _CLEARLY_OPPOSED, -1.0, 1.0)


@dataclass(frozen=True, eq=False)
class _Alarms:
    """Columns, for the sensors' log-odds turned so that higher is more alarming."""

    scale: Floats
    bias: Floats
    alarm_bias: Floats

    def forward(self, members: Floats, logs: Floats) -> tuple[Floats, Floats]:
        """The sensors' trusted log-odds, and the alarms'."""
        trusted = self.scale * logs + self.bias
        return trusted, members @ _softplus(trusted) + self.alarm_bias

    def evidence(self, members: Floats, logs: Floats) -> Floats:
        """What each source adds to the target's log-odds."""
        return _softplus(self.forward(members, logs)[1])


def _start(members: Floats, logs: Floats, truth: Bools, false_share: float) -> _Alarms:
    """All sources' alarms start to count at the same rank among the false rows."""
    spread = members @ logs.std(axis=1) / members.sum(axis=1)
    scale = (_FIRST_SPREAD / np.maximum(spread, _LEAST_SPREAD) @ members)[:, None]
    quiet = scale * logs[:, ~truth]
    high = np.full(len(members), _LARGEST_BIAS)
    low = -high
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        pooled = members @ _softplus(quiet + (middle @ members)[:, None])
        too_loud = np.quantile(pooled, 1 - false_share, axis=1) > _POOLED_AT_PIVOT
        high = np.where(too_loud, middle, high)
        low = np.where(too_loud, low, middle)
    return _Alarms(scale, (low @ members)[:, None], np.full((len(members), 1), _FIRST_BIAS))


class _Descent:
    """A smooth count of true rows missed under attack and of false rows flagged at rest, and a prior.

    The vector holds moves from the start in units of the prior's spreads, and last the log of the cutoff.
    """

    def __init__(
        self, reach: Reach, signs: Floats, truth: Bools, weights: Floats, false_share: float
    ) -> None:
        def lowest(ends: tuple[Floats, Floats]) -> Floats:
            return np.where(signs[:, None] > 0, log_odds(ends[0]), -log_odds(ends[1]))

        self._reach = reach
        self._members = reach.members
        self.logs = signs[:, None] * log_odds(reach.scores)
        self._rest = np.where(truth, lowest(reach.rest), self.logs)
        self._moved = np.where(truth, lowest(reach.moved), self.logs)
        self._start = _start(self._members, self.logs, truth, false_share)
        self._pivots = np.quantile(self.logs[:, ~truth], 1 - false_share, axis=1, keepdims=True)
        price = _PRICE_OF_FALSE_ALARMS / false_share * weights[truth].sum() / weights[~truth].sum()
        self._costs = weights * np.where(truth, -1.0, price)
        quiet = self._start.evidence(self._members, self.logs[:, ~truth]).sum(axis=0)
        sources, sensors = self._members.shape
        self._edges = np.cumsum([sensors, sensors, sources, sources, sources])
        self._spreads = np.repeat([*_OWN_SPREADS, *_SHARED_SPREADS], np.diff(self._edges, prepend=0))
        self.origin = np.append(
            np.zeros(self._edges[-1]), np.log(np.quantile(quiet, 1 - false_share) + _TINY)
        )

    def alarms(self, vector: Floats) -> _Alarms:
        moves = np.split((vector[:-1] * self._spreads)[:, None], self._edges[:-1])
        own_scale, own_bias, shared_scale, shared_bias, alarm_bias = moves
        start = self._start
        scale = start.scale * np.exp(own_scale + self._members.T @ shared_scale)
        bias = start.bias + own_bias + self._members.T @ shared_bias - (scale - start.scale) * self._pivots
        return _Alarms(scale, bias, start.alarm_bias + alarm_bias)

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        alarms = self.alarms(vector)
        members = self._members
        taken = self._reach.taken(
            alarms.evidence(members, self._rest) - alarms.evidence(members, self._moved)
        )
        logs = np.where(taken[self._reach.source], self._moved, self._rest)
        trusted, raised = alarms.forward(members, logs)
        total = _softplus(raised).sum(axis=0) + _TINY
        flagged = expit(np.log(total) - vector[-1])

        by_row = self._costs * flagged * (1 - flagged)
        by_alarm = by_row / total * expit(raised)
        by_trusted = by_alarm[self._reach.source] * expit(trusted)
        by_bias = by_trusted.sum(axis=1)
        by_scale = (by_trusted * (logs - self._pivots) * alarms.scale).sum(axis=1)
        slopes = np.concatenate(
            [by_scale, by_bias, members @ by_scale, members @ by_bias, by_alarm.sum(axis=1)]
        )
        moves = vector[:-1]
        loss = self._costs @ flagged + moves @ moves / 2
        return float(loss), np.append(slopes * self._spreads + moves, -by_row.sum())


def _alarm_names(model: Model, direct: DirectDraft, members: Floats) -> list[str]:
    source_of = {sensor: name for name, sensors in model.sources for sensor in sensors}
    firsts = (model.variables[direct.sensors[line].variable].name for line in members.argmax(axis=1))
    return [f"alarm_of_{source_of.get(name, name)}" for name in firsts]


def alarm_draft(model: Model, direct: DirectDraft, sample: Sample, line: int, goal: Goal) -> Draft:
    """Fit the alarms for one labelled atom, whose rows hold both labels."""
    sample = sample.rows(sample.truth[line] >= 0)
    truth = sample.truth[line] == 1
    reach = Reach.of(sample)
    members = reach.members
    signs = directions(log_odds(reach.scores), truth)
    false_share = _FALSE_SHARE_FOR_RECALL if goal.limits_misses else max(goal.limit, _LEAST_PIVOT_SHARE)
    descent = _Descent(reach, signs, truth, sample.label_weights[line] + _TINY, false_share)
    found = minimize(descent, descent.origin, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    alarms = descent.alarms(found.x)

    kind = AdditionKind.ALARM
    for source, name in enumerate(_alarm_names(model, direct, members)):
        alarm = direct.latent(name)
        for at in np.flatnonzero(members[source]):
            sensor = direct.sensors[at]
            direct.implies(kind, sensor if signs[at] > 0 else Not(sensor), alarm)
            direct.trust(sensor, alarms.scale[at, 0], signs[at] * alarms.bias[at, 0], LARGEST_LOG_ODDS)
        direct.bias(kind, alarm, alarms.alarm_bias[source, 0])
        direct.implies(kind, alarm, direct.target)
    quiet = alarms.evidence(members, descent.logs[:, ~truth]).sum(axis=0)
    direct.bias(kind, direct.target, -float(np.quantile(quiet, 1 - false_share)))
    return direct.draft()
