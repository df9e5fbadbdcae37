"""The engine at real sizes: big networks beside pyAgrum, dense tables, many parts, and long or wide rules."""

import itertools
import multiprocessing
import statistics
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from harness import command, duration, figure, seconds, table, timed

import unswayed
from speed.peers import bnlearn
from speed.workloads import SEED, compiled, uniform_scores

NETWORKS = ["andes", "barley", "diabetes", "link", "mildew", "munin", "munin1", "munin2", "munin3", "munin4"]
NETWORKS += ["pathfinder", "pigs", "water"]
VARIABLES = 60  # of a dense model
PATIENCE = 20  # seconds on the clock that pyAgrum gets for one network


def _pyagrum_marginals(path, names):
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    inference = pyagrum.LazyPropagation(pyagrum.loadBN(str(path)))
    inference.makeInference()
    return [inference.posterior(name).toarray() for name in names]


def _marginals(path):
    return unswayed.load(path, threads=1).marginals()


def _best_of_three(run, *arguments):
    """The result and the least CPU time. A call of over two seconds is made once."""
    result, spent = timed(run, *arguments)
    for _ in range(2 if spent < 2 else 0):
        spent = min(spent, timed(run, *arguments)[1])
    return result, spent


def _pyagrum_in_time(path, names):
    """As `_best_of_three`, or None. A process of its own can be stopped in the middle of a product."""
    with multiprocessing.get_context("fork").Pool(1) as pool, suppress(multiprocessing.TimeoutError):
        return pool.apply_async(_best_of_three, (_pyagrum_marginals, path, names)).get(PATIENCE)
    return None


def _pyagrum_alone(path, name):
    """One marginal, for which pyAgrum needs only the variable's ancestors."""
    import pyagrum

    inference = pyagrum.VariableElimination(pyagrum.loadBN(str(path)))
    inference.setTargets({name})
    return inference.posterior(name).toarray()


def big_networks(data):
    """From the file to all marginals. pyAgrum reads its tables in single precision."""
    ratios = []

    def row(name):
        path = bnlearn(name)
        variables = unswayed.read_model(path).variables
        found, ours = _best_of_three(_marginals, path)
        if finished := _pyagrum_in_time(path, [variable.name for variable in variables]):
            checked = variables
            expected, theirs = finished
            ratios.append(theirs / ours)
            times = duration(theirs), duration(ours), figure(ratios[-1])
        else:
            checked = variables[:: len(variables) // 10]
            expected = [_pyagrum_alone(path, variable.name) for variable in checked]
            times = f"Stopped after {PATIENCE} s", duration(ours), "-"
        marginals = [found[f"{variable.name}={state}"] for variable in checked for state in variable.states]
        difference = np.abs(np.concatenate(expected) - marginals).max()
        np.testing.assert_array_less(difference, 1e-5)
        return name, f"{len(variables):,}", *times, f"{difference:.0e}"

    _marginals(bnlearn("andes"))  # to load the kernels
    rows = [*map(row, NETWORKS)]
    mean = f"**{figure(statistics.geometric_mean(ratios))}**"
    rows.append(("**Geometric mean, where pyAgrum finished**", "", "", "", mean, ""))
    return table(["Network", "Variables", "pyAgrum", "unswayed", "Times pyAgrum", "Largest difference"], rows)


def explaining(data):
    """As whole commands. The row has a state for each leaf, taken from the most probable world."""

    def row(name):
        path = bnlearn(name)
        reasoner = unswayed.load(path)
        parents = {variable for factor in reasoner.model.tables for variable in factor.scope[:-1]}
        leaves = [leaf.name for at, leaf in enumerate(reasoner.model.variables) if at not in parents]
        world = reasoner.most_probable()
        with tempfile.TemporaryDirectory() as folder:
            scores, output = Path(folder, "row.csv"), Path(folder, "out.csv")
            scores.write_text(f"{','.join(leaves)}\n{','.join(world[leaf] for leaf in leaves)}\n")
            for about, inputs in (
                ("The model", [path]),
                (f"A row, with facts for {len(leaves)} of its variables", [path, scores]),
            ):
                infer = min(command("infer", *inputs, "-o", output).cpu for _ in range(2))
                explain = min((command("explain", *inputs) for _ in range(2)), key=lambda used: used.cpu)
                times = duration(infer), duration(explain.cpu), figure(explain.cpu / infer)
                yield name, about, *times, f"{explain.megabytes:.0f} MB"

    header = ["Network", "Explained", "`infer`", "`explain`", "Times `infer`", "Peak memory"]
    return table(header, (line for name in ("mildew", "munin2", "munin3") for line in row(name)))


def _band(width):
    return [(a, b) for a in range(VARIABLES) for b in range(a + 1, min(a + width + 1, VARIABLES))]


def _grid(width):
    across = [(cell, cell + 1) for cell in range(VARIABLES) if (cell + 1) % width]
    return across + [(cell, cell + width) for cell in range(VARIABLES - width)]


def dense_model(pairs, states):
    """Random positive tables on pairs of variables."""
    rng = np.random.default_rng(SEED)
    builder = unswayed.ModelBuilder().optional(*(f"v{at}" for at in range(VARIABLES)), states=range(states))
    for first, second in pairs:
        builder.table([f"v{first}", f"v{second}"], rng.uniform(0.05, 1, (states, states)))
    return builder.build()


def dense_tables(data):
    def row(shape, width, states):
        model = dense_model({"Band": _band, "Grid": _grid}[shape](width), states)
        with tempfile.TemporaryDirectory() as folder:
            unswayed.save_model(model, Path(folder, "dense.json"))
            used = command("infer", Path(folder, "dense.json"), "-o", Path(folder, "out.csv"))
        return shape, width, states, duration(used.cpu), f"{used.megabytes:,.0f} MB"

    cases = [
        ("Band", 5, 16),
        ("Band", 5, 21),
        ("Grid", 5, 21),
        ("Grid", 6, 16),
        ("Band", 6, 16),
        ("Grid", 6, 21),
    ]
    header = ["60 variables in a", "Width", "States", "`infer`", "Peak memory"]
    return table(header, itertools.starmap(row, cases))


def _parts(count):
    return f"person = {{1, ..., {count}}}\ntag = {{1, ..., 16}}\nHas(person, tag)\n0.1 Has(p, s) ^ Has(p, t)"


def _tree(atoms):
    weights = np.random.default_rng(SEED).uniform(1, 4, atoms - 1)
    return "\n".join(f"{weight:.3f} x{child + 1} => x{child // 5}" for child, weight in enumerate(weights))


def _imagenet(data):
    """Exactly one leaf holds, and an ancestor holds when one of its children does."""
    children = {}
    for line in (data / "pipelines/rules_only/imagenet_parent_child.txt").read_text().splitlines():
        parent, child = line.split()
        children.setdefault(parent, []).append(child)
    leaves = [child for below in children.values() for child in below if child not in children]
    ancestors = (f"{parent} <=> {' v '.join(below)}." for parent, below in children.items())
    return "\n".join([f"exactly_one({', '.join(dict.fromkeys(leaves))}).", *ancestors])


def _atoms(count):
    return ", ".join(f"x{atom}" for atom in range(count))


def large_rules(data):
    def row(name, text):
        reasoner, spent = _best_of_three(compiled, text)
        scores = uniform_scores(reasoner.sensors, 1).to_numpy()
        return (
            name,
            f"{len(reasoner.columns):,}",
            duration(spent),
            duration(seconds(reasoner.marginals, scores)),
        )

    count = f"at_least(70, {_atoms(200)})"
    texts = {
        "One part of width 15": _parts(1),
        "100 unconnected parts of width 15": _parts(100),
        "A tree": _tree(100_000),
        "ImageNet's tree": _imagenet(data),
        "One `exactly_one`": f"exactly_one({_atoms(10_000)}).",
        "At least 70 of 200, hard": f"{count}.",
        "At least 70 of 200, soft": f"2 {count}",
        "At least 70 of 200, nested": f"2 {count} => alarm",
    }
    return table(["Rules", "Atoms", "Reading and compiling", "A row"], itertools.starmap(row, texts.items()))
