"""A verb with its options, applied to one chunk at a time. A job is picklable, for workers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unswayed.errors import OptionError, Place
from unswayed.reasoner.core import Reasoner
from unswayed.reasoner.inference import impossible_rows, marginal_columns, reason_column, world_columns
from unswayed.reasoner.labels import LabelReader
from unswayed.reasoner.reasons import can_be_impossible
from unswayed.reasoner.summaries import Lines, Summary, accuracies, summarise

_CELLS_AT_ONCE = 1 << 21
_TERMS_AT_ONCE = 1 << 32  # a second or so, after which progress shows and Ctrl-C is heard


@dataclass(frozen=True, eq=False)
class InferJob:
    """As `Reasoner.marginals` or `most_probable`, with a summary, and the same columns for every chunk."""

    reasoner: Reasoner
    query: tuple[str, ...] = ()
    label: str | None = None
    carry: tuple[str, ...] = ()
    log_z: bool = False
    most_probable: bool = False

    def __post_init__(self) -> None:
        if self.log_z and self.most_probable:
            raise OptionError("Log Z comes with the marginals. Ask for it or for the most probable world.")
        self.reasoner.resolve(self.query)

    @cached_property
    def _labels(self) -> LabelReader:
        return LabelReader(self.reasoner.vocabulary, self.reasoner.resolve(self.query), self.label)

    @cached_property
    def _gives_reasons(self) -> bool:
        return can_be_impossible(self.reasoner.model)

    @property
    def rows_at_once(self) -> int:
        by_memory = _CELLS_AT_ONCE // max(len(self.reasoner.columns), 1)
        return max(min(by_memory, _TERMS_AT_ONCE // max(self.reasoner.engine.cost, 1)), 1)

    def __call__(self, scores: Any, place: Place | None = None) -> tuple[Any, Summary]:
        reasoner = self.reasoner
        asked, carry = reasoner.resolve(self.query), (*self.carry, *filter(None, [self.label]))
        batch = reasoner.read(scores, carry=carry, place=place or Place())
        labels = self._labels.read(batch)
        if self.most_probable:
            worlds, status = asked.engine.most_probable(batch.scores, batch.given)
            impossible = impossible_rows(batch, status)
            results = world_columns(asked, worlds, impossible)
            answers = Lines.of(np.where(status == 0, worlds, np.nan), np.arange(len(worlds)))
        else:
            wanted = np.array([*dict.fromkeys([*asked.columns.tolist(), *labels.columns])], np.int64)
            answer = asked.engine.run(
                batch.scores, batch.given, wanted, log_z=self.log_z, threads=reasoner.threads
            )
            impossible = impossible_rows(batch, answer.status)
            results = marginal_columns(asked, answer, impossible, log_z=self.log_z)
            answers = Lines.of(answer.marginals, wanted)
        reasons = reason_column(reasoner.model, batch, impossible, always=self._gives_reasons)
        scored = accuracies(labels, answers, Lines.of(batch.scores, batch.given))
        summary = summarise(batch, reasons[0] if reasons else None, labels, scored)
        return batch.with_results([*results, *reasons]), summary
