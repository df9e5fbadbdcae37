"""The notes' intervals go through the rules, and real notes settle the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, final

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify import Certificates, Certifier, Verdict
from unswayed.certify.decisions import Judge
from unswayed.errors import DataError, OptionError, Place
from unswayed.frames import Frame, Numbers, wrap
from unswayed.names import NameIndex, suggestion
from unswayed.text import spec
from unswayed.text.linear import as_texts
from unswayed.threats.base import Threat, checked_box
from unswayed.threats.exposure import Exposure, Flips
from unswayed.threats.notes.search import NoteSearch, Variant, extreme_variants
from unswayed.threats.notes.sensors import SensorIntervals, TextSensors

if TYPE_CHECKING:
    from unswayed.jobs.certifying import CertifyJob
    from unswayed.sensors import Sensor

# Notes times placements, up to which all are tried: on every row, and on rows that are still undecided.
_ENUMERATED_ALWAYS = 32
_ENUMERATED_IF_OPEN = 2_048
_ROUNDING = 1e-9  # of a marginal: far more than the engine loses


@final
class Notes(Threat):
    """Any one note of a grammar is attached to each row's text, which all of the text sensors read.

    The table holds the texts, and scores only for the other sensors, which do not move. A decision is
    refuted only by a real note, and its column `:flipped_by` then holds the marked text.

    Args:
        notes: A `Grammar`, or anything that `certify_notes` takes for one.
        sensors: Text classifiers, each wrapped in a `Sensor`. They are certified as by `certify_notes`.
        text: The column of texts. By default it is `text` or `sentence`.

    Raises:
        DataError: There are patterns, and a sensor does not begin with their eraser.
        TooLargeError: A sensor is neither linear nor erases the notes, and they are too many to try.
    """

    refutation = "A real note was found that changes the decision."
    has_witnesses = False  # one note moves all the sensors, so they cannot reach their ends independently
    most_rows = 4_096

    def __init__(
        self, notes: spec.Notes, sensors: "Sensor | Iterable[Sensor]", *, text: str | None = None
    ) -> None:
        listed = list(sensors) if isinstance(sensors, Iterable) else [sensors]
        if not listed or not all(hasattr(sensor, "atoms") for sensor in listed):
            raise OptionError("Notes take a list of sensors. Wrap each model: Sensor(model, atoms).")
        self.sensors = TextSensors(listed, spec.as_grammar(notes))
        self.text = text

    @cached_property
    def starts(self) -> list[Variant]:
        """The notes that a search for a refutation starts from."""
        return extreme_variants(self.sensors)

    def describe(self) -> str:
        grammar = self.sensors.grammar
        if grammar.is_listed:
            return f"any one of {grammar.size:,} notes is attached to the text"
        edits = ["any one of the notes is put into the text"] if grammar.styles or grammar.patterns else []
        return ", and ".join(
            edits + ["the text's terms are exchanged in any way"] * bool(grammar.substitutions)
        )

    def scope(self, budget: int | None) -> str:
        uncovered = "Two notes at once, or other wording,"
        if not self.sensors.grammar.is_listed:
            uncovered = "Two notes at once, a note inside one that the text has, or other wording,"
        return f"Every text sensor reads that same note. {uncovered} are not covered."

    def expose(self, table: Any, place: Place, job: "CertifyJob") -> Exposure:
        options = job.options
        chosen = options.attacked is not None or options.budget is not None
        if chosen or options.weight_shift or options.largest or options.witnessed != "none":
            raise OptionError(
                "A note reaches every text sensor, has no size and is its own witness. Leave out the options "
                "attacked, budget, weight shift, largest and witnesses."
            )
        vocabulary = job.reasoner.vocabulary
        atoms = vocabulary.scored_atoms(name for sensor in self.sensors.sensors for name in sensor.atoms)
        frame = wrap(table)
        name = self._text_column(frame, atoms, place.source)
        if isinstance(table, dict):  # polars would refuse a text with a lone surrogate
            texts = as_texts([table[name]] if frame.one_row else table[name])
        else:
            texts = as_texts(frame.column(frame.names.index(name)).fill_null(""))
        reach = self.sensors.intervals(texts)
        scored = frame.with_results(
            dict(enumerate(frame.names)), [Numbers(atoms, self.sensors.scores(texts))]
        )
        batch = job.reasoner.read(scored, carry=(*options.carried, name), place=place)
        batch.check_range()
        lines = np.array([batch.given.tolist().index(vocabulary.position[atom]) for atom in atoms])
        box = checked_box(
            batch, lines, reach.lower, reach.upper, "Check that the sensor has not changed since."
        )
        request = replace(job.request, attacked=batch.given[lines], evidence=batch.facts)
        return _MarkedTexts(batch, box, request, notes=self, lines=lines, texts=texts, reach=reach)

    def _text_column(self, frame: Frame, atoms: tuple[str, ...], source: str) -> str:
        index = NameIndex(frame.names)
        wanted = self.text or "text"
        if (name := index.find(wanted) or index.find(self.text or "sentence")) is None:
            raise DataError(f"{source} has no column {wanted!r} of texts. {suggestion(wanted, frame.names)}")
        if taken := next(filter(None, map(index.find, atoms)), None):
            raise DataError(
                f"{source} has a column {taken!r}, which a text sensor scores too. If it holds the truth, "
                f"rename it 'label:{taken}'. Otherwise remove it."
            )
        return name


@dataclass(frozen=True, eq=False, kw_only=True)
class _MarkedTexts(Exposure):
    notes: Notes
    lines: Ints  # the text sensors' places among the scores
    texts: list[str]
    reach: SensorIntervals

    def certify(self, certifier: Certifier) -> tuple[Certificates, Flips]:
        found, _ = super().certify(certifier)
        search = self._search(certifier, found)
        flips = {(at, row): (self.texts[row], marked) for (at, row), marked in search.flips.items()}
        return _settled(found, search, _ROUNDING + self.notes.sensors.rounding), flips

    def _search(self, certifier: Certifier, found: Certificates) -> NoteSearch:
        batch = self.batch
        request = self.request
        sensors = self.notes.sensors
        engine = certifier.engine.observing(batch.facts)
        query = np.asarray(request.query)
        judge = Judge(found.decisions, query, len(engine.model.columns), request.threshold)

        def reason(rows: Ints, sensed: Floats) -> Floats:
            values = batch.scores.take(rows, axis=1)
            values[self.lines] = sensed
            marginals, status, _ = engine.run(values, batch.given, judge.columns, threads=request.threads)
            return np.where(status == 0, marginals, np.nan)

        search = NoteSearch(sensors, self.texts, judge, found.choices, reason)

        def still_open() -> np.ndarray:
            return np.asarray(
                (found.verdicts != Verdict.CERTIFIED) & (search.lead <= 0) & (found.status == 0)
            )

        rows = np.flatnonzero(still_open().any(axis=0) if request.verdicts_only else found.status == 0)
        # Where every sensor erases the notes, the bare text stands for all its marked forms.
        erased = np.flatnonzero(self.reach.erased & (found.status == 0))
        search.attempt(erased, [self.texts[row] for row in erased])
        search.complete[erased] = True
        rows = np.setdiff1d(rows, erased)
        if not len(rows):
            return search
        if not sensors.grammar.is_listed:
            for marked in self.reach.worst:
                search.attempt(rows, [marked[row] for row in rows])
            open_rows = np.intersect1d(rows, np.flatnonzero(still_open().any(axis=0)))
            search.enumerate_where_few(open_rows, _ENUMERATED_IF_OPEN * request.work)
            return search
        variants = sensors.grammar.size * len(sensors.grammar.placements)
        if variants <= _ENUMERATED_ALWAYS * request.work:
            search.enumerate(rows)
            return search
        for marked in self.reach.worst:
            search.attempt(rows, [marked[row] for row in rows])
        starts = self.notes.starts
        leads = search.attempt_variants(rows.repeat(len(starts)), starts * len(rows))
        best = leads.reshape(len(leads), len(rows), len(starts)).argmax(axis=2)
        decisions, among = np.nonzero(still_open()[:, rows])
        search.climb(decisions, rows[among], [starts[index] for index in best[decisions, among]])
        if variants <= _ENUMERATED_IF_OPEN * request.work:
            search.enumerate(np.flatnonzero(still_open().any(axis=0)))
        return search


def _settled(found: Certificates, search: NoteSearch, rounding: float) -> Certificates:
    """Sensors share one note, so scores that are each within reach may not be so together. What refutes a
    decision on the intervals therefore refutes nothing here, and their witnesses close no gap."""
    proved = (found.verdicts == Verdict.CERTIFIED) | (search.complete & (search.lead < -rounding))
    verdicts = np.where(proved, Verdict.CERTIFIED, Verdict.UNDECIDED).astype(np.int8)
    for decision_and_row in search.flips:
        verdicts[decision_and_row] = Verdict.REFUTED
    if not (queried := len(found.lower)):
        return replace(found, verdicts=verdicts)
    lowest = np.fmin(search.lowest[:queried], found.marginals)
    highest = np.fmax(search.highest[:queried], found.marginals)
    lower = np.where(search.complete, np.maximum(found.lower, lowest - rounding), found.lower)
    upper = np.where(search.complete, np.minimum(found.upper, highest + rounding), found.upper)
    gap = np.where(search.complete, 0.0, np.maximum(lowest - lower, upper - highest).clip(0))
    return replace(found, verdicts=verdicts, lower=lower, upper=upper, gap=gap)
