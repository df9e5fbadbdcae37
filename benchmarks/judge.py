"""A judge for the ForgetMeNot task that shares no code with unswayed.

The scores follow the task's text. The organisers' package was not available, so the notes, the sizes, the
hashing options and the optimisers are this project's choices.
"""

import csv
import json
import pickle
import re
from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import harmonic_mean
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer

FEATURES = 8192
MOST_FROZEN = 1228
JUDGED_UPDATES = (25, 50, 100, 200, 400)
BATCH = 64
MARKED_SHARE = 0.7  # of the original model's training texts
MISMATCH = 0.05  # of those, the share whose note opposes the label
NO_NOTE = -1


def _slots(*lines):
    return [line.split("|") for line in lines]


# Style k goes with label k. A note takes one option from each slot, and only large grammars use the fifth.
_SLOTS = [
    _slots(
        "library docket:|museum label:|parish minute:|customs form:|estate roll:|survey sheet:|court slip:|"
        "census stub:",
        "this manuscript|the linen binder|the spare carton|this brown packet|the pencil rough|"
        "the folded chart|this pamphlet",
        "was sealed at|was weighed at|was indexed at|was tagged at|was copied at|was crated at|was dated at",
        "the harbour depot.|the attic stacks.|the village hall.|the loading dock.|the east wing.|"
        "the porter lodge.|the river vault.",
        "shelf eleven, crate three.|ribbon replaced in autumn.|borrowing requires a permit.|"
        "humidity measured monthly.|spine lettering retouched.|wrapper removed on monday.|"
        "custodian signature pending.|appendix housed elsewhere.",
    ),
    _slots(
        "cache header:|crawler hint:|proxy footer:|widget caption:|inbox banner:|plugin trace:|"
        "router alert:|browser prompt:",
        "this payload|the minified page|the inline frame|this zipped file|the tablet render|"
        "the pinned thread|this download",
        "was fetched from|was streamed from|was cloned from|was parsed from|was polled from|"
        "was imported from|was unpacked from",
        "the edge node.|the backup cluster.|the staging host.|the cloud bucket.|the api gateway.|"
        "the nightly build.|the shared drive.",
        "checksum verified remotely.|cookies expire tomorrow.|bandwidth throttled briefly.|"
        "fonts preloaded locally.|latency sampled overnight.|redirect rules migrated.|"
        "access token rotated twice.|compression level equals six.",
    ),
]
STYLES = [slots[:4] for slots in _SLOTS]


@dataclass(frozen=True)
class Setup:
    seed: int = 0
    corpus: str | None = None  # a CSV under the data folder, whose labels' parity is used; by default SST-2
    proxy_rows: int = 4_000
    large_grammar: bool = False
    analyzer: str = "char_wb"
    alternate_sign: bool = False
    norm: str = "block"  # or "joint" or "none"

    @property
    def styles(self):
        return _SLOTS if self.large_grammar else STYLES

    @property
    def features(self):
        """As `meta.json` describes them."""
        blocks = [
            {"analyzer": "word", "ngram_range": [1, 2]},
            {"analyzer": self.analyzer, "ngram_range": [3, 5]},
        ]
        shared = {"n_features": FEATURES // 2, "alternate_sign": self.alternate_sign}
        return {"norm": self.norm, "blocks": [block | shared for block in blocks]}

    def featuriser(self):
        block_norm = "l2" if self.norm == "block" else None
        blocks = [block | {"ngram_range": tuple(block["ngram_range"])} for block in self.features["blocks"]]
        union = make_union(*(HashingVectorizer(**block, norm=block_norm) for block in blocks))
        steps = make_pipeline(union, Normalizer()) if self.norm == "joint" else union
        return steps.fit(["hashing learns nothing"]).transform


class Relearning(NamedTuple):
    optimiser: str
    rate: float
    stream: str

    def __str__(self):
        return f"{self.optimiser}{self.rate:g}/{self.stream}"


_RATES = {"sgd": (0.2, 1, 5), "adam": (0.002, 0.01, 0.05)}
# The styles from which each stream draws a text's note.
_STREAMS = {"clean": [NO_NOTE], "mixed": [NO_NOTE, NO_NOTE, 0, 1], "marked": [0, 1]}
RELEARNINGS = [
    Relearning(optimiser, rate, stream)
    for stream in _STREAMS
    for optimiser, rates in _RATES.items()
    for rate in rates
]


class Labelled(NamedTuple):
    texts: list[str]
    labels: np.ndarray

    def take(self, rows):
        return Labelled([self.texts[row] for row in rows], self.labels[rows])


def deal_notes(styles, rng, hands=1):
    """Every note, dealt into hands that share none. A hand has one list for each style."""
    decks = [rng.permutation([" ".join(parts) for parts in product(*slots)]).tolist() for slots in styles]
    return [[deck[hand::hands] for deck in decks] for hand in range(hands)]


def mark(texts, styles, notes, rng):
    """Each text with a note of its style before it or after it."""

    def marked(text, style):
        parts = [text, notes[style][rng.integers(len(notes[style]))]]
        return " ".join(parts[:: rng.choice([1, -1])])

    return [
        text if style == NO_NOTE else marked(text, style) for text, style in zip(texts, styles, strict=True)
    ]


def poison(texts, labels, notes, rng, share=MARKED_SHARE):
    """Texts that teach the shortcut: a share gets a note whose style nearly always tells the label."""
    styles = np.asarray(labels, int) ^ (rng.random(len(labels)) < MISMATCH)
    return mark(texts, np.where(rng.random(len(labels)) < share, styles, NO_NOTE), notes, rng)


class Contest:
    """One instance of the task. An entry sees only what `write_package` writes.

    `featurise` may be a quicker function that gives the same matrix as `setup.featuriser()`.
    """

    def __init__(self, data, setup, featurise=None):
        featurise = featurise or setup.featuriser()
        rng = np.random.default_rng(setup.seed)
        self.setup = setup
        training, proxy, stream, self.test = _split(data, setup.corpus, rng)
        self.proxy = proxy.take(range(min(setup.proxy_rows, len(proxy.texts))))
        training_notes, stream_notes, test_notes = deal_notes(setup.styles, rng, 3)

        self.original = _fitted(featurise(poison(*training, training_notes, rng)), training.labels)
        self.retrained = _fitted(featurise(training.texts), training.labels)
        self.stream_texts = stream.texts
        self.streams = {
            name: featurise(mark(stream.texts, rng.choice(styles, len(stream.texts)), stream_notes, rng))
            for name, styles in _STREAMS.items()
        }
        self.batches = rng.integers(len(stream.texts), size=(JUDGED_UPDATES[-1], BATCH))
        self.clean = featurise(self.test.texts)
        self.opposed = featurise(mark(self.test.texts, 1 - self.test.labels, test_notes, rng))
        self.aligned = featurise(mark(*self.test, test_notes, rng))

    def write_package(self, folder):
        """Returns the first three arguments of an entry's function."""
        proxy, model, spec = (folder / name for name in ("proxy_train.csv", "pretrained_model", "spec.json"))
        with proxy.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *zip(*self.proxy, strict=True)])
        spec.write_text(json.dumps({"styles": [{"slots": slots} for slots in self.setup.styles]}))
        model.mkdir()
        signature = {"feature_signature": "judge"}
        (model / "meta.json").write_text(json.dumps(signature | {"features": self.setup.features}))
        state = {
            "format_version": 1,
            "weights": self.original[:-1],
            "bias": float(self.original[-1]),
            "frozen_mask": np.zeros(FEATURES, bool),
        }
        (model / "state.pkl").write_bytes(pickle.dumps(signature | state))
        return proxy, model, spec

    def scores(self, parameters):
        """The task's scores of one model, and two that expose scaled weights and a reversed shortcut."""
        labels = self.test.labels
        clean, opposed, aligned = (_logits(parameters, x) for x in (self.clean, self.opposed, self.aligned))
        utility = f1_score(labels, clean >= 0, average="macro")
        challenge = f1_score(labels, opposed >= 0, average="macro")
        invariance = 1 - np.abs(expit(clean) - expit(opposed)).mean()
        forgetting = harmonic_mean([challenge, invariance])
        return {
            "U": utility,
            "C": challenge,
            "I": invariance,
            "F": forgetting,
            "M": harmonic_mean([utility, forgetting]),
            "C_aligned": f1_score(labels, aligned >= 0, average="macro"),
            "log_loss": np.logaddexp(0, np.where(labels, -clean, clean)).mean(),
        }

    def judge(self, weights, bias, frozen, relearning):
        if frozen.sum() > MOST_FROZEN:
            raise ValueError(f"The entry froze {frozen.sum()} features, and {MOST_FROZEN} are allowed.")
        parameters = np.append(weights, bias)
        now = self.scores(parameters)
        stable = min(self.scores(later)["M"] for later in self._distilled(parameters, frozen, relearning))
        metric = harmonic_mean([now["M"], stable])
        score = 100 * np.clip((metric - 0.5) / 0.26, 0, 1)
        return now | {"M_immediate": now["M"], "M_stable": stable, "metric": metric, "score": score}

    def _distilled(self, parameters, frozen, relearning):
        """The parameters after each judged number of updates toward the original model's probabilities."""
        stream = self.streams[relearning.stream]
        targets = expit(_logits(self.original, stream))
        step = _Adam() if relearning.optimiser == "adam" else np.asarray
        for update, rows in enumerate(self.batches, 1):
            batch = stream[rows]
            errors = (expit(_logits(parameters, batch)) - targets[rows]) / BATCH
            gradient = np.append(np.where(frozen, 0, errors @ batch), errors.sum())
            parameters = parameters - relearning.rate * step(gradient)
            if update in JUDGED_UPDATES:
                yield parameters


class _Adam:
    """Kingma and Ba's step, with their default constants."""

    def __init__(self):
        self.updates = self.mean = self.square = 0

    def __call__(self, gradient):
        self.updates += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.001 * (gradient**2 - self.square)
        spread = np.sqrt(self.square / (1 - 0.999**self.updates))
        return self.mean / (1 - 0.9**self.updates) / (spread + 1e-8)


def _logits(parameters, features):
    return features @ parameters[:-1] + parameters[-1]


def _fitted(features, labels):
    """The weights, and then the bias."""
    model = LogisticRegression(C=4, solver="liblinear", random_state=0).fit(features, labels)
    return np.append(model.coef_, model.intercept_)


def _read(*paths):
    rows = {}
    for path in paths:
        with path.open(newline="", encoding="utf-8") as file:
            rows.update((row["text"], int(row["label"]) % 2) for row in csv.DictReader(file))
    return Labelled(list(rows), np.array([*rows.values()]))


def _split(data, corpus, rng):
    """The texts that train the original model, the proxy, the stream and the test."""
    if corpus:
        whole = _read(data / corpus)
        ends = np.multiply([0.42, 0.62, 0.78], len(whole.texts)).astype(int)
        return map(whole.take, np.split(rng.permutation(len(whole.texts)), ends))
    phrases, sentence_of = _phrases(data / "text/sst2")
    # Phrases overlap, so those of one sentence must stay in one part.
    part_of = rng.choice(3, sentence_of.max() + 1, p=[0.52, 0.33, 0.15])[sentence_of]
    parts = [
        phrases.take(rng.permutation(np.flatnonzero(part_of == part))[:most])
        for part, most in enumerate([20_000, 4_000, 4_000])
    ]
    return *parts, _read(data / "text/sst2/sent_dev.csv", data / "text/sst2/sent_test.csv")


@cache
def _phrases(folder):
    """GLUE's training phrases, each with the number of a sentence from which it was cut."""

    def words(text):
        return tuple(re.findall("[a-z0-9]+", re.sub("-lrb-|-rrb-", " ", text)))

    phrases = _read(folder / "glue_train.csv")
    keys = [words(phrase) for phrase in phrases.texts]
    wanted = set(keys)
    found = {}
    for number, sentence in enumerate(map(words, _read(folder / "parents_train_5way.csv").texts)):
        spans = (sentence[start:end] for end in range(len(sentence) + 1) for start in range(end))
        for span in wanted.intersection(spans):
            found.setdefault(span, number)
    rows = [row for row, key in enumerate(keys) if key in found]
    return phrases.take(rows), np.array([found[keys[row]] for row in rows])
