"""Scoring a transformer under sampled notes: now, and while real training tries to undo the repair."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from unswayed.arrays import Floats, Ints
from unswayed.errors import OptionError
from unswayed.text.grammar import Grammar
from unswayed.unlearning.relearning import STREAMS, Attack
from unswayed.unlearning.repair import seeded
from unswayed.unlearning.results import Audit, Curve, Standing, worst_examples
from unswayed.unlearning.scores import Scores, mark_against, measure
from unswayed.unlearning.transformer.judging import marks_to_try
from unswayed.unlearning.transformer.network import Network, descend

CHECKPOINTS = (10, 25, 50, 100)
BATCH = 16
_NOTES_TRIED = 128


def check_attacks(attacks: Iterable[Attack]) -> None:
    for attack in attacks:
        if attack.stream not in STREAMS:
            raise OptionError(
                f"A transformer is retrained on the streams {', '.join(STREAMS)}, not on {attack}."
            )


class Trial:
    """Test texts with a misleading and a helpful note each. The notes are a sample: nothing is certified."""

    def __init__(
        self, teacher: Network, grammar: Grammar, texts: list[str], truth: Ints | None, *,
        train_texts: list[str], seed: int,
    ) -> None:  # fmt: skip
        self._teacher, self._grammar, self._train_texts, self._seed = teacher, grammar, train_texts, seed
        rng = seeded(seed, 1)
        self._room = teacher.room_beside([mark.on("") for mark in marks_to_try(grammar, seeded(seed, 3))])
        self._texts = teacher.cut(grammar.strip(texts), self._room)
        clean = teacher.log_probabilities(self._texts)
        self._labelled, self._truth = truth is not None, clean.argmax(axis=1) if truth is None else truth
        self._variants = mark_against(
            teacher.log_probabilities, self._texts, self._truth, grammar, rng, pool=_NOTES_TRIED
        )
        self._public = rng.permutation(len(texts))[: max(1, round(0.2 * len(texts)))]
        self._original = [clean, *map(teacher.log_probabilities, self._variants)]
        self._stripped = self._measure([clean, *(self._after_stripping(v, clean) for v in self._variants)])

    def _after_stripping(self, marked: list[str], clean: Floats) -> Floats:
        """Stripping mostly gives the clean text back, whose answer is known."""
        stripped, answers = self._grammar.strip(marked), clean.copy()
        if rows := [row for row, text in enumerate(stripped) if text != self._texts[row]]:
            answers[rows] = self._teacher.log_probabilities([stripped[row] for row in rows])
        return answers

    def _answers(self, network: Network) -> list[Floats]:
        if network is self._teacher:
            return self._original
        return [network.log_probabilities(texts) for texts in (self._texts, *self._variants)]

    def _measure(self, answers: Sequence[Floats], rows: Ints | slice = slice(None)) -> Scores:
        return measure(self._truth[rows], *(part[rows] for part in answers))

    def run(self, network: Network, *, attacks: Iterable[Attack] = ()) -> Audit:
        answers = self._answers(network)
        now, public, curves = self._measure(answers), self._measure(answers, self._public), []
        for attack in attacks:
            logging.getLogger("unswayed").info("Auditing: training a copy with %s.", attack)
            later = list(self._relearn(network.copy(), attack))
            checkpoints = tuple(map(self._measure, later))
            seen = Standing.of(public, [self._measure(part, self._public) for part in later])
            curves.append(Curve(str(attack), CHECKPOINTS, checkpoints, Standing.of(now, checkpoints), seen))
        return Audit(
            texts=len(self._texts),
            labelled=self._labelled,
            scores=now,
            stripped=self._stripped,
            certified=None,
            curves=tuple(curves),
            worst=min(curves, key=lambda curve: curve.standing.metric, default=None),
            examples=worst_examples(
                self._texts, self._variants[0], self._truth, answers[0], answers[1], network.classes
            ),
        )

    def _relearn(self, student: Network, attack: Attack) -> Iterator[list[Floats]]:
        """Distil every weight toward the original model. Yields the answers at each checkpoint."""
        rng, weights = seeded(self._seed, 2), list(student.model.requires_grad_(True).parameters())
        kind = torch.optim.Adam if attack.optimiser == "adam" else torch.optim.SGD
        optimiser = kind(weights, attack.rate, fused=True)
        cut = BATCH * STREAMS.index(attack.stream) // 2
        for step in range(1, CHECKPOINTS[-1] + 1):
            rows = rng.integers(len(self._train_texts), size=BATCH)
            texts = self._grammar.strip(self._train_texts[row] for row in rows)
            texts = self._teacher.cut(texts, self._room)
            texts[:cut] = self._grammar.mark(texts[:cut], rng)
            targets = torch.from_numpy(np.exp(self._teacher.log_probabilities(texts)))
            with torch.enable_grad():
                logits = student.logits(texts)
                descend(torch.nn.functional.cross_entropy(logits, targets.to(logits)), optimiser, weights)
            if step in CHECKPOINTS:
                yield self._answers(student)
