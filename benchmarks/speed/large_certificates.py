"""Certificates at real sizes: ImageNet's tree, ten thousand classes, budgets on hierarchies, and counts."""

import tracemalloc
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from fit import HIERARCHIES
from harness import duration, figure, seconds, table, timed
from scipy.special import expit, softmax

import unswayed
from speed.certificates import SEED, SHIFT, load, scores_for
from speed.workloads import compiled

FORMS = (
    "variable, ancestors defined",
    "exactly_one, ancestors defined",
    "exactly_one, implications both ways",
    "exactly_one, child implies parent",
)


class Taxonomy:
    def __init__(self, data):
        lines = (data / "pipelines/rules_only/imagenet_parent_child.txt").read_text().splitlines()
        self.parent = {child: parent for parent, child in map(str.split, lines)}
        self.children = defaultdict(list)
        for child, parent in self.parent.items():
            self.children[parent].append(child)
        self.leaves = [name for name in self.parent if name not in self.children]

    def path(self, name):
        return [name, *self.path(self.parent[name])] if name in self.parent else [name]

    def rules(self, form):
        if form.startswith("variable"):
            below = defaultdict(list)
            for leaf in self.leaves:
                for ancestor in self.path(leaf)[1:]:
                    below[ancestor].append(f"class={leaf}")
            lines = [f"sensor class = {{{', '.join(self.leaves)}}}"]
            return "\n".join(lines + [f"{name} <=> {' v '.join(own)}." for name, own in below.items()])
        lines = [f"exactly_one({', '.join(self.leaves)})."]
        if form.endswith("defined"):
            lines += [f"{name} <=> {' v '.join(own)}." for name, own in self.children.items()]
        else:
            lines += [f"{child} => {parent}." for child, parent in self.parent.items()]
        if form.endswith("both ways"):
            lines += [f"{name} => {' v '.join(own)}." for name, own in self.children.items()]
        return "\n".join(lines)

    def scores(self, prefix, rows):
        """Simulated: a softmax over the leaves, and for each ancestor log-odds of +-2 with noise."""
        rng = np.random.default_rng(SEED)
        truth = rng.integers(len(self.leaves), size=rows)
        ancestors = list(self.children)
        holds = np.array([np.isin(ancestors, self.path(self.leaves[leaf])) for leaf in truth])
        above = expit(4.0 * holds - 2 + rng.normal(0, 1.5, holds.shape))
        names = [prefix + leaf for leaf in self.leaves] + ancestors
        return pd.DataFrame(np.hstack([class_scores(rng, truth, len(self.leaves)), above]), columns=names)


def class_scores(rng, truth, classes):
    return softmax(
        7.0 * (truth[:, None] == np.arange(classes)) + rng.normal(0, 1.5, (len(truth), classes)), 1
    )


def megabytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 2**20:,.0f} MB"


def class_line(name, reasoner, scores, classes):
    verdicts = partial(reasoner.certify, scores, SHIFT, query=classes, verdicts_only=True)
    memory = megabytes(verdicts)  # the first call, which also prepares the route
    plain, spent = seconds(partial(reasoner.marginals, scores)), seconds(verdicts)
    undecided = (verdicts().filter(like=":verdict").to_numpy() == "undecided").mean()
    line = [name, duration(spent / len(scores)), figure(spent / plain), f"{undecided:.0%}", memory]
    everything = partial(reasoner.certify, scores, SHIFT)
    gap = everything().filter(like=":gap").to_numpy().max()
    return *line, duration(seconds(everything, tries=1) / len(scores)), f"{gap:.2g}"


def many_classes(data, rows=256):
    def lines():
        taxonomy = Taxonomy(data)
        for form in FORMS:
            scores = taxonomy.scores("class=" * form.startswith("variable"), rows)
            classes = list(scores.columns[: len(taxonomy.leaves)])
            reasoner = compiled(taxonomy.rules(form))
            yield class_line(f"ImageNet: {form}", reasoner, scores, classes)
        for count in (1_000, 10_000):
            rng, names = np.random.default_rng(SEED), [f"c{index}" for index in range(count)]
            scores = pd.DataFrame(class_scores(rng, rng.integers(count, size=rows), count), columns=names)
            reasoner = compiled(f"exactly_one({', '.join(names)}).")
            yield class_line(f"exactly_one of {count:,}", reasoner, scores, names)

    header = ["Model", "A verdict", "Times `marginals`", "Undecided", "Memory", "All bounds, a row", "Gap"]
    return table(header, lines())


def budgets(data):
    def line(name):
        reasoner = load(data, name)
        scores = scores_for(data, name, reasoner, 64)
        free, limited = (partial(reasoner.certify, scores, SHIFT, budget=budget) for budget in (None, 2))
        gap = limited().filter(like=":gap").to_numpy().max()
        spent = seconds(limited)
        return (
            name,
            f"{len(scores):,}",
            duration(spent / len(scores)),
            figure(spent / seconds(free)),
            f"{gap:g}",
        )

    header = ["Hierarchy", "Rows", "A row, budget of 2", "Times no budget", "Gap"]
    return table(header, map(line, [*HIERARCHIES, "tax25", "tax1000"]))


def counts(_, rows=64):
    names = [f"s{index}" for index in range(200)]
    count = f"at_least(70, {', '.join(names)})"
    scores = pd.DataFrame(expit(np.random.default_rng(SEED).normal(-0.8, 1.2, (rows, 200))), columns=names)

    def line(rule):
        reasoner, compiling = timed(compiled, "latent alarm\n" + rule.replace("COUNT", count))
        everything = partial(reasoner.certify, scores, unswayed.LogitShift(0.1))
        gaps = everything().filter(like=":gap")
        spent = seconds(everything, tries=1) / rows
        own = gaps.pop("alarm:gap").max()
        return f"`{rule}`", duration(compiling), duration(spent), f"{own:g}", f"{gaps.to_numpy().max():.2g}"

    header = ["Rule, with `at_least` 70 of 200", "Compiling", "A row", "Gap of `alarm`", "Gap of the sensors"]
    return table(header, map(line, ("COUNT.", "alarm <=> COUNT.", "4 COUNT => alarm")))
