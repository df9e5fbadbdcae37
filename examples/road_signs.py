"""Road signs: 12 classes that fix 13 attributes. The votes are real, from smoothed sensors on GTSRB signs.

One attribute's sensor is broken, so the rules as written do harm. The fit learns whom to trust.
"""

import polars as pl
from showcase import certified_accuracies, options, show

import unswayed

chosen = options(__doc__)
folder = chosen.data / "pipelines/roadsign"
votes = pl.read_csv(folder / "votes.csv")
train, test = votes[::2], votes[1::2]

# The noise level was not recorded, so radii are in units of sigma.
radii = [0, 0.5, 1, 1.5, 2, 2.5, 3]
threats = [unswayed.Smoothing(radius, sigma=1, votes=100_000) for radius in radii]
written = unswayed.load(folder / "rules.mln")
fitted = unswayed.fit(folder / "rules.mln", train, threat=threats[2]).reasoner

summaries = [
    [reasoner.evaluate(test, threat, query="class", verdicts_only=True) for threat in threats]
    for reasoner in (written, fitted)
]
axes = "radius / sigma", "Certified accuracy"
show(chosen.out / "road_signs.png", "Road signs (real votes)", axes, radii, certified_accuracies(*summaries))
