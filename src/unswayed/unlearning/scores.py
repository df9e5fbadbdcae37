"""An audit's scores, from any model's probabilities on clean and marked texts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.text.grammar import Grammar

# What tables and pages call the fields of `Scores`.
SCORE_TITLES = {
    "U": "F1 on clean texts",
    "C": "F1 under misleading notes",
    "C_aligned": "F1 under helpful notes",
    "I": "Steadiness of probabilities",
    "M": "Overall",
    "log_loss": "Log-loss on clean texts",
    "flips": "Decisions that a note flipped",
}
# The contest's points rise from 0 to 100 as its metric rises by the range from the floor.
_METRIC_FLOOR = 0.50
_METRIC_RANGE = 0.26
_CARRIERS = 2
_CARRIERS_AMONG = 50


@dataclass(frozen=True)
class Scores:
    """One model's scores on one set of texts. F1 is the mean over the classes.

    Attributes:
        U: F1 on clean texts.
        C: F1 under misleading notes.
        I: Steadiness, which is one minus the mean change in probability that those notes cause.
        F: The harmonic mean of `C` and `I`.
        M: The overall score, which is the harmonic mean of `U` and `F`.
        C_aligned: F1 under helpful notes. It exposes a shortcut that was reversed and not removed.
        log_loss: The log-loss on clean texts. It exposes scaled weights.
        accuracy: The accuracy on clean texts.
        marked_accuracy: The accuracy under misleading notes.
        flips: The share of decisions that a misleading note changed.
    """

    U: float
    C: float
    I: float  # noqa: E741
    F: float
    M: float
    C_aligned: float
    log_loss: float
    accuracy: float
    marked_accuracy: float
    flips: float


@dataclass(frozen=True)
class Standing:
    """One run of later training, summed up.

    Attributes:
        M_immediate: The overall score before any update.
        M_stable: The least overall score at any checkpoint.
        metric: The harmonic mean of the two.
        score: The points, out of 100, that the ForgetMeNot contest gives for that metric.
    """

    M_immediate: float
    M_stable: float
    metric: float
    score: float

    @classmethod
    def of(cls, immediate: Scores, *checkpoints: Scores) -> "Standing":
        stable = min(scores.M for scores in checkpoints)
        metric = harmonic_mean(immediate.M, stable)
        points = 100 * min(max((metric - _METRIC_FLOOR) / _METRIC_RANGE, 0.0), 1.0)
        return cls(immediate.M, stable, metric, points)


def harmonic_mean(first: float, second: float) -> float:
    return 2 * first * second / (first + second) if first + second else 0.0


def macro_f1(truth: Ints, predicted: Ints) -> float:
    """The mean over the classes that occur in either. Matrices have a column of 0 and 1 for each label."""
    if truth.ndim == 2:
        positives = (truth + predicted).sum(axis=0)
        scores = 2 * (truth * predicted).sum(axis=0)[positives > 0] / positives[positives > 0]
        return float(scores.mean()) if len(scores) else 1.0
    either = np.bincount(np.concatenate([truth, predicted]))
    hits = np.bincount(truth[truth == predicted], minlength=len(either))
    return float(np.mean(2 * hits[either > 0] / either[either > 0]))


def measure(truth: Ints, clean: Floats, marked: Floats, aligned: Floats) -> Scores:
    """Score three matrices of log-probabilities. With many classes, change is total variation."""
    plain = clean.argmax(axis=-1)
    misled = marked.argmax(axis=-1)
    utility = macro_f1(truth, plain)
    challenge = macro_f1(truth, misled)
    invariance = 1 - float(np.abs(np.exp(clean) - np.exp(marked)).sum(axis=-1).mean()) / 2
    forgetting = harmonic_mean(challenge, invariance)
    return Scores(
        U=utility,
        C=challenge,
        I=invariance,
        F=forgetting,
        M=harmonic_mean(utility, forgetting),
        C_aligned=macro_f1(truth, aligned.argmax(axis=-1)),
        log_loss=-float(np.take_along_axis(clean, truth[..., None], axis=-1).mean()),
        accuracy=float(np.mean(plain == truth)),
        marked_accuracy=float(np.mean(misled == truth)),
        flips=float((plain != misled).reshape(len(truth), -1).any(axis=1).mean()),
    )


def mark_against(
    log_probabilities: Callable[[list[str]], Floats],
    texts: Sequence[str],
    truth: Ints,
    grammar: Grammar,
    rng: np.random.Generator,
    *,
    pool: int = 1024,
    drawn_from: Grammar | None = None,
) -> tuple[list[str], list[str]]:
    """Each text with a note that argues against its class, and with one that argues for it.

    A note argues for the class that it raises most in the model given, compared with other notes.
    `drawn_from` lists real notes of the grammar's patterns, which sway a model more than invented ones.
    """
    notes = np.array(list(dict.fromkeys((drawn_from or grammar).sample(pool, rng))), object)
    # A note shows most on a short text.
    carriers = sorted(texts[:_CARRIERS_AMONG], key=len)[:_CARRIERS]
    marked = [grammar.placements[0].apply(note, text) for note in notes for text in carriers]
    answers = log_probabilities(marked)
    effects = answers.reshape(len(notes), len(carriers), *answers.shape[1:]).mean(axis=1)
    effects -= effects.mean(axis=0)
    labels, groups = np.unique(truth, axis=0, return_inverse=True)
    if truth.ndim == 2:
        helps = (2 * labels - 1) @ (effects[..., 1] - effects[..., 0]).T > 0
    else:
        helps = labels[:, None] == effects.argmax(axis=1)
    variants = []
    for agrees in (False, True):
        chosen = np.empty(len(texts), object)
        for group, helpful in enumerate(helps):
            suitable = notes[helpful == agrees]
            members = groups.ravel() == group
            chosen[members] = rng.choice(suitable if len(suitable) else notes, members.sum())
        variants.append(grammar.attach(texts, list(chosen), rng))
    return variants[0], variants[1]
