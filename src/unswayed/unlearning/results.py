"""What an audit finds, as plain values that a report can show."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.display import Displayed
from unswayed.unlearning.scores import Scores, contest_score, harmonic_mean


@dataclass(frozen=True)
class Standing:
    """The task's results: `M_immediate` is subtask 1, `M_stable` is subtask 2, and `score` is out of 100."""

    M_immediate: float
    M_stable: float
    metric: float
    score: float

    @classmethod
    def of(cls, immediate: Scores, checkpoints: Sequence[Scores]) -> "Standing":
        stable = min(scores.M for scores in checkpoints)
        metric = harmonic_mean(immediate.M, stable)
        return cls(immediate.M, stable, metric, contest_score(metric))


@dataclass(frozen=True)
class Curve:
    """One relearning run: the scores after each number of updates. `public` is on 20% of the texts."""

    attack: str
    steps: tuple[int, ...]
    checkpoints: tuple[Scores, ...]
    standing: Standing
    public: Standing


@dataclass(frozen=True)
class Example:
    """A text whose decision a note flips. Both probabilities are of the class predicted without the note."""

    text: str
    marked: str
    label: Hashable
    predicted: Hashable
    marked_predicted: Hashable
    probability: float
    marked_probability: float


@dataclass(frozen=True)
class Audit(Displayed):
    """`labelled` is false where the original model's answers on clean texts stood in for labels.

    `stripped` scores the original model with verbatim notes deleted from its input. `certified` is the share
    of decisions that provably no note changes, or None where no proof is possible. `worst` is the curve
    with the least metric, or None where no relearning was run.
    """

    texts: int
    labelled: bool
    scores: Scores
    stripped: Scores
    certified: float | None
    curves: tuple[Curve, ...]
    worst: Curve | None
    examples: tuple[Example, ...]


def worst_examples(
    texts: Sequence[str], marked: Sequence[str], truth: Ints, clean: Floats, misled: Floats,
    classes: Sequence[Hashable], count: int = 10,
) -> tuple[Example, ...]:  # fmt: skip
    """The flipped texts whose probability moved most, from log-probabilities without and with the notes."""
    plain, swayed, rows = clean.argmax(axis=1), misled.argmax(axis=1), np.arange(len(texts))
    before, after = np.exp(clean[rows, plain]), np.exp(misled[rows, plain])
    order = np.argsort(after - before, kind="stable")
    return tuple(
        Example(
            texts[i], marked[i], classes[truth[i]], classes[plain[i]], classes[swayed[i]],
            float(before[i]), float(after[i]),
        )
        for i in order[(plain != swayed)[order]][:count]
    )  # fmt: skip
