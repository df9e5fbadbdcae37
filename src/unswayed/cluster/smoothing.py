"""Smoothing on a cluster. A row's noise depends on its values and the seed, so on no task or worker."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from unswayed.cluster.partitions import Partition
from unswayed.cluster.scheduling import distribute, packed
from unswayed.errors import DataError, OptionError
from unswayed.files import StrPath
from unswayed.names import suggestion
from unswayed.reasoner.core import Names, as_names
from unswayed.reasoner.summaries import counted

if TYPE_CHECKING:
    from unswayed.sensors import Smoothed
    from unswayed.sensors.smoothing.core import RunOptions

Give = Literal["decisions", "votes", "bounds"]
_DRAWS_A_TASK, _MOST_ROWS = 5_000_000, 1_024


@dataclass(frozen=True)
class SmoothingSummary:
    """`certified` and `abstained` count rows, and are None unless decisions were asked for."""

    rows: int
    draws: int
    certified: int | None = None
    abstained: int | None = None

    def __add__(self, other: "SmoothingSummary") -> "SmoothingSummary":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return SmoothingSummary(*(None if ours is None else ours + theirs for ours, theirs in pairs))  # type: ignore[arg-type]

    def __str__(self) -> str:
        words = f"Smoothed {counted(self.rows, 'row')} with {counted(self.draws, 'draw')}."
        if self.certified is None:
            return words
        return f"{words} Certified {self.certified:,}, and abstained on {self.abstained:,}."


@dataclass(frozen=True)
class _Smoothing:
    smoothed: bytes  # each task unpacks its own copy, since users' models need not be safe between threads
    features: tuple[str, ...]
    as_frame: bool
    give: Give
    radius: float | None
    options: "RunOptions"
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
        inputs, radius, options = self._inputs(frame, partitions[0]), self.radius, self.options
        summary = SmoothingSummary(frame.height, frame.height * smoothed.settings.draws)
        types: dict[str, Any] = {}
        columns: dict[str, Any]
        if self.give == "votes":
            columns = smoothed.votes(inputs, **options)
        elif self.give == "bounds":
            columns = smoothed.bounds(inputs, radius or 0.0, **options)
        else:
            found = (
                smoothed.certify(inputs, **options)
                if radius is None
                else smoothed.verify(inputs, radius, **options)
            )
            counts = (int(count.sum()) for count in (found.draws, found.certified, found.abstained))
            columns, summary = found.table(), SmoothingSummary(frame.height, *counts)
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
    threshold: float = 0.5,
    attacked: Names = None,
    budget: int | None = None,
    rows_per_task: int | None = None,
) -> SmoothingSummary:
    """Smooth each row of a folder of Parquet files. `scheduler` and `output` are as for `infer`.

    `features` names the input's columns, or one column of arrays. The models get an array or, with
    `as_frame`, a polars frame. Other columns are carried along.

    `give` is "decisions" (`Smoothed.certify` or, with a `radius`, `verify`), "votes" or "bounds".
    """
    if give not in ("decisions", "votes", "bounds"):
        raise OptionError(f'There is no result {give!r} to give. Use "decisions", "votes" or "bounds".')
    if (give == "bounds" and radius is None) or (give == "votes" and radius is not None):
        raise OptionError("Bounds need a radius, and votes take none.")
    if not (columns := as_names(features)) or len(set(columns)) < len(columns):
        raise OptionError("Name each column that holds the input once, as in features=['x', 'y'].")
    options: RunOptions = {
        "query": as_names(query) or None,
        "threshold": threshold,
        "attacked": None if attacked is None else as_names(attacked),
        "budget": budget,
        "progress": False,
    }
    rows = min(max(_DRAWS_A_TASK // smoothed.settings.draws, 1), _MOST_ROWS)
    work = _Smoothing(packed(smoothed), columns, as_frame, give, radius, options, rows)
    summary: SmoothingSummary = distribute(
        work, [inputs], [output], scheduler=scheduler, rows_per_task=rows_per_task, advance=lambda share: None
    )
    return summary
