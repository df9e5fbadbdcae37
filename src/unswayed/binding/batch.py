"""A user's table, bound to a model and read into the engine's layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.binding.columns import Binding
from unswayed.binding.vocabulary import ModelNames
from unswayed.checks import without_rounding
from unswayed.errors import DataError, Place
from unswayed.frames import Frame, Result


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """`scores` has a line for each entry of `given`, and NaN for an empty cell. Never write to it."""

    frame: Frame
    binding: Binding
    scores: Floats
    place: Place

    @property
    def given(self) -> Ints:
        return self.binding.given

    @property
    def facts(self) -> Ints:
        """The columns that the table gives as state names. Run the batch on `engine.observing(facts)`."""
        return self.binding.given[len(self.binding.scored) :]

    def rounded(self) -> "Batch":
        """With scores that lie just outside 0 to 1 moved in. If there are none, it is this same batch."""
        scores = without_rounding(self.scores)
        return self if scores is self.scores else replace(self, scores=scores)

    def cell(self, line: int, row: int) -> str:
        return self.place.cell(row, self.frame.names[self.binding.scored[line]])

    def check_range(self) -> None:
        if (outside := (self.scores < 0) | (self.scores > 1)).any():
            row, line = np.argwhere(outside.T)[0]
            raise DataError(
                f"{self.cell(line, row)}: {self.scores[line, row]} is not between 0 and 1. A score is a "
                "probability: convert logits, percentages and counts first, or leave the cell empty."
            )

    def with_results(self, results: Sequence[Result]) -> Any:
        """The carried columns, then the results, as the kind of table that came in."""
        carried = {position: self.frame.names[position] for position in self.binding.carried}
        if carried:
            taken = {name for result in results for name in result.names}
            for position in [position for position, name in carried.items() if name in taken]:
                while carried[position] in taken or carried[position] in self.frame.names:
                    carried[position] = f"input:{carried[position]}"
        return self.frame.with_results(carried, results)


def table_at(source: Any, place: Place, vocabulary: ModelNames) -> tuple[Any, Place]:
    """The whole table at a path, with its place for messages. Anything else is a table already."""
    if not isinstance(source, str | PathLike):
        return source, place
    from unswayed.tables import read_table

    name = "standard input" if str(source) == "-" else str(source)
    return read_table(source, expect=vocabulary.variable_of), Place(name)
