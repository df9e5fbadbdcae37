"""What is asked for: atoms, whole variables, predicates and formulas."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Ints
from unswayed.engine import Engine
from unswayed.errors import OptionError
from unswayed.model import Model, Role, Rule, Variable
from unswayed.model.formulas import Atom, Iff
from unswayed.names import folded, suggestion
from unswayed.reasoner.binding import Vocabulary

_FORMULA_SIGNS = ("!", "^", " v ", "=>", '"', "_one(", "exist ", "forall ")


@dataclass(frozen=True, eq=False)
class Query:
    """The engine is the model's own unless there are formulas, each of which adds one last column."""

    names: tuple[str, ...]
    columns: Ints
    engine: Engine


def expand(vocabulary: Vocabulary, name: str) -> list[str]:
    """The columns that a name stands for: itself, a variable's states, or a predicate's ground atoms."""
    found = vocabulary.index.find(name)
    if found is None:
        prefix = folded(f"{name}(")
        return [column for column in vocabulary.columns if folded(column).startswith(prefix)]
    if found in vocabulary.position:
        return [found]
    return [vocabulary.columns[column] for column in vocabulary.spans[vocabulary.variable_of[found]]]


def unknown_name(vocabulary: Vocabulary, name: str) -> OptionError:
    return OptionError(
        f"The model has no atom or variable {name!r}. {suggestion(name, vocabulary.variable_of)}"
    )


def _with_formulas(model: Model, formulas: list[str]) -> Model:
    """Each formula becomes a latent atom that a hard rule ties to it, which changes no other answer."""
    from unswayed.model import parse_formula

    atoms = [Variable(text, role=Role.LATENT) for text in formulas]
    ties = [
        Rule(Iff(Atom(index), parse_formula(text, model)))
        for index, text in enumerate(formulas, len(model.variables))
    ]
    return replace(model, variables=(*model.variables, *atoms), rules=(*model.rules, *ties))


def resolve(
    vocabulary: Vocabulary, engine: Engine, asked: tuple[str, ...], compile_model: Callable[[Model], Engine]
) -> Query:
    """No names at all stands for every column."""
    names: list[str] = []
    for name in map(str, asked):
        columns = expand(vocabulary, name)
        if not columns and not any(sign in name.lower() for sign in _FORMULA_SIGNS):
            raise unknown_name(vocabulary, name)
        names += columns or [name]
    distinct = tuple(dict.fromkeys(names)) or vocabulary.columns
    if formulas := [name for name in distinct if name not in vocabulary.position]:
        engine = compile_model(_with_formulas(vocabulary.model, formulas))
    position = {name: index for index, name in enumerate(engine.model.columns)}
    return Query(distinct, np.array([position[name] for name in distinct], np.int64), engine)
