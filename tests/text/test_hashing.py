import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import HashingVectorizer

from unswayed.text.features import Block, Features
from unswayed.text.hashing import hashed_counts, side_by_side, supports

PIECES = [
    *"abcXYZ_09 .,'-",
    " ",
    " ",
    "\t",
    "\r\n",
    "\x00",
    "\x1c",
    "\x85",
    "\u00a0",
    "\u2003",
    "\u200b",
    "é",
    "e\u0301",
]
PIECES += ["İ", "ΑΣ", "ß", "ﬁ", "²", "٣", "中", "😀", "\U0001d49c", "word", "longerword"]


def assert_identical(ours, theirs):
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
@pytest.mark.parametrize("seed", range(12))
def test_counts_are_scikit_learns(analyzer, seed):
    rng = np.random.default_rng(seed)
    texts = [
        "",
        " ",
        "a",
        "a b c",
        *("".join(rng.choice(np.array(PIECES, object), n)) for n in rng.integers(40, size=60)),
    ]
    shortest = int(rng.integers(1, 6))
    vectorizer = HashingVectorizer(
        analyzer=analyzer,
        ngram_range=(shortest, shortest + int(rng.integers(3))),
        n_features=[1, 5, 4096, 5000, 2**20][seed % 5],
        alternate_sign=bool(seed % 2),
        lowercase=seed % 4 > 0,
        strip_accents=[None, "unicode", "ascii"][seed % 3],
        norm=None,
    )
    assert supports(vectorizer)
    assert_identical(hashed_counts(vectorizer, texts), vectorizer.transform(texts))


@pytest.mark.parametrize("analyzer", ["word", "char_wb"])
def test_code_points_from_every_plane(analyzer):
    codes = [*range(0x3100), *range(0x3100, 0xD800, 37), *range(0xE000, sys.maxunicode, 97)]
    texts = [
        "".join(f"a{chr(code)}b{chr(code)} " for code in codes[i : i + 500])
        for i in range(0, len(codes), 500)
    ]
    vectorizer = HashingVectorizer(analyzer=analyzer, ngram_range=(2, 2), norm=None)
    assert_identical(hashed_counts(vectorizer, texts * 3), vectorizer.transform(texts * 3))


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_normalised_features_have_the_same_bits(norm):
    texts = [f"the film number {i} was no good, no good" * (i % 4) for i in range(100)]
    options = {"analyzer": "char_wb", "ngram_range": (3, 5), "n_features": 64}
    block = Block(HashingVectorizer(norm=None, **options), norm=norm)
    assert_identical(block.transform(texts), HashingVectorizer(norm=norm, **options).transform(texts))


def test_blocks_are_joined_as_scipy_joins_them():
    parts = [sp.random(30, width, 0.3, "csr", random_state=width) for width in (5, 1, 9)]
    assert_identical(side_by_side(parts), sp.hstack(parts, "csr"))


def test_blocks_share_preprocessing_only_where_it_is_the_same():
    texts, options = ["The Café was SHUT"] * 200, [{}, {"lowercase": False}, {"strip_accents": "ascii"}, {}]
    counters = [HashingVectorizer(n_features=64, norm=None, **option) for option in options]
    expected = sp.hstack([counter.transform(texts) for counter in counters], "csr")
    assert_identical(Features(tuple(map(Block, counters))).transform(texts), expected)


def test_other_options_and_lone_surrogates_go_to_scikit_learn():
    texts = ["the cat \ud800 sat", "on the mat"]
    for vectorizer in (HashingVectorizer(stop_words="english", norm=None), HashingVectorizer(norm=None)):
        assert_identical(hashed_counts(vectorizer, texts), vectorizer.transform(texts))
