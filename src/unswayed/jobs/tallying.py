"""Counting a batch's verdicts, beside the labels and beside what the sensors would manage alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.binding.labels import Labels
from unswayed.certify import Decision, Verdict
from unswayed.certify.region import Region
from unswayed.jobs.certify_summary import CertifiedCurve, CertifySummary, Verdicts
from unswayed.jobs.measuring import Attacked, measure
from unswayed.jobs.operating_points import OperatingPoint
from unswayed.jobs.summaries import Accuracy, Lines, count, subject_of, summarise
from unswayed.threats.alone import SensorsAlone

if TYPE_CHECKING:
    from unswayed.jobs.certifying import Certified

_CURVE_STEPS = np.arange(21) / 8  # in units of the threat's own size


class _VerdictCounts:
    def __init__(self, certified: "Certified", labels: Labels) -> None:
        self.certified = certified
        self.labels = labels
        self.decisions = certified.found.decisions
        self.thresholds = certified.job.thresholds
        batch = certified.batch
        line_of = {c: line for line, c in enumerate(batch.given[: len(batch.binding.scored)].tolist())}
        self.sensed = [all(column in line_of for column in d.columns) for d in self.decisions]
        columns = [c for d, own in zip(self.decisions, self.sensed, strict=True) if own for c in d.columns]
        lines = np.array([line_of[column] for column in columns], np.int64)
        self.adversary = certified.exposure.adversary(certified.job.asked.engine)
        self.alone = SensorsAlone(self.adversary, batch.scores, lines)
        self.sensors = Lines.of(self.alone.scores, np.array(columns, np.int64))
        self.holds = certified.found.verdicts == Verdict.CERTIFIED
        self.sensors_hold = self._sensors_hold(certified.exposure.perturbation.size)

    def _sensors_hold(self, size: float) -> Bools:
        ends = self.alone.ends(size)
        holds = np.zeros(self.holds.shape, bool)
        for at, decision in enumerate(self.decisions):
            if self.sensed[at]:
                lines = [self.sensors.line_of[column] for column in decision.columns]
                holds[at] = self.alone.holds(lines, ends, self.thresholds.at(decision.columns[0]))
        return holds

    def _subject(self, at: int) -> str:
        classes = self.certified.job.reasoner.vocabulary.classes.get(self.decisions[at].columns)
        return subject_of(classes, self.sensed[at])

    def verdicts(self) -> tuple[Verdicts, ...]:
        totals: dict[str, Verdicts] = {}
        for at in self.certified.counted:
            verdicts = self.certified.found.verdicts[at]
            held = count(self.holds[at])
            refuted = 0 if self.certified.exposure.votes_needed else count(verdicts == Verdict.REFUTED)
            alone = count(self.sensors_hold[at]) if self.sensed[at] else None
            part = Verdicts(self._subject(at), held, refuted, len(verdicts) - held - refuted, alone)
            totals[part.subject] = totals[part.subject] + part if part.subject in totals else part
        return tuple(totals.values())

    def _truth(self, decision: Decision) -> Ints | None:
        atoms = self.labels.atoms
        first = decision.columns[0]
        alone = len(decision.columns) == 1
        if alone and first in atoms:
            return atoms[first]
        for classes, truth in self.labels.classes.items():
            if classes.columns == decision.columns:
                return truth
            if alone and first in classes.columns:  # where no class need hold, each is decided by itself
                return np.where(truth < 0, truth, truth == classes.columns.index(first))
        return self.labels.class_of(decision.columns)

    def labelled(self) -> Iterator[tuple[int, Bools, Bools, Bools]]:
        """For each labelled decision: the rows with a label, where it is right, and where its sensors are."""
        found = self.certified.found
        vocabulary = self.certified.job.reasoner.vocabulary
        for at in self.certified.counted:
            decision = self.decisions[at]
            if (truth := self._truth(decision)) is None:
                continue
            right = (found.choices[at] == truth) & (found.status == 0)
            if not self.sensed[at]:
                own = np.zeros_like(right)
            elif len(decision.columns) == 1:
                column = decision.columns[0]
                own = self.sensors.atom_is_right(column, truth, self.thresholds.at(column))
            else:
                own = self.sensors.class_is_right(vocabulary.classes[decision.columns], truth)
            yield at, truth >= 0, right, own

    def accuracies(self) -> Iterator[Accuracy]:
        for at, known, right, own in self.labelled():
            part = Accuracy(
                self._subject(at), count(known), count(right), certified=count(right & self.holds[at])
            )
            if self.sensed[at]:
                part = replace(
                    part, sensors_right=count(own), sensors_certified=count(own & self.sensors_hold[at])
                )
            yield part

    def operating_points(self) -> tuple[OperatingPoint, ...]:
        found = self.certified.found
        batch = self.certified.batch
        place_of = {decision.columns: at for at, decision in enumerate(self.decisions)}

        def holds(column: int) -> Bools:
            return np.asarray(self.holds[place_of[column,]])

        def region(rows: Ints) -> Region:
            size = np.array([self.adversary.perturbation.size])
            return self.adversary.rows(rows).region(
                batch.scores[:, rows], self.certified.scores[:, rows], size
            )

        impossible = self.certified.impossible
        marginals = found.marginals if impossible is None else np.where(impossible, np.nan, found.marginals)
        return measure(
            self.certified.job, batch, self.labels, marginals, Attacked(holds, found.lower, region)
        )

    def outages_not_covered(self) -> tuple[str, ...] | None:
        """Under a takeover, the columns whose empty cell counts as something that no score can say."""
        adversary = self.adversary
        if not self.certified.job.threat.is_takeover or adversary.budget == 0:
            return None
        trust = self.certified.job.asked.engine.trust
        given = adversary.given
        least, most = trust.odds(np.tile([0.0, 1.0], (len(given), 1)), given).T
        has_stand_in = ~np.isnan(trust.empty_odds[given, 0])
        covered = adversary.sensed & (has_stand_in | ((least <= 1) & (most >= 1)))
        may_fail = np.isin(adversary.sensor, adversary.sensor[adversary.attacked])
        return tuple(self.certified.job.reasoner.columns[column] for column in given[may_fail & ~covered])

    def curve(self) -> CertifiedCurve | None:
        largest = self.certified.largest
        if largest is None:
            return None
        perturbation = self.certified.exposure.perturbation
        sizes = (_CURVE_STEPS * min(perturbation.curve_unit, perturbation.limit / _CURVE_STEPS[-1])).tolist()
        labelled, wrong, sensors_wrong = np.zeros((3, len(largest)), bool)
        for _, known, right, own in self.labelled():
            labelled |= known
            wrong |= known & ~right
            sensors_wrong |= known & ~own
        ours = [largest >= size for size in sizes]
        theirs: list[Bools] = (
            [np.asarray(self._sensors_hold(size).all(axis=0)) for size in sizes] if all(self.sensed) else []
        )
        return CertifiedCurve(
            tuple(sizes),
            tuple(map(count, ours)),
            count(labelled),
            tuple(count(rows & labelled & ~wrong) for rows in ours),
            tuple(map(count, theirs)),
            tuple(count(rows & labelled & ~sensors_wrong) for rows in theirs),
        )


def tally(certified: "Certified", labels: Labels) -> CertifySummary:
    counts = _VerdictCounts(certified, labels)
    found = certified.found
    model = certified.job.reasoner.model
    asked = certified.job.asked
    gap = (
        found.gap[~np.isin(asked.columns, list(asked.inputs))]
        if asked.inputs and len(found.gap)
        else found.gap
    )
    accuracies = list(counts.accuracies())
    points = counts.operating_points()
    return CertifySummary(
        **vars(
            summarise(
                model, certified.batch, certified.reasons, labels, accuracies, certified.reliance, points
            )
        ),
        threat=certified.job.threat_in_words,
        route=str(found.route),
        verdicts=counts.verdicts(),
        rows_certified=count(counts.holds[certified.counted].all(axis=0)),
        bounds=len(gap) * count(found.status == 0),
        exact_bounds=count((gap == 0) & (found.status == 0)),
        largest_gap=float(np.nanmax(gap, initial=0.0)),
        largest_error=None if found.error is None else float(np.nanmax(found.error, initial=0.0)),
        from_votes=certified.job.threat.reads_votes,
        abstention=certified.exposure.abstention,
        votes_needed=certified.exposure.votes_needed,
        curve=counts.curve(),
        outages_not_covered=counts.outages_not_covered(),
    )
