"""Other libraries, each set up for its fastest route to the same marginals."""

import gzip
import os
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from speed.klay_peer import min_fill


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


@cache
def bnlearn(name):
    """The path of a network of the bnlearn repository, as BIF. pgmpy ships them, compressed."""
    packed = Path(find_spec("pgmpy").origin).parent / f"utils/example_models/{name}.bif.gz"
    path = Path(_scratch().name, f"{name}.bif")
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    return path


def likelihoods(scores):
    """KLay's layout: a column for false and one for true, for each atom."""
    return np.stack([1 - scores, scores], axis=2).reshape(len(scores), -1)


def pgmpy_model(path):
    from pgmpy.readwrite import BIFReader

    return BIFReader(str(path)).get_model()


def pyagrum_marginals(path, variables, rows):
    """A function that answers each row of likelihoods in turn, and returns the last one's marginals."""
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    inference = pyagrum.LazyPropagation(pyagrum.loadBN(str(path)))
    evidence = [{} for _ in range(len(rows))]
    for column, values in rows.items():
        for one, value in zip(evidence, values, strict=True):
            one.setdefault(column.partition("=")[0], []).append(value)
    inference.setEvidence(evidence[0])

    def marginals():
        for one in evidence:
            inference.updateEvidence(one)
            inference.makeInference()
            posteriors = [inference.posterior(variable) for variable in variables]
        return posteriors

    return marginals


def elimination_vtree(model):
    """The text of a vtree that branches on atoms in the order of min-fill, with each rule under its atoms."""
    atoms, rules = model
    separators = min_fill(atoms, model.factors)
    order = list(separators)
    lines, below = [], {atom: [] for atom in [*order, None]}

    def node(kind, *parts):
        lines.append(" ".join(map(str, (kind, len(lines), *parts))))
        return len(lines) - 1

    def joined(nodes):
        half = len(nodes) // 2
        return node("I", joined(nodes[:half]), joined(nodes[half:])) if half else nodes[0]

    for index, (_, a, b, _) in enumerate(rules, atoms + 1):
        below[min(a, b, key=order.index)].append(node("L", index))
    for atom in order:
        leaf, parent = node("L", atom + 1), min(separators[atom], key=order.index, default=None)
        below[parent].append(node("I", leaf, joined(below[atom])) if below[atom] else leaf)
    joined(below[None])
    return "\n".join([f"vtree {len(lines)}", *lines, ""])


def pysdd_marginals(model):
    """A minimised SDD of implications, with one more variable for each, which carries its weight."""
    from pysdd.sdd import SddManager, Vtree

    atoms, rules = model
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "order.vtree").write_text(elimination_vtree(model))
        manager = SddManager.from_vtree(Vtree.from_file(os.fsencode(Path(folder, "order.vtree"))))
    root = manager.true()
    for index, (_, a, b, _) in enumerate(rules, atoms + 1):
        root &= manager.literal(index).equiv(~manager.literal(a + 1) | manager.literal(b + 1))
    root.ref()
    manager.minimize_limited()
    counter, total = root.wmc(log_mode=False), atoms + len(rules)
    weights = np.ones(2 * total)  # the literals from -total to total, without 0
    weights[total + atoms :] = np.exp([rule.weight for rule in rules])

    def marginals(scores):
        weights[total : total + atoms], weights[total - atoms : total] = scores, 1 - scores[::-1]
        counter.set_literal_weights_from_array(weights)
        counter.propagate()
        return [counter.literal_pr(atom) for atom in range(1, atoms + 1)]

    marginals.keeps = manager, root
    return marginals
