import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from unswayed.errors import TooLargeError
from unswayed.text import linear_certificate as certificate
from unswayed.text.certificate import certify_notes
from unswayed.text.features import BlackBox, Block, Features
from unswayed.text.grammar import Grammar
from unswayed.text.linear import LinearClassifier, decide

WORDS = [
    "the",
    "a",
    "cat",
    "note",
    "is",
    "x",
    "filed",
    "ΟΔΟΣ",
    "café",
    "-",
    "by",
    "to-do",
    "é",
    "中文",
    "\u2028",
    "of:",
]
GAPS = [" ", " ", " ", "  ", "\t", "\n ", "", "\u00a0"]
PLACEMENTS = [
    "{note} {text}",
    "{text} {note}",
    "{note}{text}",
    "{text}{note}",
    "[{note}]: {text}.",
    "re {text} (by{note})",
    "{note}\n\n{text}",
    "see {note} -{text}",
    "{text}\t{note} end",
]


def phrase(rng, most):
    return "".join(rng.choice(GAPS) + rng.choice(WORDS) for _ in range(rng.integers(most + 1)))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_grammar(rng):
    styles = [
        [
            [rng.choice(WORDS[:8]), *(phrase(rng, 3) for _ in range(rng.integers(3)))]
            for _ in range(rng.integers(1, 5))
        ]
        for _ in range(rng.integers(1, 3))
    ]
    return Grammar.from_styles(styles, placements=map(str, rng.choice(PLACEMENTS, 2)))


def random_block(rng, joint):
    shortest = int(rng.integers(1, 4))
    options = {
        "analyzer": pick(rng, "word", "char", "char_wb"),
        "ngram_range": (shortest, shortest + int(rng.integers(3))),
        "strip_accents": pick(rng, None, "ascii", "unicode"),
    }
    if options["analyzer"] == "word":
        options |= {
            "stop_words": pick(rng, None, ["the", "is"]),
            "token_pattern": pick(rng, r"(?u)\b\w\w+\b", r"\S+"),
        }
    tf = pick(rng, "count", "count", "log", "binary")
    if rng.random() < 0.6:
        signed = tf == "count" and rng.random() < 0.5
        counter = HashingVectorizer(
            n_features=pick(rng, 7, 64, 1024), alternate_sign=signed, norm=None, **options
        )
    else:
        counter = CountVectorizer(**options).fit(
            [phrase(rng, 60) for _ in range(6)] + ["cat note filed " * 3]
        )
    idf = pick(rng, None, rng.uniform(1, 5, Block(counter).size))
    return Block(counter, tf, idf, None if joint else pick(rng, "l2", "l2", "l1", None), pick(rng, 1.0, 0.3))


def random_model(rng):
    joint = pick(rng, None, None, "l2", "l1")
    features = Features(tuple(random_block(rng, joint) for _ in range(rng.integers(1, 3))), joint)
    count = pick(rng, 2, 2, 3, 9)
    columns, link = (1, "sigmoid") if count == 2 else (count, pick(rng, "softmax", "sigmoid"))
    weights, bias = rng.normal(size=(features.size, columns)), rng.normal(size=columns)
    return LinearClassifier(features, weights, bias, tuple(range(count)), link)


def variants(grammar, text):
    return [
        text,
        *(placement.apply(note, text) for note in grammar.notes() for placement in grammar.placements),
    ]


def check_against_enumeration(model, texts, grammar):
    found = certify_notes(model, texts, grammar)
    for row, text in enumerate(texts):
        marked = variants(grammar, text)
        probabilities, decisions = model.predict_proba(marked), decide(model.scores(marked))
        assert (found.lower[row] <= probabilities.min(axis=0)).all()
        assert (found.upper[row] >= probabilities.max(axis=0)).all()
        assert (found.reached_lower[row] >= probabilities.min(axis=0) - 1e-12).all()
        assert (found.reached_upper[row] <= probabilities.max(axis=0) + 1e-12).all()
        steady = (decisions == decisions[0]).all()
        assert steady or not found.certified[row]
        assert not (steady and found.flipped[row])
        assert found.worst_texts[row] in marked
        assert found.worst_notes[row] in found.worst_texts[row]
    return found


@pytest.fixture
def never_enumerate(monkeypatch):
    monkeypatch.setattr(certificate, "_FEW_VARIANTS", 0)


@pytest.mark.usefixtures("never_enumerate")
@pytest.mark.parametrize("seed", range(60))
def test_bounds_hold_every_note(seed):
    rng = np.random.default_rng(seed)
    texts = ["", " ", "x", *(phrase(rng, 9) + rng.choice(GAPS) for _ in range(4))]
    check_against_enumeration(random_model(rng), texts, random_grammar(rng))


@pytest.mark.usefixtures("never_enumerate")
@pytest.mark.parametrize("seed", range(25))
def test_plain_counts_are_bounded_exactly(seed):
    rng = np.random.default_rng([1, seed])
    features = Features(tuple(Block(random_block(rng, None).counter) for _ in range(2)))
    model = LinearClassifier(features, rng.normal(size=(features.size, 1)) / 10, np.zeros(1))
    found = check_against_enumeration(model, [phrase(rng, 9) for _ in range(5)], random_grammar(rng))
    np.testing.assert_allclose(found.lower, found.reached_lower, atol=1e-6)
    np.testing.assert_allclose(found.upper, found.reached_upper, atol=1e-6)


def test_unknown_features_are_enumerated_exactly():
    rng = np.random.default_rng(0)
    features = BlackBox(lambda texts: [[len(text) % 7, text.count("e") ** 2] for text in texts], 2)
    model = LinearClassifier(features, np.array([[0.3], [-0.1]]), np.zeros(1))
    found = check_against_enumeration(model, ["the cat", "note"], random_grammar(rng))
    np.testing.assert_allclose(found.lower, found.reached_lower, atol=0.02)
    with pytest.raises(TooLargeError, match="trying all"):
        certify_notes(model, ["a"], Grammar.from_slots([list("abcdefghij")] * 9))


def test_a_tokeniser_that_spans_words_is_not_chained():
    counter = HashingVectorizer(token_pattern=r"\w+ \w+", n_features=64, norm=None)
    model = LinearClassifier(
        Features((Block(counter),)), np.random.default_rng(0).normal(size=(64, 1)), np.zeros(1)
    )
    grammar = Grammar.from_slots([["aa", "bb cc", "dd"]] * 3)
    check_against_enumeration(model, ["one two three four five"], grammar)


def test_a_billion_notes_hold_every_sample():
    rng = np.random.default_rng(0)
    grammar = Grammar.from_slots([[f"w{slot}x{option}" for option in range(10)] for slot in range(9)])
    counter = HashingVectorizer(ngram_range=(1, 2), n_features=512, norm=None)
    model = LinearClassifier(Features((Block(counter, norm="l2"),)), rng.normal(size=(512, 1)), np.zeros(1))
    found = certify_notes(model, ["the cat is filed"], grammar)
    sampled = model.predict_proba(grammar.mark(["the cat is filed"] * 2000, rng))[:, 1]
    assert found.lower[0, 1] <= found.reached_lower[0, 1] <= sampled.min()
    assert found.upper[0, 1] >= found.reached_upper[0, 1] >= sampled.max()


def test_no_texts_give_no_rows():
    rng = np.random.default_rng(0)
    model = random_model(rng)
    assert certify_notes(model, [], random_grammar(rng)).lower.shape == (0, len(model.classes))
