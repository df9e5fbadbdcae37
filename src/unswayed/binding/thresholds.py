"""The marginal above which each atom is decided to be true."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.binding.options import EVERY_OTHER, Threshold
from unswayed.binding.vocabulary import ModelNames
from unswayed.frames import ArrayFrame, Frame, Numbers, Result
from unswayed.model import Model

EVEN_ODDS = 0.5


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The thresholds of one query.

    Attributes:
        levels: One number for all columns, or one for each column of the query's model.
        stated: The places, among the queried columns, of those whose threshold the model or the caller gave.
        columns: Those same columns, as indices into the model's.
        names: The name of the result column that holds each one's decision.
    """

    levels: float | Floats
    stated: Ints
    columns: Ints
    names: tuple[str, ...]

    def at(self, column: int) -> float:
        return self.levels if isinstance(self.levels, float) else float(self.levels[column])

    def decided(self, frame: Frame, marginals: Floats, impossible: Bools | None) -> list[Result]:
        """The columns of decisions, from marginals that start with the queried ones."""
        if not self.names or isinstance(frame, ArrayFrame):  # an array's columns are known by place alone
            return []
        levels = self.levels if isinstance(self.levels, float) else self.levels[self.columns, None]
        return [Numbers(self.names, (marginals[self.stated] > levels).astype(np.int8), impossible)]


def thresholds_for(
    vocabulary: ModelNames, model: Model, names: tuple[str, ...], columns: Ints, chosen: Threshold = None
) -> Thresholds:
    """Lay the caller's thresholds over the model's own.

    Args:
        vocabulary: The names of the user's model.
        model: That model, with a further column for each queried formula.
        names: The queried columns' names.
        columns: Their indices.
        chosen: The caller's thresholds. One number stands for every atom.

    Raises:
        OptionError: A name is unknown.
    """
    named = dict(chosen) if isinstance(chosen, Mapping) else {EVERY_OTHER: chosen}
    others = named.pop(EVERY_OTHER, None)
    own = dict(vocabulary.model.thresholds)
    if others is not None:
        own = dict.fromkeys(own, others)
    formulas = {name: named.pop(name) for name in names if name in named and name not in vocabulary.position}
    for name, level in (vocabulary.spread(named, vocabulary.columns_of) | formulas).items():
        if level is not None:
            own[name] = level
    levels: float | Floats = EVEN_ODDS if others is None else others
    if own:
        levels = np.array([own.get(name, levels) for name in model.columns])
    # One number for all leaves each choice among classes a choice.
    in_a_choice = set() if others is None else vocabulary.choice_members
    stated = [
        at for at, name in enumerate(names) if name in own or (others is not None and name not in in_a_choice)
    ]
    decisions = tuple(f"{names[at]}:decision" for at in stated)
    return Thresholds(levels, np.array(stated, np.int64), columns[stated], decisions)
