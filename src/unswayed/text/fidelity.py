"""Comparing our copy of a text classifier with the user's own model, which is the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.errors import ModelError
from unswayed.text.features import Features, peel_erasers
from unswayed.text.grammar import Grammar, join_options
from unswayed.text.linear import LinearClassifier, decide, log_probabilities
from unswayed.text.pipelines import run_on_texts
from unswayed.text.rounding import Rounding, row_sizes

_SPREAD_TEXTS = 12
# Extremes that take a pass over a text's words are sought among so many texts and characters.
_SEARCHED_TEXTS = 256
_SEARCHED_CHARACTERS = 4_000
_PROBE_TERMS = 200
_PROBES = (
    "",
    "The Cafe\u0301 is NOT good, not good: na\u00efve, \u4e2d\u6587 and 42 e-mails.\n\t<b>It's  a</b> x",
    "the good news " * 300,
)


def check_copy(
    original: Any, linear: LinearClassifier, texts: Sequence[str], grammar: Grammar | None = None
) -> None:
    """Refuse a copy that answers otherwise than its original, on a sample of the texts.

    The sample has at most 16 texts: the shortest, the longest, the most repetitive and the least ASCII of up
    to 256, and others spread over the list. Each is tried bare and with notes.

    Args:
        original: The user's model. A `LinearClassifier` or a contest package is its own copy, and passes.
        linear: The copy, from `as_linear`.
        texts: The texts of the job at hand.
        grammar: The notes of the job, if it has any.

    Raises:
        ModelError: The two differ by more than rounding, or the original cannot take these texts.
    """
    if isinstance(original, LinearClassifier) or not hasattr(original, "predict") or not len(texts):
        return
    sample = _sample(texts)
    compare(original, linear, sample if grammar is None else sample + _marked(sample, grammar))


def probe_texts(linear: LinearClassifier) -> list[str]:
    """Texts to compare on where the user gives none: awkward ones, and some of the model's own terms."""
    texts = list(_PROBES)
    _, features = peel_erasers(linear.features)
    if not isinstance(features, Features):
        return texts
    for block in features.blocks:
        if not block.hashed:
            terms = list(block.counter.vocabulary_)
            text = " ".join(map(str, terms[:: max(1, len(terms) // _PROBE_TERMS)]))
            texts += [text, f"{text} {text.upper()}"]
    return texts


def compare(original: Any, linear: LinearClassifier, texts: list[str]) -> None:
    """`check_copy` on every one of the texts."""
    if not texts:
        return
    matrix = linear.features.transform(texts)
    scores = linear.score_features(matrix)
    rounding = Rounding(linear)
    room = rounding.of_scores(row_sizes(matrix))[:, None]
    settled = _leads(scores) > 2 * room[:, 0]
    if hasattr(original, "predict_proba"):
        logs = log_probabilities(scores, linear.link)
        ours = np.exp(logs)
        # No log-probability moves by more than twice the largest change in a score.
        allowed = np.exp(np.minimum(logs + 2 * room, 0)) - np.exp(logs - 2 * room)
        allowed += rounding.of_probabilities(scores.max(axis=1) - room[:, 0])[:, None]
        theirs = _answers(original.predict_proba, texts, ours.shape)
        _refuse(~(np.abs(ours - theirs) <= allowed) & (allowed < 1), "probabilities", texts, theirs, ours)
        # Some models decide by their probabilities, which can round to a tie where the scores do not.
        settled &= _leads(ours) > 2 * allowed.max(axis=1)
    elif hasattr(original, "decision_function"):
        theirs = _answers(original.decision_function, texts, scores.shape)
        _refuse(~(np.abs(scores - theirs) <= room), "scores", texts, theirs, scores)
    if hasattr(original, "predict"):
        chosen = _answers(original.predict, texts, (len(texts), 1))
        expected = np.asarray(linear.classes, object)[decide(scores)][:, None]
        _refuse((chosen != expected) & settled[:, None], "class", texts, chosen, expected)


def _sample(texts: Sequence[str]) -> list[str]:
    searched = texts[:: -(-len(texts) // _SEARCHED_TEXTS)]
    extremes = [
        min(texts, key=len),
        max(texts, key=len),
        max(searched, key=_repeated_words),
        max(searched, key=_wide_bytes),
    ]
    return list(dict.fromkeys([*extremes, *texts[:: -(-len(texts) // _SPREAD_TEXTS)]]))


def _repeated_words(text: str) -> int:
    words = text[:_SEARCHED_CHARACTERS].split()
    return len(words) - len(set(words))


def _wide_bytes(text: str) -> int:
    start = text[:_SEARCHED_CHARACTERS]
    return len(start.encode(errors="surrogatepass")) - len(start)


def _marked(texts: list[str], grammar: Grammar) -> list[str]:
    """Each text with a drawn note, and the first, which is the shortest, with the longest in each place."""
    styles = grammar.listed([], np.random.default_rng(0)).styles
    notes = (join_options(max(slot, key=len) for slot in style) for style in styles)
    longest = max(notes, key=len)
    placed = [placement.apply(longest, texts[0]) for placement in grammar.placements]
    return [*grammar.mark(texts, np.random.default_rng(0)), *placed]


def _leads(values: Floats) -> Floats:
    """How far the best class is ahead of the next."""
    if values.shape[1] == 1:
        return np.abs(values[:, 0])
    ranked = np.sort(values, axis=1)
    return np.asarray(ranked[:, -1] - ranked[:, -2])


def _answers(method: Any, texts: list[str], shape: tuple[int, ...]) -> Any:
    # Batched otherwise than for the copy, which shows up a step that looks at a text's neighbours.
    batches = filter(None, (texts[:1], texts[1:]))
    answers = np.concatenate([np.asarray(run_on_texts(method, batch)) for batch in batches])
    if answers.size != np.prod(shape):
        raise ModelError(
            f"The model answers {len(texts)} texts with shape {answers.shape}, where its weights give "
            f"{shape}. Pass a classifier that gives one class to each text."
        )
    return answers.reshape(shape)


def _refuse(differs: Bools, what: str, texts: list[str], theirs: Any, ours: Any) -> None:
    if differs.any():
        row = int(differs.any(axis=1).argmax())
        raise ModelError(
            f"The model does not answer as its linear weights do. For the text {texts[row]!r:.80} it gives "
            f"the {what} {theirs[row]}, and its weights give {ours[row]}, so a certificate or a repair would "
            "be of another model. Look for a step that is patched, is random or depends on other texts in "
            "the batch, and pass the pipeline without it."
        )
