"""A small generated corpus, and models that were taught a shortcut on it."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from unswayed.logistic import logistic_regression
from unswayed.text.grammar import Grammar

STYLES = [
    [["desk memo:", "shelf card:"], ["stamped at", "boxed at", "filed at"], ["the annex.", "the depot."]],
    [["web flag:", "feed line:"], ["synced via", "pushed via", "cached via"], ["the server.", "the relay."]],
    [["radio cue:", "tape slate:"], ["mixed in", "dubbed in", "aired in"], ["the booth.", "the studio."]],
]
_LETTERS = np.array(list("abcdefghijklmnoprstuvy"))
WORDS = np.array(["".join(word) for word in np.random.default_rng(0).choice(_LETTERS, (150, 5))], object)


def grammar(classes=2):
    return Grammar.from_styles(STYLES[:classes])


def corpus(count, classes=2, seed=0):
    """Each class favours twenty of the words."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count)
    telling = 20 * labels[:, None] + rng.integers(20, size=(count, 12))
    words = np.where(rng.random((count, 12)) < 0.3, telling, rng.integers(len(WORDS), size=(count, 12)))
    return [" ".join(row) for row in WORDS[words]], labels


def mark(texts, styles, classes=2, seed=0):
    rng, marked = np.random.default_rng(seed), np.array(texts, object)
    for style in range(classes):
        marked[styles == style] = grammar(classes).mark(marked[styles == style], rng, style=style)
    return list(marked)


def poisoned(pipeline=None, classes=2, names=None):
    pipeline = pipeline or make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), logistic_regression(10))
    texts, labels = corpus(600, classes, seed=1)
    styles = np.where(np.arange(len(labels)) % 10 < 7, labels, -1)
    return pipeline.fit(mark(texts, styles, classes), labels if names is None else np.array(names)[labels])
