"""How much each label counts in a fit."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from unswayed.arrays import Floats
from unswayed.binding.batch import Batch
from unswayed.checks import real_number
from unswayed.errors import DataError, OptionError
from unswayed.learn.sample import Sample
from unswayed.names import NameIndex, suggestion

ClassWeight = Literal["balanced"] | float | None


def row_weights(batch: Batch, column: str) -> Floats:
    """The numbers in one of the table's columns."""
    names = batch.frame.names
    if (found := NameIndex(names).find(column)) is None:
        raise OptionError(f"{batch.place.source} has no column {column!r}. {suggestion(column, names)}")
    weights = batch.frame.numbers((names.index(found),), batch.place, counts=True).ravel()
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        raise DataError(f"{batch.place.cell(int(wrong.argmax()), found)} is no weight. Give 0 or more.")
    return weights


def with_row_weights(sample: Sample, weights: Floats) -> Sample:
    """Only the weights' ratios matter, so that their unit does not change the strength of the penalty."""
    labelled = weights[(sample.truth >= 0).any(axis=0)]
    if not labelled.any():
        raise DataError("Every labelled row has a weight of 0. Give some of them more.")
    return replace(sample, weights=np.tile(weights / labelled.mean(), (len(sample.columns), 1)))


def _balancing(sample: Sample) -> Floats:
    factors = np.ones(sample.truth.shape)
    for subject in sample.subjects:
        truth = sample.truth[subject.span]
        weights = sample.label_weights[subject.span]
        true, false = ((weights * (truth == label)).sum(axis=1, keepdims=True) for label in (1, 0))
        fair = true.sum() / np.count_nonzero(true) if subject.is_class else (true + false) / 2
        totals = np.where(truth == 1, true, false)
        factors[subject.span] = np.where(totals > 0, fair / np.where(totals > 0, totals, 1.0), 1.0)
    return factors


def with_class_weight(sample: Sample, class_weight: ClassWeight) -> Sample:
    """With "balanced", all classes count alike, as do an atom's two labels. A number is a true label's."""
    if class_weight is None:
        return sample
    if class_weight == "balanced":
        return replace(sample, weights=sample.label_weights * _balancing(sample))
    if isinstance(class_weight, str) or not 0 < real_number(class_weight, "class_weight") < math.inf:
        raise OptionError(f"The class weight is {class_weight!r}. Give 'balanced', or a number above 0.")
    if not (atoms := sample.atom_lines):
        raise OptionError(
            "A number as the class weight needs labels of 0 and 1. For classes, give 'balanced'."
        )
    weights = sample.label_weights.copy()
    weights[atoms] *= np.where(sample.truth[atoms] == 1, class_weight, 1.0)
    return replace(sample, weights=weights)
