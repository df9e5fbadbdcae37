"""How much of the harm of real boilerplate the finder's unedited draft undoes, and what it costs elsewhere.

swapped: each test text gets the header and the footer of a text of another class
clean: corpora with no harmful boilerplate
simulated: families of notes added to reviews
"""

import re
from collections import Counter
from pathlib import Path

import judge
import numpy as np
import polars as pl
from harness import parser, show, table, timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

import unswayed

PARTS = ("swapped", "clean", "simulated")
WITH_BOILERPLATE = {"Newsgroups": "newsgroups", "Mail": "spamassassin", "ISOT": "isot"}
WITHOUT = {"SST-2": "sst2/sent_train.csv", "IMDb": "imdb/imdb.csv", "AG News": "agnews/agnews.csv"}
MOST_ROWS = 8_000
CRUDE_SHARE = 0.02


def trained(texts, labels):
    spaced = sum(text.count(" ") for text in texts) > 0.05 * sum(map(len, texts))
    grams = {} if spaced else {"analyzer": "char", "ngram_range": (1, 2)}
    vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2, **grams)
    return make_pipeline(vectorizer, LogisticRegression(C=10, max_iter=500)).fit(texts, labels)


def halves(corpus, rng):
    """The model learns on the first half, and the finder reads it. The second half judges."""
    corpus = corpus[rng.permutation(corpus.height)[:MOST_ROWS]]
    return corpus[: corpus.height // 2], corpus[corpus.height // 2 :]


def macro_f1(model, texts, labels):
    return f1_score(labels, model.predict(list(texts)), average="macro")


def crude_miner(texts):
    """Drops lines that open with a recurring `Word:`, and all from a recurring line near the end."""

    def opener(line):
        return re.match(r"\S*:|", line).group()

    def recurring(items):
        counts = Counter(item for own in items for item in set(own) if item.strip())
        return {item for item, count in counts.items() if count >= CRUDE_SHARE * len(texts)}

    openers = recurring(map(opener, text.split("\n")) for text in texts)
    footers = recurring(text.split("\n")[1:][-10:] for text in texts)

    def strip(text):
        lines = text.split("\n")
        ends = (i for i in range(max(1, len(lines) - 10), len(lines)) if lines[i] in footers)
        return "\n".join(line for line in lines[: next(ends, None)] if opener(line) not in openers)

    return strip


def swapped_trial(corpus, seed):
    rng = np.random.default_rng(seed)
    train, test = halves(corpus, rng)
    texts = (train["header"] + train["body"] + train["footer"]).to_list()
    labels = test["label"].to_numpy()
    donors = [int(rng.choice(np.flatnonzero(labels != label))) for label in labels]
    swapped = (test["header"][donors] + test["body"] + test["footer"][donors]).to_list()
    model = trained(texts, train["label"].to_numpy())
    found, finding = timed(unswayed.find_shortcuts, model, texts, seed=seed)
    result, repairing = timed(unswayed.unlearn, model, texts, train["label"], notes=found.grammar, seed=seed)
    scores = [
        macro_f1(model, swapped, labels),
        macro_f1(model, test["body"], labels),
        macro_f1(model, map(crude_miner(texts), swapped), labels),
        macro_f1(model, found.grammar.eraser().transform(swapped), labels),
        macro_f1(result.model, swapped, labels),
    ]
    own = (test["header"] + test["body"] + test["footer"]).to_list()
    audits = [
        unswayed.audit(one, own, labels, notes=found.grammar, seed=seed) for one in (model, result.model)
    ]
    return [*scores, *(audit.swapped for audit in audits), len(found.swaying), finding, repairing]


def swapped_rows(paths, seeds):
    for name, path in paths.items():
        corpus = pl.read_parquet(path)
        means = np.mean([swapped_trial(corpus, seed) for seed in seeds], axis=0)
        original, split, *remedies, before, after, entries, finding, repairing = means
        closed = (f"{score:.3f} ({(score - original) / (split - original):.0%})" for score in remedies)
        yield (
            name,
            f"{original:.3f}",
            f"{split:.3f}",
            *closed,
            f"{before:.3f}, {after:.3f}",
            f"{entries:.0f}",
            f"{finding:.0f} + {repairing:.0f}",
        )


def clean_trial(corpus, seed):
    train, test = halves(corpus, np.random.default_rng(seed))
    model = trained(train["text"].to_list(), train["label"].to_numpy())
    found = unswayed.find_shortcuts(model, train["text"], seed=seed)
    before = macro_f1(model, test["text"], test["label"])
    if not found.swaying:
        return 0, before, 0, 0
    erased = macro_f1(model, found.grammar.eraser().transform(test["text"]), test["label"])
    result = unswayed.unlearn(model, train["text"], train["label"], notes=found.grammar, seed=seed)
    return (
        len(found.swaying),
        before,
        before - erased,
        before - macro_f1(result.model, test["text"], test["label"]),
    )


def clean_rows(paths, seeds):
    for name, path in paths.items():
        trials = np.array([clean_trial(pl.read_csv(path), seed) for seed in seeds])
        entries, before = trials[:, :2].mean(axis=0)
        yield name, f"{entries:.0f}", f"{before:.3f}", *(f"{cost:.3f}" for cost in trials[:, 2:].max(axis=0))


def simulated_rows(paths, seed):
    rng = np.random.default_rng(seed)
    (notes,) = judge.deal_notes(judge.STYLES, rng)
    real = [note for style in notes for note in style]
    for name in ("SST-2", "IMDb"):
        train, _ = halves(pl.read_csv(paths[name]), rng)
        labels = train["label"].to_numpy()
        for rate in (0.1, 0.7):
            texts = list(judge.poison(train["text"], labels, notes, rng, rate))
            found = unswayed.find_shortcuts(trained(texts, labels), texts, seed=seed)
            clean = train["text"].to_list()
            erased = np.mean([not left for left in found.grammar.strip(real)])
            spared = np.mean([not spans for spans in found.grammar.spans(clean)])
            yield name, f"{rate:.0%}", len(found.swaying), f"{erased:.1%}", f"{spared:.1%}"


def main():
    arguments = parser(__doc__, PARTS)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments.add_argument(
        "--also",
        type=Path,
        nargs="+",
        default=[],
        help="further corpora: Parquet with header, body, footer and label, or CSV with text and label",
    )
    options = arguments.parse_args()
    parts = options.only or PARTS
    split = {
        name: options.data / f"text/boilerplate/{stem}.parquet" for name, stem in WITH_BOILERPLATE.items()
    }
    plain = {name: options.data / f"text/{path}" for name, path in WITHOUT.items()}
    for path in options.also:
        (split if path.suffix == ".parquet" else plain)[path.stem] = path
    if "swapped" in parts:
        remedies = ["Crude miner", "Draft's eraser", "Find and unlearn"]
        header = [
            "Macro-F1 (gap closed)",
            "Original",
            "Hand-written split",
            *remedies,
            "Audit before, after",
            "Entries",
            "CPU seconds",
        ]
        show(table(header, swapped_rows(split, options.seeds)))
    if "clean" in parts:
        header = ["Texts", "Entries", "Macro-F1", "Worst cost of the eraser", "Of find and unlearn"]
        show(table(header, clean_rows(plain, options.seeds)))
    if "simulated" in parts:
        header = ["Texts", "With a note", "Entries", "Of all notes, erased", "Clean texts left whole"]
        show(table(header, simulated_rows(plain, options.seeds[0])))


if __name__ == "__main__":
    main()
