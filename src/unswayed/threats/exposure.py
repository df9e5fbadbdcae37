"""A threat as it bears on one table: which sensors it reaches, and what it does to them with no rules."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.vocabulary import Vocabulary
from unswayed.certify import Box, LogitShift, Shift, Smoothing, Threat
from unswayed.checks import without_rounding
from unswayed.errors import DataError, OptionError, Place
from unswayed.frames import Frame, wrap
from unswayed.names import NameIndex, folded, suggestion

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Intervals:
    """The threat that each score lies anywhere between its cells in two tables, which have the scores' rows.

    A sensor's column is called `dog` in both, or `dog:lower` in one and `dog:upper` in the other.
    Where they have the scores' `id` column, it must agree row by row.
    """

    lower: Any
    upper: Any
    places: tuple[Place, Place] = (Place("the lower table"), Place("the upper table"))


def in_words(threat: Threat | Intervals) -> str:
    match threat:
        case Shift(amount):
            return f"a score moves by up to {amount:g}"
        case LogitShift(amount):
            return f"a score's log-odds move by up to {amount:g}"
        case Smoothing(radius, sigma, votes, alpha):
            return (
                f"the input moves by up to {radius:g} in L2 norm (sigma {sigma:g}, {votes:,} votes; "
                f"a row's certificate fails with probability at most {alpha:g})"
            )
        case _:
            return "a score lies anywhere in its interval"


def attacked_lines(vocabulary: Vocabulary, batch: Batch, names: tuple[str, ...] | None) -> Bools:
    """Observed states are facts, so only score columns can be attacked."""
    sensed = np.arange(len(batch.given)) < len(batch.binding.scored)
    if names is None:
        return sensed
    attacked = np.zeros(len(batch.given), bool)
    for name in names:
        if not (columns := vocabulary.expand(name)):
            raise vocabulary.unknown(name)
        lines = sensed & np.isin(batch.given, [vocabulary.position[column] for column in columns])
        if not lines.any():
            raise OptionError(
                f"{name!r} has no scores in {batch.place.source}. Only a sensor can be attacked."
            )
        attacked |= lines
    return attacked


def _check_ids(frame: Frame, place: Place, batch: Batch) -> None:
    """Another row's interval may well hold this row's score, and would then be certified in its place."""
    for position in batch.binding.carried:
        name = batch.frame.names[position]
        if folded(name).split()[-1:] != ["id"] or (found := NameIndex(frame.names).find(name)) is None:
            continue
        own, other = _ids(batch.frame, position), _ids(frame, frame.names.index(found))
        # A `run_id` may differ between the tables with no harm, but then none of its values recurs.
        if (differs := own.ne_missing(other)).any() and (folded(name) == "id" or set(own) & set(other)):
            row = differs.arg_true()[0]
            raise DataError(
                f"{place.cell(row, found)} is {other[row]!r}, and in {batch.place.source} it is "
                f"{own[row]!r}. Put the rows of all three tables in one order."
            )


def _check_index(frame: Frame, place: Place, batch: Batch) -> None:
    own = batch.frame.index
    if own is None or frame.index is None or own.equals(frame.index):
        return
    if set(own) == set(frame.index):  # unrelated labels say nothing about the order
        raise DataError(
            f"{place.source} has the index of {batch.place.source} in another order. "
            "Put the rows of all three tables in one order."
        )


def _ids(frame: Frame, position: int) -> "pl.Series":
    """As text, with 007, 7 and 7.0 alike, since formats keep numbers differently."""
    return frame.column(position).cast(str).str.replace(r"^\s*0*(\d+)(\.0)?\s*$", "${1}")


def _ends(table: Any, side: str, place: Place, names: list[str], lines: Ints, batch: Batch) -> Floats:
    frame = wrap(table, layouts=[batch.frame.names])
    if frame.height != batch.frame.height:
        raise DataError(
            f"{place.source} has {frame.height:,} rows for {batch.frame.height:,} rows of scores."
        )
    _check_ids(frame, place, batch)
    _check_index(frame, place, batch)
    index, position = NameIndex(frame.names), {name: at for at, name in enumerate(frame.names)}
    positions = []
    for name in names:
        if (found := index.find(f"{name}:{side}") or index.find(name)) is None:
            raise DataError(f"{place.source} has no column for {name!r}. {suggestion(name, frame.names)}")
        positions.append(position[found])
    ends = batch.scores.copy()
    ends[lines] = without_rounding(frame.numbers(tuple(positions), place))
    return ends


def on_arrays(threat: Threat | Intervals, vocabulary: Vocabulary, batch: Batch, attacked: Bools) -> Threat:
    if isinstance(threat, Threat):
        return threat
    batch.check_range()
    lines = np.flatnonzero(attacked)
    names = [vocabulary.columns[column] for column in batch.given[lines]]
    box = Box(
        _ends(threat.lower, "lower", threat.places[0], names, lines, batch),
        _ends(threat.upper, "upper", threat.places[1], names, lines, batch),
    )
    for row, line in np.argwhere(box.misses(batch.scores).T)[:1]:
        raise DataError(
            f"{batch.cell(line, row)}: {batch.scores[line, row]} is not within its interval, "
            f"{box.lower[line, row]} to {box.upper[line, row]}. Give each score a lower and an upper end "
            "around it, between 0 and 1, with the rows of all three tables in one order."
        )
    return box


def check_votes(batch: Batch, votes: int) -> None:
    counts = batch.scores[: len(batch.binding.scored)]
    for row, line in np.argwhere(((counts < 0) | (counts > votes) | (counts > np.floor(counts))).T)[:1]:
        raise DataError(
            f"{batch.cell(line, row)}: {counts[line, row]:g} is not a count of votes out of {votes:,}. "
            "Under smoothing, the table holds each sensor's positive votes as a whole number."
        )


class SensorsAlone:
    """What the same threat allows when each decision is read straight from its own sensors.

    Under smoothing they share alpha among themselves only, as they would with no pipeline around them.
    """

    def __init__(
        self, threat: Threat, values: Floats, lines: Ints, attacked: Bools, budget: int | None
    ) -> None:
        self._threat = Box(threat.lower[lines], threat.upper[lines]) if isinstance(threat, Box) else threat
        self._values, self._attacked, self._budget = values[lines], attacked[lines] & (budget != 0), budget
        self.scores = self._threat.scores(self._values)
        self._rest = (
            self._threat.ends(self._values, np.zeros(1)) if threat.uncertain_at_rest else (self.scores,) * 2
        )

    def ends(self, size: float) -> tuple[Floats, Floats]:
        moved = self._threat.ends(self._values, np.array([size]))
        low, high = (np.where(self._attacked[:, None], *pair) for pair in zip(moved, self._rest, strict=True))
        return low, high

    def holds(
        self, lines: list[int], ends: tuple[Floats, Floats], threshold: float, *, one_sensor: bool
    ) -> Bools:
        """Whether the decision on these of the lines stands."""
        low, high = ends[0][lines], ends[1][lines]
        if len(lines) == 1:
            return np.asarray((low[0] > threshold) | (high[0] <= threshold))
        top = np.nan_to_num(self.scores[lines], nan=-1.0).argmax(axis=0) == np.arange(len(lines))[:, None]

        def leads(own: Floats, rivals: Floats) -> Bools:
            return np.asarray(np.fmax.reduce(own * top) > np.fmax.reduce(rivals * ~top))

        if self._budget == 1 and not one_sensor:
            return leads(low, self._rest[1][lines]) & leads(self._rest[0][lines], high)
        return leads(low, high)
