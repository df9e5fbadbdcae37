"""Make a classifier's answer hold, and prove that it does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Each public name and its module, which is imported on first use. Type checkers read the list below.
_HOMES = {
    "Estimator": "unswayed.reasoner.estimating",
    "Grammar": "unswayed.text.grammar",
    "Intervals": "unswayed.threats.exposure",
    "LinearClassifier": "unswayed.text.linear",
    "LogitShift": "unswayed.certify",
    "Model": "unswayed.model",
    "ModelBuilder": "unswayed.model",
    "Pipeline": "unswayed.sensors",
    "Reasoner": "unswayed.reasoner",
    "Sensor": "unswayed.sensors",
    "Shift": "unswayed.certify",
    "Smoothed": "unswayed.smoothing",
    "Smoothing": "unswayed.certify",
    "Tuning": "unswayed.unlearning.transformer.settings",
    "UnswayedError": "unswayed.errors",
    "audit": "unswayed.unlearning.auditing",
    "certify_notes": "unswayed.text.certificate",
    "conformal_sets": "unswayed.learn.conformal",
    "count_by_robustness": "unswayed.certify",
    "decide_robustness": "unswayed.certify",
    "find_shortcuts": "unswayed.finding.shortcuts",
    "from_pgmpy": "unswayed.model",
    "from_pyagrum": "unswayed.model",
    "fit": "unswayed.learn.fitting",
    "load": "unswayed.reasoner",
    "load_classifier": "unswayed.unlearning.storage",
    "load_guard": "unswayed.unlearning.storage",
    "notes_from_pairs": "unswayed.text.induction",
    "parse_rules": "unswayed.model",
    "read_model": "unswayed.model",
    "read_notes": "unswayed.text.spec",
    "save_classifier": "unswayed.unlearning.storage",
    "save_model": "unswayed.model",
    "train_with_noise": "unswayed.smoothing",
    "unlearn": "unswayed.unlearning.api",
}

if TYPE_CHECKING:
    from unswayed.certify import LogitShift as LogitShift
    from unswayed.certify import Shift as Shift
    from unswayed.certify import Smoothing as Smoothing
    from unswayed.certify import count_by_robustness as count_by_robustness
    from unswayed.certify import decide_robustness as decide_robustness
    from unswayed.errors import UnswayedError as UnswayedError
    from unswayed.finding.shortcuts import find_shortcuts as find_shortcuts
    from unswayed.learn.conformal import conformal_sets as conformal_sets
    from unswayed.learn.fitting import fit as fit
    from unswayed.model import Model as Model
    from unswayed.model import ModelBuilder as ModelBuilder
    from unswayed.model import from_pgmpy as from_pgmpy
    from unswayed.model import from_pyagrum as from_pyagrum
    from unswayed.model import parse_rules as parse_rules
    from unswayed.model import read_model as read_model
    from unswayed.model import save_model as save_model
    from unswayed.reasoner import Reasoner as Reasoner
    from unswayed.reasoner import load as load
    from unswayed.reasoner.estimating import Estimator as Estimator
    from unswayed.sensors import Pipeline as Pipeline
    from unswayed.sensors import Sensor as Sensor
    from unswayed.smoothing import Smoothed as Smoothed
    from unswayed.smoothing import train_with_noise as train_with_noise
    from unswayed.text.certificate import certify_notes as certify_notes
    from unswayed.text.grammar import Grammar as Grammar
    from unswayed.text.induction import notes_from_pairs as notes_from_pairs
    from unswayed.text.linear import LinearClassifier as LinearClassifier
    from unswayed.text.spec import read_notes as read_notes
    from unswayed.threats.exposure import Intervals as Intervals
    from unswayed.unlearning.api import unlearn as unlearn
    from unswayed.unlearning.auditing import audit as audit
    from unswayed.unlearning.storage import load_classifier as load_classifier
    from unswayed.unlearning.storage import load_guard as load_guard
    from unswayed.unlearning.storage import save_classifier as save_classifier
    from unswayed.unlearning.transformer.settings import Tuning as Tuning

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("unswayed")
    if name not in _HOMES:
        raise AttributeError(f"module 'unswayed' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
