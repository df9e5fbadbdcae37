"""Reading models beside pgmpy, and sampling from those that are too wide to compile."""

import numpy as np
from estimates import grid
from harness import duration, figure, seconds, table, timed

import unswayed
from speed.peers import bnlearn, pgmpy_model
from speed.workloads import SEED, uniform_scores

ONTOLOGY = "pipelines/rules_only/gene_ontology.mln"
TRANSITIVITY = "p = {1, ..., 40}\nF(p, p)\n2 F(x, y) ^ F(y, z) => F(x, z)"


def reading(data):
    def network(name):
        path = bnlearn(name)
        own, peer = seconds(unswayed.read_model, path), timed(pgmpy_model, path)[1]
        return name, duration(own), duration(peer), figure(peer / own)

    def rules(name, text):
        return (
            name,
            f"{len(unswayed.parse_rules(text).rules):,}",
            duration(seconds(unswayed.parse_rules, text, tries=1)),
        )

    pgmpy_model(bnlearn("cancer"))
    texts = {"Gene Ontology": (data / ONTOLOGY).read_text(), "Transitivity over 40 constants": TRANSITIVITY}
    return table(
        ["Network", "Reading", "pgmpy", "Times pgmpy"],
        map(network, ["alarm", "hepar2", "andes", "pathfinder"]),
    ) + table(["Rules", "Ground rules", "Reading"], (rules(*pair) for pair in texts.items()))


def sampling(data):
    def row(name, model):
        estimator, set_up = timed(unswayed.Estimator, model)
        scores = uniform_scores(list(model.columns), 2)
        found, spent = timed(estimator.marginals, scores)
        converged = f"{(found['row:estimate'] == 'converged').sum()} of {len(scores)}"
        return name, f"{len(model.variables):,}", duration(set_up), duration(spent / len(scores)), converged

    rng = np.random.default_rng(SEED)
    row("To load the kernels", grid(3, 3, rng))
    return table(
        ["Model", "Variables", "Set-up", "A row", "Converged"],
        [row("Gene Ontology", unswayed.read_model(data / ONTOLOGY)), row("40 x 40 grid", grid(40, 40, rng))],
    )
