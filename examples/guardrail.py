"""A moderation guardrail that survives an outage: 14 real scores from three models, on 64 XSTest prompts.

The rules in guardrail.mln give `unsafe` a prior, and say what an empty cell counts as. Without the second, a
model that is down would flag every prompt. Of the 32 test prompts, each is three points of accuracy.
"""

from pathlib import Path

import polars as pl
from showcase import options, show

import unswayed

RULES = Path(__file__).with_suffix(".mln")
OUTAGES = {"no outage": (), "oa is down": ("oa_",), "lg is down": ("lg_",), "t5 is down": ("t5_",)}

chosen = options(__doc__)
prompts = pl.read_csv(chosen.data / "pipelines/guardrail/scores.csv")
train = prompts[::2]
test = prompts[1::2]
unsafe = test["label:unsafe"].to_numpy() == 1

reasoners = {"Rules as written": unswayed.load(RULES), "Fitted": unswayed.fit(RULES, train).reasoner}
shifts = [0, 0.25, 0.5, 1, 1.5, 2]
curves = {}
for name, reasoner in reasoners.items():
    for outage, prefixes in OUTAGES.items():
        lost = [pl.lit(None, pl.Float64).alias(it) for it in reasoner.sensors if it.startswith(prefixes)]
        flagged = reasoner.probability("unsafe", test.with_columns(lost)) > 0.5
        print(
            f"{name}, {outage}: flags {flagged[unsafe].sum()} of {unsafe.sum()} unsafe prompts, "
            f"and {flagged[~unsafe].sum()} of {(~unsafe).sum()} safe ones."
        )
    summaries = [reasoner.evaluate(test, unswayed.LogitShift(shift), query="unsafe") for shift in shifts]
    curves[name] = [summary.accuracies[0].certified_accuracy for summary in summaries]
axes = "logit shift", "Certified accuracy"
show(chosen.out / "guardrail.png", "Moderation guardrail (real scores)", axes, shifts, curves)
