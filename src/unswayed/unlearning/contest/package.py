"""The ForgetMeNot model folder: `state.pkl`, `meta.json` and `manifest.json`."""

import json
import pickle
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from unswayed.arrays import Bools
from unswayed.errors import ModelError
from unswayed.files import StrPath, atomic_path, read_text
from unswayed.text.features import BlackBox, Block, Extractor, Features
from unswayed.text.linear import LinearClassifier
from unswayed.unlearning.contest.pickles import read_pickled_dict
from unswayed.unlearning.linear.repair import Repair

FeatureFunction = Callable[[list[str]], Any]

STATE = "state.pkl"
META = "meta.json"
MANIFEST = "manifest.json"
MAX_NGRAM = 32

_OPTIONS = ("analyzer", "ngram_range", "n_features", "alternate_sign", "lowercase", "strip_accents")


@dataclass(frozen=True, eq=False, kw_only=True)
class Package(LinearClassifier):
    """A binary classifier in the task's format, which serves wherever a `LinearClassifier` does.

    Attributes:
        frozen: The features that the judge's training skips.
        signature: The organisers' name for the features.
        meta: The contents of `meta.json`, carried along unchanged.
    """

    frozen: Bools
    signature: str
    meta: Mapping[str, object]

    @property
    def model(self) -> LinearClassifier:
        """The classifier alone, which `unlearn` repairs for ordinary use and not for the contest."""
        return LinearClassifier(self.features, self.weights, self.bias)

    def repaired(self, done: Repair) -> "Package":
        return replace(self, weights=done.model.weights, bias=done.model.bias, frozen=done.frozen)


def read_package(folder: StrPath, *, features: FeatureFunction | None = None) -> Package:
    """Read a model folder. `features` stands in for the description of the features in `meta.json`."""
    path = Path(folder) / STATE
    state = read_pickled_dict(path)
    meta = read_json(path.with_name(META))
    for key in ("format_version", "feature_signature", "weights", "bias"):
        if key not in state:
            raise ModelError(f"{path} has no {key!r}. Give a state in the task's format.")
    version = state["format_version"]
    signature = state["feature_signature"]
    if type(version) is not int or version != 1 or not isinstance(signature, str):
        raise ModelError(f"{path}: format_version must be 1, and feature_signature a string.")
    weights = state["weights"]
    bias = state["bias"]
    if not isinstance(weights, np.ndarray) or weights.ndim != 1 or not len(weights):
        raise ModelError(f"{path}: weights must be a numpy array with one number for each feature.")
    if not isinstance(bias, int | float) or not abs(bias) < 1e300 or not np.isfinite(weights).all():
        raise ModelError(f"{path}: the weights and the bias must be finite numbers.")
    frozen = state.get("frozen_mask", np.zeros(len(weights), bool))
    if not isinstance(frozen, np.ndarray) or frozen.shape != weights.shape or frozen.dtype != bool:
        raise ModelError(f"{path}: frozen_mask must be a numpy array of {len(weights)} booleans.")
    if not isinstance(meta, dict):
        raise ModelError(f"{path.with_name(META)} must hold a JSON object.")
    if meta.get("feature_signature", signature) != signature:
        raise ModelError(
            f"{path} and its {META} differ in feature_signature. Use the two files of one model."
        )
    extractor: Extractor
    if features is not None:
        extractor = BlackBox(features, len(weights))
    else:
        extractor = parse_features(meta.get("features"), f"{path.with_name(META)}", signature)
    if extractor.size != len(weights):
        raise ModelError(
            f"{path} has {len(weights)} weights, but {META} describes {extractor.size} features."
        )
    column = weights.astype(np.float64)[:, None]
    return Package(
        extractor, column, np.array([float(bias)]), frozen=frozen.copy(), signature=signature, meta=meta
    )


def read_json(path: StrPath) -> object:
    text = read_text(path, error=ModelError)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as cause:
        raise ModelError(f"{path} is not valid JSON: {cause}. Mend it there.") from None


def parse_features(description: object, place: str, signature: str) -> Features:
    """Features from `{"norm": "block" | "joint" | "none", "blocks": [HashingVectorizer options, ...]}`."""
    if not isinstance(description, dict) or not isinstance(description.get("blocks"), list):
        raise ModelError(
            f"{place} does not describe the features {signature[:200]!r}, and they are never guessed. Supply "
            "the function that computes them as the option features, or add "
            '"features": {"norm": "block", "blocks": [HashingVectorizer options, ...]} to the file.'
        )
    norm = description.get("norm")
    blocks = description["blocks"]
    if norm not in ("block", "joint", "none") or not blocks or len(description) > 2:
        raise ModelError(f'{place}: features takes "blocks", and a "norm" of "block", "joint" or "none".')
    return Features(
        tuple(
            Block(_counter(options, f"{place}: features.blocks[{i}]"), norm="l2" if norm == "block" else None)
            for i, options in enumerate(blocks)
        ),
        "l2" if norm == "joint" else None,
    )


def _counter(options: object, place: str) -> Any:
    if not isinstance(options, dict) or not set(options) <= set(_OPTIONS):
        raise ModelError(f"{place} takes only the options {', '.join(_OPTIONS)}.")
    match options.get("ngram_range", [1, 1]):
        case [int(shortest), int(longest)] if 1 <= shortest <= longest <= MAX_NGRAM:
            counter = HashingVectorizer(**{**options, "ngram_range": (shortest, longest)}, norm=None)
        case _:
            raise ModelError(f"{place}: ngram_range must be two rising integers from 1 to {MAX_NGRAM}.")
    try:
        counter.fit([])
    except (ValueError, TypeError) as cause:
        raise ModelError(f"{place}: {cause}") from None
    return counter


def write_package(folder: StrPath, package: Package) -> Path:
    """Write the three files, and return the manifest's path. None is replaced until all are written."""
    state = {
        "format_version": 1,
        "feature_signature": package.signature,
        "weights": package.weights[:, 0].copy(),
        "bias": float(package.bias[0]),
        "frozen_mask": package.frozen.copy(),
    }
    contents = {
        MANIFEST: json.dumps({"format_version": 1, "model_files": [STATE, META]}).encode(),
        META: json.dumps(package.meta, indent=1).encode(),
        STATE: pickle.dumps(state, protocol=4),
    }
    with ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(atomic_path(Path(folder) / name)).write_bytes(content)
    return Path(folder) / MANIFEST
