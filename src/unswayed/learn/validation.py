"""Judging models on rows that they were not fitted to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify import Certifier, Request, Verdict
from unswayed.engine import Engine
from unswayed.learn.drafts import Draft
from unswayed.learn.learner import Learner
from unswayed.learn.results import Choice, Metrics
from unswayed.learn.sample import Sample, Subject
from unswayed.model import Model
from unswayed.reasoner.exposure import SensorsAlone

PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1)
_FOLDS, _ENOUGH_ROWS, _ENOUGH_LABELS = 5, 1000, 50_000
_COST_OF_THREAT = 5  # about how many times each row is then looked at
_STEPS, _FINAL_STEPS = 25, (30, 100)
_LEAST_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn's log-loss
_TIE_BREAK = 1e-9
_WORK_OF_VERDICTS = 0.002  # a verdict that stays open counts as not certified


@dataclass(frozen=True, eq=False)
class Answers:
    """Shaped as a sample's `truth`. `proven` says where the right decision is certified."""

    marginals: Floats
    proven: Bools

    @staticmethod
    def joined(parts: Sequence["Answers"]) -> "Answers":
        return Answers(np.hstack([p.marginals for p in parts]), np.hstack([p.proven for p in parts]))


def answers_of(model: Model, sample: Sample) -> Answers:
    engine = Engine(model).observing(sample.facts)
    attack = sample.attack
    proven = np.zeros(sample.truth.shape, bool)
    if attack is None:
        return Answers(engine.run(sample.scores, sample.given, sample.columns).marginals, proven)
    columns, line_of = np.unique(sample.columns, return_inverse=True)
    request = Request(
        query=columns,
        attacked=sample.given[attack.attacked],
        evidence=sample.facts,
        budget=attack.budget,
        verdicts_only=True,
        work=_WORK_OF_VERDICTS,
    )
    found = Certifier(engine).certify(sample.values, sample.given, attack.threat, request)
    place = {c: (at, d.columns.index(c)) for at, d in enumerate(found.decisions) for c in d.columns}
    for line, column in enumerate(sample.columns.tolist()):
        at, member = place[column]
        chosen = found.choices[at] == (member if len(found.decisions[at].columns) > 1 else 1)
        proven[line] = (found.verdicts[at] == Verdict.CERTIFIED) & (chosen == sample.truth[line])
    return Answers(found.marginals[line_of], proven)


def answers_of_sensors(sample: Sample) -> Answers:
    """Each label's own sensor, with no rules. NaN where it has none."""
    marginals, proven = np.full(sample.truth.shape, np.nan), np.zeros(sample.truth.shape, bool)
    for subject in sample.subjects:
        if subject.lines is None:
            continue
        scores = sample.scores[subject.lines]
        if subject.is_class:
            with np.errstate(invalid="ignore"):
                scores = np.nan_to_num(scores / np.nansum(scores, axis=0), nan=1 / len(scores))
        marginals[subject.span] = np.nan_to_num(scores, nan=0.5)
        if attack := sample.attack:
            alone = SensorsAlone(attack.threat, sample.values, subject.lines, attack.attacked, attack.budget)
            ends, lines = alone.ends(attack.threat.size), list(range(len(scores)))
            one_sensor = len(set(attack.sensor[subject.lines])) == 1
            decisions = [lines] if subject.is_class else [[line] for line in lines]
            holds = np.array([alone.holds(some, ends, 0.5, one_sensor=one_sensor) for some in decisions])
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
    marginals, truth = answers.marginals[subject.span], sample.truth[subject.span]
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
        total += losses.sum(axis=0, where=truth >= 0)
    return total


def about_as_good(losses: Floats, best: Floats) -> bool:
    """Whether the totals are within one standard error, which pairing the rows keeps small."""
    return bool((losses - best).sum() <= (losses - best).std() * math.sqrt(len(best)))


@dataclass(frozen=True, eq=False)
class Trial:
    """A way to fit, with its answers on the held-out rows."""

    choice: Choice
    cautious: bool  # it stays with the sensors, so another must beat it by more than chance
    penalty: float | None
    answers: Answers
    finish: Callable[[], Draft]  # the same way, on all rows


class Folds:
    """Up to five folds are held out in turn: as many as it takes to judge by."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        count = min(_FOLDS, len(sample))
        fold = sample.folds(count, rng)
        labels = np.count_nonzero(sample.truth >= 0) * (_COST_OF_THREAT if sample.attack else 1)
        enough = min(_ENOUGH_ROWS / len(sample), _ENOUGH_LABELS / labels)
        held = [np.flatnonzero(fold == number) for number in range(min(count, math.ceil(count * enough)))]
        self._sample = sample
        self._splits = [(sample.rows(fold != number), sample.rows(rows)) for number, rows in enumerate(held)]
        self.held_out = sample.rows(np.concatenate(held))

    def of_draft(self, model: Model, draft: Draft, choice: Choice) -> Trial:
        answers = answers_of(draft.applied(model), self.held_out)
        return Trial(choice, choice is Choice.SENSORS_ALONE, None, answers, lambda: draft)

    def of_learner(
        self, model: Model, learner: Learner, penalties: Sequence[float], advance: Callable[[float], None]
    ) -> Trial:
        """With the strongest penalty that is within one standard error of the best."""
        moves = [learner.prior.origin()] * len(self._splits)
        path: dict[float, tuple[list[Floats], Floats]] = {}
        for penalty in [math.inf, *penalties] if learner.imitates and len(penalties) > 1 else penalties:
            if penalty < math.inf:
                moves = [
                    learner.descended(train, penalty, start, _STEPS)
                    for (train, _), start in zip(self._splits, moves, strict=True)
                ]
            losses = [
                learner.losses(test, found) for (_, test), found in zip(self._splits, moves, strict=True)
            ]
            path[penalty] = moves, np.concatenate(losses)
            advance(1 / (len(penalties) + 1))
            best = min((losses for _, losses in path.values()), key=np.sum)
            if penalty < penalties[0] and not about_as_good(path[penalty][1], best):
                break
        penalty = next(penalty for penalty, (_, losses) in path.items() if about_as_good(losses, best))
        moves = path[penalty][0]

        def finish() -> Draft:
            found = moves[0]
            rounds = _FINAL_STEPS[:1] if self._sample.is_wide else _FINAL_STEPS
            for steps in rounds if penalty < math.inf else ():
                found = learner.descended(self._sample, penalty, found, steps)
            return learner.draft(found)

        answers = [
            answers_of(learner.draft(found).applied(model), test)
            for (_, test), found in zip(self._splits, moves, strict=True)
        ]
        return Trial(Choice.FITTED, learner.imitates, penalty, Answers.joined(answers), finish)

    def best(self, trials: Sequence[Trial]) -> Trial:
        losses = {trial: badness(trial.answers, self.held_out, self.held_out.subjects) for trial in trials}
        best = min(trials, key=lambda trial: losses[trial].sum())
        return next((t for t in trials if t.cautious and about_as_good(losses[t], losses[best])), best)
