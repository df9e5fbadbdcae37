"""The marginal above which each atom is decided to be true."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.binding.options import EVERY_OTHER, Threshold
from unswayed.binding.vocabulary import ModelNames
from unswayed.engine import Engine
from unswayed.frames import ArrayFrame, Frame, Numbers, Result

EVEN_ODDS = 0.5


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The thresholds of one query.

    Attributes:
        levels: One number for all columns, or one for each column of the query's model.
        stated: The places, among the queried columns, of those whose threshold the model or the caller gave.
        columns: Those same columns, as indices into the model's.
        names: The name of the result column that holds each one's decision.
        apart: Those among the columns that are also classes of a group or a variable.
    """

    levels: float | Floats
    stated: Ints
    columns: Ints
    names: tuple[str, ...]
    apart: tuple[int, ...]

    def at(self, column: int) -> float:
        return self.levels if isinstance(self.levels, float) else float(self.levels[column])

    def decided(self, frame: Frame, marginals: Floats, impossible: Bools | None) -> list[Result]:
        """The columns of decisions, from marginals that start with the queried ones."""
        if not self.names or isinstance(frame, ArrayFrame):  # an array's columns are known by place alone
            return []
        levels = self.levels if isinstance(self.levels, float) else self.levels[self.columns, None]
        return [Numbers(self.names, (marginals[self.stated] > levels).astype(np.int8), impossible)]


def choice_columns(engine: Engine) -> set[int]:
    """The classes of each group or variable in which exactly one holds."""
    sites = [site for site in engine.graph.sites if len(site.columns) == site.size > 1]
    return {column for site in sites for column in site.columns}


def thresholds_for(
    vocabulary: ModelNames, engine: Engine, names: tuple[str, ...], columns: Ints, chosen: Threshold = None
) -> Thresholds:
    """Lay the caller's thresholds over the model's own.

    Args:
        vocabulary: The names of the user's model.
        engine: For that model, with a further column for each queried formula.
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
        levels = np.array([own.get(name, levels) for name in engine.model.columns])
    in_a_choice = choice_columns(engine) if own or others is not None else set()
    # One number for all leaves each choice among classes a choice.
    stated = [
        at
        for at, name in enumerate(names)
        if name in own or (others is not None and columns[at] not in in_a_choice)
    ]
    decisions = tuple(f"{names[at]}:decision" for at in stated)
    apart = tuple(int(columns[at]) for at in stated if columns[at] in in_a_choice)
    return Thresholds(levels, np.array(stated, np.int64), columns[stated], decisions, apart)
