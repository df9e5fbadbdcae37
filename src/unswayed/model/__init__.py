"""Variables, factors and formulas, and the readers that make them from files."""

from unswayed.model.core import Model, Role, Rule, Source, Table, Trust, Variable

__all__ = ["Model", "Role", "Rule", "Source", "Table", "Trust", "Variable"]
