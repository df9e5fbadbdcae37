"""Unlearning: find the notes' subspace, refit outside it, and choose what to freeze."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.errors import DataError, OptionError
from unswayed.text.grammar import Grammar
from unswayed.text.linear import LinearClassifier
from unswayed.unlearning.linear.fit import Settings, choose_settings, refit
from unswayed.unlearning.linear.mask import choose_mask
from unswayed.unlearning.linear.proxy import Proxy
from unswayed.unlearning.linear.subspace import Guard, note_subspace
from unswayed.unlearning.sampling import Draw, check_count, seeded

FREEZE_SHARE = 0.15
_MOST_SCALE = 1e9

Method = Literal["unchanged", "projected", "zeroed", "refitted"]


@dataclass(frozen=True, eq=False)
class Repair:
    model: LinearClassifier
    frozen: Bools
    guard: Guard
    settings: Settings
    method: Method


def freeze_budget(freeze: float, size: int) -> int:
    """A number of coordinates, given as itself or, below 1, as a share of them all."""
    if not (0 <= freeze < 1 or (freeze >= 1 and float(freeze).is_integer())):
        raise OptionError(f"Cannot freeze {freeze} coordinates. Give a whole number, or a share below 1.")
    return min(size, int(freeze * size if freeze < 1 else freeze))


def check_scale(factor: float) -> None:
    if not 0 < factor <= _MOST_SCALE:
        raise OptionError(f"Cannot scale the weights by {factor}. Give a positive number up to 1e9.")


def check_request(model: LinearClassifier, count: int, classes: Ints | None, scale_weights: float) -> None:
    """Refuse a repair on `count` texts that could not succeed."""
    check_scale(scale_weights)
    check_count(count)
    if classes is not None and len(np.unique(classes)) < len(model.classes):
        missing = model.classes[np.setdiff1d(np.arange(len(model.classes)), classes)[0]]
        raise DataError(
            f"No text has the label {missing!r}, so the repaired model would unlearn that class. "
            "Add texts of every class, or leave the labels out."
        )


def scaled(model: LinearClassifier, factor: float) -> LinearClassifier:
    return replace(model, weights=model.weights * factor, bias=model.bias * factor)


def repair(
    model: LinearClassifier,
    texts: Sequence[str],
    classes: Ints | None,
    grammar: Grammar,
    *,
    freeze: float = FREEZE_SHARE,
    scale_weights: float = 1.0,
    seed: int = 0,
) -> Repair:
    """The contest's repair, which always refits and gives up the bias where that raises the metric.

    `classes` are indices into `model.classes`. Without them the model's own answers are the targets.
    """
    budget = freeze_budget(freeze, model.features.size)
    check_request(model, len(texts), classes, scale_weights)
    rng = seeded(seed, Draw.REPAIR)
    guard = note_subspace(model.features, grammar, rng)
    proxy = Proxy.build(model, texts, classes, grammar, rng)
    settings = choose_settings(model, guard, proxy, fix_bias=False)
    repaired = refit(model, guard, proxy, settings, fix_bias=False)
    frozen = choose_mask(model, repaired, guard, proxy, budget, rng)
    return Repair(scaled(repaired, scale_weights), frozen, guard, settings, "refitted")
