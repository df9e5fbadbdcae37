"""Judging models by the other error at the operating point, before any threshold is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.learn.goal import Goal
from unswayed.learn.sample import Sample
from unswayed.learn.validation import Answers, BoundedScores, bounds_of
from unswayed.model import Model

# Limits around the goal's own. Their mean is far steadier than the one figure on a few hundred rows.
_NEARBY = np.linspace(0.5, 1.5, 11)


@dataclass(frozen=True)
class Aim:
    """A goal, and the labelled atoms that it is for, as lines of a sample's labels."""

    goal: Goal
    lines: tuple[int, ...]

    def _losses(self, bounds: BoundedScores, truth: Ints) -> Floats:
        """For each row, the share of the nearby limits at which it is an error of the other kind."""
        true = np.nan_to_num(bounds.lower, nan=0.0)
        false = np.nan_to_num(bounds.value, nan=1.0)
        limits = np.minimum(self.goal.limit * _NEARBY, 1.0)
        if not (truth == self.goal.label).any():
            return np.zeros(len(truth))
        if self.goal.limits_misses:
            cutoffs = np.quantile(true[truth == 1], limits, method="lower")
            return np.asarray((truth == 0) * (false >= cutoffs[:, None]).mean(axis=0))
        cutoffs = np.quantile(false[truth == 0], 1 - limits, method="higher")
        return np.asarray((truth == 1) * (true <= cutoffs[:, None]).mean(axis=0))

    def judged(self, pairs: Sequence[tuple[Model, Sample]], held_out: Sample) -> tuple[Answers, Floats]:
        """The answers of each model on its own part of the held-out rows, and each row's loss."""
        parts = [bounds_of(model, rows, self.lines) for model, rows in pairs]
        marginals = np.full(held_out.truth.shape, np.nan)
        losses = np.zeros(len(held_out))
        for line, own in zip(self.lines, zip(*parts, strict=True), strict=True):
            bounds = BoundedScores.joined(own)
            marginals[line] = bounds.value
            losses += held_out.label_weights[line] * self._losses(bounds, held_out.truth[line])
        return Answers(marginals, np.zeros(marginals.shape, bool)), losses
