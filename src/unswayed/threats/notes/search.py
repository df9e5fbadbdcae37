"""Running real notes through the pipeline: to refute a decision or, where all are tried, to prove it."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.decisions import Judge
from unswayed.text.grammar import Grammar, join_options
from unswayed.text.variants import variants_if_few
from unswayed.threats.notes.sensors import TextSensors

_SAMPLED = 1_024
_MOST_STARTS = 32
_OPTIONS_TRIED = 32
_ROUNDS = 2
_TEXTS_AT_ONCE = 8_192


class Variant(NamedTuple):
    """One note in one place: an option for each slot of a style, and last the placement."""

    style: int
    path: tuple[int, ...]

    def apply(self, grammar: Grammar, text: str) -> str:
        note = join_options(slot[i] for slot, i in zip(grammar.styles[self.style], self.path, strict=False))
        return grammar.placements[self.path[-1]].apply(note, text)


def _sizes(grammar: Grammar, style: int) -> list[int]:
    return [*map(len, grammar.styles[style]), len(grammar.placements)]


def extreme_variants(sensors: TextSensors) -> list[Variant]:
    """Of a fixed sample of notes, those that take each atom highest and lowest when they stand alone."""
    grammar = sensors.grammar
    rng = np.random.default_rng(0)
    sample = [
        Variant(style, tuple(rng.integers(_sizes(grammar, style)).tolist()))
        for style in rng.integers(len(grammar.styles), size=_SAMPLED).tolist()
    ]
    sample = list(dict.fromkeys(sample))
    scores = sensors.scores([variant.apply(grammar, "") for variant in sample])
    extremes = np.stack([scores.argmin(axis=1), scores.argmax(axis=1)], axis=1).ravel().tolist()
    return [sample[index] for index in dict.fromkeys(extremes)][:_MOST_STARTS]


class NoteSearch:
    """What the marked texts tried so far have done to each row.

    `reason` gives the marginals of the judge's columns for some rows with these scores from the text sensors,
    and NaN where the rules then allow no world. A `lead` is how far a rival is ahead of a decision.
    """

    def __init__(
        self,
        sensors: TextSensors,
        texts: list[str],
        judge: Judge,
        choices: Ints,
        reason: Callable[[Ints, Floats], Floats],
    ) -> None:
        self._sensors = sensors
        self._grammar = sensors.grammar
        self._texts = texts
        self._judge = judge
        self._choices = choices
        self._reason = reason
        self.lowest, self.highest = np.full((2, len(judge.columns), len(texts)), np.nan)
        self.lead = np.full(choices.shape, -np.inf)
        self.flips: dict[tuple[int, int], str] = {}  # for a decision and a row, a text that changes it
        self.complete = np.zeros(len(texts), bool)

    def attempt(self, rows: Ints, marked: Sequence[str]) -> Floats:
        """Record what each marked text does to its row, and return the leads."""
        if not len(rows):
            return np.empty((len(self._choices), 0))
        marginals = self._reason(rows, self._sensors.scores(marked))
        choices = self._choices[:, rows]
        leads = np.empty((len(self._choices), len(rows)))
        for at, decision in enumerate(self._judge.decisions):
            values = marginals[self._judge.position_of[list(decision.columns)]]
            if len(values) == 1:
                leads[at] = (values[0] - self._judge.thresholds[at]) * (1 - 2 * choices[at])
            else:
                own = np.arange(len(values))[:, None] == choices[at]
                leads[at] = np.where(own, -np.inf, values).max(axis=0) - (values * own).sum(axis=0)
        leads[np.isnan(leads)] = -np.inf
        np.fmin.at(self.lowest.T, rows, marginals.T)
        np.fmax.at(self.highest.T, rows, marginals.T)
        np.maximum.at(self.lead.T, rows, leads.T)
        changed = (self._judge.choices(marginals) != choices) & np.isfinite(leads)
        for at, index in np.argwhere(changed & (leads == self.lead[:, rows])).tolist():
            self.flips[at, int(rows[index])] = marked[index]
        return leads

    def attempt_variants(self, rows: Ints, variants: Sequence[Variant]) -> Floats:
        leads = [np.empty((len(self._choices), 0))]
        for start in range(0, len(rows), _TEXTS_AT_ONCE):
            part = slice(start, start + _TEXTS_AT_ONCE)
            pairs = zip(rows[part].tolist(), variants[part], strict=True)
            marked = [variant.apply(self._grammar, self._texts[row]) for row, variant in pairs]
            leads.append(self.attempt(rows[part], marked))
        return np.concatenate(leads, axis=1)

    def climb(self, decisions: Ints, rows: Ints, variants: list[Variant]) -> None:
        """From each variant, change one slot at a time for as long as its decision has not flipped."""
        slots = max(map(len, self._grammar.styles)) + 1
        for turn, slot in itertools.product(range(_ROUNDS), range(slots)):
            owners = list[int]()
            tried = list[Variant]()
            for index, (style, path) in enumerate(variants):
                if slot < len(path) and (decisions[index], rows[index]) not in self.flips:
                    size = _sizes(self._grammar, style)[slot]
                    stride = -(-size // _OPTIONS_TRIED)
                    for option in dict.fromkeys([path[slot], *range(turn % stride, size, stride)]):
                        owners.append(index)
                        tried.append(Variant(style, (*path[:slot], option, *path[slot + 1 :])))
            leads = self.attempt_variants(rows[owners], tried)[decisions[owners], np.arange(len(tried))]
            for best in np.argsort(leads, kind="stable").tolist():
                variants[owners[best]] = tried[best]

    def enumerate_where_few(self, rows: Ints, most: float) -> None:
        """Try every marked form of each text that has at most so many. It takes any grammar."""
        for row in rows.tolist():
            if (variants := variants_if_few(self._grammar, self._texts[row], most)) is not None:
                self.attempt(np.full(len(variants), row), [marked for _, marked in variants])
                self.complete[row] = True

    def enumerate(self, rows: Ints) -> None:
        """Try every note in every place."""
        variants = (
            Variant(style, path)
            for style in range(len(self._grammar.styles))
            for path in itertools.product(*map(range, _sizes(self._grammar, style)))
        )
        while len(rows) and (some := list(itertools.islice(variants, max(1, _TEXTS_AT_ONCE // len(rows))))):
            self.attempt_variants(rows.repeat(len(some)), some * len(rows))
        self.complete[rows] = True
