"""Variables, factors and formulas, and the readers that make them from files."""

from unswayed.model.builder import ModelBuilder
from unswayed.model.core import Model, Role, Rule, Source, Table, Trust, Variable
from unswayed.model.formats.objects import from_pgmpy, from_pyagrum
from unswayed.model.formats.saved import save_model
from unswayed.model.reading import parse_formula, parse_rules, read_model, rewrite_rules

__all__ = [
    "Model",
    "ModelBuilder",
    "Role",
    "Rule",
    "Source",
    "Table",
    "Trust",
    "Variable",
    "from_pgmpy",
    "from_pyagrum",
    "parse_formula",
    "parse_rules",
    "read_model",
    "rewrite_rules",
    "save_model",
]
