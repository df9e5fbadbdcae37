"""Pipelines and classifiers that are linear in their features, as a `TextModel`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import ModelError, OptionError, TooLargeError
from unswayed.text.certificate import NoteCertifier
from unswayed.text.chains import is_local
from unswayed.text.eraser import Eraser
from unswayed.text.features import Features, Sparse, keep_columns, used_columns
from unswayed.text.fidelity import check_copy
from unswayed.text.grammar import Grammar
from unswayed.text.linear import LinearClassifier, activate, log_probabilities
from unswayed.text.pipelines import as_linear, copied, prepend_eraser, split_eraser
from unswayed.unlearning.attacks import Attack
from unswayed.unlearning.linear.careful import careful_repair
from unswayed.unlearning.linear.relearning import BATCH, CHECKPOINTS, relearn
from unswayed.unlearning.linear.repair import Repair
from unswayed.unlearning.linear.subspace import note_features
from unswayed.unlearning.opaque.columns import column_transformers
from unswayed.unlearning.opaque.estimator import EstimatorTextModel
from unswayed.unlearning.opaque.repair import refitting_baseline
from unswayed.unlearning.request import RepairRequest
from unswayed.unlearning.sampling import Draw, seeded
from unswayed.unlearning.storage import GUARD, save_classifier
from unswayed.unlearning.text_model import Repaired, TextModel

_SUMMARIES = {
    "unchanged": "The model is unchanged: the notes hardly move it, or no repair was worth its cost.",
    "projected": "The notes' direction was taken out of the weights, and nothing was refitted.",
    "zeroed": "Features of the notes were set to zero, and nothing was refitted.",
    "refitted": "The notes were silenced, and the other weights were refitted on the texts.",
}
# An audit certifies in passing only where that is quick. `certify_notes` goes much further.
_QUICK_ENUMERATION = 64
_QUICK_OPTIONS = 1_000
_QUICK_CLASSES = 32


class LinearTextModel(TextModel):
    """It runs `linear`, a copy of the source's features and weights."""

    erases_whole_input = True
    checkpoints = CHECKPOINTS
    repair_attacks = ("sgd1/mixed", "adam0.01/mixed")
    audit_optimisers = ("sgd0.2", "sgd1", "sgd5", "adam0.002", "adam0.01", "adam0.05")

    def __init__(self, source: Any, linear: LinearClassifier | None = None) -> None:
        super().__init__(source)
        self.linear = linear or as_linear(source)
        self.eraser = next(iter(split_eraser(source)[0]), None)
        self.erases_by_default = self.eraser is not None or not isinstance(source, LinearClassifier)
        self._matrices: dict[tuple[str, ...], Sparse] = {}

    @staticmethod
    def accepts(model: Any) -> bool:
        try:
            as_linear(model)
        except (ModelError, TypeError, ValueError):  # A classifier may refuse the probe of its link.
            return False
        return not column_transformers(model)

    @property
    def classes(self) -> Sequence[Hashable]:
        return self.linear.classes

    def _matrix(self, texts: list[str]) -> Sparse:
        """Every attack meets the same texts, and featurising them is most of its cost."""
        key = tuple(texts)
        if key not in self._matrices:
            self._matrices[key] = self.linear.features.transform(texts)
        return self._matrices[key]

    def log_probabilities(self, texts: list[str]) -> Floats:
        return log_probabilities(self.linear.score_features(self._matrix(texts)), self.linear.link)

    def check(self, texts: list[str], grammar: Grammar) -> None:
        check_copy(self.source, self.linear, texts, grammar)

    def certified_share(self, texts: list[str], grammar: Grammar) -> float | None:
        if not grammar.is_listed:
            return None
        options = sum(len(slot) for style in grammar.styles for slot in style)
        small = options <= _QUICK_OPTIONS and len(self.classes) <= _QUICK_CLASSES
        few = grammar.size * len(grammar.placements) <= _QUICK_ENUMERATION
        if not (few or (small and is_local(self.linear.features))):
            return None
        try:
            return float(NoteCertifier(self.linear, grammar).certify(texts).certified.mean())
        except TooLargeError:
            return None

    def _check_constraint(self) -> None:
        size = self.linear.features.size
        mask = np.asarray(self.frozen)
        if self.frozen is not None and (mask.shape != (size,) or mask.dtype != bool):
            raise OptionError(f"The mask must be {size} booleans, one for each feature.")
        if self.guard and self.guard.size != size:
            raise OptionError(f"The guard is for {self.guard.size} features, not {size}. Use the model's.")

    def repair(self, request: RepairRequest) -> Repaired:
        if request.tuning is not None:
            raise OptionError("Fine-tuning is for transformers. Leave its options out.")
        alone, *gentler = (self._repaired(*pair) for pair in self._repair_weights(request))
        return replace(alone, behind_eraser=next(iter(gentler), None))

    def _repair_weights(self, request: RepairRequest) -> list[tuple[Any, Repair]]:
        return careful_repair(self.source, request)

    def _repaired(self, source: Any, done: Repair) -> Repaired:
        model = type(self)(source, done.model).held_to(done.frozen, None)
        if done.model.features is self.linear.features:
            model._matrices = self._matrices
        return Repaired(model, done.method, _SUMMARIES[done.method], done.settings, done.guard)

    def with_eraser(self, eraser: Eraser) -> "LinearTextModel | None":
        if isinstance(self.source, LinearClassifier):
            # A subclass, such as a contest package, has a format with no place for an eraser.
            if type(self.source) is not LinearClassifier:
                return None
            source = prepend_eraser(replace(self.source, weights=self.source.weights.copy()), eraser)
        else:
            source = prepend_eraser(copied(self.source, self.linear), eraser)
        return LinearTextModel(source).held_to(self.frozen, None)

    def baselines(self, request: RepairRequest) -> dict[str, TextModel]:
        features = self.linear.features
        estimator = None if isinstance(self.source, LinearClassifier) else EstimatorTextModel(self.source)
        if not isinstance(features, Features):
            return estimator.baselines(request) if estimator else {}
        weights = self.linear.weights.copy()
        weights[note_features(features, request.grammar, seeded(request.seed, Draw.SUBSPACE))] = 0
        zeroed = LinearTextModel(
            LinearClassifier(features, weights, self.linear.bias, self.linear.classes, self.linear.link)
        )
        zeroed._matrices = self._matrices
        return {"zeroing": zeroed, **(refitting_baseline(estimator, request) if estimator else {})}

    def relearn(
        self, original: TextModel, stream: list[str], attacks: list[Attack], tests: list[list[str]], seed: int
    ) -> Iterator[Floats]:
        model = self.linear
        if not isinstance(original, LinearTextModel) or _shape(original.linear) != _shape(model):
            raise ModelError("The model and the original differ in their features. Give two that share them.")
        targets = activate(original.linear.score_features(original._matrix(stream)), model.link)
        batches = seeded(seed, Draw.BATCHES).integers(len(stream), size=(CHECKPOINTS[-1], BATCH))
        # Only the features that the stream holds, or that the guard mixes them with, can move.
        columns = used_columns(self._matrix(stream))
        guard = None
        if self.guard:
            columns = np.union1d(columns, self.guard.coordinates)
            guard = self.guard.within(columns)
        frozen = np.zeros(len(columns), bool) if self.frozen is None else np.asarray(self.frozen)[columns]
        inputs = keep_columns(self._matrix(stream), columns)
        start = model.weights[columns]
        now = np.array([model.score_features(self._matrix(texts)) for texts in tests])
        narrowed = [keep_columns(self._matrix(texts), columns) for texts in tests]
        for attack in attacks:
            states = relearn(start, model.bias, model.link, inputs, targets, batches, attack, frozen, guard)
            moves = [
                [test @ (weights - start) + (bias - model.bias) for test in narrowed]
                for weights, bias in states
            ]
            yield log_probabilities(now + moves, model.link)

    def file_names(self, suffix: str | None) -> list[str]:
        usual = ".safetensors" if isinstance(self.source, LinearClassifier) else ".skops"
        return [f"model{(suffix or usual).lower()}", GUARD]

    def save(self, folder: Path, suffix: str | None) -> Path:
        path = folder / self.file_names(suffix)[0]
        save_classifier(self.source, path)
        return path


def _shape(model: LinearClassifier) -> tuple[int, str]:
    return model.features.size, model.link
