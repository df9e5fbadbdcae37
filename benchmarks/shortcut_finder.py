"""What the shortcut finder puts first: natural tags in AG News, and simulated notes in SST-2 and IMDb."""

import judge
import numpy as np
import polars as pl
from harness import parser, show, table
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unswayed


def trained(texts, labels):
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=10))
    return model.fit(texts, labels)


def search(texts, labels):
    """The model learns on the even rows, and the finder reads the odd ones."""
    return unswayed.find_shortcuts(trained(texts[::2], labels[::2]), texts[1::2])


def natural(data):
    news = pl.read_csv(data / "text/agnews/agnews.csv")
    for name, labels in (("Four classes", news["label"]), ("Business or not", news["label"] == 2)):
        found = search(news["text"].to_list(), labels.to_numpy())
        yield name, ", ".join(f"`{shortcut.note[:30]}`" for shortcut in found[:10])


def simulated(data, rng):
    (notes,) = judge.deal_notes(judge.STYLES, rng)
    real = {note for style in notes for note in style}
    for name, path in (("SST-2", "sst2/sent_train.csv"), ("IMDb", "imdb/imdb.csv")):
        corpus = pl.read_csv(data / "text" / path)
        corpus = corpus[rng.permutation(corpus.height)]
        labels = corpus["label"].to_numpy()
        for rate in (0, 0.1, 0.7):
            found = search(judge.poison(corpus["text"], labels, notes, rng, rate), labels)
            ranks = ", ".join(str(rank) for rank, shortcut in enumerate(found, 1) if shortcut.note in real)
            drafted = set(found.grammar.notes()) if found.swaying else set()
            shares = (
                f"{len(drafted & real) / len(whole):.1%}" if drafted else "" for whole in (real, drafted)
            )
            yield name, f"{rate:.0%}", len(found), ranks, *shares


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=3)
    options = arguments.parse_args()
    show(table(["AG News", "Top ten"], natural(options.data)))
    header = [
        "Texts",
        "With a note",
        "Findings",
        "Ranks of the notes",
        "Real notes in the draft",
        "Draft that is real",
    ]
    show(table(header, simulated(options.data, np.random.default_rng(options.seed))))


if __name__ == "__main__":
    main()
