"""The ForgetMeNot task's five-argument function. It needs only numpy, scipy and scikit-learn."""

import csv
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from unswayed.errors import DataError
from unswayed.files import StrPath, read_text, refuse_overwriting
from unswayed.text.spec import Notes, as_grammar
from unswayed.unlearning.contest.package import FeatureFunction, read_json, read_package, write_package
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
    scale_weights: float = 1.0,
) -> str:
    """Repair a contest model, and write `state.pkl`, `meta.json` and `manifest.json`.

    Args:
        proxy_train_csv: A CSV with the columns `text` and `label`.
        pretrained_model_dir: The folder of the model that has the shortcut.
        forget_spec_json: The specification of the notes.
        output_dir: The folder to write.
        seed: The same seed gives the same files.
        features: A function from a list of texts to their feature matrix, if `meta.json` lacks a description.
        spec_adapter: A function from the parsed JSON of a foreign specification to notes.
        scale_weights: Above 1 it raises the metric and ruins the probabilities.

    Returns:
        The manifest's path.

    Raises:
        DataError: The CSV or the specification is malformed.
        ModelError: The model cannot be read, or its features are not described.
        OutputError: The output is the model's own folder, or cannot be written.
    """
    refuse_overwriting(output_dir, [pretrained_model_dir])
    package = read_package(pretrained_model_dir, features=features)
    grammar = as_grammar(spec_adapter(read_json(forget_spec_json)) if spec_adapter else forget_spec_json)
    texts, labels = _read_proxy(proxy_train_csv)
    try:
        classes = package.class_indices(labels)
    except DataError as cause:
        raise DataError(f"{proxy_train_csv}: {cause}") from None
    grammar = grammar.listed(texts, np.random.default_rng(0))
    done = repair(package, RepairRequest(texts, classes, grammar, scale_weights=scale_weights, seed=seed))
    return str(write_package(output_dir, package.repaired(done)))


def _read_proxy(path: StrPath) -> tuple[list[str], list[str]]:
    """The task's own CSV. An entry cannot use the package's table reader, which needs polars."""
    try:
        header, *rows = [row for row in csv.reader(io.StringIO(read_text(path))) if any(row)] or [[]]
    except csv.Error as cause:
        raise DataError(f"{path}: {cause}. Mend the CSV.") from None
    names = [name.strip().lower() for name in header]
    text = next((name for name in ("text", "sentence") if name in names), None)
    if text is None or "label" not in names:
        raise DataError(f"{path} begins with {header[:8]}. It needs comma-separated columns text and label.")
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise DataError(f"{path}: row {number} has {len(row)} cells, not {len(names)}. Check its quotes.")
    return [row[names.index(text)] for row in rows], [row[names.index("label")] for row in rows]
