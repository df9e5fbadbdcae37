"""Judging models on rows that they were not fitted to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify import Certifier, Request, Verdict
from unswayed.certify.adversary import Adversary
from unswayed.engine import Engine
from unswayed.engine.wide import WideEngine, engine_for
from unswayed.learn.results import Metrics
from unswayed.learn.sample import Sample, Subject
from unswayed.learn.wide import WORK_ON_WIDE_MODELS, marginals_of
from unswayed.model import Model
from unswayed.threats.alone import SensorsAlone

_ERRORS_OF_OPTIMISM = 3
_ROUNDING_OF_LOSS = 1e-6
_LEAST_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn's log-loss
_TIE_BREAK = 1e-9
_WORK_OF_VERDICTS = 0.002  # a verdict that stays open counts as not certified


@dataclass(frozen=True, eq=False)
class Answers:
    """Shaped as a sample's `truth`. `proven` says where the right decision is certified."""

    marginals: Floats
    proven: Bools

    def first(self, rows: int) -> "Answers":
        return Answers(self.marginals[:, :rows], self.proven[:, :rows])

    @staticmethod
    def joined(parts: Sequence["Answers"]) -> "Answers":
        return Answers(np.hstack([p.marginals for p in parts]), np.hstack([p.proven for p in parts]))


@dataclass(frozen=True, eq=False)
class BoundedScores:
    """One score for each row, and how far the threat can move it. NaN is no answer."""

    value: Floats
    lower: Floats
    upper: Floats

    @staticmethod
    def joined(parts: Sequence["BoundedScores"]) -> "BoundedScores":
        return BoundedScores(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(BoundedScores))
        )


def _request(attack: Adversary, columns: Ints, engine: Engine) -> Request:
    sources, sizes = np.unique(attack.sensor, return_counts=True)
    return Request(
        query=columns,
        attacked=attack.given[attack.attacked],
        evidence=attack.given[~attack.sensed],
        budget=attack.budget,
        sources=[attack.given[attack.sensor == source].tolist() for source in sources[sizes > 1]],
        work=WORK_ON_WIDE_MODELS if isinstance(engine, WideEngine) else _WORK_OF_VERDICTS,
    )


def bounds_of(
    model: Model, sample: Sample, lines: Sequence[int], *, attacked: bool = True
) -> list[BoundedScores]:
    """The marginals of some labelled atoms, with the certifier's bounds if they are `attacked`."""
    engine = engine_for(model).observing(sample.facts)
    columns = sample.columns[list(lines)]
    if sample.attack is None or not attacked:
        return [
            BoundedScores(own, own, own) for own in marginals_of(engine, sample.scores, sample.given, columns)
        ]
    request = _request(sample.attack, columns, engine)
    found = Certifier(engine).certify(sample.values, sample.given, sample.attack.perturbation, request)
    return [BoundedScores(*ends) for ends in zip(found.marginals, found.lower, found.upper, strict=True)]


def answers_of(model: Model, sample: Sample) -> Answers:
    engine = engine_for(model).observing(sample.facts)
    attack = sample.attack
    proven = np.zeros(sample.truth.shape, bool)
    if attack is None:
        return Answers(marginals_of(engine, sample.scores, sample.given, sample.columns), proven)
    columns, line_of = np.unique(sample.columns, return_inverse=True)
    request = replace(_request(attack, columns, engine), verdicts_only=True)
    found = Certifier(engine).certify(sample.values, sample.given, attack.perturbation, request)
    place = {c: (at, d.columns.index(c)) for at, d in enumerate(found.decisions) for c in d.columns}
    for line, column in enumerate(sample.columns.tolist()):
        at, member = place[column]
        chosen = found.choices[at] == (member if len(found.decisions[at].columns) > 1 else 1)
        proven[line] = (found.verdicts[at] == Verdict.CERTIFIED) & (chosen == sample.truth[line])
    return Answers(found.marginals[line_of], proven)


def answers_of_sensors(sample: Sample) -> Answers:
    """Each label's own sensor, with no rules. NaN where it has none."""
    marginals = np.full(sample.truth.shape, np.nan)
    proven = np.zeros(sample.truth.shape, bool)
    for subject in sample.subjects:
        if subject.lines is None:
            continue
        scores = sample.scores[subject.lines]
        if subject.is_class:
            with np.errstate(invalid="ignore"):
                scores = np.nan_to_num(scores / np.nansum(scores, axis=0), nan=1 / len(scores))
        marginals[subject.span] = np.nan_to_num(scores, nan=0.5)
        if attack := sample.attack:
            alone = SensorsAlone(attack, sample.values, subject.lines)
            ends = alone.ends(attack.perturbation.size)
            lines = list(range(len(scores)))
            decisions = [lines] if subject.is_class else [[line] for line in lines]
            holds = np.array([alone.holds(some, ends, 0.5) for some in decisions])
            proven[subject.span] = holds & _right(
                marginals[subject.span], sample.truth[subject.span], subject
            )
    return Answers(marginals, proven)


def _right(marginals: Floats, truth: Ints, subject: Subject) -> Bools:
    top = np.nan_to_num(marginals).argmax(axis=0) == np.arange(len(marginals))[:, None]
    return np.asarray(((top if subject.is_class else marginals > 0.5) == truth) & ~np.isnan(marginals))


def _log_losses(marginals: Floats, truth: Ints) -> Floats:
    return np.asarray(-np.log(np.fmax(np.where(truth == 1, marginals, 1 - marginals), _LEAST_PROBABILITY)))


def average_precision(truth: Bools, scores: Floats) -> float | None:
    """As scikit-learn defines it, which would take longer to import than most fits take to run."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    found = truth[order].cumsum()[ends]
    return float(np.diff(found, prepend=0) @ (found / (ends + 1)) / found[-1]) if truth.any() else None


def metrics(answers: Answers, sample: Sample, subject: Subject) -> Metrics | None:
    """A row with no answer is wrong, and as wrong as log-loss can tell."""
    marginals = answers.marginals[subject.span]
    truth = sample.truth[subject.span]
    if not (known := truth >= 0).any():
        return None
    return Metrics(
        accuracy=float(_right(marginals, truth, subject)[known].mean()),
        log_loss=float(_log_losses(marginals, truth)[known].mean()),
        average_precision=None
        if subject.is_class
        else average_precision(truth[known] == 1, np.nan_to_num(marginals[known])),
        certified_accuracy=float(answers.proven[subject.span][known].mean()) if sample.attack else None,
    )


def badness(answers: Answers, sample: Sample, subjects: Sequence[Subject]) -> Floats:
    """What decides between models, row by row: the log-loss, or under a threat the labels not certified."""
    total = np.zeros(len(sample))
    for subject in subjects:
        truth = sample.truth[subject.span]
        losses = _log_losses(answers.marginals[subject.span], truth)
        if sample.attack:
            losses = ~answers.proven[subject.span] + _TIE_BREAK * losses
        total += (losses * sample.label_weights[subject.span]).sum(axis=0, where=truth >= 0)
    return total


def about_as_good(losses: Floats, best: Floats, *, errors: float = 1.0) -> bool:
    """Whether the totals are within so many standard errors, which pairing the rows keeps small."""
    return bool((losses - best).sum() <= errors * (losses - best).std() * math.sqrt(len(best)))


def bears_out(own: Answers, held_out: Answers, sample: Sample) -> bool:
    """Whether a model's `own` answers agree with the figures of `held_out`, within those figures' noise.

    The model was fitted to some of these rows, so it may look better by more than it may look worse.
    """
    for subject in sample.subjects:
        found = metrics(own, sample, subject)
        claimed = metrics(held_out, sample, subject)
        if found is None or claimed is None:
            continue
        truth = sample.truth[subject.span]
        rows = int((truth >= 0).any(axis=0).sum())
        positives = int((truth == 1).any(axis=0).sum())
        spread = _log_losses(held_out.marginals[subject.span], truth)[truth >= 0].std()
        agreements = (
            found.log_loss <= claimed.log_loss + spread / math.sqrt(rows) + _ROUNDING_OF_LOSS,
            _shares_agree(found.accuracy, claimed.accuracy, rows),
            _shares_agree(found.certified_accuracy, claimed.certified_accuracy, rows),
            _shares_agree(found.average_precision, claimed.average_precision, positives),
        )
        if not all(agreements):
            return False
    return True


def _shares_agree(found: float | None, claimed: float | None, rows: int) -> bool:
    if found is None or claimed is None:
        return True
    error = math.sqrt(max(claimed * (1 - claimed), 1 / rows) / rows)
    return claimed - error <= found <= claimed + _ERRORS_OF_OPTIMISM * error
