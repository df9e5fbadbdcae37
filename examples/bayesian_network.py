"""A Bayesian network with sensors at the roots and tables above them: should a car slow down?

The tables are made up and the scores are simulated. A sensor is a likelihood, so a root with no table of its
own takes the sensor's score as its probability. The network is a polytree, and its bounds are exact.
"""

import numpy as np
from showcase import binary_scores, options, show

import unswayed


def conditional(chances):
    """A Boolean's table, from its chance of being true: an axis for each parent, false before true."""
    return np.stack([1 - np.array(chances), chances], axis=-1)


network = (
    unswayed.ModelBuilder()
    .sensor("rain", "frost", "pedestrian", "dark")
    .latent("slippery", "hazard", "slow_down")
    .table(["rain", "frost", "slippery"], conditional([[0.02, 0.6], [0.7, 0.98]]))
    .table(["pedestrian", "dark", "hazard"], conditional([[0.01, 0.1], [0.7, 0.95]]))
    .table(["slippery", "hazard", "slow_down"], conditional([[0.02, 0.95], [0.7, 0.99]]))
    .build()
)
reasoner = unswayed.Reasoner(network)

scene = {"rain": 0.9, "frost": 0.1, "pedestrian": 0.8, "dark": 0.3}
shifts = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
bounds = [reasoner.certify(scene, unswayed.Shift(shift), query="slow_down") for shift in shifts]

chosen, rng = options(__doc__, rows=1000), np.random.default_rng(0)
scenes = {name: binary_scores(rng.random(chosen.rows) < 0.3, 3, rng) for name in reasoner.sensors}
summary = reasoner.evaluate(scenes, unswayed.Shift(0.1), query="slow_down")
print(
    f"Under a shift of 0.1, the decision is certified in {summary.certified_share:.1%} of simulated scenes.\n"
)

curves = {
    "Upper bound": [row["slow_down:upper"] for row in bounds],
    "Marginal": [row["slow_down"] for row in bounds],
    "Lower bound": [row["slow_down:lower"] for row in bounds],
}
axes = "shift in every score", "P(slow down)"
show(chosen.out / "bayesian_network.png", "One rainy scene with a pedestrian (made up)", axes, shifts, curves)
