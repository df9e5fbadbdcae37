"""Certifying a table: from names to the certifier's request, and from its arrays to columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.binding.batch import Batch
from unswayed.binding.empty_cells import Reliance
from unswayed.certify import Certificates, Decision, Request, Verdict
from unswayed.errors import OptionError, Place
from unswayed.frames import Categories, Interleaved, Numbers, Result, Words
from unswayed.jobs.inferring import IN_MEMORY, Job, Outcome
from unswayed.jobs.reasons import reasons
from unswayed.jobs.review import Review, examined, review_of
from unswayed.jobs.summaries import Summary
from unswayed.jobs.tallying import tally
from unswayed.jobs.witnesses import witness_table
from unswayed.threats import Threat
from unswayed.threats.exposure import Exposure, Flips, request_for

LARGEST = "row:largest"
_COST_OF_BOUNDS = 4  # in passes of the engine
_BOUND_SUFFIXES = ("", ":lower", ":upper", ":gap")


@lru_cache(maxsize=32)
def _suffixed(names: tuple[str, ...], suffix: str) -> tuple[str, ...]:
    return tuple(name + suffix for name in names)


@dataclass(frozen=True, eq=False)
class Certified:
    """One batch's certificates, still as arrays."""

    job: "CertifyJob"
    exposure: Exposure
    found: Certificates
    flips: Flips | None
    impossible: Bools | None
    largest: Floats | None
    reliance: Reliance | None

    @property
    def batch(self) -> Batch:
        return self.exposure.batch

    @cached_property
    def scores(self) -> Floats:
        """As the engine sees them, before any attack: votes have become shares."""
        sensors = len(self.batch.binding.scored)
        return np.vstack([self.job.threat.scores(self.batch.scores[:sensors]), self.batch.scores[sensors:]])

    @cached_property
    def reasons(self) -> Words:
        rows = np.zeros(self.batch.frame.height, bool) if self.impossible is None else self.impossible
        scores = self.batch.scores if self.impossible is None else self.scores
        return reasons(self.job.reasoner.model, scores, self.batch.given, rows)

    @cached_property
    def counted(self) -> list[int]:
        """The places of the decisions that summaries count: all but the inputs, unless there is no other."""
        decisions = self.found.decisions
        inputs = self.job.asked.inputs
        results = [at for at, decision in enumerate(decisions) if decision.columns[0] not in inputs]
        return results or list(range(len(decisions)))

    def name_of(self, decision: Decision) -> str:
        vocabulary = self.job.reasoner.vocabulary
        return decision.variable or vocabulary.classes[decision.columns].name

    def _decision_columns(self) -> list[Result]:
        found = self.found
        impossible = self.impossible
        results = self.job.thresholds.decided(self.batch.frame, found.marginals, impossible)
        for decision, choices in zip(found.decisions, found.choices, strict=True):
            if len(decision.columns) > 1:
                classes = self.job.reasoner.vocabulary.classes[decision.columns]
                codes = choices if impossible is None else np.where(impossible, -1, choices)
                results.append(Categories((f"{classes.name}:decision",), codes[None], classes.words))
        words = tuple(verdict.name.lower() for verdict in Verdict)
        verdicts = found.verdicts
        if self.exposure.abstention:
            words = ("abstained", "certified")
            verdicts = (verdicts == Verdict.CERTIFIED).view(np.int8)
        names = _suffixed(tuple(map(self.name_of, found.decisions)), ":verdict")
        results.append(
            Categories(names, verdicts if impossible is None else np.where(impossible, -1, verdicts), words)
        )
        return results if self.flips is None else [*results, *self._flip_columns(self.flips)]

    def _flip_columns(self, flips: Flips) -> list[Words]:
        codes = np.full(self.found.verdicts.shape, -1)
        marked: list[dict[str, int]] = [{} for _ in codes]
        for (at, row), (_, text) in flips.items():
            codes[at, row] = marked[at].setdefault(text, len(marked[at]))
        names = (f"{self.name_of(decision)}:flipped_by" for decision in self.found.decisions)
        return list(map(Words, names, codes, map(list, marked)))

    def table(self, *, reasons: bool) -> Any:
        found = self.found
        names = self.job.asked.names
        arrays = zip(_BOUND_SUFFIXES, (found.marginals, found.lower, found.upper, found.gap), strict=True)
        parts = [Numbers(_suffixed(names, suffix), a, self.impossible) for suffix, a in arrays if len(a)]
        if found.error is not None:  # the marginals of a wide model are not exact
            parts.insert(1, Numbers(_suffixed(names, ":error"), found.error, self.impossible))
        results = [Interleaved(tuple(parts)), *self._decision_columns()]
        if self.largest is not None:
            results.append(Numbers((LARGEST,), self.largest[None], np.isnan(self.largest)))
        if reasons or self.impossible is not None:
            results.append(self.reasons)
        return self.batch.with_results(results)

    def witness_table(self) -> Any:
        if self.found.witnesses is None:
            return None
        model = self.job.asked.engine.model
        return witness_table(
            self.found.witnesses, self.batch, model, self.scores, self.job.threat.moves_numbers
        )


@dataclass(frozen=True, eq=False)
class CertifyJob(Job):
    """As `Reasoner.certify`, with a summary and the same columns for every chunk."""

    threat: Threat

    def __post_init__(self) -> None:
        if not isinstance(self.threat, Threat):
            raise OptionError(
                f"{self.threat!r} is not a threat. Pass a Shift, LogitShift, Smoothing, Intervals or Notes, "
                "or an instance of your own subclass of Threat."
            )
        self.options.refuse_unused(has_threat=True)
        _ = self.request  # a bad option is refused before any row is read

    @cached_property
    def request(self) -> Request:
        reasoner = self.reasoner
        return request_for(
            self.options, reasoner.vocabulary, self.asked.columns, self.thresholds, reasoner.threads
        )

    @property
    def rows_at_once(self) -> int:
        """A witness is a row of its own, and a search takes far longer than one pass of the engine."""
        cost = _COST_OF_BOUNDS if self.options.witnessed == "none" else 2 * len(self.asked.names)
        return min(max(super().rows_at_once // cost, 1), self.threat.most_rows)

    @property
    def limits_in_words(self) -> str:
        """What follows the threat's own description."""
        options = self.options
        words = ""
        if options.attacked is not None:
            words += f", for {', '.join(options.attacked) or 'no sensor'} only"
        if options.budget is not None:
            units = "the sources" if self.reasoner.model.sources else "the sensors"
            among = units if options.attacked is None else "them"
            words += f", for the worst {options.budget} of {among}"
        if options.weight_shift:
            words += f"; each rule's weight moves by up to {options.weight_shift:g}"
        return words

    @property
    def threat_in_words(self) -> str:
        return self.threat.describe() + self.limits_in_words

    @property
    def tables(self) -> tuple[Any, ...]:
        return self.threat.tables

    def for_chunk(self, parts: Sequence[tuple[Any, Place]]) -> "CertifyJob":
        return replace(self, threat=self.threat.for_chunk(parts))

    def certify(self, scores: Any, place: Place = IN_MEMORY) -> Certified:
        certifier = self.reasoner.certifier(self.asked)
        exposure = self.threat.expose(scores, place, self)
        batch = exposure.batch
        largest = None
        if self.options.largest:
            largest = certifier.largest_size(
                batch.scores, batch.given, exposure.perturbation, exposure.request
            )
        found, flips = exposure.certify(certifier)
        impossible = None
        if found.status.any():
            self.threat.check_values(batch)
            impossible = found.status != 0
        if reliance := self.reliance(batch):
            # No attack moves an empty cell, so a decision with no other cells would hold against anything.
            found.verdicts[reliance.all_empty & (found.verdicts == Verdict.CERTIFIED)] = Verdict.UNDECIDED
            if largest is not None:
                largest[reliance.all_empty.any(axis=0)] = np.nan
        return Certified(self, exposure, found, flips, impossible, largest, reliance)

    def summarise(self, certified: Certified) -> Summary:
        summary = tally(certified, self.labels.read(certified.batch))
        return review_of(certified, summary) if self.options.review else summary

    def finished(self, summary: Summary) -> Summary:
        summary = super().finished(summary)
        return examined(summary, self) if isinstance(summary, Review) else summary

    def __call__(self, scores: Any, place: Place = IN_MEMORY) -> Outcome:
        certified = self.certify(scores, place)
        table = certified.table(reasons=self.gives_reasons)
        return Outcome(table, self.summarise(certified), certified.witness_table())
