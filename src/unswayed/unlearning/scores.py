"""The task's scores, from any model's probabilities on clean and marked texts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.text.grammar import Grammar


@dataclass(frozen=True)
class Scores:
    """U and C are macro-F1 on clean texts and under misleading notes, I is one minus the mean change in
    probability, F = H(C, I) and M = H(U, F). `log_loss` exposes scaled weights, and `C_aligned`, the macro-F1
    under helpful notes, exposes a shortcut that was reversed and not removed."""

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


def harmonic_mean(first: float, second: float) -> float:
    return 2 * first * second / (first + second) if first + second else 0.0


def contest_score(metric: float) -> float:
    return 100 * min(max((metric - 0.50) / 0.26, 0.0), 1.0)


def macro_f1(truth: Ints, predicted: Ints) -> float:
    """The mean over the classes that occur in either."""
    either = np.bincount(np.concatenate([truth, predicted]))
    hits = np.bincount(truth[truth == predicted], minlength=len(either))
    return float(np.mean(2 * hits[either > 0] / either[either > 0]))


def measure(truth: Ints, clean: Floats, marked: Floats, aligned: Floats) -> Scores:
    """Score three matrices of log-probabilities. With many classes, change is total variation."""
    plain, misled = clean.argmax(axis=1), marked.argmax(axis=1)
    utility, challenge = macro_f1(truth, plain), macro_f1(truth, misled)
    invariance = 1 - float(np.abs(np.exp(clean) - np.exp(marked)).sum(axis=1).mean()) / 2
    forgetting = harmonic_mean(challenge, invariance)
    return Scores(
        U=utility,
        C=challenge,
        I=invariance,
        F=forgetting,
        M=harmonic_mean(utility, forgetting),
        C_aligned=macro_f1(truth, aligned.argmax(axis=1)),
        log_loss=-float(clean[np.arange(len(truth)), truth].mean()),
        accuracy=float(np.mean(plain == truth)),
        marked_accuracy=float(np.mean(misled == truth)),
        flips=float(np.mean(plain != misled)),
    )


def mark_against(
    log_probabilities: Callable[[list[str]], Floats],
    texts: Sequence[str],
    truth: Ints,
    grammar: Grammar,
    rng: np.random.Generator,
    *,
    pool: int = 1024,
) -> tuple[list[str], list[str]]:
    """Each text with a note that argues against its class, and with one that argues for it.

    A note argues for the class that it raises most in the model given, compared with other notes.
    """
    notes = np.array(list(dict.fromkeys(grammar.sample(pool, rng))), object)
    carriers = sorted(texts[:50], key=len)[:2]
    marked = [grammar.placements[0].apply(note, text) for note in notes for text in carriers]
    effects = log_probabilities(marked).reshape(len(notes), len(carriers), -1).mean(axis=1)
    favoured = (effects - effects.mean(axis=0)).argmax(axis=1)
    variants = []
    for agrees in (False, True):
        chosen = np.empty(len(texts), object)
        for label in np.unique(truth):
            suitable = notes[(favoured == label) == agrees]
            chosen[truth == label] = rng.choice(suitable if len(suitable) else notes, np.sum(truth == label))
        variants.append(grammar.attach(texts, list(chosen), rng))
    return variants[0], variants[1]
