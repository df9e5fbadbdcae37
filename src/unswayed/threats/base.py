"""The one type that every threat has."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from unswayed.arrays import Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.vocabulary import ModelNames
from unswayed.certify import Box, Perturbation
from unswayed.errors import DataError, OptionError, Place
from unswayed.threats.exposure import Exposure, attacked_lines, movable_lines

if TYPE_CHECKING:
    from unswayed.jobs.certifying import CertifyJob


class Threat(ABC):
    """What an attacker may do to the scores. Every verb that takes a threat takes any subclass.

    To write one, define `describe` and `interval`. The other members have defaults that suit any such
    threat. They are how the built-in threats read votes, tables or texts, and they may change.

    Attributes:
        size_name: What a curve's axis calls the threat's size.
        refutation: What a report says that "refuted" means.
        reads_votes: Whether the table holds counts of votes, and not scores.
        moves_numbers: Whether the numbers in numeric columns may move too. Otherwise they are facts.
        has_witnesses: Whether any scores within the intervals are a fair witness.
        most_rows: The most rows that a run over a file takes at once.

    Examples:
        >>> import unswayed
        >>> class Fading(unswayed.Threat):
        ...     def describe(self):
        ...         return "a score falls by up to a tenth of itself"
        ...
        ...     def interval(self, sensor, scores):
        ...         return 0.9 * scores, scores
        >>> reasoner = unswayed.load("dog => animal.")
        >>> reasoner.certify({"dog": 0.9, "animal": 0.4}, Fading())["animal:verdict"]
        'certified'
    """

    size_name: ClassVar[str] = "size of the threat"
    refutation: ClassVar[str] = (
        "Scores within the threat were found that change the decision. No real input need produce them."
    )
    reads_votes: ClassVar[bool] = False
    moves_numbers: ClassVar[bool] = False
    has_witnesses: ClassVar[bool] = True
    most_rows: ClassVar[int] = sys.maxsize

    @abstractmethod
    def describe(self) -> str:
        """Say what may happen, for summaries and reports.

        Returns:
            A clause that can follow "every decision holds when", such as "a score moves by up to 0.1".
        """

    def interval(self, sensor: str, scores: Floats) -> tuple[ArrayLike, ArrayLike]:
        """Say how low and how high one sensor's scores may go.

        A large table comes in chunks, so a row's interval must not depend on the other rows.

        Args:
            sensor: The sensor's column, as the model spells it.
            scores: Its score in each row. An empty cell is NaN, and never moves.

        Returns:
            The lowest and the highest scores, each as an array like `scores` or as one number. They
            must enclose the scores. Ends beyond 0 and 1 are cut back to those.

        Raises:
            OptionError: The threat does not define this method.
        """
        raise OptionError(f"{type(self).__name__} gives no intervals. Define interval(self, sensor, scores).")

    def headline(self) -> str:
        """The description as a report's first sentence gives it."""
        return self.describe()

    def scope(self, budget: int | None) -> str:
        """What a report says that the certificates do and do not cover.

        Args:
            budget: How many sensors may move, or None for all.

        Returns:
            One or two sentences.
        """
        at_once = "All may move at once. " if budget is None else ""
        return f"{at_once}The proof is about the scores: it assumes that no real attack moves them further."

    @property
    def failure_chance(self) -> float:
        """The chance that one row's certificate is wrong, which is 0 unless it rests on random draws."""
        return 0.0

    @property
    def is_takeover(self) -> bool:
        """Whether every attacked score may be anything from 0 to 1."""
        return False

    def at_rest(self) -> "Threat | None":
        """The doubt about the scores that remains with no attacker, if there is any."""
        return None

    def scores(self, values: Floats) -> Floats:
        """The scores that the table's values stand for.

        Args:
            values: Scores or votes.

        Returns:
            An array of the same shape.
        """
        return values

    def check_values(self, batch: Batch) -> None:
        """Check that the threat can read every cell.

        Args:
            batch: The table.

        Raises:
            DataError: A cell is invalid. The message names the first.
        """
        batch.check_range()

    @property
    def tables(self) -> tuple[Any, ...]:
        """The threat's own tables or paths. Each has a row for each row of scores."""
        return ()

    def for_chunk(self, parts: Sequence[tuple[Any, Place]]) -> "Threat":
        """The threat on one chunk of a file.

        Args:
            parts: The chunk's rows of each of its `tables`, with their places for messages.

        Returns:
            A threat that holds those rows alone.
        """
        return self

    def bind(self, batch: Batch, vocabulary: ModelNames, attacked: Ints) -> Perturbation:
        """The threat on the batch's arrays.

        Args:
            batch: The table.
            vocabulary: The model's names.
            attacked: The places, among the batch's scores, of those that may move.

        Returns:
            What the certifier takes.

        Raises:
            DataError: An interval misses its score.
        """
        batch.check_range()
        ends = np.empty((2, len(attacked), batch.frame.height))
        for at, line in enumerate(attacked):
            sensor = vocabulary.columns[batch.given[line]]
            # A copy, so that the check below is against scores that the user's method cannot have changed.
            answer = self.interval(sensor, batch.scores[line].copy())
            try:
                lowest, highest = answer
                ends[:, at] = [_for_each_row(end, batch.frame.height) for end in (lowest, highest)]
            except (TypeError, ValueError):
                raise OptionError(
                    f"{type(self).__name__}.interval gave no pair of ends for {sensor!r}. Return the lowest "
                    "and the highest scores, each as one number or as an array with one for each row."
                ) from None
        lower, upper = ends.clip(0, 1)
        return checked_box(batch, attacked, lower, upper, f"Correct {type(self).__name__}.interval.")

    def expose(self, table: Any, place: Place, job: "CertifyJob") -> Exposure:
        """Read a table for a job, and bind the threat to it.

        Args:
            table: The user's table.
            place: What messages call it.
            job: The model and the options.

        Returns:
            All that the certifier needs.
        """
        vocabulary = job.reasoner.vocabulary
        batch = job.read(table, place, counts=self.reads_votes)
        attacked = attacked_lines(vocabulary, batch, job.options.attacked, numbers=self.moves_numbers)
        columns = None if job.options.attacked is None else batch.given[attacked]
        facts = np.delete(batch.given, movable_lines(batch, numbers=self.moves_numbers))
        request = replace(job.request, attacked=columns, evidence=facts)
        return Exposure(batch, self.bind(batch, vocabulary, attacked), request)


def _for_each_row(end: ArrayLike, rows: int) -> Floats:
    array: Floats = np.ma.filled(np.ma.asarray(end, float), np.nan)
    # Broadcasting would take one row's end for that of all rows.
    if array.shape not in ((), (rows,)):
        raise ValueError(array.shape)
    return np.broadcast_to(array, rows)


def checked_box(batch: Batch, attacked: Ints, lower: Floats, upper: Floats, remedy: str) -> Box:
    """The box with these ends for the attacked scores, unless some interval misses its score."""
    box = Box(batch.scores.copy(), batch.scores.copy())
    box.lower[attacked] = lower
    box.upper[attacked] = upper
    if (missed := box.misses(batch.scores)).any():
        row, line = np.argwhere(missed.T)[0]
        raise DataError(
            f"{batch.cell(line, row)}: {batch.scores[line, row]} is not within its interval, "
            f"{box.lower[line, row]} to {box.upper[line, row]}. Each score needs a lower and an upper end "
            f"around it, between 0 and 1. {remedy}"
        )
    return box
