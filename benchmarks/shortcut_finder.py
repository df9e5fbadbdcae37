"""What the shortcut finder puts first: natural tags in AG News, and simulated notes in SST-2 and IMDb."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unswayed


def trained(texts, labels):
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=10))
    return model.fit(texts, labels)


def search(texts, labels):
    """The model learns on the even rows, and the finder reads the odd ones."""
    model, unseen = trained(texts[::2], labels[::2]), texts[1::2]
    started = time.process_time()
    model.predict_proba(unseen)
    predicted = time.process_time()
    found = unswayed.find_shortcuts(model, unseen)
    seconds = time.process_time() - predicted
    return found, f"{seconds:.2f} s | {seconds / (predicted - started):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seed", type=int, default=3)
    options = parser.parse_args()
    sys.path.append(str(options.data.parent / "tools"))
    import forget_judge as judge

    rng = np.random.default_rng(options.seed)
    news = pl.read_csv(options.data / "text/agnews/agnews.csv")
    print("| AG News | Top ten | CPU time | Times one `predict_proba` |\n|---|---|---|---|")
    for name, labels in (("Four classes", news["label"]), ("Business or not", news["label"] == 2)):
        found, cost = search(news["text"].to_list(), labels.to_numpy())
        print(f"| {name} | {', '.join(f'`{shortcut.note[:30]}`' for shortcut in found[:10])} | {cost} |")

    truth = unswayed.Grammar.from_styles(judge.STYLES)
    notes, real = (
        [list(unswayed.Grammar.from_slots(style).notes()) for style in judge.STYLES],
        set(truth.notes()),
    )
    print("\n| Texts | With a note | Findings | Ranks of the notes | Real notes in the draft | Draft that is real | CPU time | Times one `predict_proba` |")  # fmt: skip  # noqa: E501
    print("|---" * 8 + "|")
    for name, path in (("SST-2", "sst2/sent_train.csv"), ("IMDb", "imdb/imdb.csv")):
        table = pl.read_csv(options.data / "text" / path)
        table = table[rng.permutation(table.height)]
        labels = table["label"].to_numpy()
        for rate in (0, 0.1, 0.7):
            styles = np.where(rng.random(len(labels)) < rate, labels ^ (rng.random(len(labels)) < 0.05), -1)
            found, cost = search(judge.mark(table["text"], styles, notes, rng), labels)
            ranks = ", ".join(str(rank) for rank, shortcut in enumerate(found, 1) if shortcut.note in real)
            drafted = set(found.grammar.notes()) if found.swaying else set()
            shares = [
                f"{len(drafted & real) / len(whole):.1%}" if drafted else "" for whole in (real, drafted)
            ]
            print(f"| {name} | {rate:.0%} | {len(found)} | {ranks} | {' | '.join(shares)} | {cost} |")


if __name__ == "__main__":
    main()
