"""What is asked for: atoms, whole variables, predicates and formulas."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Ints
from unswayed.engine import Engine
from unswayed.model import Model, Role, Rule, Variable
from unswayed.model.formulas import Atom, Iff
from unswayed.reasoner.vocabulary import Vocabulary

_FORMULA_SIGNS = ("!", "^", " v ", "=>", '"', "_one(", "exist ", "forall ")


@dataclass(frozen=True, eq=False)
class Query:
    """The engine is the model's own unless there are formulas, each of which adds one last column."""

    names: tuple[str, ...]
    columns: Ints
    engine: Engine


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
        columns = vocabulary.expand(name)
        if not columns and not any(sign in name.lower() for sign in _FORMULA_SIGNS):
            raise vocabulary.unknown(name)
        names += columns or [name]
    distinct = tuple(dict.fromkeys(names)) or vocabulary.columns
    if formulas := [name for name in distinct if name not in vocabulary.position]:
        engine = compile_model(_with_formulas(vocabulary.model, formulas))
    position = {name: index for index, name in enumerate(engine.model.columns)}
    return Query(distinct, np.array([position[name] for name in distinct], np.int64), engine)
