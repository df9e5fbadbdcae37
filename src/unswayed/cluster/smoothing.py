"""Smoothing on a cluster. A row's noise depends on its values and the seed, so on no task or worker."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from unswayed.binding.options import Names, Threshold, as_names
from unswayed.errors import DataError, OptionError
from unswayed.files import StrPath
from unswayed.jobs.distributed.outputs import check_outputs
from unswayed.jobs.distributed.partitions import Partition
from unswayed.jobs.distributed.scheduling import distribute, packed
from unswayed.jobs.summaries import added
from unswayed.names import suggestion
from unswayed.wording import counted

if TYPE_CHECKING:
    from unswayed.smoothing import Smoothed

Give = Literal["decisions", "votes", "bounds"]
_DRAWS_A_TASK = 5_000_000
_MOST_ROWS_A_TASK = 1_024


@dataclass(frozen=True)
class SmoothingSummary:
    """What a run of `smooth` did.

    Attributes:
        rows: The rows that were smoothed.
        draws: The noisy copies of all rows together.
        certified: The rows that are certified, or None unless decisions were asked for.
        abstained: The rows with no decision, or None unless decisions were asked for.
    """

    rows: int
    draws: int
    certified: int | None = None
    abstained: int | None = None

    def __add__(self, other: "SmoothingSummary") -> "SmoothingSummary":
        return added(self, other)

    def __str__(self) -> str:
        words = f"Smoothed {counted(self.rows, 'row')} with {counted(self.draws, 'draw')}."
        if self.certified is None:
            return words
        return f"{words} Certified {self.certified:,}, and abstained on {self.abstained:,}."


@dataclass(frozen=True)
class _SmoothingWork:
    smoothed: bytes  # each task unpacks its own copy, since users' models need not be safe between threads
    features: tuple[str, ...]
    as_frame: bool
    give: Give
    radius: float | None
    query: Names
    threshold: Threshold
    attacked: Names
    budget: int | None
    rows_at_once: int

    def _inputs(self, frame: pl.DataFrame, partition: Partition) -> Any:
        place = partition.place
        for name in self.features:
            if name not in frame.columns:
                raise DataError(f"{place.source} has no column {name!r}. {suggestion(name, frame.columns)}")
        chosen = frame.select(frame.get_column(name) for name in self.features)
        nested = chosen.width == 1 and chosen.dtypes[0].is_nested()
        try:
            column = chosen.to_series()
            values = np.stack(list(column.to_numpy())) if nested and len(column) else chosen.to_numpy()
            finite = np.isfinite(values).all(axis=tuple(range(1, values.ndim))) if len(values) else []
        except (TypeError, ValueError):
            raise DataError(
                f"{place.source}: features must be numbers, or one column of arrays of one shape."
            ) from None
        if not all(finite):
            row = place.rows_before + int(np.argmin(finite)) + 1
            raise DataError(f"{place.source}, row {row}: a feature is missing or not finite. Fill it in.")
        return chosen if self.as_frame else values

    def __call__(self, partitions: Sequence[Partition]) -> tuple[Sequence[pl.DataFrame], SmoothingSummary]:
        smoothed: Smoothed = pickle.loads(self.smoothed)
        smoothed.pipeline.reasoner.threads = smoothed.pipeline.reasoner.threads or 1
        frame = partitions[0].read()
        inputs = self._inputs(frame, partitions[0])
        options: dict[str, Any] = {
            "query": self.query,
            "threshold": self.threshold,
            "attacked": self.attacked,
            "budget": self.budget,
            "progress": False,
        }
        summary = SmoothingSummary(frame.height, frame.height * smoothed.settings.draws)
        types: dict[str, Any] = {}
        columns: dict[str, Any]
        if self.give == "votes":
            columns = smoothed.votes(inputs, **options)
        elif self.give == "bounds":
            columns = smoothed.bounds(inputs, self.radius or 0.0, **options)
        else:
            if self.radius is None:
                found = smoothed.certify(inputs, **options)
            else:
                found = smoothed.verify(inputs, self.radius, **options)
            counts = (int(count.sum()) for count in (found.draws, found.certified, found.abstained))
            columns = found.table()
            summary = SmoothingSummary(frame.height, *counts)
            # Stated, since a task on which every row abstains has no value to infer them from.
            for name, choices in found.options.items():
                types[f"{name}:decision"] = pl.String if isinstance(choices[0], str) else pl.Boolean
            types["row:verdict"] = pl.String
        results = [
            pl.Series(name, values.tolist(), types[name])
            if name in types
            else pl.Series(name, values, nan_to_null=True)
            for name, values in columns.items()
        ]
        carried = [
            column.alias(f"input:{column.name}") if column.name in columns else column
            for column in frame
            if column.name not in self.features
        ]
        return [pl.DataFrame([*carried, *results])], summary


def smooth(
    smoothed: "Smoothed",
    inputs: StrPath,
    output: StrPath,
    *,
    scheduler: Any,
    features: Names,
    as_frame: bool = False,
    give: Give = "decisions",
    radius: float | None = None,
    query: Names = None,
    threshold: Threshold = None,
    attacked: Names = None,
    budget: int | None = None,
    rows_per_task: int | None = None,
) -> SmoothingSummary:
    """Smooth each row of a folder of Parquet files on a Dask cluster.

    Every call draws all rows anew. Nothing is taken over from an earlier output.

    Args:
        smoothed: The smoothed pipeline, whose models must be picklable.
        inputs: A Parquet file, or a folder of them.
        output: A table's file name, or a folder that the workers fill.
        scheduler: A Dask scheduler's address, or a `Client`.
        features: The columns that hold the input, or one column of arrays. Other columns are carried along.
        as_frame: Give the models a polars frame in place of an array.
        give: "decisions" (`Smoothed.certify` or, with a `radius`, `verify`), "votes" or "bounds".
        radius: The L2 radius for decisions or bounds.
        query: As for `Smoothed.certify`.
        threshold: As for `Smoothed.certify`.
        attacked: As for `Smoothed.certify`.
        budget: As for `Smoothed.certify`.
        rows_per_task: The rows in one task. The default gives each worker thread several tasks.

    Returns:
        The counts of rows and draws.

    Raises:
        OptionError: The options do not fit together, or the models cannot be pickled.
        DataError: A feature is absent or is not a finite number.
        ClusterError: The scheduler or its workers cannot do the work.
    """
    if give not in ("decisions", "votes", "bounds"):
        raise OptionError(f'There is no result {give!r} to give. Use "decisions", "votes" or "bounds".')
    if (give == "bounds" and radius is None) or (give == "votes" and radius is not None):
        raise OptionError("Bounds need a radius, and votes take none.")
    columns = as_names(features)
    if not columns or len(set(columns)) < len(columns):
        raise OptionError("Name each column that holds the input once, as in features=['x', 'y'].")
    rows = min(max(_DRAWS_A_TASK // smoothed.settings.draws, 1), _MOST_ROWS_A_TASK)
    query = as_names(query) or None
    attacked = None if attacked is None else as_names(attacked)
    work = _SmoothingWork(
        packed(smoothed), columns, as_frame, give, radius, query, threshold, attacked, budget, rows
    )
    check_outputs([output], [inputs], folders=True)
    summary: SmoothingSummary = distribute(work, [inputs], [output], scheduler, rows_per_task, lambda _: None)
    return summary
