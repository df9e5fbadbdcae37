"""From one batch's decisions and labels to its operating points."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.labels import Labels
from unswayed.binding.thresholds import choice_columns
from unswayed.jobs.operating_points import MOST_ATOMS_COMPARED, OperatingPoint
from unswayed.jobs.rates import Confusion

if TYPE_CHECKING:
    from unswayed.certify.region import Region
    from unswayed.jobs.inferring import Job

MOST_ATOMS_MEASURED = 50
_MOST_LINES_COMPARED = 64  # the sample holds five numbers for each line and row


class Attacked(NamedTuple):
    """What a run under a threat knows of a batch besides its marginals.

    Attributes:
        holds: Gives the rows in which the decision on a column is certified.
        lower: The queried columns' lower bounds. It has no lines if they were not worked out.
        region: Gives the threat's region on some rows.
    """

    holds: Callable[[int], Bools]
    lower: Floats
    region: Callable[[Ints], "Region"]


def _measured_places(job: "Job", labels: Labels) -> list[int]:
    """Of the queried atoms with labels: those that have a threshold or, if none has, every yes-or-no atom."""
    asked = job.asked
    left_out = choice_columns(asked.engine) | asked.inputs
    places = job.thresholds.stated.tolist() or [
        at for at, column in enumerate(asked.columns.tolist()) if column not in left_out
    ]
    labelled = [at for at in places if asked.columns[at] in labels.atoms]
    return labelled if len(labelled) <= MOST_ATOMS_MEASURED else []


def _untouched(batch: Batch, rows: Ints) -> "Region":
    from unswayed.certify.region import NOMINAL, Region

    nothing = np.zeros(len(batch.given), bool)
    return Region(batch.given, (batch.scores[:, rows],) * (NOMINAL + 1), nothing, nothing, batch.given, 0)


def measure(
    job: "Job", batch: Batch, labels: Labels, marginals: Floats, attacked: Attacked | None = None
) -> tuple[OperatingPoint, ...]:
    """`marginals` starts with the queried columns, and has NaN in each row with no answer."""
    places = _measured_places(job, labels) if labels.atoms else []
    is_compared = len(places) <= MOST_ATOMS_COMPARED and 0 < len(batch.given) <= _MOST_LINES_COMPARED

    def point(at: int) -> OperatingPoint:
        from unswayed.jobs.labelled_rows import LabelledRows, row_keys, sampled

        column = int(job.asked.columns[at])
        threshold = job.thresholds.at(column)
        truth = labels.atoms[column]
        scores = np.where(np.isnan(marginals[at]), np.where(truth == 1, -np.inf, np.inf), marginals[at])
        flagged = scores > threshold
        worst = np.where(attacked.holds(column), flagged, truth == 0) if attacked else flagged
        sample = None
        if is_compared:
            keys = row_keys(batch.place.rows_before, len(truth))
            rows = sampled(keys, truth)
            lower = attacked.lower[at, rows] if attacked and len(attacked.lower) else None
            region = attacked.region(rows) if attacked else _untouched(batch, rows)
            names = job.reasoner.columns
            sensors = tuple(names[sensor] for sensor in batch.given[: len(batch.binding.scored)])
            sample = LabelledRows(
                keys[rows], truth[rows], scores[rows], lower, flagged[rows], worst[rows], region, sensors
            )
        certified = Confusion.of(truth, worst) if attacked else None
        plain = Confusion.of(truth, flagged)
        return OperatingPoint(job.asked.names[at], threshold, plain, certified, _rows=sample)

    return tuple(map(point, places))
