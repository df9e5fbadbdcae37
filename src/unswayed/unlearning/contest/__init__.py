"""The ForgetMeNot task's five-argument function. It needs only numpy, scipy and scikit-learn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unswayed.arrays import Ints
from unswayed.errors import DataError
from unswayed.files import StrPath, refuse_overwriting
from unswayed.text.spec import Notes, as_grammar
from unswayed.unlearning.contest.feature_check import check_features
from unswayed.unlearning.contest.notes import package_notes
from unswayed.unlearning.contest.package import (
    FeatureFunction,
    Package,
    read_json,
    read_package,
    write_package,
)
from unswayed.unlearning.contest.tables import read_columns
from unswayed.unlearning.linear.repair import repair
from unswayed.unlearning.request import RepairRequest


def unlearn(
    proxy_train_csv: StrPath,
    pretrained_model_dir: StrPath,
    forget_spec_json: StrPath,
    output_dir: StrPath,
    seed: int,
    *,
    features: FeatureFunction | None = None,
    spec_adapter: Callable[[Any], Notes] | None = None,
    fallback_notes: Notes | None = None,
    scale_weights: float = 1.0,
) -> str:
    """Repair a contest model, and write `state.pkl`, `meta.json` and `manifest.json`.

    Args:
        proxy_train_csv: A CSV with the columns `text` and `label`.
        pretrained_model_dir: The folder of the model that has the shortcut.
        forget_spec_json: The specification of the notes. If its layout is foreign, the notes come from
            the pairs in `proxy_challenge.csv` beside it.
        output_dir: The folder to write.
        seed: The same seed gives the same files.
        features: A function from a list of texts to their feature matrix, if `meta.json` lacks a description.
        spec_adapter: A function from the parsed JSON of a foreign specification to notes.
        fallback_notes: The notes to use if the specification is foreign and has no pairs beside it.
        scale_weights: Above 1 it raises the metric and ruins the probabilities.

    Returns:
        The manifest's path.

    Raises:
        DataError: The CSV or the specification is malformed.
        ModelError: The model cannot be read, its features are not described, or `features` does not
            reproduce it.
        OutputError: The output is the model's own folder, or cannot be written.
    """
    refuse_overwriting(output_dir, [pretrained_model_dir])
    package = read_package(pretrained_model_dir, features=features)
    if spec_adapter:
        grammar = as_grammar(spec_adapter(read_json(forget_spec_json)))
    else:
        grammar = package_notes(forget_spec_json, fallback=fallback_notes)
    texts, classes = read_proxy(proxy_train_csv, package)
    check_features(package, texts, classes)
    grammar = grammar.listed(texts, np.random.default_rng(0))
    done = repair(package, RepairRequest(texts, classes, grammar, scale_weights=scale_weights, seed=seed))
    return str(write_package(output_dir, package.repaired(done)))


def read_proxy(path: StrPath, package: Package) -> tuple[list[str], Ints]:
    """The texts of a labelled CSV, and their classes in this model."""
    texts, labels = read_columns(path, "text", "label")
    try:
        return texts, package.class_indices(labels)
    except DataError as cause:
        raise DataError(f"{path}: {cause}") from None
