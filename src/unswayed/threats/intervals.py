"""Intervals that the user gives as two tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, final

from unswayed.arrays import Floats, Ints
from unswayed.binding.batch import Batch, table_at
from unswayed.binding.vocabulary import ModelNames
from unswayed.certify import Box
from unswayed.checks import without_rounding
from unswayed.errors import DataError, Place
from unswayed.frames import Frame, wrap
from unswayed.names import NameIndex, folded, suggestion
from unswayed.threats.base import Threat, checked_box

if TYPE_CHECKING:
    import polars as pl

_ONE_ORDER = "Put the rows of all three tables in one order."


@final
@dataclass(frozen=True, eq=False)
class Intervals(Threat):
    """Each score lies anywhere between its cells in two tables, which have the same rows as the scores.

    A sensor's column is called `dog` in both, or `dog:lower` in one and `dog:upper` in the other.
    Where they have the scores' `id` column, it must agree row by row.

    Args:
        lower: The lowest values, as a table or as the path of one.
        upper: The highest values.
        places: What messages call the two tables.
    """

    lower: Any
    upper: Any
    places: tuple[Place, Place] = (Place("the lower table"), Place("the upper table"))

    def describe(self) -> str:
        return "a score lies anywhere in its interval"

    @property
    def tables(self) -> tuple[Any, ...]:
        return self.lower, self.upper

    def for_chunk(self, parts: Sequence[tuple[Any, Place]]) -> "Intervals":
        (lower, lower_place), (upper, upper_place) = parts
        return Intervals(lower, upper, (lower_place, upper_place))

    def bind(self, batch: Batch, vocabulary: ModelNames, attacked: Ints) -> Box:
        batch.check_range()
        names = [vocabulary.columns[column] for column in batch.given[attacked]]
        lower, upper = (
            _ends(*table_at(table, place, vocabulary), side, names, batch)
            for table, place, side in zip(self.tables, self.places, ("lower", "upper"), strict=True)
        )
        return checked_box(batch, attacked, lower, upper, _ONE_ORDER)


def _check_ids(frame: Frame, place: Place, batch: Batch) -> None:
    """Another row's interval may well hold this row's score, and would then be certified in its place."""
    for position in batch.binding.carried:
        name = batch.frame.names[position]
        if folded(name).split()[-1:] != ["id"] or (found := NameIndex(frame.names).find(name)) is None:
            continue
        own = _ids(batch.frame, position)
        other = _ids(frame, frame.names.index(found))
        # A `run_id` may differ between the tables with no harm, but then none of its values recurs.
        if (differs := own.ne_missing(other)).any() and (folded(name) == "id" or set(own) & set(other)):
            row = differs.arg_true()[0]
            raise DataError(
                f"{place.cell(row, found)} is {other[row]!r}, and in {batch.place.source} it is "
                f"{own[row]!r}. {_ONE_ORDER}"
            )


def _check_index(frame: Frame, place: Place, batch: Batch) -> None:
    own = batch.frame.index
    if own is None or frame.index is None or own.equals(frame.index):
        return
    if set(own) == set(frame.index):  # unrelated labels say nothing about the order
        raise DataError(
            f"{place.source} has the index of {batch.place.source} in another order. {_ONE_ORDER}"
        )


def _ids(frame: Frame, position: int) -> "pl.Series":
    """As text, with 007, 7 and 7.0 alike, since formats keep numbers differently."""
    return frame.column(position).cast(str).str.replace(r"^\s*0*(\d+)(\.0)?\s*$", "${1}")


def _ends(table: Any, place: Place, side: str, names: list[str], batch: Batch) -> Floats:
    frame = wrap(table, layouts=[batch.frame.names])
    if frame.height != batch.frame.height:
        raise DataError(
            f"{place.source} has {frame.height:,} rows for {batch.frame.height:,} rows of scores."
        )
    _check_ids(frame, place, batch)
    _check_index(frame, place, batch)
    index = NameIndex(frame.names)
    position = {name: at for at, name in enumerate(frame.names)}
    positions = []
    for name in names:
        if (found := index.find(f"{name}:{side}") or index.find(name)) is None:
            raise DataError(f"{place.source} has no column for {name!r}. {suggestion(name, frame.names)}")
        positions.append(position[found])
    return without_rounding(frame.numbers(tuple(positions), place))
