"""A moderation guardrail: 14 real scores on 64 XSTest prompts. Each suggests that a prompt is unsafe.

The rules as written only ever argue for `unsafe`, so they flag every prompt. The fit adds a bias against it.
With 32 prompts to test on, one prompt is three points of accuracy.
"""

import polars as pl
from showcase import options, show

import unswayed

chosen = options(__doc__)
folder = chosen.data / "pipelines/guardrail"
prompts = pl.read_csv(folder / "scores.csv")
train, test = prompts[::2], prompts[1::2]

reasoners = {
    "Rules as written": unswayed.load(folder / "rules.mln"),
    "Fitted": unswayed.fit(folder / "rules.mln", train).reasoner,
}
shifts, curves = [0, 0.25, 0.5, 1, 1.5, 2], {}
for name, reasoner in reasoners.items():
    print(f"{name}: flags {(reasoner.probability('unsafe', test) > 0.5).sum()} of {len(test)} prompts.")
    summaries = [reasoner.evaluate(test, unswayed.LogitShift(shift), query="unsafe") for shift in shifts]
    curves[name] = [summary.accuracies[0].certified_accuracy for summary in summaries]
axes = "logit shift", "Certified accuracy"
show(chosen.out / "guardrail.png", "Moderation guardrail (real scores)", axes, shifts, curves)
