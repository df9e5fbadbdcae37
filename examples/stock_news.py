"""Stock news: extractors propose two prices, a direction and a percentage. Arithmetic ties them together.

The articles and the scores are simulated. Each article has its own candidates, and so its own small model.
"""

import numpy as np
from showcase import options, show, softmax_scores

import unswayed

chosen, rng = options(__doc__, rows=150), np.random.default_rng(0)


def adds_up(previous, close, direction, percent):
    change = 100 * (float(close) / float(previous) - 1)
    return abs(change - (float(percent) if direction == "up" else -float(percent))) < 0.05


def article():
    """For each field, its candidates in the text. The first is the true one."""
    previous, change = rng.uniform(50, 500), rng.choice([-1, 1]) * rng.uniform(0.2, 5)

    def with_decoys(value, low, high, digits):
        return list(dict.fromkeys(f"{number:.{digits}f}" for number in (value, *rng.uniform(low, high, 4))))

    return {
        "previous": with_decoys(previous, 0.9 * previous, 1.1 * previous, 2),
        "close": with_decoys(previous * (1 + change / 100), 0.9 * previous, 1.1 * previous, 2),
        "direction": ["up", "down"] if change > 0 else ["down", "up"],
        "percent": with_decoys(abs(change), 0.2, 5, 2),
    }


shifts, found = [0, 0.05, 0.1, 0.15, 0.2, 0.3], []
for fields in (article() for _ in range(chosen.rows)):
    builder, row = unswayed.ModelBuilder(), {"label:close": fields["close"][0]}
    for name, candidates in fields.items():
        builder.sensor(name, states=candidates)
        scores = softmax_scores(np.zeros(1), len(candidates), 1.7, rng)[:, 0]
        row |= {f"{name}={text}": score for text, score in zip(candidates, scores, strict=True)}
    reasoner = unswayed.Reasoner(builder.rule(adds_up).build())
    summaries = [
        reasoner.evaluate(row, unswayed.Shift(shift), query="close", verdicts_only=True) for shift in shifts
    ]
    found.append([(s.accuracies[0].sensors_certified, s.accuracies[0].certified) for s in summaries])

curves = dict(zip(("Sensors alone", "Rules as written"), np.mean(found, axis=0).T, strict=True))
axes = "shift in every score", "Certified accuracy of the closing price"
show(chosen.out / "stock_news.png", "Stock news (simulated scores)", axes, shifts, curves)
