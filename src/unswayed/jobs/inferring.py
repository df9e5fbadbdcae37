"""A verb with its options, applied to one chunk at a time. A job is picklable, for workers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from unswayed.arrays import Ints
from unswayed.binding.batch import Batch
from unswayed.binding.empty_cells import Reliance, has_empty_cells
from unswayed.binding.labels import LabelReader
from unswayed.binding.queries import Query
from unswayed.errors import OptionError, Place
from unswayed.jobs.reasons import can_be_impossible
from unswayed.jobs.result_columns import impossible_rows, marginal_columns, reason_column, world_columns
from unswayed.jobs.summaries import Lines, Summary, accuracies, summarise

if TYPE_CHECKING:
    from unswayed.reasoner.core import Reasoner

_CELLS_AT_ONCE = 1 << 21
_Summary_co = TypeVar("_Summary_co", bound=Summary, covariant=True)


@dataclass(frozen=True, eq=False)
class Outcome(Generic[_Summary_co]):
    """Tables are of the kind that the job was given."""

    table: Any
    summary: _Summary_co
    witnesses: Any = None


@dataclass(frozen=True, eq=False)
class Job(ABC):
    reasoner: "Reasoner"
    query: tuple[str, ...] = ()
    label: str | None = None
    carry: tuple[str, ...] = ()

    @property
    def asked(self) -> Query:
        return self.reasoner.resolve(self.query)

    @cached_property
    def labels(self) -> LabelReader:
        return LabelReader(self.reasoner.vocabulary, self.asked, self.label)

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

        decisions = decisions_on(self.asked.engine, self.asked.columns)
        return Reliance.of(batch, self.components, [decision.columns[0] for decision in decisions])

    def read(self, scores: Any, place: Place | None, *, counts: bool = False) -> Batch:
        carry = self.carry if self.label is None else (*self.carry, self.label)
        return self.reasoner.read(scores, carry=carry, place=place or Place(), counts=counts)

    @abstractmethod
    def __call__(self, scores: Any, place: Place | None = None) -> Outcome[Summary]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class InferJob(Job):
    """As `Reasoner.marginals` or `most_probable`, with a summary, and the same columns for every chunk."""

    log_z: bool = False
    most_probable: bool = False

    def __post_init__(self) -> None:
        if self.log_z and self.most_probable:
            raise OptionError("Log Z comes with the marginals. Ask for it or for the most probable world.")
        self.reasoner.resolve(self.query)

    def __call__(self, scores: Any, place: Place | None = None) -> Outcome[Summary]:
        asked, batch = self.asked, self.read(scores, place)
        labels = self.labels.read(batch)
        engine = asked.engine.observing(batch.facts)
        if self.most_probable:
            worlds, status = engine.most_probable(batch.scores, batch.given)
            impossible = impossible_rows(batch, status)
            results = world_columns(asked, worlds, impossible)
            answers = Lines.of(np.where(status == 0, worlds, np.nan), np.arange(len(worlds)))
        else:
            wanted = np.array([*dict.fromkeys([*asked.columns.tolist(), *labels.columns])], np.int64)
            answer = engine.run(
                batch.scores, batch.given, wanted, log_z=self.log_z, threads=self.reasoner.threads
            )
            impossible = impossible_rows(batch, answer.status)
            results = marginal_columns(asked, answer, impossible, log_z=self.log_z)
            answers = Lines.of(answer.marginals, wanted)
        reasons = reason_column(self.reasoner.model, batch, impossible, always=self.gives_reasons)
        scored = accuracies(labels, answers, Lines.of(batch.scores, batch.given))
        summary = summarise(
            self.reasoner.model, batch, reasons[0] if reasons else None, labels, scored, self.reliance(batch)
        )
        return Outcome(batch.with_results([*results, *reasons]), summary)
