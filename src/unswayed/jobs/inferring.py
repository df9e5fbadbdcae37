"""A verb with its options, applied to one chunk at a time. A job is picklable, for workers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from unswayed.arrays import Ints
from unswayed.binding.batch import Batch
from unswayed.binding.empty_cells import Reliance, has_empty_cells
from unswayed.binding.labels import LabelReader, Labels
from unswayed.binding.options import Options
from unswayed.binding.queries import Query
from unswayed.binding.thresholds import EVEN_ODDS, Thresholds
from unswayed.errors import Place
from unswayed.jobs.measuring import measure
from unswayed.jobs.reasons import can_be_impossible
from unswayed.jobs.result_columns import infer_marginals, infer_worlds, reason_column
from unswayed.jobs.summaries import Lines, Summary, accuracies, summarise

if TYPE_CHECKING:
    from unswayed.reasoner.core import Reasoner

_CELLS_AT_ONCE = 1 << 21
IN_MEMORY = Place()


@dataclass(frozen=True, eq=False)
class Outcome:
    """Tables are of the kind that the job was given."""

    table: Any
    summary: Summary
    witnesses: Any = None


@dataclass(frozen=True, eq=False)
class Job(ABC):
    """What every verb over a table has in common."""

    reasoner: "Reasoner"
    options: Options

    def __post_init__(self) -> None:
        self.options.refuse_unused(has_threat=False)
        _ = self.thresholds  # an unknown name is refused before any row is read

    @property
    def asked(self) -> Query:
        return self.reasoner.resolve(self.options.query)

    @cached_property
    def thresholds(self) -> Thresholds:
        return self.asked.thresholds_with(self.reasoner.vocabulary, self.options.threshold)

    @cached_property
    def labels(self) -> LabelReader:
        return LabelReader(self.reasoner.vocabulary, self.asked, self.options.label)

    @cached_property
    def gives_reasons(self) -> bool:
        return can_be_impossible(self.reasoner.model)

    @property
    def rows_at_once(self) -> int:
        """The most that fit in modest memory."""
        return max(_CELLS_AT_ONCE // max(len(self.reasoner.columns), 1), 1)

    @property
    def components(self) -> Ints:
        return self.asked.components

    def reliance(self, batch: Batch) -> Reliance | None:
        """How the queried decisions rest on empty cells; None if there are none."""
        if not has_empty_cells(batch):
            return None
        from unswayed.certify.decisions import decisions_on

        decisions = decisions_on(self.asked.engine, self.asked.columns, self.thresholds.apart)
        return Reliance.of(batch, self.components, [decision.columns[0] for decision in decisions])

    def read(self, scores: Any, place: Place, *, counts: bool = False) -> Batch:
        return self.reasoner.read(scores, carry=self.options.carried, place=place, counts=counts)

    def wanted(self, labels: Labels) -> Ints:
        """The queried columns, and then any others that have labels."""
        return np.array([*dict.fromkeys([*self.asked.columns.tolist(), *labels.columns])], np.int64)

    @property
    def tables(self) -> tuple[Any, ...]:
        """The job's own tables or paths, which are read in step with the scores."""
        return ()

    def for_chunk(self, parts: Sequence[tuple[Any, Place]]) -> "Job":
        """The job on one chunk, given the same rows of each of its `tables`."""
        return self

    def finished(self, summary: Summary) -> Summary:
        """The last step of a run, once the summaries of all chunks are added up."""
        points = [
            point for point in summary.operating_points if point.plain.positives + point.plain.negatives
        ]
        return replace(summary, operating_points=tuple(point.with_baselines() for point in points))

    @abstractmethod
    def __call__(self, scores: Any, place: Place = IN_MEMORY) -> Outcome: ...


class InferJob(Job):
    """As `Reasoner.marginals` or `most_probable`, with a summary, and the same columns for every chunk."""

    def __call__(self, scores: Any, place: Place = IN_MEMORY) -> Outcome:
        model = self.reasoner.model
        batch = self.read(scores, place)
        labels = self.labels.read(batch)
        thresholds = self.thresholds
        if self.options.most_probable:
            thresholds = replace(thresholds, levels=EVEN_ODDS)  # a world holds only 0 and 1
            found = infer_worlds(self.asked, batch)
            wanted: Ints = np.arange(len(found.values))
        else:
            wanted = self.wanted(labels)
            found = infer_marginals(
                self.asked, batch, wanted, thresholds, self.options.log_z, self.reasoner.threads
            )
        values = (
            found.values if found.impossible is None else np.where(found.impossible, np.nan, found.values)
        )
        scored = accuracies(
            labels,
            Lines.of(np.asarray(values, float), wanted),
            Lines.of(batch.scores, batch.given),
            thresholds,
        )
        why = reason_column(model, batch, found.impossible, always=self.gives_reasons)
        points = () if self.options.most_probable else measure(self, batch, labels, np.asarray(values, float))
        summary = summarise(
            model, batch, why[0] if why else None, labels, scored, self.reliance(batch), points
        )
        return Outcome(batch.with_results([*found.results, *why]), summary)
