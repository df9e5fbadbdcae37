"""Networks held by pgmpy and pyAgrum. They are read through their own methods, so neither is imported."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import ModelError
from unswayed.model.checks import check_names, check_table
from unswayed.model.core import Model, Table
from unswayed.model.formats.network import NetworkBuilder
from unswayed.model.text import shown, within

# The variables of a table, with any child last, and a function that fetches its values. A library may
# compute a table on demand, so its size is checked before it is fetched.
_LazyTable = tuple[Sequence[str], Callable[[], Floats]]

_ENTRIES_COMPARED = 16  # between our copy of a table and the library's own lookup
_PGMPY_REMEDIES = {
    "DynamicBayesianNetwork": "A dynamic network has no fixed length. Unroll it, as `get_constant_bn` does.",
    "ClusterGraph": "Pass the network that it was made from.",
}


def from_pgmpy(network: Any) -> Model:
    """Copy a network of pgmpy.

    Args:
        network: A discrete Bayesian network, Markov network or factor graph.

    Returns:
        A model with a column `VAR=state` for each state. States are matched between tables by name.

    Raises:
        ModelError: The network is dynamic or continuous, or a table is missing, disagrees with the arcs,
            or does not add up to 1.
        TooLargeError: The tables pass the limits on a model's size.
    """
    for kind in type(network).__mro__:
        if remedy := _PGMPY_REMEDIES.get(kind.__name__):
            raise ModelError(f"A {type(network).__name__} is not supported. {remedy}")
    directed = hasattr(network, "get_cpds")
    if not directed and not hasattr(network, "get_factors"):
        raise ModelError(f"A {type(network).__name__} is not a network of pgmpy. Pass one with its tables.")
    states: dict[Any, list[str]] = {}
    tables: list[_LazyTable] = []
    for factor in network.get_cpds() if directed else network.get_factors():
        if not hasattr(factor, "cardinality"):
            raise ModelError(f"A {type(factor).__name__} is not supported. Use discrete tables.")
        nodes = list(factor.variables)
        if directed:
            child, *parents = nodes
            if set(parents) != set(network.pred.get(child, ())):
                raise ModelError(f"The table of {shown(str(child))} and its arcs name different parents.")
            nodes = [*parents, child]
        for node in nodes:
            labels = [str(label) for label in factor.state_names[node]]
            if sorted(states.setdefault(node, labels)) != sorted(labels):
                raise ModelError(f"Two tables give {shown(str(node))} different states. Make them agree.")
        tables.append(([str(node) for node in nodes], partial(_pgmpy_values, factor, nodes, states)))
    nodes = [node for node in network.nodes() if not hasattr(node, "cardinality")]  # factors are nodes too
    for node in nodes:
        if node not in states:
            raise ModelError(f"{shown(str(node))} has no table, so its states are unknown. Add its table.")
    variables = [(str(node), states[node]) for node in dict.fromkeys([*nodes, *states])]
    return _model("pgmpy network", variables, tables, directed=directed)


def from_pyagrum(network: Any) -> Model:
    """Copy a network of pyAgrum.

    Args:
        network: A `BayesNet` or a `MarkovRandomField`. Noisy, logit and aggregator nodes become full tables.

    Returns:
        A model with a column `VAR=state` for each state.

    Raises:
        ModelError: The network is of another kind, or a conditional table does not add up to 1.
        TooLargeError: The full tables pass the limits on a model's size.
    """
    directed = hasattr(network, "cpt")
    if hasattr(network, "isDecisionNode") or not (directed or hasattr(network, "factors")):
        raise ModelError(
            f"A {type(network).__name__} is not supported. Pass a BayesNet or a MarkovRandomField."
        )
    nodes = sorted(network.nodes())
    variables = [(variable.name(), variable.labels()) for variable in map(network.variable, nodes)]
    tensors = map(network.cpt, nodes) if directed else map(network.factor, network.factors())
    tables = [(tensor.names[::-1], partial(_pyagrum_values, tensor)) for tensor in tensors]
    return _model("pyAgrum network", variables, tables, directed=directed)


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


def _pgmpy_values(factor: Any, nodes: list[Any], states: dict[Any, list[str]]) -> Floats:
    """The factor's values, with its axes in the order of `nodes` and each axis in the order of `states`."""
    values = np.array(factor.values.tolist(), np.float64)  # which is a tensor under the torch backend
    if values.shape != tuple(len(states[node]) for node in factor.variables):
        raise ModelError(f"the table over {shown(str(nodes))} does not fit its states. Make it again.")
    for axis, node in enumerate(factor.variables):
        position = {str(label): index for index, label in enumerate(factor.state_names[node])}
        values = values.take([position[label] for label in states[node]], axis)
    return values.transpose([factor.variables.index(node) for node in nodes])


def _pyagrum_values(tensor: Any) -> Floats:
    """Noisy and aggregator nodes store no entries, and `toarray` gives stale memory for them."""
    dense = type(tensor)()
    for name in tensor.names:
        dense.add(tensor.variable(name))
    values = np.array(dense.fillWith(tensor).toarray(), np.float64)
    for place in np.linspace(0, values.size - 1, min(values.size, _ENTRIES_COMPARED), dtype=int):
        entry = np.unravel_index(place, values.shape)
        original = tensor[dict(zip(tensor.names[::-1], map(int, entry), strict=True))]
        if original != values[entry] and np.isfinite(original):
            raise ModelError(f"the copy of the table of {shown(tensor.names[0])} differs. Pass a BIF file.")
    return values


def _model(
    origin: str, variables: list[tuple[str, list[str]]], tables: Iterable[_LazyTable], *, directed: bool
) -> Model:
    network = NetworkBuilder(origin)
    factors = []
    with within(origin):
        for name, states in variables:
            network.declare(name, states)
        for names, fetch in tables:
            scope, _ = network.scope(names)
            if directed:
                network.define(scope, fetch(), line=0)
            else:
                factors.append(Table(scope, fetch()))
                check_table(factors[-1], network.variables)
    return (
        network.model() if directed else check_names(Model(tuple(network.variables), tables=tuple(factors)))
    )
