"""Guaranteed bounds on a linear classifier's probabilities under every note of a grammar."""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.special import log_expit, logsumexp

from unswayed.arrays import Bools, Floats, Ints
from unswayed.errors import TooLargeError
from unswayed.text.chains import build_chain, facing_words, frame, is_local, join_counts
from unswayed.text.features import Features
from unswayed.text.fidelity import check_copy, compare
from unswayed.text.grammar import Grammar, Placement, Style, join_options
from unswayed.text.increments import BlockSteps, TextSteps
from unswayed.text.linear import LinearClassifier, as_texts, decide, log_probabilities
from unswayed.text.note_certificate import NoteCertificate
from unswayed.text.opaque import MAX_ENUMERATED
from unswayed.text.pipelines import has_known_classifier
from unswayed.text.relaxation import Group, Paths, Reciprocal, extremes
from unswayed.text.rounding import Rounding, row_sizes

_FEW_VARIANTS = 32
_FEW_CLASSES = 8
_BATCH_CELLS = 1 << 19
# Beyond these scores, two classes' sigmoids may round to the same number.
_SATURATED = 20.0
_UNDERFLOWED = -700.0


class LinearCertifier:
    """A linear model and a listed grammar, compiled once. `linear` is the copy that `as_linear` made.

    Raises:
        TooLargeError: The features are a black box, and there are too many notes to try them all.
    """

    def __init__(self, model: Any, linear: LinearClassifier, grammar: Grammar) -> None:
        self.model = linear
        self.grammar = grammar
        self.grammar.require_listed()
        self._original = model
        self._known = has_known_classifier(model)
        # One naive Bayes model for each class has no scores, and decides by its rounded probabilities.
        self._ties = not (isinstance(model, LinearClassifier) or hasattr(model, "decision_function"))
        features = self.model.features
        variants = self.grammar.size * len(self.grammar.placements)
        self._chains: list[list[_BoundChain]] = []
        if variants > _FEW_VARIANTS and isinstance(features, Features) and is_local(features):
            self._chains = [
                [_BoundChain(features, style, placement) for style in self.grammar.styles]
                for placement in self.grammar.placements
            ]
        elif variants > MAX_ENUMERATED:
            raise TooLargeError(
                f"Custom features are certified by trying all {variants:,} notes and placements, and the "
                f"limit is {MAX_ENUMERATED:,}. Subclasses, patched steps and narrow dtypes count as custom. "
                "Use scikit-learn's own analysers, or fewer notes."
            )
        self._rounding = Rounding(self.model)
        self._note_sizes = self._largest_note() if self._chains else np.zeros(2)
        steps = max(
            (len(bound.chain.options) for row in self._chains for bound in row), default=16 * variants
        )
        self._batch = max(1, min(_BATCH_CELLS // steps, 8 * _BATCH_CELLS // len(self.model.classes) ** 2))

    def certify(self, texts: Sequence[str]) -> NoteCertificate:
        texts = as_texts(texts)
        check_copy(self._original, self.model, texts, self.grammar)
        parts = [self._certify(texts[i : i + self._batch]) for i in range(0, len(texts) or 1, self._batch)]
        found = NoteCertificate.join(parts)
        check_copy(self._original, self.model, found.worst_texts)
        return found

    def _certify(self, texts: list[str]) -> NoteCertificate:
        model = self.model
        rows = np.arange(len(texts))
        matrix = model.features.transform(texts)
        bare = model.score_features(matrix)
        predicted = decide(bare)
        sizes = row_sizes(matrix)
        bounds = _NoteBounds(model, predicted, self._rounding.of_scores(sizes + self._note_sizes[:, None]))
        if self._chains and texts:
            tried = self._relax(texts, bounds)
        else:
            tried = [list(itertools.product(self.grammar.notes(), self.grammar.placements))] * len(texts)
        marked = [
            placement.apply(note, text)
            for text, row in zip(texts, tried, strict=True)
            for note, placement in row
        ]
        if not self._known:
            # Nothing vouches for this classifier on a text that it was not asked about.
            compare(self._original, model, texts + marked)
        width = len(tried[0]) if tried else 1
        variants = model.features.transform(marked)
        largest = row_sizes(variants).reshape(2, len(texts), width).max(axis=2)
        bounds.rounding = np.maximum(bounds.rounding, self._rounding.of_scores(largest))
        scores = model.score_features(variants).reshape(len(texts), width, bare.shape[1])
        scores = np.concatenate([scores, bare[:, None]], axis=1)
        probabilities = np.exp(log_probabilities(scores, model.link))
        threats = bounds.include_scores(scores)
        slack = self._rounding.of_probabilities(bounds.best_score - bounds.rounding)[:, None]
        worst = threats[:, :-1].argmax(axis=1)
        return NoteCertificate(
            probabilities=probabilities[:, -1],
            predicted=predicted,
            lower=np.maximum(bounds.lower * (1 - 1e-12) - slack, 0),
            upper=np.minimum(bounds.upper * (1 + 1e-12) + slack, 1),
            reached_lower=probabilities.min(axis=1),
            reached_upper=probabilities.max(axis=1),
            certified=(bounds.threat < 0) & ~(self._ties & bounds.may_tie()),
            flipped=(decide(scores) != predicted[:, None]).any(axis=1),
            worst_notes=[row[index][0] for row, index in zip(tried, worst, strict=True)],
            worst_texts=[marked[index] for index in rows * width + worst],
            classes=model.classes,
            methods=["bounds" if self._chains else "enumeration"] * len(texts),
        )

    def _largest_note(self) -> Floats:
        """The `row_sizes` that a note adds: those of each slot's largest option, and of the placement."""

        def largest(options: Sequence[str]) -> Floats:
            return np.asarray(row_sizes(self.model.features.transform(options)).max(axis=1))

        frames = [placement.apply("", "") for placement in self.grammar.placements]
        styles = [np.sum([largest(slot) for slot in style], axis=0) for style in self.grammar.styles]
        longest = [join_options(max(slot, key=len) for slot in style) for style in self.grammar.styles]
        return np.asarray(np.max([*styles, largest(longest)], axis=0) + largest(frames))

    def _relax(self, texts: list[str], bounds: "_NoteBounds") -> list[list[tuple[str, Placement]]]:
        """Widen `bounds` to hold every chain. Returns, for each text, the note that most harms each class."""
        model = self.model
        count = len(self.model.classes)
        harm = np.full((len(texts), count), -np.inf)
        chosen = np.empty((len(texts), count), object)
        for bound, steps in self._steps(texts):
            leads, ends, paths = bound.leads(model, steps)
            bounds.include_leads(leads, ends)
            leads[:, np.arange(count), np.arange(count)] = -np.inf
            worst = leads.max(axis=1)
            for row, column in zip(*np.nonzero(worst > harm), strict=True):
                chosen[row, column] = bound.chain, paths[row, column]
            harm = np.maximum(harm, worst)
        return [[(chain.note(path.tolist()), chain.placement) for chain, path in row] for row in chosen]

    def _steps(self, texts: list[str]) -> Iterator[tuple["_BoundChain", list[TextSteps]]]:
        blocks = self._chains[0][0].features.blocks
        framed = list[str]()
        counts = []
        for placement, styles in zip(self.grammar.placements, self._chains, strict=True):
            previous = framed
            framed = frame(placement, texts)
            if framed != previous:
                counts = [block.counts(framed) for block in blocks]
            facing = [facing_words(block, placement, framed) for block in blocks]
            for bound in styles:
                parts = [
                    TextSteps(steps, known, join_counts(steps.block, bound.chain, words))
                    for steps, known, words in zip(bound.steps, counts, facing, strict=True)
                ]
                yield bound, parts


class _BoundChain:
    """A chain, with what the features make of its edges."""

    def __init__(self, features: Features, style: Style, placement: Placement) -> None:
        self.features = features
        self.chain = build_chain(features, style, placement)
        self.paths = Paths(self.chain)
        self.steps = [
            BlockSteps(block, self.chain, counts, features.norm or block.norm)
            for block, counts in zip(features.blocks, self.chain.counts, strict=True)
        ]
        indices = range(len(features.blocks))
        self._groups = [list(indices)] if features.norm else [[index] for index in indices]

    def _reciprocal(self, members: list[int], steps: list[TextSteps]) -> Reciprocal | None:
        blocks = [self.features.blocks[index] for index in members]
        norm = self.features.norm or blocks[0].norm
        if norm is None:
            return None
        degree = 2 if norm == "l2" else 1
        scales = [abs(block.weight) ** degree if self.features.norm else 1.0 for block in blocks]
        floors = [
            scale * (1.0 if block.idf is None else float(block.idf.min()) ** degree)
            for block, scale in zip(blocks, scales, strict=True)
        ]
        size = reduce(
            add, (steps[index].size().times(scale) for index, scale in zip(members, scales, strict=True))
        )
        return Reciprocal(size, self.paths, 1 / degree, min(filter(None, floors), default=1.0))

    def leads(self, model: LinearClassifier, steps: list[TextSteps]) -> tuple[Floats, Floats, Ints]:
        """Bounds on score j minus score k at `[text, j, k]`, and on each score and its negative at
        `[sign, text, k]`; and the path that most harms each class."""
        reciprocals = [self._reciprocal(members, steps) for members in self._groups]
        blocks = self.features.blocks
        spans = self.features.spans
        count = len(model.classes)

        def bound(weights: Floats, bias: float) -> list[tuple[Floats, Ints]]:
            scores = [
                part.score(weights[s] * b.weight) for part, b, s in zip(steps, blocks, spans, strict=True)
            ]
            groups = [
                Group(reduce(add, (scores[index] for index in members)), reciprocal)
                for members, reciprocal in zip(self._groups, reciprocals, strict=True)
            ]
            (above, rise), (below, fall) = extremes(groups, self.paths)
            return [(above + bias, rise), (below - bias, fall)]

        texts = steps[0].texts
        leads = np.zeros((texts, count, count))
        ends = np.zeros((2, texts, count))
        paths = np.zeros((texts, count, len(self.chain.layers)), int)
        harm = np.full((texts, count), -np.inf)
        if count > _FEW_CLASSES or (count > 2 and model.link == "sigmoid"):
            for k in range(count):
                (ends[0, :, k], _), (ends[1, :, k], paths[:, k]) = bound(model.weights[:, k], model.bias[k])
            leads = (ends[0][:, :, None] + ends[1][:, None, :]) * (1 - np.eye(count))
        # Bounding a difference whole keeps what its two scores share: the note, and the norm.
        for k, j in itertools.combinations(range(count if count <= _FEW_CLASSES else 0), 2):
            direction = np.eye(count)[j, -len(model.bias) :] - np.eye(count)[k, -len(model.bias) :]
            found = bound(model.weights @ direction, float(model.bias @ direction))
            for (lead, path), winner, loser in zip(found, (j, k), (k, j), strict=True):
                leads[:, winner, loser] = lead
                worse = lead > harm[:, loser]
                harm[worse, loser] = lead[worse]
                paths[worse, loser] = path[worse]
        return leads, ends, paths


class _NoteBounds:
    """The hull of probabilities so far, and the most by which a rival may lead the predicted class."""

    def __init__(self, model: LinearClassifier, predicted: Ints, rounding: Floats) -> None:
        self._predicted = predicted
        self.rounding = rounding
        # No note takes the highest of a text's scores below this.
        self.best_score = np.full(len(predicted), np.inf)
        self._rival_score = np.full(len(predicted), -np.inf)
        self._count = len(model.classes)
        self._one_each = self._count > 2 and model.link == "sigmoid"
        self.lower = np.ones((len(predicted), self._count))
        self.upper = np.zeros((len(predicted), self._count))
        self.threat = np.full(len(predicted), -np.inf)

    def may_tie(self) -> Bools:
        """Whether a class with a lower score can reach the same sigmoid, once that is rounded."""
        return self._one_each & ((self._rival_score > _SATURATED) | (self.best_score < _UNDERFLOWED))

    def _include_highest(self, scores: Floats) -> None:
        own = np.arange(self._count) == self._predicted[:, None]
        self._rival_score = np.maximum(self._rival_score, np.where(own, -np.inf, scores).max(axis=1))

    def include_leads(self, leads: Floats, ends: Floats) -> None:
        rows = np.arange(len(leads))
        others = 1 - np.eye(self._count)
        leads = leads + self.rounding[:, None, None] * others
        rivals = np.where(others[self._predicted], leads[rows, :, self._predicted], -np.inf)
        self.threat = np.maximum(self.threat, rivals.max(axis=1))
        if self._one_each:
            self.best_score = np.minimum(self.best_score, (-ends[1]).max(axis=1))
            self._include_highest(ends[0])
            high = log_expit(ends[0] + self.rounding[:, None])
            low = log_expit(-ends[1] - self.rounding[:, None])
            leads = (high[:, :, None] - low[:, None, :]) * others
        self.lower = np.minimum(self.lower, np.exp(-logsumexp(leads, axis=1)))
        self.upper = np.maximum(self.upper, np.exp(-logsumexp(-leads, axis=2)))

    def include_scores(self, scores: Floats) -> Floats:
        """Take in real variants, `[text, variant, class]`. Returns the best rival's lead in each."""
        logs = log_probabilities(scores, "sigmoid" if self._one_each or self._count == 2 else "softmax")
        self.best_score = np.minimum(self.best_score, scores.max(axis=2).min(axis=1))
        if self._one_each:
            self._include_highest(scores.max(axis=1))
        # No log-probability moves by more than twice the largest change in a score.
        slack = 2 * self.rounding[:, None]
        self.lower = np.minimum(self.lower, np.exp(logs.min(axis=1) - slack))
        self.upper = np.maximum(self.upper, np.exp(np.minimum(logs.max(axis=1) + slack, 0)))
        full = np.concatenate([np.zeros_like(scores), scores], axis=2) if self._count == 2 else scores
        own = np.eye(self._count, dtype=bool)[self._predicted][:, None]
        threats = np.where(own, -np.inf, full).max(axis=2) - np.where(own, full, 0).sum(axis=2)
        self.threat = np.maximum(self.threat, threats.max(axis=1) + self.rounding)
        return np.asarray(threats)
