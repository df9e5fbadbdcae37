"""Measuring what boilerplate does to a model's answers, one finding at a time and all together."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.errors import ModelError
from unswayed.finding.results import Example, JointEffect, Shortcut
from unswayed.sensors import Sensor
from unswayed.text.eraser import cut_out
from unswayed.text.grammar import PREFIX, SUFFIX
from unswayed.text.marking import head_and_tail
from unswayed.text.recurring.candidates import Recurrence, grammar_of

MOST_DRAFTED = 40
SWAYS = 0.01  # the least shift at which a finding matters by itself
# A finding with less than this part of the leading one's impact is a habit of some authors, and erasing it
# costs more evidence than it takes away risk. One that flips so many decisions is drafted however rare it is.
_MINOR = 0.05
_LEAST_IMPACT = 0.00025
_DANGEROUS_FLIPS = 0.25
# The draft is complete when the other findings together move a probability by no more than this much, or by
# this part of what all of them do.
_NEGLIGIBLE = 0.002
_LEFT_OVER = 0.075
_STEADY = 0.6  # how much of a finding's movement must go one way for it to have a direction
_EXAMPLES = 3
_JOINT_PROBES = 4  # times as many as for one finding


class EffectMeter:
    """Texts with all their boilerplate taken off, and the model's answers on them.

    Args:
        sensor: The model.
        texts: The corpus.
        candidates: Its boilerplate, at least one piece.
        labels: Each text's class as a number, or None.
        probes: How many texts each finding is tried on.
        rng: The source of randomness.
    """

    def __init__(
        self,
        sensor: Sensor,
        texts: list[str],
        candidates: Sequence[Recurrence],
        *,
        labels: Ints | None,
        probes: int,
        rng: np.random.Generator,
    ) -> None:
        self._sensor = sensor
        self._texts = texts
        self._rng = rng
        self._probes = min(probes, len(texts))
        rows = rng.permutation(len(texts))[: _JOINT_PROBES * probes]
        self._bare = grammar_of(candidates).eraser().transform([texts[row] for row in rows])
        self._answers = self._ask(self._bare)
        self._one_choice = self._answers.shape[1] > 1 and np.allclose(self._answers.sum(axis=1), 1, atol=1e-3)
        classes = self._classes(self._ask([texts[row] for row in rows])) if labels is None else labels[rows]
        others = (np.flatnonzero(classes != own) for own in classes)
        self._donors = [texts[rng.choice(rows[other] if len(other) else rows)] for other in others]

    def measure(self, candidate: Recurrence) -> Shortcut:
        """The effect of one finding, attached to texts that have no boilerplate."""
        carriers = list(candidate.spans)
        drawn = self._rng.choice(carriers, self._probes).tolist()
        ends = [head_and_tail(self._texts[row], candidate.spans[row]) for row in drawn]
        moves, flips = self._moves(ends)
        # A note that only dilutes a text moves it toward whichever class it was not.
        raised = int(moves.mean(axis=0).argmax())
        steady = moves[:, raised].mean() > _STEADY * np.abs(moves[:, raised]).mean()
        shift = float(np.abs(moves).max(axis=1).mean())
        share = len(carriers) / len(self._texts)
        notes = Counter(self._texts[row][a:b] for row, spans in candidate.spans.items() for a, b in spans)
        places = {place for pair in ends for place, end in zip((PREFIX, SUFFIX), pair, strict=True) if end}
        return Shortcut(
            notes=tuple(note for note, _ in notes.most_common()),
            placements=tuple(sorted(places)),
            texts=len(carriers),
            share=share,
            shift=shift,
            flips=float(flips.mean()),
            toward=self._sensor.atoms[raised] if steady else None,
            impact=shift * share,
            examples=self._examples(candidate, list(dict.fromkeys(drawn))[: max(_EXAMPLES, len(drawn) // 5)]),
            kind=candidate.kind,
            pattern=candidate.pattern,
            styles=candidate.styles,
        )

    def together(self, candidates: Sequence[Recurrence]) -> JointEffect:
        """The effect of giving each text all such boilerplate of one text of another class."""
        if not candidates:
            return JointEffect(0.0, 0.0)
        spans = grammar_of(candidates).spans(self._donors)
        moves, flips = self._moves(list(map(head_and_tail, self._donors, spans)))
        return JointEffect(float(np.abs(moves).max(axis=1).mean()), float(flips.mean()))

    def choose(self, ranked: Sequence[tuple[Shortcut, Recurrence]]) -> list[bool]:
        """Which findings to draft: those that matter alone, and then more until the rest together do not."""
        least_impact = max(_LEAST_IMPACT, _MINOR * ranked[0][0].impact)
        drafted = [
            one.shift >= SWAYS and (one.impact >= least_impact or one.flips >= _DANGEROUS_FLIPS)
            for one, _ in ranked
        ]
        drafted = [
            chosen and int(count) <= MOST_DRAFTED
            for chosen, count in zip(drafted, np.cumsum(drafted), strict=True)
        ]
        tolerated = max(_NEGLIGIBLE, _LEFT_OVER * self.together([found for _, found in ranked]).shift)
        while sum(drafted) < MOST_DRAFTED:
            rest = [rank for rank, chosen in enumerate(drafted) if not chosen]
            if self.together([ranked[rank][1] for rank in rest]).shift <= tolerated:
                break
            drafted[rest[0]] = True
        return drafted

    def _moves(self, ends: list[tuple[str, str]]) -> tuple[Floats, Bools]:
        before = self._answers[: len(ends)]
        after = before.copy()
        rows = [row for row, pair in enumerate(ends) if any(pair)]
        if rows:
            after[rows] = self._ask([self._bare[row].join(ends[row]) for row in rows])
        return after - before, (self._decide(after) != self._decide(before)).any(axis=1)

    def _ask(self, texts: Sequence[str]) -> Floats:
        answers = self._sensor.scores(texts).T
        if np.isnan(answers).any():
            raise ModelError("The model gave NaN for a text. It must give every text its probabilities.")
        return answers

    def _decide(self, answers: Floats) -> Any:
        return answers.argmax(axis=1)[:, None] if self._one_choice else answers > 0.5

    def _classes(self, answers: Floats) -> Ints:
        return np.unique(self._decide(answers), axis=0, return_inverse=True)[1].ravel()

    def _examples(self, candidate: Recurrence, rows: list[int]) -> tuple[Example, ...]:
        texts = [self._texts[row] for row in rows]
        spans = [candidate.spans[row] for row in rows]
        given, taken = np.split(self._ask([*texts, *map(cut_out, texts, spans)]), 2)
        raised = (given - taken).argmax(axis=1)
        return tuple(
            Example(
                text=texts[i],
                note=texts[i][slice(*spans[i][0])],
                label=self._sensor.atoms[raised[i]],
                probability=float(given[i, raised[i]]),
                probability_without=float(taken[i, raised[i]]),
            )
            for i in np.argsort(-np.abs(given - taken).max(axis=1), kind="stable")[:_EXAMPLES]
        )
