"""Ranking boilerplate by how far it moves a model's predictions, and drafting the notes to unlearn."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import DataError, ModelError, OptionError
from unswayed.files import StrPath, atomic_path
from unswayed.finding.boilerplate import Boilerplate, Occurrence, find_boilerplate, without
from unswayed.pretrained import as_pretrained, is_pretrained
from unswayed.sensors import Sensor
from unswayed.sensors.adapters import adapt
from unswayed.text.fidelity import check_copy
from unswayed.text.grammar import PREFIX, SUFFIX, Grammar
from unswayed.text.induction import notes_from_pairs
from unswayed.text.linear import as_texts
from unswayed.text.pipelines import as_linear, run_on_texts
from unswayed.text.spec import parse_notes

MAX_TEXTS = 50_000
MAX_CHARACTERS = 20_000_000
MAX_CANDIDATES = 100
MIN_TEXTS = 5
_SWAYS = 0.01  # the least shift that puts a finding in the draft
_MOST_SPELLINGS = 5_000
_EXAMPLES = 3


@dataclass(frozen=True)
class Example:
    """A text that carries the note. Both probabilities are of `label`, the class that it raises most."""

    text: str
    note: str
    label: str
    probability: float
    probability_without: float


@dataclass(frozen=True)
class Shortcut:
    """One note, or a family of them, with its commonest spelling first. The figures are estimates.

    `shift` is the mean change in probability, and `flips` the share of decisions that change, when it is
    attached to other texts. `toward` is the class that it raises, or None where that varies. `impact`, which
    ranks the findings, is `shift` times `share`: the mean change over all the texts.
    """

    notes: tuple[str, ...]
    placements: tuple[str, ...]
    texts: int
    share: float
    shift: float
    flips: float
    toward: str | None
    impact: float
    examples: tuple[Example, ...]

    @property
    def note(self) -> str:
        return self.notes[0]

    def describe(self) -> str:
        toward = f" toward {self.toward}" if self.toward is not None else ""
        return (
            f"in {self.share:.1%} of texts; moves a probability by {self.shift:.3f}{toward}, "
            f"and flips {self.flips:.1%} of decisions"
        )


@dataclass(frozen=True)
class Shortcuts:
    """The findings in order of impact, out of so many `texts`. It can be indexed and looped over."""

    found: tuple[Shortcut, ...]
    texts: int

    def __iter__(self) -> Iterator[Shortcut]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    def __getitem__(self, rank: int | slice) -> Any:
        return self.found[rank]

    @property
    def swaying(self) -> tuple[Shortcut, ...]:
        """Those that move a probability by at least 0.01."""
        return tuple(shortcut for shortcut in self.found if shortcut.shift >= _SWAYS)

    def draft(self) -> dict[str, object]:
        """A notes specification with a named style for each of the `swaying`. Read it before you use it."""
        if not self.swaying:
            raise DataError("No boilerplate moves this model's predictions, so there are no notes to draft.")
        styles = []
        for shortcut in self.swaying:
            notes = shortcut.notes[:_MOST_SPELLINGS]
            for style in notes_from_pairs([""] * len(notes), notes).styles:
                form = {"notes": list(style[0])} if len(style) == 1 else {"slots": list(map(list, style))}
                styles.append({"name": shortcut.note, "description": shortcut.describe(), **form})
        return {
            "description": "A draft. Delete each style that is real signal, and add any missing notes.",
            "placements": sorted({place for shortcut in self.swaying for place in shortcut.placements}),
            "styles": styles,
        }

    @property
    def grammar(self) -> Grammar:
        return parse_notes(self.draft())

    def write_draft(self, path: StrPath) -> None:
        check_draft_path(path)
        content = json.dumps(self.draft(), indent=2, ensure_ascii=False)
        with atomic_path(path) as scratch:
            scratch.write_text(content + "\n", encoding="utf-8", errors="replace")

    def summary(self, top: int = 10) -> str:
        if not self.found:
            return f"No recurring boilerplate was found in {self.texts:,} texts."
        lines = [f"Boilerplate in {self.texts:,} texts, by how far it moves the model's predictions:"]
        for rank, shortcut in enumerate(self.found[:top], 1):
            others = f" and {len(shortcut.notes) - 1:,} more like it" if shortcut.notes[1:] else ""
            example = shortcut.examples[0]
            lines += [
                f"\n{rank:2}. {_excerpt(shortcut.note)}{others}",
                f"    {shortcut.describe()}",
                f"    {_excerpt(example.text, example.note)}",
                f"    P({example.label}) = {example.probability:.3f}, "
                f"and {example.probability_without:.3f} without it",
            ]
        if len(self.found) > top:
            lines.append(f"\n{len(self.found) - top} more move them less.")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.summary()


def _excerpt(text: str, around: str = "", width: int = 100) -> str:
    """Quoted, so that control characters in a text cannot reach a terminal."""
    start = max(0, min(text.find(around) - (width - len(around)) // 2, len(text) - width))
    return repr("..." * (start > 0) + text[start : start + width] + "..." * (start + width < len(text)))


def check_draft_path(path: StrPath) -> None:
    if Path(path).suffix.lower() != ".json":
        raise OptionError(f"The draft is JSON. End {os.fspath(path)} in .json.")


def find_shortcuts(
    model: Any, texts: Iterable[str], *, min_share: float = 0.002, probes: int = 100, seed: int = 0
) -> Shortcuts:
    """List the boilerplate in `texts`, ranked by how far it moves the predictions. No labels are needed.

    `model` is a text pipeline, a Hugging Face classifier, a `Sensor`, or a function from a list of texts to
    probabilities. The texts should be like its training data, boilerplate included.

    Boilerplate is fixed wording that stands apart from the text around it, in at least `min_share` of the
    texts and at least five. Each finding is attached to `probes` other texts, and taken off a fifth as many.
    """
    if not 0 <= min_share <= 1 or probes < 1:
        raise OptionError(f"min_share is {min_share} and probes is {probes}. Give 0 to 1, and 1 or more.")
    rng, listed = np.random.default_rng(int(seed) % 2**64), as_texts(texts)
    if len(listed) < MIN_TEXTS:
        raise DataError(
            f"There are {len(listed)} texts. Give at least {MIN_TEXTS}, and thousands if you can."
        )
    sample = _sample(listed, rng)
    sensor = _as_sensor(model, sample)
    candidates = find_boilerplate(sample, max(MIN_TEXTS, math.ceil(min_share * len(sample))))[:MAX_CANDIDATES]
    probe = _Probe(sensor, sample, candidates, probes, rng)
    found = sorted(map(probe.measure, candidates), key=lambda shortcut: -shortcut.impact)
    return Shortcuts(tuple(found), len(sample))


def _sample(texts: list[str], rng: np.random.Generator) -> list[str]:
    rows = rng.permutation(len(texts))[:MAX_TEXTS]
    fitting = np.count_nonzero(np.cumsum([len(texts[row]) for row in rows]) <= MAX_CHARACTERS)
    if fitting < MIN_TEXTS:
        raise DataError(f"Five texts hold over {MAX_CHARACTERS:,} characters. Give one document in each row.")
    return [texts[row] for row in np.sort(rows[:fitting])]


def _as_sensor(model: Any, texts: list[str]) -> Sensor:
    if isinstance(model, Sensor):
        return model
    if is_pretrained(model):
        return Sensor(as_pretrained(model), batch_size=32)
    if hasattr(model, "steps") and not hasattr(model, "predict_proba"):
        linear = as_linear(model)
        check_copy(model, linear, texts)
        model = linear
    elif hasattr(model, "steps"):
        run_on_texts(model.predict_proba, texts[:2])
    values, labels = adapt(model)(texts[:2])
    names = labels or [f"output {index}" for index in range(values.shape[-1])]
    return Sensor(model, dict(zip(names, labels or range(len(names)), strict=True)))


class _Probe:
    """Texts with all their boilerplate taken off, and the model's answers on them."""

    def __init__(
        self, sensor: Sensor, texts: list[str], candidates: list[Boilerplate], probes: int,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self._sensor, self._texts, self._rng = sensor, texts, rng
        in_row: dict[int, list[Occurrence]] = defaultdict(list)
        for found in (found for candidate in candidates for found in candidate.occurrences):
            in_row[found.row].append(found)
        rows = rng.permutation(len(texts))[: probes if candidates else 0].tolist()
        self._bare = [without(texts[row], in_row[row]) for row in rows]
        self._answers = self._ask(self._bare)

    def _ask(self, texts: Sequence[str]) -> Floats:
        answers = self._sensor.scores(texts).T
        if np.isnan(answers).any():
            raise ModelError("The model gave NaN for a text. It must give every text its probabilities.")
        return answers

    def _decide(self, answers: Floats) -> Any:
        one_choice = answers.shape[1] > 1 and np.allclose(self._answers.sum(axis=1), 1, atol=1e-3)
        return answers.argmax(axis=1)[:, None] if one_choice else answers > 0.5

    def measure(self, candidate: Boilerplate) -> Shortcut:
        occurrences = candidate.occurrences
        placements = {place for found in occurrences for place in _placements(found)}
        drawn = [occurrences[index] for index in self._rng.integers(len(occurrences), size=len(self._bare))]
        marked = self._ask(
            [
                _placements(found)[row % 2].format(note=found.note, text=text)
                for row, (found, text) in enumerate(zip(drawn, self._bare, strict=True))
            ]
        )
        moves = marked - self._answers
        # A note that only dilutes a text moves it toward whichever class it was not.
        raised, shift = int(moves.mean(axis=0).argmax()), float(np.abs(moves).max(axis=1).mean())
        steady = moves[:, raised].mean() > 0.6 * np.abs(moves[:, raised]).mean()
        share = len(candidate.rows) / len(self._texts)
        return Shortcut(
            notes=candidate.notes,
            placements=tuple(sorted(placements)),
            texts=len(candidate.rows),
            share=share,
            shift=shift,
            flips=float((self._decide(marked) != self._decide(self._answers)).any(axis=1).mean()),
            toward=self._sensor.atoms[raised] if steady else None,
            impact=shift * share,
            examples=self._examples(list(dict.fromkeys(drawn))[: max(_EXAMPLES, len(drawn) // 5)]),
        )

    def _examples(self, occurrences: list[Occurrence]) -> tuple[Example, ...]:
        texts = [self._texts[found.row] for found in occurrences]
        bare = [without(text, [found]) for text, found in zip(texts, occurrences, strict=True)]
        given, taken = np.split(self._ask(texts + bare), 2)
        raised = (given - taken).argmax(axis=1)
        return tuple(
            Example(
                texts[i], occurrences[i].note, self._sensor.atoms[raised[i]],
                float(given[i, raised[i]]), float(taken[i, raised[i]]),
            )
            for i in np.argsort(-np.abs(given - taken).max(axis=1), kind="stable")[:_EXAMPLES]
        )  # fmt: skip


def _placements(found: Occurrence) -> tuple[str, str]:
    """A grammar has no place inside a text, so a note from there is tried at both ends."""
    return found.placement or PREFIX, found.placement or SUFFIX
