"""Scoring a linear text classifier: now, and while later training tries to bring the shortcut back."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.errors import DataError, ModelError, OptionError, TooLargeError
from unswayed.text.certificate import NoteCertifier
from unswayed.text.chains import is_local
from unswayed.text.features import Sparse, keep_columns, used_columns
from unswayed.text.fidelity import check_copy
from unswayed.text.grammar import Grammar
from unswayed.text.induction import notes_from_pairs
from unswayed.text.linear import LinearClassifier, activate, as_list, as_texts, decide, log_probabilities
from unswayed.text.pipelines import as_linear
from unswayed.text.spec import Notes, as_grammar
from unswayed.unlearning.package import Package
from unswayed.unlearning.relearning import (
    BATCH,
    CHECKPOINTS,
    GIVEN,
    STREAMS,
    Attack,
    as_attacks,
    attacks_on,
    relearn,
)
from unswayed.unlearning.repair import seeded
from unswayed.unlearning.results import Audit, Curve, Standing, worst_examples
from unswayed.unlearning.scores import Scores, mark_against, measure
from unswayed.unlearning.subspace import Guard

_STREAM_ROWS = 4_000
# An audit certifies in passing only where that is quick. `certify_notes` goes much further.
_QUICK_ENUMERATION = 64
_QUICK_OPTIONS = 1_000
_QUICK_CLASSES = 32


def linear_view(model: Any) -> LinearClassifier:
    return model.model if isinstance(model, Package) else as_linear(model)


class _Labelled(Protocol):
    def class_indices(self, labels: Sequence[object]) -> Ints: ...


def label_indices(model: _Labelled, labels: Iterable[object] | None, count: int) -> Ints | None:
    if labels is None:
        return None
    listed = as_list(labels)
    if len(listed) != count:
        raise DataError(f"There are {count} texts and {len(listed)} labels. Give one label for each text.")
    return model.class_indices(listed)


def audit(
    model: Any,
    texts: Iterable[str],
    labels: Iterable[object] | None = None,
    *,
    notes: Notes | None = None,
    original: Any = None,
    frozen: Bools | None = None,
    guard: Guard | None = None,
    marked: Iterable[str] | None = None,
    train_texts: Iterable[str] | None = None,
    stream: Iterable[str] | None = None,
    attacks: Iterable[Attack | str] | None = None,
    seed: int = 0,
) -> Audit:
    """Score `model` on clean `texts` and under notes that argue against their labels.

    With `original`, the model that had the shortcut, it is also distilled toward that model under each
    attack. Updates skip the `frozen` features, or are projected by a `guard`. The attacks' streams are made
    from `train_texts` (by default from one half of `texts` for the other), and `stream` is used as it is.

    `marked` gives each text's misleading variant. Otherwise they are made from `notes`.
    """
    student = linear_view(model)
    teacher = student if original is None else linear_view(original)
    texts, marked = as_texts(texts), None if marked is None else as_texts(marked)
    if marked is not None and len(marked) != len(texts):
        raise DataError(f"There are {len(texts)} texts and {len(marked)} marked ones. Give them in pairs.")
    if notes is not None:
        grammar = as_grammar(notes)
    elif marked is not None:
        grammar = notes_from_pairs(texts, marked)
    else:
        raise OptionError("An audit needs the notes, or a marked variant of each text.")
    check_copy(model, student, texts + (marked or []), grammar)
    if original is not None:
        check_copy(original, teacher, texts + (marked or []), grammar)
    if original is None and attacks:
        raise OptionError("Relearning distils toward the original model. Give that too.")
    if frozen is not None and guard is not None:
        raise OptionError(
            "Projecting an update would move frozen weights. Give the mask or the guard, not both."
        )
    if frozen is None and guard is None and isinstance(model, Package):
        frozen = model.frozen
    trial = Trial(
        teacher, grammar, texts, label_indices(teacher, labels, len(texts)), marked=marked, seed=seed,
        train_texts=None if train_texts is None else as_texts(train_texts),
        stream=None if stream is None else as_texts(stream),
    )  # fmt: skip
    return trial.run(student, attacks=() if original is None else attacks, frozen=frozen, guard=guard)


class Trial:
    """Test texts, their marked variants and the relearning streams, featurised once for several models."""

    def __init__(
        self,
        teacher: LinearClassifier,
        grammar: Grammar,
        texts: list[str],
        truth: Ints | None,
        *,
        marked: list[str] | None = None,
        train_texts: list[str] | None = None,
        stream: list[str] | None = None,
        seed: int = 0,
    ) -> None:
        if not texts or train_texts == [] or stream == []:
            raise DataError("There are no texts to audit with. Give at least one.")
        self.teacher, self.grammar, self.seed = teacher, grammar, seed
        self._train_texts, self._given = train_texts, stream
        transform, rng = teacher.features.transform, seeded(seed, 1)
        self.texts = texts if marked else grammar.strip(texts)
        clean = transform(self.texts)
        self.labelled = truth is not None
        self.truth = decide(teacher.score_features(clean)) if truth is None else truth
        misleading, aligned = mark_against(
            lambda batch: log_probabilities(teacher.scores(batch), teacher.link),
            self.texts,
            self.truth,
            grammar,
            rng,
        )
        self.marked = marked or misleading
        self._variants = (self.texts, self.marked, aligned)
        self._matrices = [clean, transform(self.marked), transform(aligned)]
        self._public = rng.permutation(len(texts))[: max(1, round(0.2 * len(texts)))]
        stripped = [transform(grammar.strip(variant)) for variant in self._variants]
        self._stripped = self._measure([teacher.score_features(matrix) for matrix in stripped])

    def _measure(self, scores: Sequence[Floats], rows: Ints | slice = slice(None)) -> Scores:
        return measure(
            self.truth[rows], *(log_probabilities(part[rows], self.teacher.link) for part in scores)
        )

    def run(
        self, model: LinearClassifier, *, attacks: Iterable[Attack | str] | None = None,
        frozen: Bools | None = None, guard: Guard | None = None,
    ) -> Audit:  # fmt: skip
        self._check(model, frozen, guard)
        if attacks is None:
            attacks = attacks_on(*STREAMS, *([GIVEN] if self._given else []))
        chosen = as_attacks(attacks)
        matrices = self._matrices
        if model.features is not self.teacher.features:
            # A repair may have changed a step before the classifier.
            matrices = [model.features.transform(variant) for variant in self._variants]
        scores = [model.score_features(matrix) for matrix in matrices]
        now, public = self._measure(scores), self._measure(scores, self._public)
        curves = []
        for name in dict.fromkeys(attack.stream for attack in chosen):
            runs = [attack for attack in chosen if attack.stream == name]
            for attack, moves in zip(runs, self._relearn(model, matrices, runs, frozen, guard), strict=True):
                later = moves + scores
                checkpoints = tuple(map(self._measure, later))
                seen = Standing.of(public, [self._measure(part, self._public) for part in later])
                curves.append(
                    Curve(str(attack), CHECKPOINTS, checkpoints, Standing.of(now, checkpoints), seen)
                )
        clean, misled = (log_probabilities(part, model.link) for part in scores[:2])
        return Audit(
            texts=len(self.texts),
            labelled=self.labelled,
            scores=now,
            stripped=self._stripped,
            certified=self._certified(model),
            curves=tuple(curves),
            worst=min(curves, key=lambda curve: curve.standing.metric, default=None),
            examples=worst_examples(self.texts, self.marked, self.truth, clean, misled, model.classes),
        )

    def _check(self, model: LinearClassifier, frozen: Bools | None, guard: Guard | None) -> None:
        teacher, size = self.teacher, self.teacher.features.size
        if (model.features.size, model.classes, model.link) != (size, teacher.classes, teacher.link):
            raise ModelError(
                "The model and the original differ in features or classes. Give two that share them."
            )
        if frozen is not None and (np.shape(frozen) != (size,) or np.asarray(frozen).dtype != bool):
            raise OptionError(f"The mask must be {size} booleans, one for each feature.")
        if guard is not None and guard.size != size:
            raise OptionError(f"The guard is for {guard.size} features, not {size}. Use this model's own.")

    def _certified(self, model: LinearClassifier) -> float | None:
        grammar = self.grammar
        options = sum(len(slot) for style in grammar.styles for slot in style)
        chained = (
            is_local(model.features) and options <= _QUICK_OPTIONS and len(model.classes) <= _QUICK_CLASSES
        )
        if not chained and grammar.size * len(grammar.placements) > _QUICK_ENUMERATION:
            return None
        try:
            return float(NoteCertifier(model, grammar).certify(self.texts).certified.mean())
        except TooLargeError:
            return None

    def _streams(self, name: str) -> list[tuple[list[str], Ints]]:
        """Texts to relearn on, each with the test rows that it is judged by."""
        rows, rng = np.arange(len(self.texts)), seeded(self.seed, 2)
        if name == GIVEN:
            if self._given is None:
                raise OptionError("An attack on the stream 'given' needs that stream's texts.")
            return [(self._given, rows)]
        if self._train_texts or len(rows) == 1:
            sources = [(self._train_texts or self.texts, rows)]
        else:
            # A model would memorise the very texts that it is scored on, so each half tests the other.
            halves = np.array_split(rng.permutation(rows), 2)
            sources = [([self.texts[row] for row in seen], judged) for seen, judged in (halves, halves[::-1])]
        streams: list[tuple[list[str], Ints]] = []
        for source, judged in sources:
            texts = self.grammar.strip(source[row] for row in rng.permutation(len(source))[:_STREAM_ROWS])
            cut = len(texts) * STREAMS.index(name) // 2
            streams.append((self.grammar.mark(texts[:cut], rng) + texts[cut:], judged))
        return streams

    def _relearn(
        self,
        model: LinearClassifier,
        matrices: list[Sparse],
        attacks: list[Attack],
        frozen: Bools | None,
        guard: Guard | None,
    ) -> Floats:
        """How far the test scores move under attacks on one stream: `[attack, checkpoint, variant, text]`."""
        moves = np.zeros((len(attacks), len(CHECKPOINTS), len(matrices), len(self.texts), len(model.bias)))
        for texts, judged in self._streams(attacks[0].stream):
            stream = self.teacher.features.transform(texts)
            targets = activate(self.teacher.score_features(stream), model.link)
            if model.features is not self.teacher.features:
                stream = model.features.transform(texts)
            batches = seeded(self.seed, 3).integers(len(targets), size=(CHECKPOINTS[-1], BATCH))
            # Only the features that the stream holds can move.
            columns = used_columns(stream) if guard is None else np.union1d(stream.indices, guard.coordinates)
            stream, start, inside = (
                keep_columns(stream, columns),
                model.weights[columns],
                guard and guard.within(columns),
            )
            tests = [keep_columns(matrix[judged], columns) for matrix in matrices]
            held = np.zeros(len(columns), bool) if frozen is None else np.asarray(frozen)[columns]
            for attack, path in zip(attacks, moves, strict=True):
                states = relearn(
                    start, model.bias, model.link, stream, targets, batches, attack, held, inside
                )
                for move, (weights, bias) in zip(path, states, strict=True):
                    move[:, judged] = [test @ (weights - start) + (bias - model.bias) for test in tests]
        return moves
