"""A reasoner from whichever form of a model a caller has."""

import os
from pathlib import Path

import numpy as np

from unswayed.arrays import Ints
from unswayed.binding.options import Names, as_names
from unswayed.errors import ModelError, OptionError
from unswayed.files import StrPath, read_text
from unswayed.model import parse_rules, read_model
from unswayed.model.formats.objects import as_model
from unswayed.model.reading import SUFFIXES
from unswayed.reasoner.core import Reasoner


def _is_rule_text(model: str) -> bool:
    is_path = Path(model).suffix.lower() in SUFFIXES or os.path.exists(model)
    return not is_path and (len(model.split()) > 1 or model.rstrip().endswith("."))


def load(
    model: object, *, evidence: StrPath | None = None, closed_world: Names = None, threads: int | None = None
) -> Reasoner:
    """Compile a model.

    A model that is too wide to compile loads all the same. It can be certified and fitted, and only the verbs
    that give exact answers, such as `marginals`, refuse it.

    Args:
        model: The path of rules (`.mln`), a network (`.bif`, `.xmlbif`, `.uai`) or a saved model; the text
            of rules; a `Model` or a `Reasoner`; or a network of pgmpy or pyAgrum, which is copied.
        evidence: A file of facts that hold in every row.
        closed_world: Predicates whose atoms are false unless that file says otherwise.
        threads: The most cores that one call uses. By default, all of them.

    Returns:
        The compiled model.

    Raises:
        ModelError: The model cannot be read, or contradicts itself.
        OptionError: Evidence is given for a model that is already ground.
        TooLargeError: The model is beyond the limits of size for reading.

    Examples:
        >>> load("dog => animal.").sensors
        ('dog', 'animal')
    """
    closed = as_names(closed_world)
    if isinstance(model, str) and _is_rule_text(model):
        facts = None if evidence is None else read_text(evidence, error=ModelError)
        return Reasoner(parse_rules(model, evidence=facts, closed_world=closed), threads=threads)
    if isinstance(model, str | os.PathLike):
        return Reasoner(read_model(model, evidence=evidence, closed_world=closed), threads=threads)
    if evidence is not None or closed:
        raise OptionError("This model is already ground. Give its evidence where it is read, or pass a path.")
    if isinstance(model, Reasoner):
        return model if threads is None else Reasoner(model.model, threads=threads)
    return Reasoner(as_model(model), threads=threads)


def rule_text(model: object) -> str | None:
    """The text of the rules, if the model is given as that or as the path of a rule file."""
    if isinstance(model, str) and _is_rule_text(model):
        return model
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".mln":
        return read_text(model, error=ModelError)
    return None


def sensor_columns(reasoner: Reasoner, names: Names) -> tuple[tuple[str, ...], Ints]:
    """The sensors along an array's last axis, by default the reasoner's own, and their columns' indices."""
    chosen = reasoner.sensors if names is None else as_names(names)
    found = [column for name in chosen for column in reasoner.vocabulary.columns_of(name)]
    if not found or len(set(found)) < len(found):
        raise OptionError("The inputs name no sensor, or one sensor twice. Name each of them once.")
    return tuple(found), reasoner.read({name: np.empty(0) for name in found}).given
