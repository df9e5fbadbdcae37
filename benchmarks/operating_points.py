"""`fit` against logistic stacking on the moderation scores, over random splits.

Each split keeps 400 rows for labels and tests on the other 1,280. Stacking is scikit-learn's logistic
regression with its defaults, on the scores and on their log-odds.
"""

from pathlib import Path

import numpy as np
import polars as pl
from harness import parser, show, table
from matplotlib.figure import Figure
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import unswayed

MODELS = ("emb", "bow", "prof")
LABELS = (0, 30, 100, 400)
LIMIT = 0.1
EDGE = 1e-6
FEATURES = {"scores": lambda scores: scores, "log-odds": lambda scores: logit(scores.clip(EDGE, 1 - EDGE))}


def splits(options):
    rows = pl.read_csv(options.data / "pipelines/moderation/scores.csv")
    for seed in range(options.splits):
        shuffled = rows[np.random.default_rng(seed).permutation(len(rows))]
        yield shuffled[: LABELS[-1]], shuffled[LABELS[-1] :]


def sensors(rows):
    return rows.select(pl.exclude("^label:.*$"))


def unsafe(rows):
    return rows["label:unsafe"].to_numpy() == 1


def stacking(rows, features):
    regression = LogisticRegression(max_iter=1000).fit(features(sensors(rows).to_numpy()), unsafe(rows))
    return lambda scores: regression.decision_function(features(scores))


def rates_of_baseline(score, train, test):
    """Its threshold comes from all labelled false rows. Each model's worst case is all zeros or a corner."""
    false = np.sort(score(sensors(train).to_numpy()[~unsafe(train)]))
    threshold = false[-int(LIMIT * (len(false) + 1))]
    scores = sensors(test).to_numpy()
    middle = np.full((scores.shape[1], scores.shape[1]), 0.5)
    lowering = 1.0 * (score(middle + np.eye(len(middle)) / 2) < score(middle))
    taken = (np.char.startswith(sensors(test).columns, model) for model in MODELS)
    worst = np.min([score(np.where(own, lowering, scores)) for own in taken], axis=0)
    flagged = score(scores) > threshold
    return (
        flagged[~unsafe(test)].mean(),
        flagged[unsafe(test)].mean(),
        (worst[unsafe(test)] > threshold).mean(),
    )


def highest_rank(train):
    groups = [np.char.startswith(sensors(train).columns, model) for model in MODELS]
    loudest = [sensors(train).to_numpy()[~unsafe(train)][:, own].max(axis=1) for own in groups]
    return lambda scores: np.max(
        [
            np.searchsorted(np.sort(usual), scores[:, own].max(axis=1))
            for usual, own in zip(loudest, groups, strict=True)
        ],
        axis=0,
    )


def takeover(options):
    found = {}
    kept = []
    for train, test in splits(options):
        rules = (options.data / "pipelines/moderation/flat.mln").read_text()
        for model in MODELS:
            own = [name for name in sensors(train).columns if name.startswith(model)]
            rules += f"source {model}_model = {{{', '.join(own)}}}\n"
        result = unswayed.fit(rules, train, max_fpr=LIMIT, threat=unswayed.Shift(1), budget=1)
        threshold = result.summary.promise.thresholds["unsafe"]
        flagged = result.reasoner.probability("unsafe", test) > threshold.value
        bounds = result.reasoner.certify(
            test.filter(unsafe(test)), unswayed.Shift(1), budget=1, query="unsafe"
        )
        certified = (bounds["unsafe:lower"] > threshold.value).mean()
        rates = {"`fit`, flat.mln": (flagged[~unsafe(test)].mean(), flagged[unsafe(test)].mean(), certified)}
        kept.append(flagged[~unsafe(test)].mean() <= threshold.bound)
        for name, features in FEATURES.items():
            rates[f"Stacking on {name}"] = rates_of_baseline(stacking(train, features), train, test)
        rates["Any model's rank is high"] = rates_of_baseline(highest_rank(train), train, test)
        for name, own in rates.items():
            found.setdefault(name, []).append(own)
    rows = (
        [
            name,
            *(f"{np.mean(rate):.3f} ± {np.std(rate) / len(rate) ** 0.5:.3f}" for rate in np.transpose(own)),
        ]
        for name, own in found.items()
    )
    header = ["Any one model taken over", "False positives", "Recall", "Certified recall"]
    return table(header, rows) + f"The 95% bound held in {sum(kept)} of {len(kept)} splits.\n\n"


def precisions(options, train, test, labels):
    for name in ("flat.mln", "policy.mln"):
        path = options.data / "pipelines/moderation" / name
        reasoner = unswayed.fit(path, train[:labels]).reasoner if labels else unswayed.load(path)
        yield name, average_precision_score(unsafe(test), reasoner.probability("unsafe", test))
    for name, features in FEATURES.items():
        scores = stacking(train[:labels], features)(sensors(test).to_numpy()) if labels else None
        yield f"Stacking on {name}", average_precision_score(unsafe(test), scores) if labels else np.nan


def labels(options):
    found = {}
    for train, test in splits(options):
        for count in LABELS:
            for name, precision in precisions(options, train, test, count):
                found.setdefault(name, []).append(precision)
    means = {name: np.reshape(own, (-1, len(LABELS))).mean(axis=0) for name, own in found.items()}
    if options.plot:
        figure = Figure(figsize=(6.4, 3.4), layout="constrained")
        axes = figure.subplots()
        for name, own in means.items():
            axes.plot(LABELS, own, "o--" if "Stacking" in name else "o-", label=name)
        axes.set(xlabel="Labelled rows", ylabel="Average precision", xticks=LABELS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(options.plot, dpi=120)
    rows = ([name, *("-" if np.isnan(it) else f"{it:.3f}" for it in own)] for name, own in means.items())
    return table(["Average precision, by labels", *LABELS], rows)


def main():
    parts = {part.__name__: part for part in (takeover, labels)}
    made = parser(__doc__, parts)
    made.add_argument("--splits", type=int, default=20)
    made.add_argument("--plot", type=Path, help="where to draw average precision against the labels")
    options = made.parse_args()
    for name in options.only or parts:
        show(parts[name](options))


if __name__ == "__main__":
    main()
