"""Certifying a table of texts: the notes' intervals go through the rules, and real notes settle the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify import Certificates, Shift, Threat, Verdict
from unswayed.certify.decisions import Judge
from unswayed.errors import DataError, OptionError, Place
from unswayed.frames import Result, Words
from unswayed.jobs.certifying import Certified, CertifyJob
from unswayed.names import NameIndex, suggestion
from unswayed.sensors.notes.intervals import TextSensors
from unswayed.sensors.notes.search import Search, Variant, extreme_variants
from unswayed.text.linear import as_texts
from unswayed.threats.exposure import Intervals

# Notes times placements, up to which all are tried: on every row, and on rows that are still undecided.
_ENUMERATED_ALWAYS = 32
_ENUMERATED_IF_OPEN = 2_048
_ROUNDING = 1e-9  # of a marginal: far more than the engine loses
_MOST_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class NotesCertified(Certified):
    flips: Mapping[tuple[int, int], str]
    texts: list[str]

    def _decision_columns(self) -> list[Result]:
        columns = super()._decision_columns()
        codes = np.full(self.found.verdicts.shape, -1)
        marked: list[dict[str, int]] = [{} for _ in codes]
        for (at, row), text in self.flips.items():
            codes[at, row] = marked[at].setdefault(text, len(marked[at]))
        names = (f"{self.name_of(decision)}:flipped_by" for decision in self.found.decisions)
        return [*columns, *map(Words, names, codes, map(list, marked))]


@dataclass(frozen=True, eq=False, kw_only=True)
class NotesJob(CertifyJob):
    """The threat is one note on the text, which all of `sensors` read. Any other score stays as it is.

    A table is a polars frame or a dict of columns, with its texts in the column `text`.
    """

    sensors: TextSensors
    atoms: tuple[str, ...]  # theirs, as the model spells them
    text: str | None = None  # by default, text or sentence
    threat: Threat | Intervals = field(default_factory=lambda: Shift(0))

    def __post_init__(self) -> None:
        super().__post_init__()
        chosen = self.attacked is not None or self.budget is not None
        if chosen or self.weight_shift or self.largest or self.witnesses != "none":
            raise OptionError(
                "A note reaches every text sensor, has no size and is its own witness. Leave out the options "
                "attacked, budget, weight shift, largest and witnesses."
            )

    @cached_property
    def _starts(self) -> list[Variant]:
        return extreme_variants(self.sensors)

    @property
    def rows_at_once(self) -> int:
        return min(super().rows_at_once, _MOST_ROWS)

    @property
    def threat_in_words(self) -> str:
        grammar = self.sensors.grammar
        return f"any one of {grammar.size:,} notes is attached to the text"

    def _texts(self, table: Any, source: str) -> tuple[str, list[str]]:
        names = list(table if isinstance(table, dict) else table.columns)
        index = NameIndex(names)
        wanted = self.text or "text"
        if (name := index.find(wanted) or index.find(self.text or "sentence")) is None:
            raise DataError(f"{source} has no column {wanted!r} of texts. {suggestion(wanted, names)}")
        for taken in filter(None, map(index.find, self.atoms)):
            raise DataError(
                f"{source} has a column {taken!r}, which a text sensor scores too. If it holds the truth, "
                f"rename it 'label:{taken}'. Otherwise remove it."
            )
        return name, as_texts(table[name] if isinstance(table, dict) else table[name].fill_null(""))

    def certify(self, scores: Any, place: Place | None = None) -> NotesCertified:
        name, texts = self._texts(scores, (place or Place()).source)
        lower, upper, worst = self.sensors.intervals(texts)
        own, low, high = (
            dict(zip(self.atoms, a, strict=True)) for a in (self.sensors.scores(texts), lower, upper)
        )
        table = scores | own if isinstance(scores, dict) else scores.with_columns(**own)
        boxed = CertifyJob(
            self.reasoner, self.query, self.label, (*self.carry, name), threat=Intervals(low, high),
            attacked=self.atoms, threshold=self.threshold, verdicts_only=self.verdicts_only, work=self.work,
            method=self.method,
        ).certify(table, place)  # fmt: skip
        search = self._search(boxed, texts, worst)
        fields = (boxed.batch, boxed.threat, boxed.attacked, _settled(boxed.found, search), boxed.impossible)
        return NotesCertified(self, *fields, None, search.flips, texts)

    def _search(self, boxed: Certified, texts: list[str], worst: list[list[str]]) -> Search:
        found = boxed.found
        batch = boxed.batch
        engine = self.asked.engine.observing(batch.facts)
        judge = Judge(found.decisions, self.asked.columns, len(engine.model.columns), self.threshold)
        lines = [batch.given.tolist().index(self.reasoner.vocabulary.position[atom]) for atom in self.atoms]

        def reason(rows: Ints, sensed: Floats) -> Floats:
            values = batch.scores.take(rows, axis=1)
            values[lines] = sensed
            marginals, status, _ = engine.run(
                values, batch.given, judge.columns, threads=self.reasoner.threads
            )
            return np.where(status == 0, marginals, np.nan)

        search = Search(self.sensors, texts, judge, found.choices, reason)

        def still_open() -> np.ndarray:
            return np.asarray(
                (found.verdicts != Verdict.CERTIFIED) & (search.lead <= 0) & (found.status == 0)
            )

        rows = np.flatnonzero(still_open().any(axis=0) if self.verdicts_only else found.status == 0)
        variants = self.sensors.grammar.size * len(self.sensors.grammar.placements)
        if variants <= _ENUMERATED_ALWAYS * self.work:
            search.enumerate(rows)
            return search
        for marked in worst:
            search.attempt(rows, [marked[row] for row in rows])
        starts = self._starts
        leads = search.attempt_variants(rows.repeat(len(starts)), starts * len(rows))
        best = leads.reshape(len(leads), len(rows), len(starts)).argmax(axis=2)
        decisions, among = np.nonzero(still_open()[:, rows])
        search.climb(decisions, rows[among], [starts[index] for index in best[decisions, among]])
        if variants <= _ENUMERATED_IF_OPEN * self.work:
            search.enumerate(np.flatnonzero(still_open().any(axis=0)))
        return search


def _settled(found: Certificates, search: Search) -> Certificates:
    """Sensors share one note, so scores that are each within reach may not be so together. What refutes a
    decision on the intervals therefore refutes nothing here, and their witnesses close no gap."""
    proved = (found.verdicts == Verdict.CERTIFIED) | (search.complete & (search.lead < -_ROUNDING))
    verdicts = np.where(proved, Verdict.CERTIFIED, Verdict.UNDECIDED).astype(np.int8)
    for decision_and_row in search.flips:
        verdicts[decision_and_row] = Verdict.REFUTED
    if not (queried := len(found.lower)):
        return replace(found, verdicts=verdicts)
    lowest = np.fmin(search.lowest[:queried], found.marginals)
    highest = np.fmax(search.highest[:queried], found.marginals)
    lower = np.where(search.complete, np.maximum(found.lower, lowest - _ROUNDING), found.lower)
    upper = np.where(search.complete, np.minimum(found.upper, highest + _ROUNDING), found.upper)
    gap = np.where(search.complete, 0.0, np.maximum(lowest - lower, upper - highest).clip(0))
    return replace(found, verdicts=verdicts, lower=lower, upper=upper, gap=gap)
