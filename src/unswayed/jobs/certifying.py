"""Certifying a table: from names to the certifier's request, and from its arrays to columns."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.binding.batch import Batch
from unswayed.binding.empty_cells import Reliance
from unswayed.certify import Certificates, Decision, Request, Smoothing, Threat, Verdict
from unswayed.checks import real_number
from unswayed.errors import OptionError, Place
from unswayed.frames import Categories, Interleaved, Numbers, Result, Words
from unswayed.jobs.inferring import Job, Outcome
from unswayed.jobs.reasons import reasons
from unswayed.jobs.result_columns import impossible_rows
from unswayed.jobs.witnesses import witness_table
from unswayed.threats.exposure import Intervals, attacked_lines, check_votes, in_words, on_arrays

if TYPE_CHECKING:
    from unswayed.jobs.certify_summary import CertifySummary

LARGEST = "row:largest"
_BOUND_SUFFIXES = ("", ":lower", ":upper", ":gap")


@lru_cache(maxsize=32)
def _suffixed(names: tuple[str, ...], suffix: str) -> tuple[str, ...]:
    return tuple(name + suffix for name in names)


@dataclass(frozen=True, eq=False)
class Certified:
    """One batch's certificates, still as arrays."""

    job: "CertifyJob"
    batch: Batch
    threat: Threat
    attacked: Bools  # for each line of the batch
    found: Certificates
    impossible: Bools | None
    largest: Floats | None

    def __post_init__(self) -> None:
        """No attack moves an empty cell, so a decision with no other cells would hold against anything."""
        if self.reliance is None:
            return
        baseless = self.reliance.all_empty
        verdicts = self.found.verdicts.copy()
        verdicts[baseless & (verdicts == Verdict.CERTIFIED)] = Verdict.UNDECIDED
        object.__setattr__(self, "found", replace(self.found, verdicts=verdicts))
        if self.largest is not None:
            object.__setattr__(self, "largest", np.where(baseless.any(axis=0), np.nan, self.largest))

    @cached_property
    def reliance(self) -> Reliance | None:
        return self.job.reliance(self.batch)

    @cached_property
    def scores(self) -> Floats:
        """As the engine sees them, before any attack: votes have become shares."""
        sensors = len(self.batch.binding.scored)
        return np.vstack([self.threat.scores(self.batch.scores[:sensors]), self.batch.scores[sensors:]])

    @cached_property
    def reasons(self) -> Words:
        rows = np.zeros(self.batch.frame.height, bool) if self.impossible is None else self.impossible
        scores = self.batch.scores if self.impossible is None else self.scores
        return reasons(self.job.reasoner.model, scores, self.batch.given, rows)

    @cached_property
    def votes_needed(self) -> int | None:
        """None unless the votes are too few for even a unanimous sensor to be certified."""
        if not isinstance(self.threat, Smoothing):
            return None
        reach = (
            self.threat if self.attacked.all() and self.job.budget is None else replace(self.threat, radius=0)
        )
        needed = reach.votes_needed(len(self.batch.binding.scored))
        return needed if needed > self.threat.votes else None

    @property
    def abstention(self) -> str | None:
        if self.votes_needed is None or not isinstance(self.threat, Smoothing):
            return None
        return (
            f"Abstaining: with {self.threat.votes:,} votes at alpha {self.threat.alpha:g}, not even a "
            f"unanimous sensor stays above one half. That takes at least {self.votes_needed:,} votes."
        )

    def name_of(self, decision: Decision) -> str:
        vocabulary = self.job.reasoner.vocabulary
        return decision.variable or vocabulary.classes[decision.columns].name

    def _decision_columns(self) -> list[Result]:
        found, impossible = self.found, self.impossible
        results: list[Result] = []
        for decision, choices in zip(found.decisions, found.choices, strict=True):
            if len(decision.columns) > 1:
                classes = self.job.reasoner.vocabulary.classes[decision.columns]
                codes = choices if impossible is None else np.where(impossible, -1, choices)
                results.append(Categories((f"{classes.name}:decision",), codes[None], classes.words))
        words, verdicts = tuple(verdict.name.lower() for verdict in Verdict), found.verdicts
        if self.votes_needed:
            words, verdicts = ("abstained", "certified"), (verdicts == Verdict.CERTIFIED).view(np.int8)
        names = _suffixed(tuple(map(self.name_of, found.decisions)), ":verdict")
        return [
            *results,
            Categories(names, verdicts if impossible is None else np.where(impossible, -1, verdicts), words),
        ]

    def table(self, *, reasons: bool) -> Any:
        found, names = self.found, self.job.asked.names
        arrays = zip(_BOUND_SUFFIXES, (found.marginals, found.lower, found.upper, found.gap), strict=True)
        parts = [Numbers(_suffixed(names, suffix), a, self.impossible) for suffix, a in arrays if len(a)]
        results = [Interleaved(tuple(parts)), *self._decision_columns()]
        if self.largest is not None:
            results.append(Numbers((LARGEST,), self.largest[None], np.isnan(self.largest)))
        if reasons or self.impossible is not None:
            results.append(self.reasons)
        return self.batch.with_results(results)

    def witness_table(self) -> Any:
        if self.found.witnesses is None:
            return None
        return witness_table(self.found.witnesses, self.batch, self.job.asked.engine.model, self.scores)


@dataclass(frozen=True, eq=False, kw_only=True)
class CertifyJob(Job):
    """As `Reasoner.certify`, with a summary and the same columns for every chunk."""

    threat: Threat | Intervals
    attacked: tuple[str, ...] | None = None
    budget: int | None = None
    weight_shift: float = 0.0
    threshold: float = 0.5
    verdicts_only: bool = False
    largest: bool = False
    witnesses: Literal["none", "refutations", "all"] = "none"
    work: float = 1.0
    method: Literal["auto", "lagrangian"] = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.threat, Threat | Intervals):
            raise OptionError(
                f"{self.threat!r} is not a threat. Pass a Shift, LogitShift, Smoothing or Intervals."
            )
        if self.largest and (isinstance(self.threat, Intervals) or math.isnan(self.threat.size)):
            raise OptionError("Intervals from tables have no size to search over. Use a shift or a radius.")
        if self.verdicts_only and self.witnesses == "all":
            raise OptionError(
                "Verdicts alone have no bounds to witness. Ask for bounds, or for refutations only."
            )
        for name in ("weight_shift", "threshold", "work"):
            object.__setattr__(self, name, real_number(getattr(self, name), name))
        if self.budget is not None and math.isinf(real_number(self.budget, "budget")):
            raise OptionError("The option budget is infinite. Leave it out to let every sensor move.")
        self._request()

    def _request(self) -> Request:
        return Request(
            query=self.asked.columns,
            budget=self.budget,
            weight_shift=self.weight_shift,
            threshold=self.threshold,
            verdicts_only=self.verdicts_only,
            witnesses=self.witnesses,
            work=self.work,
            method=self.method,
            threads=self.reasoner.threads,
        )

    @property
    def rows_at_once(self) -> int:
        """A witness is a row of its own, and a search takes far longer than one pass of the engine."""
        rows = super().rows_at_once // (4 if self.witnesses == "none" else 2 * len(self.asked.names))
        return max(rows, 1)

    @property
    def threat_in_words(self) -> str:
        words = in_words(self.threat)
        if self.attacked is not None:
            words += f", for {', '.join(self.attacked) or 'no sensor'} only"
        if self.budget is not None:
            words += f", for the worst {self.budget} of {'the sensors' if self.attacked is None else 'them'}"
        return words + (
            f"; each rule's weight moves by up to {self.weight_shift:g}" if self.weight_shift else ""
        )

    def certify(self, scores: Any, place: Place | None = None) -> Certified:
        vocabulary, certifier = self.reasoner.vocabulary, self.reasoner.certifier(self.asked)
        batch = self.read(scores, place, counts=isinstance(self.threat, Smoothing))
        attacked = attacked_lines(vocabulary, batch, self.attacked)
        threat = on_arrays(self.threat, vocabulary, batch, attacked)
        request = replace(
            self._request(),
            attacked=None if self.attacked is None else batch.given[attacked],
            evidence=batch.given[len(batch.binding.scored) :],
        )
        found = certifier.certify(batch.scores, batch.given, threat, request)
        if isinstance(threat, Smoothing) and found.status.any():
            check_votes(batch, threat.votes)
            impossible: Bools | None = found.status != 0
        else:
            impossible = impossible_rows(batch, found.status)
        largest = certifier.largest_size(batch.scores, batch.given, threat, request) if self.largest else None
        return Certified(self, batch, threat, attacked, found, impossible, largest)

    def summarise(self, certified: Certified) -> "CertifySummary":
        from unswayed.jobs.tallying import tally

        return tally(certified, self.labels.read(certified.batch))

    def __call__(self, scores: Any, place: Place | None = None) -> "Outcome[CertifySummary]":
        certified = self.certify(scores, place)
        return Outcome(
            certified.table(reasons=self.gives_reasons), self.summarise(certified), certified.witness_table()
        )

    def within(self, lower: Any, upper: Any, places: tuple[Place, Place]) -> "CertifyJob":
        """The same job on one chunk's share of the interval tables."""
        return replace(self, threat=Intervals(lower, upper, places))
