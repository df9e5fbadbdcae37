"""Forward and backward passes on the engine's arrays, which have a line for each column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine import Engine, Status
from unswayed.engine.trust import LARGEST_LOG_ODDS, spread
from unswayed.errors import DataError

# A saturated sigmoid gives exactly 0 or 1. Where that leaves no finite result, it is read as this far inside.
EDGE = 1e-12

Backward = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Passes:
    """Each pass returns its result, and the function from a gradient in that to the gradient in the input."""

    engine: Engine
    given: Ints
    query: Ints
    logits: bool
    threads: int | None

    def marginals(self, values: Floats) -> tuple[Floats, Backward]:
        return self._from_logits(values) if self.logits else self._from_scores(values)

    def _from_scores(self, scores: Floats) -> tuple[Floats, Backward]:
        engine, lines = self.engine, (self.given, self.query)
        marginals, status, _ = engine.run(scores, *lines, threads=self.threads)
        if status.any():
            self._check_range(scores)
            impossible = status == Status.IMPOSSIBLE
            scores = np.where(impossible, scores.clip(EDGE, 1 - EDGE), scores)
            marginals[:, impossible] = engine.run(scores[:, impossible], *lines).marginals

        def backward(weights: Floats) -> Floats:
            with np.errstate(invalid="ignore", over="ignore"):
                slopes = engine.gradient(scores, *lines, weights, threads=self.threads)
                if not np.isfinite(slopes.sum()):
                    steep = ~np.isfinite(slopes).all(axis=0)
                    inside = scores[:, steep].clip(EDGE, 1 - EDGE)
                    slopes[:, steep] = engine.gradient(inside, *lines, weights[:, steep])
            return slopes

        return marginals, backward

    def _from_logits(self, logits: Floats) -> tuple[Floats, Backward]:
        engine, lines = self.engine, (self.given, self.query)
        odds, slopes = self._odds(logits)

        def backward(weights: Floats) -> Floats:
            return slopes * engine.log_odds_gradient(odds, *lines, weights, threads=self.threads)

        return engine.run_odds(odds, *lines, threads=self.threads).marginals, backward

    def _check_range(self, scores: Floats) -> None:
        for row, line in np.argwhere(((scores < 0) | (scores > 1)).T)[:1]:
            name = list(self.engine.model.columns)[self.given[line]]
            raise DataError(
                f"The score for {name!r} at index {row} is {scores[line, row]}, not between 0 and 1. "
                "If these are logits, pass logits=True."
            )

    def _odds(self, values: Floats) -> tuple[Floats, Floats | float]:
        """Trusted odds, all finite and positive, and the derivative of their logarithm in the values."""
        trust = self.engine.trust
        slopes: Floats | float = 1.0
        if self.logits:
            odds = np.exp(values.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        else:
            self._check_range(values)
            boolean = trust.boolean[self.given, None]
            odds = trust.raw_odds(values.clip(EDGE, np.where(boolean, 1 - EDGE, 1.0)), self.given)
            slopes = np.nan_to_num(1 / spread(odds, boolean))
        if self.engine.model.trust:
            scale = trust.scale[self.given]
            slopes = slopes * np.where(np.abs(scale * np.log(odds)) < trust.clip[self.given], scale, 0.0)
        return trust.apply(odds, self.given), slopes

    def violation(self, values: Floats) -> tuple[Floats, Backward]:
        """For each row, -log Z, where a rule that is satisfied weighs nothing."""
        odds, slopes = self._odds(values)
        marginals, _, log_z = self.engine.run_odds(
            odds, self.given, self.given, log_z=True, threads=self.threads
        )
        alone = np.where(self.engine.trust.boolean[self.given, None], odds / (1 + odds), 0.0)
        gradient = np.where(np.isnan(odds), 0.0, (alone - marginals) * slopes)
        most = sum(max(rule.weight or 0.0, 0.0) for rule in self.engine.model.rules)
        return (most - log_z)[None], lambda weights: gradient * weights

    def surprise(self, values: Floats, truth: Floats) -> tuple[Floats, Backward]:
        """For each row, -log P(the labels together). `truth` has a line for each queried column."""
        for row, _ in np.argwhere(((truth != 0) & (truth != 1) & ~np.isnan(truth)).T)[:1]:
            raise DataError(f"The targets at index {row} are not all 0, 1 or NaN. Use NaN for no label.")
        odds, slopes = self._odds(values)
        engine, columns = self.engine, np.arange(len(self.engine.trust.boolean))
        boolean = engine.trust.boolean[:, None]
        every, labels = np.full((2, len(columns), odds.shape[1]), np.nan)
        every[self.given], labels[self.query] = odds, truth
        held = np.where(labels == 0, 0.0, np.where(boolean & (labels == 1), np.inf, every))
        if not boolean.all():  # a state that holds rules out the variable's other states
            variable = engine.variable_of
            settled = np.zeros((variable.max() + 1, odds.shape[1]), bool)
            np.logical_or.at(settled, variable, ~boolean & (labels == 1))
            held[settled[variable] & (labels != 1)] = 0.0
        free = engine.run_odds(odds, self.given, self.given, log_z=True, threads=self.threads)
        bound = engine.run_odds(held, columns, self.given, log_z=True, threads=self.threads)
        for row in np.flatnonzero(bound.status)[:1]:
            raise DataError(
                f"The targets at index {row} break a hard rule. Correct them, or soften the rule."
            )
        # Hard evidence took the place of each labelled Boolean's own score, which still weighs its world.
        own = np.nansum(
            np.where(boolean & ~np.isnan(labels), np.log1p(every ** (1 - 2 * labels)), 0.0), axis=0
        )
        gradient = np.where(np.isnan(odds), 0.0, (free.marginals - bound.marginals) * slopes)
        return (free.log_z - bound.log_z + own)[None], lambda weights: gradient * weights
