"""Sampled estimates: CPU time for a row and, where exact marginals exist, the coverage of their errors.

All scores and the grids' weights are simulated.
"""

import argparse
import time
from pathlib import Path

import numpy as np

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
        yield Path(name).stem, model, rng.uniform(0.1, 0.9, (len(model.columns), 4)), True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    data, rng = parser.parse_args().data, np.random.default_rng(2027)
    Sampler(grid(2, 2, rng)).run(np.full((1, 1), 0.5), np.arange(1), np.arange(1))
    print("| Model | Set-up, s | A row, s | Converged | Largest SE | Largest error | Within 2.13 SE |")
    print("|---|---|---|---|---|---|---|")
    for name, model, scores, narrow in cases(data, rng):
        columns, rows, start = np.arange(len(scores)), scores.shape[1], time.process_time()
        sampler, ready = Sampler(model, Sampling(seed=2027)), time.process_time()
        found = sampler.run(scores, columns, columns, threads=1)
        each, accuracy = (time.process_time() - ready) / rows, "- | -"
        if narrow:
            distances = np.abs(found.marginals - Engine(model).run(scores, columns, columns).marginals)
            accuracy = (
                f"{distances.max():.3f} | {(distances <= T_95 * found.errors)[found.errors > 0].mean():.1%}"
            )
        converged = f"{np.count_nonzero(found.r_hat < CONVERGED_BELOW)} of {rows}"
        times = f"{ready - start:.1f} | {each:.1f}"
        print(f"| {name} | {times} | {converged} | {found.errors.max():.3f} | {accuracy} |", flush=True)


if __name__ == "__main__":
    main()
