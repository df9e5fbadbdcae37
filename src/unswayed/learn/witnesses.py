"""What each source would conclude under the rules, if the others gave only their usual scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from unswayed.arrays import Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.reasoner import Reasoner

_PROBES = (0.1, 0.9)
_LEAST_EFFECT = 1e-9  # on a marginal; less is rounding
_LARGEST_LOG_ODDS = 12.0
_DOUBT = 0.001  # so that no vote breaks a hard rule
_LEVELS = 16


@dataclass(frozen=True, eq=False)
class Witness:
    """A source, or a variable with scores that is in none."""

    name: str
    lines: Ints  # of the table's scores


@dataclass(frozen=True, eq=False)
class Conclusion:
    """An atom with no sensor, and the witnesses that bear on it."""

    column: int
    directions: Ints  # in which each line's score moves it
    witnesses: list[Witness]


class Hearing:
    """Asks the witnesses of one table about the atoms that have no sensor."""

    def __init__(self, reasoner: Reasoner, batch: Batch, scores: Floats) -> None:
        model = reasoner.model
        self._engine = reasoner.engine.observing(batch.facts)
        self._given = batch.given
        filled = (~np.isnan(scores)).sum(axis=1)
        self._usual = np.where(filled > 0, np.nansum(scores, axis=1) / np.maximum(filled, 1), np.nan)
        self._scores = np.where(np.isnan(scores), self._usual[:, None], scores)
        variable_of = np.array([atom.variable for atom in model.columns.values()])
        source_of = {member: source for source, members in model.sources for member in members}
        names = [model.variables[variable].name for variable in variable_of[batch.given]]
        owners = np.array([source_of.get(name, name) for name in names])
        self.witnesses = [
            Witness(name, np.flatnonzero(owners == name)) for name in dict.fromkeys(owners.tolist())
        ]
        self.unscored = np.flatnonzero(~np.isin(variable_of, variable_of[batch.given]))

    def _marginals(self, scores: Floats, columns: Ints) -> Floats:
        return self._engine.run(scores, self._given, columns).marginals

    def _directions(self) -> Ints:
        """For each unscored atom and each line: 1 if a higher score raises it, -1 if it lowers it, or 0."""
        ends = []
        for probe in _PROBES:
            scores = np.tile(self._usual[:, None], len(self._usual))
            np.fill_diagonal(scores, probe)
            ends.append(self._marginals(scores, self.unscored))
        effects = np.nan_to_num(ends[1] - ends[0]) * ~np.isnan(self._usual)
        return np.where(np.abs(effects) > _LEAST_EFFECT, np.sign(effects), 0).astype(np.int64)

    def conclusions(self) -> list[Conclusion]:
        """The atoms that the rules lead up to. One that hears only some of another's sensors is a step."""
        directions = self._directions()
        reach = directions != 0
        heard = reach.sum(axis=1)
        shared = reach.astype(float) @ reach.T
        is_step = ((shared == heard[:, None]) & (heard > heard[:, None])).any(axis=1)
        return [
            Conclusion(int(column), signs, [it for it in self.witnesses if signs[it.lines].any()])
            for column, signs in zip(self.unscored[~is_step], directions[~is_step], strict=True)
        ]

    def opinion(self, conclusion: Conclusion, witnesses: Sequence[Witness]) -> Floats:
        """The atom's log-odds in each row on these witnesses' word. An empty cell is the usual score."""
        lines = np.concatenate([witness.lines for witness in witnesses])
        scores = np.tile(self._usual[:, None], self._scores.shape[1])
        scores[lines] = self._scores[lines]
        marginals = self._marginals(scores, np.array([conclusion.column]))[0]
        return _without_gaps(logit(marginals).clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))

    def votes(self, conclusion: Conclusion, witnesses: Sequence[Witness], rng: np.random.Generator) -> Floats:
        """The atom's chance in each row, if these witnesses' scores are the chances that they say yes.

        The sensors say yes together, as far as their scores allow, so that none is counted twice. The rules
        weigh each such verdict from 0, when all argue against the atom, to 1, when all argue for it. That
        takes out the prior, which rules as written seldom mean: implications alone never go below a half.
        """
        lines = np.concatenate([witness.lines for witness in witnesses])
        against = conclusion.directions[lines, None] < 0
        support = np.where(against, 1 - self._scores[lines], self._scores[lines])

        def marginal(levels: Floats, support: Floats) -> Floats:
            scores = np.tile(self._usual[:, None], len(levels))
            scores[lines] = np.where((support > levels) != against, 1 - _DOUBT, _DOUBT)
            return np.asarray(self._marginals(scores, np.array([conclusion.column]))[0])

        lowest, highest = marginal(np.array([1.0, 0.0]), np.full((len(lines), 2), 0.5))
        offsets = rng.random(support.shape[1])
        mean = np.mean([marginal((level + offsets) / _LEVELS, support) for level in range(_LEVELS)], axis=0)
        return _without_gaps((mean - lowest) / max(highest - lowest, _LEAST_EFFECT)).clip(0, 1)


def _without_gaps(values: Floats) -> Floats:
    """A row that breaks a hard rule has no marginal, and counts as an average one."""
    known = ~np.isnan(values)
    return np.where(known, values, values[known].sum() / max(known.sum(), 1))
