"""PrimateNet: 18 species under 7 groups, with 10 to 50% of the sensors attacked. The scores are simulated.

The attacked sensors are drawn at random, and each may move its score by 0.7.
"""

import numpy as np
from showcase import binary_scores, options, show

import unswayed

TREE = {
    "great_ape": ["orangutan", "gorilla", "chimpanzee"],
    "lesser_ape": ["gibbon", "siamang"],
    "old_world_monkey": ["guenon", "baboon", "macaque", "langur", "colobus"],
    "new_world_monkey": ["marmoset", "capuchin", "howler", "titi", "spider_monkey", "squirrel_monkey"],
    "lemur": ["ring_tailed_lemur", "indri"],
    "ape": ["great_ape", "lesser_ape"],
    "monkey": ["old_world_monkey", "new_world_monkey"],
}
SPECIES = [name for members in TREE.values() for name in members if name not in TREE]
rules = f"exactly_one({', '.join(SPECIES)}).\n"
rules += "".join(f"{group} <=> {' v '.join(members)}.\n" for group, members in TREE.items())

chosen, rng = options(__doc__, rows=600), np.random.default_rng(0)


def simulated(rows):
    label = rng.choice(SPECIES, rows)
    truth = {name: label == name for name in SPECIES}
    for group, members in TREE.items():
        truth[group] = np.any([truth[name] for name in members], axis=0)
    return {name: binary_scores(holds, 3.2, rng) for name, holds in truth.items()} | {"label": label}


train, test = simulated(chosen.rows), simulated(chosen.rows)
written = unswayed.Reasoner(unswayed.parse_rules(rules))

# Fit against intervals that are open for a random 30% of each row's sensors.
reach = {name: 0.7 * (rng.random(chosen.rows) < 0.3) for name in written.sensors}
ends = ({name: (train[name] + sign * reach[name]).clip(0, 1) for name in reach} for sign in (-1, 1))
fitted = unswayed.fit(rules, train, threat=unswayed.Intervals(*ends)).reasoner

percents, curves = [0, 10, 20, 30, 40, 50], {"Sensors alone": [], "Rules as written": [], "Fitted": []}
orders = [rng.permutation(written.sensors).tolist() for _ in range(10)]
for percent in percents:
    found = []
    for order in orders:
        attack = {
            "attacked": order[: round(len(order) * percent / 100)],
            "query": "class",
            "verdicts_only": True,
        }
        before, after = (
            r.evaluate(test, unswayed.Shift(0.7), **attack).accuracies[0] for r in (written, fitted)
        )
        found.append([before.sensors_certified_accuracy, before.certified_accuracy, after.certified_accuracy])
    for curve, mean in zip(curves.values(), np.mean(found, axis=0), strict=True):
        curve.append(mean)
axes = "sensors attacked (%)", "Certified accuracy"
show(chosen.out / "primatenet.png", "PrimateNet (simulated scores)", axes, percents, curves)
