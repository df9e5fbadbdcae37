"""A reasoner from whichever form of a model a caller has, for code that takes the model as an argument."""

import os
from pathlib import Path

import numpy as np

from unswayed.arrays import Ints
from unswayed.errors import ModelError, OptionError
from unswayed.files import StrPath, read_text
from unswayed.model import Model, parse_rules
from unswayed.model.reading import SUFFIXES
from unswayed.reasoner.core import Names, Reasoner, as_names, load


def open_model(
    model: StrPath | Model | Reasoner, *, evidence: StrPath | None = None, closed_world: Names = None
) -> tuple[Reasoner, str | None]:
    """From a path, the text of rules, a model or a reasoner. The rules' text comes too, if it is known."""
    closed = as_names(closed_world)
    if isinstance(model, Reasoner) and evidence is None and not closed:
        return model, None
    if not isinstance(model, str | os.PathLike):
        return load(model, evidence=evidence, closed_world=closed), None
    suffix = Path(model).suffix.lower()
    named = suffix in SUFFIXES or os.path.exists(model)
    if isinstance(model, str) and not named and (len(model.split()) > 1 or model.rstrip().endswith(".")):
        facts = None if evidence is None else read_text(evidence, error=ModelError)
        return Reasoner(parse_rules(model, evidence=facts, closed_world=closed)), model
    reasoner = load(model, evidence=evidence, closed_world=closed)
    return reasoner, read_text(model, error=ModelError) if suffix == ".mln" else None


def sensor_columns(reasoner: Reasoner, names: Names) -> tuple[tuple[str, ...], Ints]:
    """The sensors along an array's last axis, by default the reasoner's own, and their columns' indices."""
    vocabulary, found = reasoner.vocabulary, list[str]()
    for name in reasoner.sensors if names is None else as_names(names):
        if not (columns := vocabulary.expand(name)):
            raise vocabulary.unknown(name)
        found += columns
    if not found or len(set(found)) < len(found):
        raise OptionError("The inputs name no sensor, or one sensor twice. Name each of them once.")
    return tuple(found), reasoner.read({name: np.empty(0) for name in found}).given
