"""Make a classifier's answer hold, and prove that it does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Each public name and its module, which is imported on first use. Type checkers read the list below.
_HOMES = {
    "Model": "unswayed.model",
    "Reasoner": "unswayed.reasoner",
    "UnswayedError": "unswayed.errors",
    "load": "unswayed.reasoner",
    "parse_rules": "unswayed.model",
    "read_model": "unswayed.model",
}

if TYPE_CHECKING:
    from unswayed.errors import UnswayedError as UnswayedError
    from unswayed.model import Model as Model
    from unswayed.model import parse_rules as parse_rules
    from unswayed.model import read_model as read_model
    from unswayed.reasoner import Reasoner as Reasoner
    from unswayed.reasoner import load as load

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
