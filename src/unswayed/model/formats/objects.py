"""Networks held by pgmpy and pyAgrum. They are read through their own methods, so neither is imported."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import ModelError
from unswayed.model.checks import check_names, check_table, check_variable
from unswayed.model.core import Model, Role, Table, Variable
from unswayed.model.formats.network import Network
from unswayed.model.text import shown, within

_Factor = tuple[Sequence[str], Floats]  # in a conditional table the child comes last


def _model(origin: str, states: dict[str, list[str]], factors: Iterable[_Factor], *, directed: bool) -> Model:
    if directed:
        network = Network(origin)
        with within(origin):
            for name, labels in states.items():
                network.declare(name, labels)
            for names, values in factors:
                network.define(network.scope(names)[0], values, 0)
        return network.model()
    variables = tuple(Variable(name, tuple(labels), Role.OPTIONAL) for name, labels in states.items())
    indices = {name: index for index, name in enumerate(states)}
    tables = tuple(Table(tuple(indices[name] for name in names), values.copy()) for names, values in factors)
    with within(origin):
        for variable in variables:
            check_variable(variable)
        for table in tables:
            check_table(table, variables)
        return check_names(Model(variables, tables=tables))


def from_pgmpy(network: Any) -> Model:
    """A copy of a discrete Bayesian network, Markov network or factor graph of pgmpy."""
    directed = hasattr(network, "get_cpds")
    if not directed and not hasattr(network, "get_factors"):
        raise ModelError(f"A {type(network).__name__} is not a network of pgmpy. Pass one with its tables.")
    states: dict[str, list[str]] = {}
    factors: list[_Factor] = []
    for factor in network.get_cpds() if directed else network.get_factors():
        if not hasattr(factor, "cardinality"):
            raise ModelError(f"A {type(factor).__name__} is not supported. Use discrete tables.")
        names = [str(variable) for variable in factor.variables]
        values = np.array(factor.values.tolist(), np.float64)  # which is a tensor under the torch backend
        for axis, variable in enumerate(factor.variables):
            labels = [str(label) for label in factor.state_names[variable]]
            if sorted(known := states.setdefault(names[axis], labels)) != sorted(labels):
                raise ModelError(f"Two tables give {shown(names[axis])} different states. Make them agree.")
            if known != labels:
                values = values.take([labels.index(label) for label in known], axis)
        factors.append(([*names[1:], names[0]], np.moveaxis(values, 0, -1)) if directed else (names, values))
    nodes = [str(node) for node in network.nodes() if not hasattr(node, "cardinality")]
    for name in nodes:
        if name not in states:
            raise ModelError(f"{shown(name)} has no table, so its states are unknown. Add its table.")
    return _model(
        "pgmpy network", {name: states[name] for name in nodes} | states, factors, directed=directed
    )


def from_pyagrum(network: Any) -> Model:
    """A copy of a BayesNet or a MarkovRandomField of pyAgrum."""
    directed = hasattr(network, "cpt")
    if hasattr(network, "isDecisionNode") or not (directed or hasattr(network, "factors")):
        raise ModelError(
            f"A {type(network).__name__} is not supported. Pass a BayesNet or a MarkovRandomField."
        )
    nodes = sorted(network.nodes())
    states = {network.variable(node).name(): list(network.variable(node).labels()) for node in nodes}
    tensors = map(network.cpt, nodes) if directed else map(network.factor, network.factors())
    factors = [(tensor.names[::-1], np.array(tensor.toarray(), np.float64)) for tensor in tensors]
    return _model("pyAgrum network", states, factors, directed=directed)


def as_model(thing: object) -> Model:
    """A model as it is, or a copy of another library's network, which may be of a user's subclass."""
    if isinstance(thing, Model):
        return thing
    libraries = {kind.__module__.partition(".")[0].lower() for kind in type(thing).__mro__}
    if "pgmpy" in libraries:
        return from_pgmpy(thing)
    if "pyagrum" in libraries:
        return from_pyagrum(thing)
    raise ModelError(
        f"A {type(thing).__name__} is not a model. Pass a path, a Model, or a network of pgmpy or pyAgrum."
    )
