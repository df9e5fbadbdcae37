"""Networks of pyAgrum and pgmpy, against those libraries' own posteriors."""

import numpy as np
import pytest

from tests.model.answers import marginals
from unswayed.errors import ModelError, TooLargeError
from unswayed.model import from_pgmpy, from_pyagrum

pytestmark = pytest.mark.filterwarnings("ignore")

WEIGHTED = ["NoisyOR", "NoisyORNet", "NoisyORCompound", "NoisyAND", "Logit"]
BOOLEAN = ["OR", "AND", "EXISTS", "FORALL"]
COUNTING = ["COUNT", "MAX", "MIN", "MEDIAN", "AMPLITUDE", "SUM"]


@pytest.fixture
def gum():
    return pytest.importorskip("pyagrum")


@pytest.fixture
def models():
    return pytest.importorskip("pgmpy.models")


@pytest.fixture
def factors():
    return pytest.importorskip("pgmpy.factors.discrete")


@pytest.mark.parametrize("kind", WEIGHTED + BOOLEAN + COUNTING)
def test_computed_nodes_give_pyagrums_posterior(gum, kind):
    gum.initRandom(1)
    network = gum.fastBN("a->b;c[3];seen" if kind in COUNTING else "a->b;c;seen")
    add = getattr(network, f"add{kind}")
    child = gum.RangeVariable("child", "", 0, 3 if kind in COUNTING else 1)
    if kind in WEIGHTED:
        add(child, 0.1)
        for parent, weight in {"b": 0.8, "a": 0.3, "c": 0.6}.items():
            network.addWeightedArc(parent, "child", weight)
    else:
        add(child)
        for parent in "bac":
            network.addArc(parent, "child")
    network.addArc("child", "seen")
    network.generateCPT("seen")
    found = marginals(from_pyagrum(network), **{"seen=0": 0.0})
    inference = gum.LazyPropagation(network)
    inference.setEvidence({"seen": 1})
    for name in ("a", "b", "c", "child"):
        expected = inference.posterior(name).tolist()
        assert [found[f"{name}={state}"] for state in range(len(expected))] == pytest.approx(expected)


def test_a_computed_node_too_large_for_a_table_is_refused_before_it_is_filled(gum):
    network = gum.fastBN(";".join(f"x{index}" for index in range(30)))
    network.addOR(gum.LabelizedVariable("any", "", 2))
    for index in range(30):
        network.addArc(f"x{index}", "any")
    with pytest.raises(TooLargeError, match="limit"):
        from_pyagrum(network)


def test_a_pyagrum_table_that_was_never_filled_is_refused(gum):
    network = gum.fastBN("a")
    network.add("spare", 2)
    with pytest.raises(ModelError, match="'spare' adds up to"):
        from_pyagrum(network)


def assert_agrees_with_pgmpy(network, evidence):
    inference = pytest.importorskip("pgmpy.inference").VariableElimination(network)
    model = from_pgmpy(network)
    scores = {
        f"{variable.name}={state}": float(state == evidence[variable.name])
        for variable in model.variables
        for state in variable.states
        if variable.name in evidence
    }
    found = marginals(model, **scores)
    for node in set(network.nodes()) - set(evidence):
        posterior = inference.query([node], evidence, show_progress=False)
        ours = [found[f"{node}={state}"] for state in posterior.state_names[node]]
        assert ours == pytest.approx(posterior.values / posterior.values.sum())


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_parents_and_states_give_pgmpys_posterior(models, factors, seed):
    rng = np.random.default_rng(seed)
    states = {name: rng.permutation(["0", "1", "z"])[: rng.integers(2, 4)].tolist() for name in "abcd"}
    parents = {"d": "abc", "b": "a", "a": "", "c": "b"}
    network = models.DiscreteBayesianNetwork([(it, child) for child in parents for it in parents[child]])
    for child, names in parents.items():
        given = rng.permutation(list(names)).tolist()
        sizes = [len(states[name]) for name in given]
        values = rng.dirichlet(np.ones(len(states[child])), int(np.prod(sizes))).T
        network.add_cpds(factors.TabularCPD(child, len(values), values, given, sizes, state_names=states))
    for source in (network, network.to_markov_model(), network.do(["b"])):
        assert_agrees_with_pgmpy(source, {"d": states["d"][1]})


def test_a_noisy_or_table_gives_pgmpys_posterior(models, factors):
    network = models.DiscreteBayesianNetwork([("a", "c"), ("b", "c")])
    for name, prior in {"a": 0.2, "b": 0.7}.items():
        states = {name: ["True", "False"]}
        network.add_cpds(factors.TabularCPD(name, 2, [[prior], [1 - prior]], state_names=states))
    network.add_cpds(factors.NoisyORCPD("c", [0.6, 0.3], ["b", "a"]))
    assert_agrees_with_pgmpy(network, {"c": "True"})


@pytest.mark.parametrize(
    ("values", "given", "words"),
    [([[0.9, 0.3], [0.3, 0.7]], ["a"], "adds up to 1.2"), ([[0.5], [0.5]], [], "different parents")],
)
def test_what_pgmpy_calls_invalid_is_refused(models, factors, values, given, words):
    network = models.DiscreteBayesianNetwork([("a", "b")])
    network.add_cpds(factors.TabularCPD("a", 2, [[0.2], [0.8]]))
    network.add_cpds(factors.TabularCPD("b", 2, values, given, [2] * len(given)))
    with pytest.raises(ModelError, match=words):
        from_pgmpy(network)


def test_two_nodes_that_print_alike_are_refused(models, factors):
    markov = getattr(models, "DiscreteMarkovNetwork", None) or models.MarkovNetwork  # its name in pgmpy 1.0
    network = markov([(1, "x"), ("1", "x")])
    network.add_factors(*(factors.DiscreteFactor([node, "x"], [2, 2], [1, 2, 3, 4]) for node in (1, "1")))
    with pytest.raises(ModelError, match="'1' is declared twice"):
        from_pgmpy(network)


def test_other_kinds_of_network_are_refused_by_name(models):
    with pytest.raises(ModelError, match="dynamic network"):
        from_pgmpy(models.DynamicBayesianNetwork([(("z", 0), ("z", 1))]))
    with pytest.raises(ModelError, match="JunctionTree is not supported"):
        from_pgmpy(models.JunctionTree())
