"""Simulated models, scores and texts, from a seed that nothing was tuned on."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from forgetmenot import compiled_features
from judge import Contest, Setup
from scipy.special import expit

import unswayed

SEED = 5813
CLASSES, TRAITS = 6, 3


def compiled(rules):
    return unswayed.Reasoner(unswayed.parse_rules(rules), threads=1)


def uniform_scores(names, rows):
    return pd.DataFrame(np.random.default_rng(SEED).uniform(0.02, 0.98, (rows, len(names))), columns=names)


def catalogue_rules():
    """Exactly one class holds, and each has traits that suggest it."""
    weights = np.random.default_rng(SEED).uniform(1, 4, CLASSES * TRAITS)
    soft = (f"{weight:.2f} t{trait} => c{trait // TRAITS}" for trait, weight in enumerate(weights))
    return "\n".join([f"exactly_one({', '.join(f'c{k}' for k in range(CLASSES))}).", *soft])


def catalogue_rows(rows):
    """Log-odds of +-2 by the truth, plus noise of s.d. 1.5, and the true class."""
    rng = np.random.default_rng([SEED, rows])
    classes = [f"c{k}" for k in range(CLASSES)]
    truth = rng.integers(CLASSES, size=rows)
    member = truth[:, None] == np.arange(CLASSES)
    holds = np.hstack([member, member.repeat(TRAITS, axis=1) & (rng.random((rows, CLASSES * TRAITS)) < 0.7)])
    names = [*classes, *(f"t{trait}" for trait in range(CLASSES * TRAITS))]
    scores = pd.DataFrame(expit(4.0 * holds - 2 + rng.normal(0, 1.5, holds.shape)), columns=names)
    return scores.assign(label=np.array(classes)[truth])


def simulated_texts(data, count, words=12):
    """Texts of words drawn from IMDb reviews of one label, and those labels."""
    rng, vocabulary = np.random.default_rng([SEED, count, words]), _review_words(data)
    labels = rng.integers(2, size=count)
    drawn = vocabulary[labels[:, None], rng.integers(vocabulary.shape[1], size=(count, words))]
    return [" ".join(text) for text in drawn.tolist()], labels


@cache
def _review_words(data):
    reviews = pl.read_csv(data / "text/imdb/imdb.csv")
    words = [" ".join(reviews.filter(label=label)["text"]).split() for label in (0, 1)]
    return np.array([some[: min(map(len, words))] for some in words], object)


class TextTask(NamedTuple):
    """A ForgetMeNot model that has learnt a shortcut, texts to repair it on, and texts to test it on."""

    model: unswayed.LinearClassifier
    proxy: list[str]
    labels: np.ndarray
    grammar: unswayed.Grammar
    test: list[str]


@cache
def text_task(data, **options):
    setup = Setup(seed=SEED, **options)
    features = compiled_features(setup)
    task = Contest(data, setup, features.transform)
    model = unswayed.LinearClassifier(features, task.original[:-1, None], task.original[-1:])
    return TextTask(model, *task.proxy, unswayed.Grammar.from_styles(setup.styles), task.test.texts)


def with_every_note(text, grammar):
    return [text, *(place.apply(note, text) for note in grammar.notes() for place in grammar.placements)]
