"""Unlearning: find the notes' subspace, refit outside it, and choose what to freeze."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.errors import DataError, OptionError
from unswayed.text.linear import LinearClassifier
from unswayed.unlearning.linear.fit import Settings
from unswayed.unlearning.linear.mask import choose_mask
from unswayed.unlearning.linear.metric_fit import refit_for_metric
from unswayed.unlearning.linear.proxy import Proxy
from unswayed.unlearning.linear.subspace import Guard, note_subspace
from unswayed.unlearning.request import RepairRequest
from unswayed.unlearning.sampling import Draw, seeded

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


def check_classes(model: LinearClassifier, classes: Ints | None) -> None:
    if classes is not None and len(np.unique(classes)) < len(model.classes):
        missing = model.classes[np.setdiff1d(np.arange(len(model.classes)), classes)[0]]
        raise DataError(
            f"No text has the label {missing!r}, so the repaired model would unlearn that class. "
            "Add texts of every class, or leave the labels out."
        )


def scaled(model: LinearClassifier, factor: float) -> LinearClassifier:
    return replace(model, weights=model.weights * factor, bias=model.bias * factor)


def repair(model: LinearClassifier, request: RepairRequest) -> Repair:
    """The contest's repair, which always refits and gives up the bias where that raises the metric."""
    budget = freeze_budget(request.freeze, model.features.size)
    check_classes(model, request.truth)
    rng = seeded(request.seed, Draw.REPAIR)
    guard = note_subspace(model.features, request.grammar, rng)
    proxy = Proxy.build(model, request.texts, request.truth, request.grammar, rng)
    repaired, settings = refit_for_metric(model, guard, proxy)
    frozen = choose_mask(model, repaired, guard, proxy, budget, rng)
    return Repair(scaled(repaired, request.scale_weights), frozen, guard, settings, "refitted")
