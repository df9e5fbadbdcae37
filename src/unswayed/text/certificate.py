"""Guaranteed bounds on a text classifier's probabilities under every note of a grammar."""

from collections.abc import Sequence
from typing import Any

from unswayed.errors import ModelError
from unswayed.pretrained import is_pretrained
from unswayed.text.grammar import Grammar
from unswayed.text.linear import LinearClassifier
from unswayed.text.linear_certificate import LinearCertifier
from unswayed.text.note_certificate import NoteCertificate as NoteCertificate
from unswayed.text.opaque import as_opaque, entrance_of
from unswayed.text.opaque_certificate import OpaqueCertifier
from unswayed.text.pipelines import as_linear
from unswayed.text.spec import Notes, as_grammar


def certify_notes(model: Any, texts: Sequence[str], notes: Notes) -> NoteCertificate:
    """Bound what any note can do to each text.

    A linear model is bounded without listing the notes. A model that begins with the notes' eraser is
    certified by that eraser's proof, and any other by trying every note. The result's `scope` says what is
    covered. Bounds are rounded outward. The model must give the same answer to the same input.

    Args:
        model: A fitted scikit-learn text pipeline, a `LinearClassifier`, a Hugging Face classifier, a
            `TextModel`, or a function from a list of texts to their probabilities.
        texts: The bare texts.
        notes: A list of strings, a `Grammar`, a specification or a file's path.

    Returns:
        Bounds, verdicts and the most harmful notes found, with a row for each text.

    Raises:
        DataError: There are patterns, and the model does not begin with their eraser.
        ModelError: The model gives no probabilities, answers at random, or otherwise than its weights do.
        TooLargeError: Every note would have to be tried, and there are too many.

    Examples:
        >>> def urgent(texts):
        ...     return [0.9 if "now" in text else 0.2 for text in texts]
        >>> found = certify_notes(urgent, ["call now", "see you"], ["Buy now.", "Sent by mail."])
        >>> found.certified.tolist(), found.worst_notes[1]
        ([True, False], 'Buy now.')
    """
    return NoteCertifier(model, notes).certify(texts)


class NoteCertifier:
    """A model and a grammar, compiled once for many batches of texts.

    Args:
        model: As for `certify_notes`.
        notes: As for `certify_notes`.

    Raises:
        DataError: There are patterns, and the model does not begin with their eraser.
        ModelError: The model gives no probabilities.
        TooLargeError: Every note would have to be tried, and there are too many.
    """

    def __init__(self, model: Any, notes: Notes) -> None:
        self.grammar = as_grammar(notes)
        self._method: LinearCertifier | OpaqueCertifier
        if (linear := linear_copy(model, self.grammar)) is None:
            self._method = OpaqueCertifier(as_opaque(model), self.grammar)
        else:
            self._method = LinearCertifier(model, linear, self.grammar)

    def certify(self, texts: Sequence[str]) -> NoteCertificate:
        """Bound what any note can do to each text.

        Args:
            texts: The bare texts.

        Returns:
            Bounds, verdicts and the most harmful notes found, with a row for each text.

        Raises:
            ModelError: The model answers at random, or otherwise than its weights do.
        """
        return self._method.certify(texts)


def linear_copy(model: Any, grammar: Grammar) -> LinearClassifier | None:
    """The model's features and weights, if bounds on those are the way to certify it against these notes."""
    if not grammar.is_listed or is_pretrained(model) or entrance_of(model).eraser is not None:
        return None
    try:
        return as_linear(model)
    except ModelError:
        return None
