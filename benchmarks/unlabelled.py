"""Fitting moderation rules with no labels, beside the rules as written and the mean of the scores.

Each fit sees the scores of the even rows, and is tested on the odd rows. The last two columns keep all the
safe rows and one unsafe row in eight, in both halves, so that the scores overstate how common the atom is.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss

import unswayed

SCORES = pl.exclude("^label:.*$")
THINNING = 8


def source_lines(columns):
    members = {name: [column for column in columns if column.startswith(name)] for name in ("emb", "bow")}
    return "".join(f"\nsource {name} = {{{', '.join(names)}}}" for name, names in members.items())


def predictions(folder, train, test):
    scores = train.select(SCORES)
    yield "Mean of the scores", test.select(SCORES).mean_horizontal()
    for name in ("flat.mln", "policy.mln"):
        text = (folder / name).read_text(encoding="utf-8")
        models = {
            "as written": unswayed.load(text),
            "no labels": unswayed.fit(text, scores).reasoner,
            "no labels, sources declared": unswayed.fit(text + source_lines(scores.columns), scores).reasoner,
        }
        for words, reasoner in models.items():
            yield f"{name}, {words}", reasoner.probability("unsafe", test)


def thinned(table):
    unsafe = pl.col("label:unsafe") == 1
    return table.filter(~unsafe | (unsafe.cum_sum() % THINNING == 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    folder = parser.parse_args().data / "pipelines/moderation"
    table = pl.read_csv(folder / "scores.csv")
    halves = (table[::2], table[1::2])
    cells = {}
    for train, test in (halves, map(thinned, halves)):
        truth = test["label:unsafe"].to_numpy()
        print(f"{truth.mean():.1%} of {len(truth)} test rows are unsafe.")
        for name, chances in predictions(folder, train, test):
            figures = (measure(truth, np.asarray(chances)) for measure in (average_precision_score, log_loss))
            cells.setdefault(name, []).extend(f"{figure:.4f}" for figure in figures)
    print("| | Average precision | Log-loss | Thinned: average precision | Log-loss |\n|---|---|---|---|---|")
    for name, figures in cells.items():
        print(f"| {name} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
