"""What a fitted moderation model does when one of its three models gives no scores.

Each split fits on a random half of the rows, none of which has an empty cell, and tests on the other half.
The baseline is logistic regression on the scores' log-odds, with each column's median in empty cells.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unswayed

OUTAGES = {"None": (), "emb": ("emb_",), "bow": ("bow_",), "prof": ("prof",)}
EDGE = 1e-6


def fitted_rules(path, threat):
    def train(rows):
        reasoner = unswayed.fit(path, rows, threat=threat).reasoner
        return lambda test: reasoner.probability("unsafe", test) > 0.5

    return train


def stacking(rows):
    def features(table):
        return logit(table.select(pl.exclude("^label:.*$")).to_numpy().clip(EDGE, 1 - EDGE))

    model = make_pipeline(SimpleImputer(strategy="median"), LogisticRegression(max_iter=1000))
    model.fit(features(rows), rows["label:unsafe"].to_numpy())
    return lambda test: model.predict(features(test)) == 1


def rates(flags, test):
    """The false-positive rate and the recall under each outage."""
    unsafe = test["label:unsafe"].to_numpy() == 1
    for prefixes in OUTAGES.values():
        lost = [name for name in test.columns if name.startswith(prefixes)]
        flagged = flags(test.with_columns(pl.lit(None, pl.Float64).alias(name) for name in lost))
        yield flagged[~unsafe].mean(), flagged[unsafe].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    folder = options.data / "pipelines/moderation"
    table = pl.read_csv(folder / "scores.csv")
    methods = {
        f"{name}{words}": fitted_rules(folder / name, threat)
        for name in ("flat.mln", "policy.mln")
        for words, threat in (("", None), (", logit shift 0.5", unswayed.LogitShift(0.5)))
    }
    print(f"| False-positive rate / recall, by outage | {' | '.join(OUTAGES)} | Largest rise |")
    print("|---" * (len(OUTAGES) + 2) + "|")
    for name, train in (methods | {"Logistic regression, medians": stacking}).items():
        found = []
        for seed in range(options.splits):
            fitting, testing = np.array_split(np.random.default_rng(seed).permutation(len(table)), 2)
            found.append(list(rates(train(table[fitting]), table[testing])))
        alarms = np.array(found)[:, :, 0]
        cells = (f"{rate:.3f} / {recall:.2f}" for rate, recall in np.mean(found, axis=0))
        print(f"| {name} | {' | '.join(cells)} | {(alarms[:, 1:] - alarms[:, :1]).max():+.3f} |", flush=True)


if __name__ == "__main__":
    main()
