"""The names that users may call a model's parts by."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from unswayed.engine.groups import exclusive_groups
from unswayed.errors import OptionError
from unswayed.model import Model, Role
from unswayed.names import NameIndex, folded, suggestion


@dataclass(frozen=True, slots=True)
class Classes:
    """Columns of which at most one holds: the states of a variable, or a group of atoms called `class`."""

    name: str
    columns: tuple[int, ...]
    words: tuple[str, ...]
    is_group: bool


class Vocabulary:
    """A model's names, and the columns that each stands for."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.columns = tuple(model.columns)
        self.position = {name: index for index, name in enumerate(self.columns)}
        counts = [len(variable.states or (None,)) for variable in model.variables]
        self.spans = [range(end - count, end) for count, end in zip(counts, accumulate(counts), strict=True)]
        self.variable_of = {name: atom.variable for name, atom in model.columns.items()}
        self.variable_of |= {variable.name: index for index, variable in enumerate(model.variables)}
        self.index = NameIndex(self.variable_of)

    def columns_with(self, *roles: Role) -> tuple[str, ...]:
        variables = self.model.variables
        return tuple(name for name in self.columns if variables[self.variable_of[name]].role in roles)

    @cached_property
    def classes(self) -> dict[tuple[int, ...], Classes]:
        """By their columns. The groups are `class`, `class2` and so on, from the largest."""
        variables, found = self.model.variables, []
        for number, group in enumerate(exclusive_groups(self.model), 1):
            name = "class" if number == 1 else f"class{number}"
            while name in self.variable_of:
                name += "_"
            columns = tuple(self.spans[member].start for member in group.members)
            found.append(Classes(name, columns, tuple(self.columns[column] for column in columns), True))
        for variable, span in zip(variables, self.spans, strict=True):
            if variable.states is not None:
                found.append(Classes(variable.name, tuple(span), variable.states, False))
        return {classes.columns: classes for classes in found}

    def expand(self, name: str) -> list[str]:
        """The columns that an atom, a variable, a predicate or a group stands for; none if it is unknown."""
        found = self.index.find(name)
        if found is None:
            prefix = folded(f"{name}(")
            atoms = [column for column in self.columns if folded(column).startswith(prefix)]
            return atoms or [word for c in self.classes.values() if c.name == name for word in c.words]
        if found in self.position:
            return [found]
        return [self.columns[column] for column in self.spans[self.variable_of[found]]]

    def unknown(self, name: str) -> OptionError:
        return OptionError(
            f"The model has no atom or variable {name!r}. {suggestion(name, self.variable_of)}"
        )
