"""Logistic stacking, written as rules and trust."""

import math

from unswayed.jobs.stacking import Stacking
from unswayed.learn.additions import AdditionKind
from unswayed.learn.direct import DirectDraft
from unswayed.learn.drafts import Draft
from unswayed.learn.reach import LARGEST_LOG_ODDS
from unswayed.learn.sample import Sample
from unswayed.model.formulas import Not

_LEAST_WEIGHT = 1e-6


def stacked_draft(direct: DirectDraft, sample: Sample, line: int, *, in_logits: bool) -> Draft:
    """Regress one labelled atom on the sensors' log-odds, or on their scores.

    A sensor that is equivalent to the atom adds its trusted log-odds, so the first is written exactly. The
    rule `w s => a` adds between 0 and w. With the trust below, that is `w * score` at both ends and in the
    middle, where the slopes agree too, and close to it elsewhere.
    """
    stacking = Stacking.fit(
        sample.filled(sample.scores)[: sample.sensors], sample.truth[line], in_logits=in_logits
    )
    kind = AdditionKind.STACKING
    for sensor, weight in zip(direct.sensors, stacking.weights.tolist(), strict=True):
        size = max(abs(weight), _LEAST_WEIGHT)
        if in_logits:
            direct.agrees(kind, sensor if weight >= 0 else Not(sensor))
            direct.trust(sensor, size, 0.0, LARGEST_LOG_ODDS)
        else:
            direct.votes(kind, sensor, weight)
            direct.trust(sensor, size / 4 / math.tanh(size / 4), size / 2, LARGEST_LOG_ODDS)
    direct.bias(kind, direct.target, stacking.intercept)
    return direct.draft()
