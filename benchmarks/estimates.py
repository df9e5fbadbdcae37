"""Sampled estimates: whether they converge and, where exact marginals exist, the coverage of their errors.

All scores and the grids' weights are simulated.
"""

from pathlib import Path

import numpy as np
from harness import parser, show, table

import unswayed
from unswayed.engine import Engine
from unswayed.engine.sampling import CONVERGED_BELOW, Sampler, Sampling

T_95 = 2.131  # for the mean of 16 chains


def grid(height, width, rng):
    count = height * width
    edges = [(i, i + 1) for i in range(count) if (i + 1) % width] + [
        (i, i + width) for i in range(count - width)
    ]
    return unswayed.parse_rules("\n".join(f"{rng.uniform(-2, 2)} x{a} <=> x{b}" for a, b in edges))


def cases(data, rng):
    """A name, a model, its rows of scores, and whether it is narrow enough for an exact answer."""
    ontology = unswayed.read_model(data / "pipelines/rules_only/gene_ontology.mln")
    yield "Gene Ontology, uniform scores", ontology, rng.random((len(ontology.columns), 2)), False
    yield "Gene Ontology, Beta(0.5, 2) scores", ontology, rng.beta(0.5, 2, (len(ontology.columns), 2)), False
    yield "40 x 40 grid", grid(40, 40, rng), rng.random((1600, 2)), False
    yield "40 x 10 grid", grid(40, 10, rng), rng.random((400, 8)), True
    for name in ("pipelines/rules_only/road_r.mln", "networks/bif/insurance.bif", "networks/bif/pigs.bif"):
        model = unswayed.read_model(data / name)
        yield Path(name).stem, model, rng.uniform(0.1, 0.9, (len(model.columns), 32)), True


def row(name, model, scores, narrow):
    columns, accuracy = np.arange(len(scores)), ("-", "-")
    found = Sampler(model, Sampling(seed=2027)).run(scores, columns, columns)
    if narrow:
        distances = np.abs(found.marginals - Engine(model).run(scores, columns, columns).marginals)
        covered = (distances <= T_95 * found.errors)[found.errors > 0]
        accuracy = f"{distances.max():.3f}", f"{covered.mean():.1%}"
    converged = f"{np.count_nonzero(found.r_hat < CONVERGED_BELOW)} of {scores.shape[1]}"
    return name, converged, f"{found.errors.max():.3f}", *accuracy


def main():
    data, rng = parser(__doc__).parse_args().data, np.random.default_rng(2027)
    header = ["Model", "Converged", "Largest SE", "Largest error", "Within 2.13 SE"]
    show(table(header, (row(*case) for case in cases(data, rng))))


if __name__ == "__main__":
    main()
