"""Repairing any scikit-learn classifier: retire the notes' terms, or fit its last step again."""

import copy
import math
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline

from unswayed.arrays import Floats, Ints
from unswayed.errors import OptionError
from unswayed.text.eraser import MARK
from unswayed.unlearning.linear.comparing import UNLABELLED_COST, clearly_above, is_harm
from unswayed.unlearning.linear.subspace import representative_notes
from unswayed.unlearning.request import FREEZE_SHARE, RepairRequest
from unswayed.unlearning.sampling import Draw, seeded
from unswayed.unlearning.scores import mark_against
from unswayed.unlearning.text_model import Repaired, TextModel

if TYPE_CHECKING:
    from unswayed.unlearning.opaque.estimator import EstimatorTextModel

_SUMMARIES = {
    "unchanged": "The weights are unchanged: the notes hardly move them, or no repair was worth its cost.",
    "zeroed": "The notes' own terms were retired from the vocabulary, and nothing was refitted.",
    "refitted": "The last step was fitted again on the texts, half of them under random notes.",
}
_IGNORED_SWAY = 0.005
# A refit that gains this much on clean texts may move the classes' operating point, which the notes had set.
_LARGE_GAIN = 0.05
_FOLDS = 3
_MOST_COMPARED = 2_000
_MOST_FITTED = 10_000
_CLEAN = 0


def with_head(model: Any, head: Any) -> Any:
    """The model with another last step. The earlier steps are shared."""
    result = copy.copy(model)
    if hasattr(model, "best_estimator_"):
        result.best_estimator_ = with_head(model.best_estimator_, head)
    elif isinstance(model, Pipeline):
        *front, (name, last) = model.steps
        result.steps = [*front, (name, with_head(last, head))]
    else:
        return head
    return result


def without_terms(model: Any, notes: list[str], texts: list[str]) -> Any | None:
    """A copy that no longer counts the terms which notes use more than texts do, or None if it has none."""
    copies: dict[int, Any] = {}
    result = copy.deepcopy(model, copies)
    changed = False
    for part in list(copies.values()):
        if not isinstance(part, CountVectorizer) or not hasattr(part, "vocabulary_"):
            continue
        in_texts = _shares(map(part.build_analyzer(), texts))
        for term, share in _shares(map(part.build_analyzer(), notes)).items():
            if term in part.vocabulary_ and share > in_texts.get(term, 0):
                # The column must stay for the later steps, so it gets a name that no text has.
                part.vocabulary_[f"{MARK}{term}{MARK}"] = part.vocabulary_.pop(term)
                changed = True
    return result if changed else None


def _shares(documents: Iterable[list[str]]) -> dict[str, float]:
    sets = list(map(set, documents))
    return {term: count / len(sets) for term, count in Counter(t for terms in sets for t in terms).items()}


class _Examples:
    """The request's texts without notes, in random order, with what the model should say of them."""

    def __init__(self, model: "EstimatorTextModel", request: RepairRequest) -> None:
        self._model = model
        self.rng = seeded(request.seed, Draw.REPAIR)
        order = self.rng.permutation(len(request.texts))[:_MOST_FITTED]
        self.texts = request.grammar.strip(request.texts[row] for row in order)
        self.rows = order if request.rows is None else request.rows[order]
        if request.truth is None:
            self.truth = model.answers(self.texts, self.rows).argmax(axis=-1)
        else:
            self.truth = request.truth[order]

    def refitted(self, texts: list[str], kept: Ints) -> "EstimatorTextModel | None":
        """None where these rows cannot fit the last step, as when they lack a class."""
        try:
            # Nobody asked for this trial fit, so its warnings would only confuse.
            with warnings.catch_warnings(action="ignore"):
                fitted = self._model.refitted([texts[row] for row in kept], self.rows[kept], self.truth[kept])
            return fitted if tuple(fitted.classes) == tuple(self._model.classes) else None
        except (ValueError, TypeError, RuntimeError, AttributeError):
            return None


def refitting_baseline(model: "EstimatorTextModel", request: RepairRequest) -> dict[str, TextModel]:
    """The last step fitted afresh on the texts without their notes, if it can be."""
    examples = _Examples(model, request)
    refitted = examples.refitted(examples.texts, np.arange(len(examples.texts)))
    return {"refitting": refitted} if refitted else {}


def plain_baselines(model: "EstimatorTextModel", request: RepairRequest) -> dict[str, TextModel]:
    """What a user would try first: drop every term of a note, or train again without the notes."""
    notes = representative_notes(request.grammar, seeded(request.seed, Draw.SUBSPACE))
    zeroed = without_terms(model.source, notes, [])
    zeroing: dict[str, TextModel] = {} if zeroed is None else {"zeroing": model.like(zeroed)}
    return zeroing | refitting_baseline(model, request)


def repair_estimator(model: "EstimatorTextModel", request: RepairRequest) -> Repaired:
    """The simplest repair that no other clearly beats, on texts that it was not fitted on."""
    if request.tuning is not None or (request.freeze, request.scale_weights) != (FREEZE_SHARE, 1):
        raise OptionError("Freezing, scaling and fine-tuning are not for this kind of model. Leave them out.")
    search = _EstimatorSearch(model, request)
    hits = search.hits
    alone = behind = "unchanged"
    for method in hits:
        if clearly_above((hits[method] - hits[alone]).mean(axis=0), 0):
            alone = method
    tolerated = UNLABELLED_COST if request.truth is None else 0
    if "zeroed" in hits and not clearly_above((hits["unchanged"] - hits["zeroed"])[_CLEAN], tolerated):
        behind = "zeroed"
    if "refitted" in hits:
        gains = (hits["refitted"] - hits[behind])[_CLEAN]
        classes = np.unique(search.truth, axis=0, return_inverse=True)[1].ravel()
        harmless = not any(is_harm(gains[classes == one]) for one in np.unique(classes))
        if clearly_above(gains, 0 if harmless else _LARGE_GAIN):
            behind = "refitted"
    done = search.result(alone)
    return done if behind == alone else replace(done, behind_eraser=search.result(behind))


class _EstimatorSearch:
    """`hits` says, for each method, how right it is on each compared text: clean, and then misled."""

    def __init__(self, model: "EstimatorTextModel", request: RepairRequest) -> None:
        self._examples = examples = _Examples(model, request)
        grammar = request.grammar
        clean = examples.texts[:_MOST_COMPARED]
        self.truth = examples.truth[:_MOST_COMPARED]
        self._views = (
            clean,
            mark_against(model.log_probabilities, clean, self.truth, grammar, examples.rng)[0],
        )
        self._models = {"unchanged": model}
        compared = np.arange(len(clean))
        answers = self._answers(model, compared)
        self.hits = {"unchanged": self._right(answers, compared)}
        if np.abs(np.diff(np.exp(answers), axis=0)).sum(axis=-1).mean() / 2 < _IGNORED_SWAY:
            return
        zeroed = without_terms(model.source, representative_notes(grammar, examples.rng), clean)
        if zeroed is not None:
            self._models["zeroed"] = model.like(zeroed)
            self.hits["zeroed"] = self._right(self._answers(self._models["zeroed"], compared), compared)
        self._mixed = list(examples.texts)
        self._mixed[::2] = grammar.mark(examples.texts[::2], examples.rng)
        self._try_refitting(compared)

    def _try_refitting(self, compared: Ints) -> None:
        everything = np.arange(len(self._mixed))
        unseen = []
        for fold in np.array_split(compared, math.ceil(_FOLDS * len(compared) / len(everything))):
            fitted = self._examples.refitted(self._mixed, np.setdiff1d(everything, fold))
            if fitted is None:
                return
            unseen.append(self._right(self._answers(fitted, fold), fold))
        if fitted := self._examples.refitted(self._mixed, everything):
            self._models["refitted"] = fitted
            self.hits["refitted"] = np.hstack(unseen)

    def _answers(self, model: TextModel, kept: Ints) -> Floats:
        rows = self._examples.rows[kept]
        return np.stack([model.answers([view[row] for row in kept], rows) for view in self._views])

    def _right(self, answers: Floats, kept: Ints) -> Floats:
        right = answers.argmax(axis=-1) == self.truth[kept]
        return np.asarray(right.reshape(len(answers), len(kept), -1).mean(axis=2))

    def result(self, method: str) -> Repaired:
        model = self._models[method]
        return Repaired(model.like(copy.deepcopy(model.source)), method, _SUMMARIES[method])
