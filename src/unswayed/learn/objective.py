"""The loss on the marginals, and its exact gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.learn.parameters import Parameters

LABEL_NOISE = 1e-9
_CELLS_IN_CACHE = 1 << 16
_FEWEST_ROWS_AT_ONCE = 160


@dataclass(frozen=True, eq=False)
class Cases:
    """Rows to learn from. A labelled column with marginal p costs `-yes * log(p') - no * log(1 - p')`.

    p' is the chance of the label if a share `noise` of the labels are flipped. That bounds what one case can
    cost: slightly for a label that a hard rule forbids, and strongly for a row that no model could certify.
    """

    logs: Floats  # (lines, rows), from `Parameters.logs`
    yes: Floats  # (labelled columns, rows)
    no: Floats
    noise: Floats  # (rows,)

    def rows(self, rows: slice | np.ndarray) -> "Cases":
        return Cases(*(np.ascontiguousarray(getattr(self, f.name)[..., rows]) for f in fields(self)))

    @staticmethod
    def joined(parts: Sequence["Cases"]) -> "Cases":
        return Cases(*(np.concatenate([getattr(p, f.name) for p in parts], axis=-1) for f in fields(Cases)))


class Objective:
    def __init__(self, parameters: Parameters, columns: Ints, cases: Cases) -> None:
        self._parameters = parameters
        self._columns = columns
        step = max(_FEWEST_ROWS_AT_ONCE, _CELLS_IN_CACHE // len(parameters.given) // 32 * 32)
        edges = np.linspace(0, len(cases.noise), max(1, len(cases.noise) // step) + 1).astype(int)
        self._chunks = [cases.rows(slice(*edges[at : at + 2])) for at in range(len(edges) - 1)]

    def _losses(self, odds: Floats, cases: Cases) -> tuple[Floats, Floats]:
        """Each row's loss, and its derivative in the marginals. An impossible row teaches nothing."""
        parameters = self._parameters
        answer = parameters.engine.run_odds(odds, parameters.given, self._columns, threads=1)
        kept = 1 - 2 * cases.noise
        true = answer.marginals
        true[:, answer.status != 0] = 0.5
        true *= kept
        true += cases.noise
        false = 1 - true
        losses = -np.einsum("cr,cr->r", cases.yes, np.log(true))
        pull = -cases.yes / true
        if cases.no.any():
            losses -= np.einsum("cr,cr->r", cases.no, np.log(false))
            pull += cases.no / false
        pull *= kept
        return losses, pull

    def _slopes(self, vector: Floats, cases: Cases) -> tuple[Floats, Floats]:
        parameters = self._parameters
        odds = parameters.odds(vector, cases.logs)
        losses, pull = self._losses(odds, cases)
        slopes = parameters.engine.log_odds_gradient(odds, parameters.given, self._columns, pull, threads=1)
        slopes[:, ~np.isfinite(slopes.sum(axis=0))] = 0.0
        return losses, slopes

    def losses(self, vector: Floats) -> Floats:
        """One for each row."""
        odds = self._parameters.odds
        return np.concatenate([self._losses(odds(vector, cases.logs), cases)[0] for cases in self._chunks])

    def input_slopes(self, vector: Floats) -> Floats:
        """The derivative of each row's loss in each of its trusted log-odds."""
        return np.hstack([self._slopes(vector, cases)[1][: len(cases.logs)] for cases in self._chunks])

    def by_row(self, vector: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each run of rows, their losses and their gradients."""
        for cases in self._chunks:
            losses, slopes = self._slopes(vector, cases)
            yield losses, self._parameters.pull_back(vector, cases.logs, slopes)

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        loss = 0.0
        gradient = np.zeros(len(vector))
        for losses, gradients in self.by_row(vector):
            loss += float(losses.sum())
            gradient += gradients.sum(axis=1)
        return loss, gradient
