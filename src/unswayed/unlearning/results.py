"""What an audit finds, as plain values and as tables of text."""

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

    def __str__(self) -> str:
        return f"{score_table([('model', self)])}\n\n{relearning_table(self)}"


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


def score_table(audits: Sequence[tuple[str, Audit]]) -> str:
    """Audits side by side, and beside them the simple remedy."""
    rows = {
        "U, macro-F1 on clean texts": "U",
        "C, under misleading notes": "C",
        "C_aligned, under helpful notes": "C_aligned",
        "I, steadiness of probabilities": "I",
        "F = H(C, I)": "F",
        "M_immediate = H(U, F)": "M",
        "log-loss on clean texts": "log_loss",
        "decisions that a note flipped": "flips",
    }
    last = audits[-1][1]
    columns = [*((name, audit.scores) for name, audit in audits), ("stripped", last.stripped)]
    heading = f"{last.texts:,} texts" + ("" if last.labelled else ", model-labelled")
    lines = [f"{heading:32}" + "".join(f"{name:>10}" for name, _ in columns)]
    lines += [
        f"{title:32}" + "".join(f"{getattr(s, key):10.3f}" for _, s in columns) for title, key in rows.items()
    ]
    if last.certified is not None:
        lines.append(
            f"{'decisions proved safe from notes':32}" + "".join(f"{a.certified:10.3f}" for _, a in audits)
        )
    return "\n".join([*lines, "stripped: the original model, with verbatim notes deleted from its input"])


def relearning_table(audit: Audit) -> str:
    if audit.worst is None:
        return "No relearning was run."
    steps = "".join(f"{step:7}" for step in audit.worst.steps)
    lines = [f"{'M after updates':18}{steps}  M_stable  metric  score  public 20%"]
    for curve in audit.curves:
        standing, path = curve.standing, "".join(f"{scores.M:7.3f}" for scores in curve.checkpoints)
        lines.append(
            f"{curve.attack:18}{path}{standing.M_stable:10.3f}{standing.metric:8.3f}{standing.score:7.1f}"
            f"{curve.public.score:12.1f}"
        )
    worst = audit.worst.standing
    lines.append(
        f"Worst: {audit.worst.attack}. Subtask 1 {worst.M_immediate:.3f}, subtask 2 {worst.M_stable:.3f}, "
        f"metric {worst.metric:.3f}, score {worst.score:.1f}."
    )
    return "\n".join(lines)
