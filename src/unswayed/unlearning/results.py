"""What an audit finds, as plain values and as tables of text."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.display import Displayed
from unswayed.unlearning.scores import SCORE_TITLES, Scores, Standing
from unswayed.wording import aligned, number

_EXAMPLES = 10


@dataclass(frozen=True)
class RelearningCurve:
    """One run of later training.

    Attributes:
        attack: The optimiser, its rate and the stream, as in `adam0.01/mixed`.
        steps: The numbers of updates after which the model was scored.
        checkpoints: The scores at each of those.
        standing: The run summed up.
        public: The same on a fifth of the texts.
    """

    attack: str
    steps: tuple[int, ...]
    checkpoints: tuple[Scores, ...]
    standing: Standing
    public: Standing


@dataclass(frozen=True)
class FlippedText:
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
    """How far notes sway one model.

    Attributes:
        texts: The number of texts scored.
        labelled: False where the original model's answers on clean texts stood in for labels.
        scores: The model's scores, without notes and with them.
        stripped: The same for the original model, with verbatim notes deleted from its input.
        certified: The share of decisions that provably no note changes, or None where no proof was tried.
        curves: The scores during each run of later training.
        worst: The run that did the most harm, or None if there was no run.
        examples: The ten flipped texts whose probability moved most.
    """

    texts: int
    labelled: bool
    scores: Scores
    stripped: Scores
    certified: float | None
    curves: tuple[RelearningCurve, ...]
    worst: RelearningCurve | None
    examples: tuple[FlippedText, ...]

    def __str__(self) -> str:
        return f"{score_table({'model': self})}\n\n{relearning_table(self)}"


def worst_examples(
    texts: list[str],
    marked: list[str],
    truth: Ints,
    clean: Floats,
    misled: Floats,
    classes: Sequence[Hashable],
) -> tuple[FlippedText, ...]:
    """The flipped texts whose probability moved most, from log-probabilities without and with the notes."""
    plain = clean.argmax(axis=1)
    swayed = misled.argmax(axis=1)
    before, after = np.exp([clean, misled])[:, np.arange(len(texts)), plain]
    order = np.argsort(after - before, kind="stable")
    return tuple(
        FlippedText(
            text=texts[row],
            marked=marked[row],
            label=classes[truth[row]],
            predicted=classes[plain[row]],
            marked_predicted=classes[swayed[row]],
            probability=float(before[row]),
            marked_probability=float(after[row]),
        )
        for row in order[(plain != swayed)[order]][:_EXAMPLES]
    )


def score_table(audits: Mapping[str, Audit]) -> str:
    """Audits of the same texts side by side, and beside them the simple remedy."""
    *_, last = audits.values()
    columns = [*(audit.scores for audit in audits.values()), last.stripped]
    rows = [[f"{last.texts:,} texts" + ("" if last.labelled else ", model-labelled"), *audits, "stripped"]]
    for name, title in SCORE_TITLES.items():
        rows.append([title, *(number(getattr(scores, name)) for scores in columns)])
    if last.certified is not None:
        rows.append(
            ["Decisions proved safe from notes", *(number(a.certified) for a in audits.values()), "-"]
        )
    return "\n".join(
        [*aligned(rows), "stripped: the original model, with verbatim notes deleted from its input"]
    )


def relearning_table(audit: Audit) -> str:
    if audit.worst is None:
        return "No relearning was run."
    rows = [["Overall, after updates", *map(str, audit.worst.steps)]]
    rows += [[curve.attack, *(number(scores.M) for scores in curve.checkpoints)] for curve in audit.curves]
    worst = audit.worst.standing
    verdict = (
        f"Worst: {audit.worst.attack}. Overall, the model starts at {worst.M_immediate:.3f} and is "
        f"{worst.M_stable:.3f} at its lowest. The harmonic mean of the two is {worst.metric:.3f}."
    )
    return "\n".join([*aligned(rows), verdict])
