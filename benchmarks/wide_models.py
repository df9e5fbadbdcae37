"""Certificates and fits on models too wide to compile. All scores, labels and grids are simulated."""

from graphlib import TopologicalSorter

import numpy as np
import pandas as pd
from harness import duration, parser, show, table, timed
from scipy.special import expit, logit

import unswayed
from unswayed.model.formulas import atoms_of

SEED = 20270102  # the method was developed on other seeds
SHIFT = unswayed.LogitShift(0.25)
ONTOLOGY = "pipelines/rules_only/gene_ontology.mln"
ANNOTATIONS = 8  # the most specific terms of one simulated protein, on average
SEPARATION = 3.0  # standard deviations between a calibrated sensor's true and false cases


class Ontology:
    """Simulates worlds and scores for a model whose rules all read `child => parent.`"""

    def __init__(self, model):
        self.names = list(model.columns)
        self.parents = {term: [] for term in range(len(self.names))}
        for rule in model.rules:
            child, parent = (atom.variable for atom in atoms_of(rule.formula))
            self.parents[child].append(parent)
        self.downward = list(TopologicalSorter(self.parents).static_order())

    def closed(self, marked):
        """Each marked term makes its ancestors true."""
        worlds = marked.copy()
        for term in reversed(self.downward):
            worlds[:, self.parents[term]] |= worlds[:, [term]]
        return worlds

    def scores(self, kind, rows, rng):
        """Scores and their worlds, as (rows, terms)."""
        shape = rows, len(self.names)
        if kind == "uniform":
            return rng.uniform(0.02, 0.98, shape), None
        if kind == "noisy":  # log-odds of +-2 and noise of s.d. 1.5, as in the other certificate benchmarks
            worlds = self.closed(rng.random(shape) < 0.3)
            return expit(4.0 * worlds - 2 + rng.normal(0, 1.5, shape)), worlds
        # Each score is the term's exact probability, given one noisy measurement and its base rate.
        rate = ANNOTATIONS / len(self.names)
        below = self.closed(np.eye(len(self.names), dtype=bool)).sum(axis=0)
        prior = (1 - (1 - rate) ** below).clip(max=1 - 1e-4)
        worlds = self.closed(rng.random(shape) < rate)
        measured = SEPARATION * worlds + rng.normal(0, 1, shape)
        return expit(logit(prior) + SEPARATION * (measured - SEPARATION / 2)), worlds


def grid_rules(side, rng):
    count = side * side
    edges = [(i, i + 1) for i in range(count) if (i + 1) % side] + [
        (i, i + side) for i in range(count - side)
    ]
    return "\n".join(f"{rng.uniform(-2, 2):.3f} x{a} <=> x{b}" for a, b in edges)


def settled(data, rows=5):
    def line(name, kind, reasoner, scores):
        frame = pd.DataFrame(scores, columns=reasoner.columns)
        reasoner.certify(frame[:1], SHIFT, query=reasoner.columns[1], work=0)
        result, spent = timed(reasoner.certify, frame, SHIFT)
        found = result.filter(like=":verdict").to_numpy()
        shares = (f"{(found == word).mean():.2%}" for word in ("certified", "refuted", "undecided"))
        gaps = np.quantile(result.filter(like=":gap"), [0.5, 0.99])
        return name, kind, *shares, *(f"{gap:.2g}" for gap in gaps), duration(spent / len(frame))

    def lines():
        rng = np.random.default_rng(SEED)
        reasoner = unswayed.load(data / ONTOLOGY, threads=1)
        for kind in ("noisy", "sparse", "uniform"):
            yield line("Gene Ontology", kind, reasoner, Ontology(reasoner.model).scores(kind, rows, rng)[0])
        grid = unswayed.Reasoner(unswayed.parse_rules(grid_rules(40, rng)), threads=1)
        shape = 2, len(grid.columns)
        noisy = expit(rng.choice([-2, 2], shape) + rng.normal(0, 1.5, shape))
        yield line("40 x 40 grid", "noisy", grid, noisy)
        yield line("40 x 40 grid", "uniform", grid, rng.uniform(0.02, 0.98, shape))

    header = ["Model", "Scores", "Certified", "Refuted", "Undecided", "Median gap", "99th centile", "A row"]
    return table(header, lines())


def fitted(data, rows=60):
    """A fit to sensors that are twice too sure of themselves, judged on rows that it never saw."""
    reasoner = unswayed.load(data / ONTOLOGY, threads=1)
    scores, worlds = Ontology(reasoner.model).scores("sparse", rows + 10, np.random.default_rng(SEED))
    frame = pd.DataFrame(expit(2 * logit(scores)), columns=reasoner.columns)
    labels = pd.DataFrame(worlds.astype(int), columns=[f"label:{name}" for name in reasoner.columns])
    result, spent = timed(unswayed.fit, reasoner, pd.concat([frame, labels], axis=1)[:rows])

    def line(name, marginals, seconds="-"):
        right = np.where(worlds[rows:], marginals, 1 - marginals)
        return name, f"{-np.log(right.clip(1e-16)).mean():.5f}", f"{(right > 0.5).mean():.3%}", seconds

    def answers(model):
        return model.certify(frame[rows:], unswayed.Shift(0))[list(model.columns)].to_numpy()

    lines = [line("Sensors alone", frame[rows:].to_numpy()), line("As written", answers(reasoner))]
    lines.append(line(f"Fitted to {rows} rows", answers(result.reasoner), duration(spent)))
    return table(["Model", "Log-loss", "Accuracy", "Time to fit"], lines)


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    show(settled(data))
    show(fitted(data))
