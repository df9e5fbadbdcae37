"""Finding the boilerplate that moves a model's predictions, and drafting the notes to unlearn."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from unswayed.arrays import Ints
from unswayed.errors import DataError, OptionError
from unswayed.finding.effects import EffectMeter
from unswayed.finding.results import Shortcuts
from unswayed.pretrained import as_pretrained, is_pretrained
from unswayed.sensors import Sensor
from unswayed.sensors.adapters import adapt
from unswayed.text.fidelity import check_copy
from unswayed.text.linear import as_list, as_texts
from unswayed.text.pipelines import as_linear, run_on_texts
from unswayed.text.recurring.candidates import find_candidates

MAX_TEXTS = 50_000
MAX_CHARACTERS = 5_000_000
MIN_TEXTS = 5


def find_shortcuts(
    model: Any,
    texts: Iterable[str],
    labels: Iterable[object] | None = None,
    *,
    min_share: float = 0.002,
    probes: int = 100,
    seed: int = 0,
) -> Shortcuts:
    """List the boilerplate in texts, rank it by how far it moves the predictions, and draft notes from it.

    Boilerplate is told by its recurrence and its position, in any language. The model only ranks it.

    Args:
        model: A text pipeline, a Hugging Face classifier, a `Sensor`, or a function from a list of texts to
            probabilities.
        texts: Texts like the model's training data, boilerplate included.
        labels: The class of each text, used to exchange boilerplate between classes. Without them the
            model's own decisions serve.
        min_share: The least share of the texts that a finding is in. It must also be in five.
        probes: How many texts each finding is attached to. It is also taken off a fifth as many.
        seed: The same seed gives the same result.

    Returns:
        The findings in order of impact, with the draft.

    Raises:
        DataError: There are fewer than five texts, or another number of labels.
        ModelError: The model does not give probabilities for texts.
        OptionError: `min_share` or `probes` is out of range.

    Examples:
        >>> names = [a + b + c for a in "bdk" for b in "aeiou" for c in "lmn"]
        >>> texts = [f"{name} came to see us all" for name in names]
        >>> texts[:20] = [f"{text} [Ticket {row}]" for row, text in enumerate(texts[:20])]
        >>> found = find_shortcuts(lambda batch: [0.2 + 0.6 * ("Ticket" in text) for text in batch], texts)
        >>> found.grammar.strip(["all is well [Ticket 907]"])
        ['all is well']
    """
    if not 0 <= min_share <= 1 or probes < 1:
        raise OptionError(f"min_share is {min_share} and probes is {probes}. Give 0 to 1, and 1 or more.")
    rng = np.random.default_rng(int(seed) % 2**64)
    listed = as_texts(texts)
    if len(listed) < MIN_TEXTS:
        raise DataError(
            f"There are {len(listed)} texts. Give at least {MIN_TEXTS}, and thousands if you can."
        )
    rows = _sample(listed, rng)
    sample = [listed[row] for row in rows]
    classes = None if labels is None else _class_numbers(labels, len(listed))[rows]
    sensor = _as_sensor(model, sample)
    candidates = find_candidates(sample, max(MIN_TEXTS, math.ceil(min_share * len(sample))))
    if not candidates:
        return Shortcuts((), len(sample))
    meter = EffectMeter(sensor, sample, candidates, labels=classes, probes=probes, rng=rng)
    ranked = sorted(((meter.measure(one), one) for one in candidates), key=lambda pair: -pair[0].impact)
    chosen = list(zip(ranked, meter.choose(ranked), strict=True))
    return Shortcuts(
        found=tuple(replace(shortcut, drafted=drafted) for (shortcut, _), drafted in chosen),
        texts=len(sample),
        together=meter.together([candidate for (_, candidate), drafted in chosen if drafted]),
        left_out=meter.together([candidate for (_, candidate), drafted in chosen if not drafted]),
    )


def _sample(texts: list[str], rng: np.random.Generator) -> Ints:
    rows = rng.permutation(len(texts))[:MAX_TEXTS]
    fitting = np.count_nonzero(np.cumsum([len(texts[row]) for row in rows]) <= MAX_CHARACTERS)
    if fitting < MIN_TEXTS:
        raise DataError(f"Five texts hold over {MAX_CHARACTERS:,} characters. Give one document in each row.")
    return np.sort(rows[:fitting])


def _class_numbers(labels: Iterable[object], count: int) -> Ints:
    names = list(map(str, as_list(labels)))
    if len(names) != count:
        raise DataError(f"There are {count} texts and {len(names)} labels. Give one for each, or none.")
    return np.unique(names, return_inverse=True)[1]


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
