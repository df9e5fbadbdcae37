"""Comparing candidate repairs on texts that none of them was fitted on."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.text.features import Extractor, Sparse
from unswayed.text.grammar import Grammar
from unswayed.text.linear import LinearClassifier, Link, decide, log_probabilities
from unswayed.unlearning.linear.subspace import representative_notes
from unswayed.unlearning.scores import mark_against

# Each text is judged in these views. The short ones are its first words, and a few from anywhere in it.
CLEAN, MISLED, OPENING, EXCERPT, EXCERPT_MISLED, HELPED = range(6)

# Without labels every change counts as a loss, so a repair may change this share of the clean answers.
UNLABELLED_COST = 0.02

_SHORT_WORDS = 5
_SHORT_CHARACTERS = 60
# A repair that is this much less accurate under misleading notes than another has left the shortcut in.
_SHORTCUT_LEFT = 0.05
# The share of a class's texts that a refit may lose, unless chance alone would move more.
_CLASS_TOLERANCE = 0.01
# The share of a class's training texts that is assumed to have carried the notes that favour it.
_MARKED_SHARE = 0.75


def model_balance(probabilities: Floats, truth: Ints) -> Floats:
    """The share of each class that a model expects, whatever the shares are among these texts.

    A fitted model's mean probability on its training texts is their class balance. So that balance is
    the mixture of the classes' mean probabilities that reproduces itself.
    """
    count = probabilities.shape[1]
    # One undecided text in each class keeps the mixture unique when the model makes no mistakes.
    totals = np.full((count, count), 1 / count)
    np.add.at(totals, truth, probabilities)
    confusion = totals / totals.sum(axis=1, keepdims=True)
    return np.asarray(np.linalg.solve(np.eye(count) - confusion.T + 1, np.ones(count)))


def trained_balance(scores: Floats, truth: Ints, link: Link) -> Floats:
    """`model_balance` as it was in training, when most texts had a helpful note if their class has one."""
    clean, helped = np.exp(log_probabilities(scores[[CLEAN, HELPED]], link))
    rows = np.arange(len(truth))
    helps = helped[rows, truth] > clean[rows, truth]
    return model_balance(clean + _MARKED_SHARE * helps[:, None] * (helped - clean), truth)


@dataclass(frozen=True, eq=False)
class RepairComparison:
    """Texts in several views, by which scores of the shape `[view, text, column]` are judged.

    `shares` weights each text so that the classes have the balance that the original model expects.
    """

    truth: Ints
    shares: Floats
    link: Link

    @classmethod
    def of(cls, truth: Ints, balance: Floats, link: Link) -> "RepairComparison":
        shares = balance[truth] / np.bincount(truth)[truth]
        return cls(truth, shares / shares.mean(), link)

    def distance(self, first: Floats, second: Floats) -> float:
        """The mean change in probability between two sets of scores for the texts."""
        change = np.exp(log_probabilities(first, self.link)) - np.exp(log_probabilities(second, self.link))
        return float((np.abs(change).sum(axis=-1) * self.shares).mean()) / 2

    def sways(self, scores: Floats) -> Floats:
        """How far misleading notes move whole texts, and short ones."""
        whole = self.distance(scores[CLEAN], scores[MISLED])
        short = self.distance(scores[EXCERPT], scores[EXCERPT_MISLED])
        return np.array([whole, short])

    def loses_clean(self, candidate: Floats, rival: Floats, *, by: float = 0.0) -> bool:
        """Whether the candidate is less accurate on clean texts, by this margin and beyond chance."""
        return clearly_above(self._gains(rival, candidate)[CLEAN] * self.shares, by)

    def beats(self, candidate: Floats, rival: Floats) -> bool:
        """Whether the candidate wins on clean texts, or removes a shortcut that its rival leaves in."""
        gains = self._gains(candidate, rival) * self.shares
        if (gains[CLEAN] + gains[MISLED]).mean() <= 0:
            return False
        return clearly_above(gains[CLEAN], 0) or clearly_above(gains[MISLED], _SHORTCUT_LEFT)

    def harms(self, candidate: Floats, rival: Floats) -> Bools:
        """For whole and for short texts, the classes that the candidate answers worse than its rival."""
        gains = self._gains(candidate, rival)
        views = (gains[CLEAN], (gains[OPENING] + gains[EXCERPT]) / 2)
        members = [self.truth == label for label in np.unique(self.truth)]
        return np.array([[is_harm(view[rows]) for rows in members] for view in views])

    def _gains(self, candidate: Floats, rival: Floats) -> Floats:
        return np.asarray(
            np.subtract(decide(candidate) == self.truth, decide(rival) == self.truth, dtype=float)
        )


class Views:
    """The views of some clean texts, featurised once for each extractor."""

    def __init__(
        self,
        original: LinearClassifier,
        texts: list[str],
        truth: Ints,
        grammar: Grammar,
        rng: np.random.Generator,
    ) -> None:
        def answers(batch: list[str]) -> Floats:
            return log_probabilities(original.scores(batch), original.link)

        words = [text.split() for text in texts]
        openings = [_excerpt(row, 0) for row in words]
        excerpts = [_excerpt(row, int(rng.integers(max(1, len(row) - _SHORT_WORDS)))) for row in words]
        misled, helped = mark_against(answers, texts, truth, grammar, rng)
        # One strong note among many harmless ones would vanish in a mean over random notes.
        notes = representative_notes(grammar, rng)
        worst = [notes[index] for index in answers(notes).argmin(axis=0)[truth]]
        misled[::2] = grammar.attach(texts[::2], worst[::2], rng)
        self._texts = [texts, misled, openings, excerpts, grammar.attach(excerpts, worst, rng), helped]
        self._matrices: dict[Extractor, list[Sparse]] = {}

    def scores(self, model: LinearClassifier) -> Floats:
        if model.features not in self._matrices:
            self._matrices[model.features] = [model.features.transform(view) for view in self._texts]
        return np.stack([model.score_features(matrix) for matrix in self._matrices[model.features]])


def _excerpt(words: list[str], start: int) -> str:
    return " ".join(words[start : start + _SHORT_WORDS])[:_SHORT_CHARACTERS]


def _standard_error(values: Floats) -> float:
    return float(values.std() / np.sqrt(len(values)))


def is_harm(gains: Floats) -> bool:
    return bool(-gains.mean() > max(_CLASS_TOLERANCE, _standard_error(gains)))


def clearly_above(values: Floats, level: float) -> bool:
    return bool(values.mean() > level + _standard_error(values))
