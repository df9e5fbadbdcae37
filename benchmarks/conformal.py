"""Coverage of conformal sets under the worst logit shift, on simulated scores.

python benchmarks/conformal.py
"""

import itertools

import numpy as np
from harness import show, table
from scipy.special import expit

from unswayed import LogitShift, Reasoner, conformal_sets, parse_rules

CLASSES = ["cat", "dog", "fish", "bird"]
ONE = f"exactly_one({', '.join(CLASSES)}).\n"
MODELS = {"Classes alone": ONE, "With two attributes": f"{ONE}4 cat v dog <=> furry\n4 dog v fish <=> swims"}
TRUTHS = np.hstack([np.eye(4), [[1, 0], [1, 1], [0, 1], [0, 0]]])


def simulated(rng, rows, sensors):
    truth = rng.integers(4, size=rows)
    return (2 * (2 * TRUTHS[truth] - 1 + rng.normal(size=(rows, 6))))[:, :sensors], truth


def labelled(reasoner, logits, truth):
    return {**dict(zip(reasoner.sensors, expit(logits).T, strict=True)), "label": np.array(CLASSES)[truth]}


def attacked(reasoner, logits, truth, shift):
    """The corner that leaves the true class least likely, by trying them all."""
    corners = logits + np.array([*itertools.product((-shift, shift), repeat=logits.shape[1])])[:, None]
    marginals = reasoner.marginals(expit(corners).reshape(-1, logits.shape[1])).reshape(corners.shape)
    rows = np.arange(len(truth))
    return corners[marginals[:, rows, truth].argmin(axis=0), rows]


def coverages(repeats=200):
    for (name, rules), shift in itertools.product(MODELS.items(), (0.5, 1.0)):
        reasoner, rng, found = Reasoner(parse_rules(rules), threads=1), np.random.default_rng(0), []
        for _ in range(repeats):
            clean = labelled(reasoner, *simulated(rng, 499, len(reasoner.sensors)))
            logits, truth = simulated(rng, 500, len(reasoner.sensors))
            test = labelled(reasoner, attacked(reasoner, logits, truth, shift), truth)
            sets = conformal_sets(reasoner, clean, LogitShift(shift))
            plain, robust = conformal_sets(reasoner, clean).evaluate(test), sets.evaluate(test)
            found.append((plain.coverage, robust.coverage, robust.size))
        means, error = np.mean(found, axis=0), np.std(found, axis=0)[1] / np.sqrt(repeats)
        yield name, shift, f"{means[0]:.3f}", f"{means[1]:.3f} ± {error:.3f}", f"{means[2]:.2f}"


def main():
    header = ["Model", "Logit shift", "Plain sets: coverage", "Robust sets: coverage", "Robust sets: size"]
    show(table(header, coverages()))


if __name__ == "__main__":
    main()
