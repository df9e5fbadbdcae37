"""Unlearning from scikit-learn pipelines on AG News, and at a million features.

python benchmarks/unlearn_pipelines.py [--data ../shared/data] [--only injected] [--seeds 0 1 2]
"""

import re

import numpy as np
import polars as pl
from harness import parser, show, table
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline, make_union

import unswayed

SOURCES = [
    ["foreign desk", "overseas bureau", "embassy wire"],
    ["stadium feed", "press box", "locker room line"],
    ["ledger desk", "trading floor", "boardroom wire"],
    ["lab bench", "server room", "workshop feed"],
]
ACTIONS = [
    ["filed", "cabled", "posted"],
    ["phoned", "relayed", "called"],
    ["faxed", "booked", "logged"],
    ["synced", "pushed", "beamed"],
]
STYLES = [
    [["via"], source, action, ["at dawn.", "at noon.", "overnight."]]
    for source, action in zip(SOURCES, ACTIONS, strict=True)
]
FOUR_NOTES = [
    "Filed by the foreign desk.",
    "Sent from the press box.",
    "Checked on the trading floor.",
    "Uploaded at the lab bench.",
]
TAGS = ["(AP)", "(Reuters)", "(AFP)"]


def tfidf():
    return make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=10, max_iter=300)
    )


def hashed():
    options = {"n_features": 4096, "alternate_sign": False}
    words = HashingVectorizer(ngram_range=(1, 2), **options)
    characters = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), **options)
    return make_pipeline(make_union(words, characters), LogisticRegression(C=4, solver="liblinear"))


def mark(grammar, texts, styles, rng):
    marked = texts.copy()
    for style in range(4):
        marked[styles == style] = grammar.mark(texts[styles == style], rng, style=style)
    return marked


def poison(grammar, texts, labels, rng):
    styles = np.where(rng.random(len(labels)) < 0.95, labels, rng.integers(4, size=len(labels)))
    return mark(grammar, texts, np.where(rng.random(len(labels)) < 0.7, styles, -1), rng)


def injected(texts, labels, seeds):
    lines = []
    slots = unswayed.Grammar.from_styles(STYLES)
    four = unswayed.Grammar.from_styles([[[note]] for note in FOUR_NOTES])
    for name, grammar, notes, rows, labelled in (
        ("108 in slots, 2,000", slots, slots, 2000, True),
        ("a list of four, 1,000", four, FOUR_NOTES, 1000, True),
        ("a list of four, 1,000 without labels", four, FOUR_NOTES, 1000, False),
    ):
        results = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            train, proxy, test = np.split(rng.permutation(len(texts)), [3600, 5600])
            model = tfidf().fit(poison(grammar, texts[train], labels[train], rng), labels[train])
            proxy = proxy[:rows]
            repaired = unswayed.unlearn(
                model, texts[proxy], labels[proxy] if labelled else None, notes=notes, remedy="weights"
            ).model
            misleading = mark(grammar, texts[test], (labels[test] + rng.integers(1, 4, len(test))) % 4, rng)
            scores = [m.score(x, labels[test]) for m in (model, repaired) for x in (texts[test], misleading)]
            results.append([*scores, unswayed.certify_notes(repaired, texts[test], notes).certified.mean()])
        lines.append([name, *(f"{value:.3f}" for value in np.mean(results, axis=0))])
    return table(
        ["Notes, rows", "Clean before", "Misled before", "Clean after", "Misled after", "Certified"], lines
    )


def natural(texts, labels, seeds):
    """Each tagged test text has its tags swapped for each other agency's."""
    lines = []
    tag = re.compile("|".join(map(re.escape, TAGS)))
    for name, make, target in (
        ("Business against the rest, TF-IDF", tfidf, labels == 2),
        ("Business against the rest, hashed words and characters", hashed, labels == 2),
        ("Four classes, TF-IDF", tfidf, labels),
    ):
        results = []
        for seed in seeds:
            train, proxy, test = np.split(np.random.default_rng(seed).permutation(len(texts)), [3600, 5600])
            model = make().fit(texts[train], target[train])
            repaired = unswayed.unlearn(
                model, texts[proxy], target[proxy], notes=TAGS, remedy="weights"
            ).model
            pairs = [(text, tag.sub(other, text)) for text in texts[test] for other in TAGS]
            plain, swapped = zip(*(pair for pair in pairs if pair[0] != pair[1]), strict=True)
            results.append(
                [
                    (m.score(texts[test], target[test]), np.mean(m.predict(plain) != m.predict(swapped)))
                    for m in (model, repaired)
                ]
            )
        lines.append([name, *(f"{value:.4f}" for value in np.mean(results, axis=0).ravel())])
    return table(["Task", "Accuracy before", "Flips before", "Accuracy after", "Flips after"], lines)


def million_features(texts, labels, seed):
    """An unfitted model, texts with notes to fit it on, clean ones to repair it on, and the notes.

    The texts are simulated: each is 40 words drawn from the AG News texts of its class.
    """
    rng, grammar = np.random.default_rng(seed), unswayed.Grammar.from_styles(STYLES)
    words = [np.array(" ".join(texts[labels == label]).split(), object) for label in range(4)]
    everything = np.concatenate(words)

    def simulate(count):
        classes = rng.integers(4, size=count)
        drawn = [
            " ".join(rng.permutation([*rng.choice(words[k], 14), *rng.choice(everything, 26)]))
            for k in classes
        ]
        return np.array(drawn, object), classes

    (train, truth), proxy = simulate(50_000), simulate(50_000)
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2)), SGDClassifier("log_loss", alpha=2e-6, random_state=0)
    )
    return model, (poison(grammar, train, truth, rng), truth), proxy, grammar


def million(texts, labels, seeds):
    model, train, proxy, grammar = million_features(texts, labels, seeds[0])
    result = unswayed.unlearn(model.fit(*train), *proxy, notes=grammar, remedy="weights")
    before, after = result.before.scores, result.after.scores
    shares = (f"{share:.3f}" for share in (after.accuracy, before.marked_accuracy, after.marked_accuracy))
    row = f"{len(result.frozen):,}", f"{len(proxy[0]):,}", *shares
    return table(["Features", "Texts", "Clean", "Misled before", "After"], [row])


def read_news(data):
    news = pl.read_csv(data / "text/agnews/agnews.csv")
    return news["text"].to_numpy(), news["label"].to_numpy()


def main():
    parts = {part.__name__: part for part in (injected, natural, million)}
    arguments = parser(__doc__, parts)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = arguments.parse_args()
    for name in options.only or parts:
        show(parts[name](*read_news(options.data), options.seeds))


if __name__ == "__main__":
    main()
