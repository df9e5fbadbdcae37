"""Variables, factors and formulas, and the readers that make them from files."""

from unswayed.model.core import Model, Role, Rule, Source, Table, Trust, Variable
from unswayed.model.reading import parse_rules, read_model

__all__ = ["Model", "Role", "Rule", "Source", "Table", "Trust", "Variable", "parse_rules", "read_model"]
