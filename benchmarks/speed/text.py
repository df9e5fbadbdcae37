"""The featuriser, the note certificate and unlearning, each beside its peer."""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from forgetmenot import compiled_features
from harness import command, duration, figure, seconds, table, timed
from judge import Setup
from unlearn_pipelines import STYLES, million_features, read_news

import unswayed
from speed.workloads import SEED, text_task, with_every_note

FEATURES = {
    "The contest's": {},
    "Characters across words": {"analyzer": "char"},
    "Alternating signs": {"alternate_sign": True},
    "One norm for both blocks": {"norm": "joint"},
    "No norm": {"norm": "none"},
}
ENUMERATED = 10


def featuriser(data):
    def ratio(texts, analyzer):
        setup = Setup(analyzer=analyzer)
        ours = compiled_features(setup).transform
        theirs = setup.featuriser()
        if (ours(texts) != theirs(texts)).nnz:
            raise SystemExit("The features differ from scikit-learn's.")
        return figure(seconds(theirs, texts, tries=0) / seconds(ours, texts))

    def row(name, path, count):
        texts = pl.read_csv(data / "text" / path)["text"].sample(count, seed=SEED).to_list()
        return name, f"{count:,}", ratio(texts, "char_wb"), ratio(texts, "char")

    cases = (
        ("SST-2", "sst2/sent_train.csv", 2000),
        ("AG News", "agnews/agnews.csv", 1000),
        ("IMDb", "imdb/imdb.csv", 200),
    )
    return table(
        ["Corpus", "Texts", "Times scikit-learn: `char_wb`", "`char`"], (row(*case) for case in cases)
    )


def _repaired(task, notes):
    return unswayed.unlearn(task.model, task.proxy, task.labels, notes=notes, holdout=0).model


def note_certificate(data):
    def row(name, options):
        task = text_task(data, **options)
        model, texts, grammar = _repaired(task, task.grammar), task.test, task.grammar
        before = unswayed.certify_notes(task.model, texts, grammar)
        found, ours = timed(unswayed.certify_notes, model, texts, grammar)
        every, theirs = timed(
            lambda: [model.predict_proba(with_every_note(text, grammar))[:, 1] for text in texts[:ENUMERATED]]
        )
        least, most = np.min(every, axis=1), np.max(every, axis=1)
        lower, upper = found.lower[:ENUMERATED, 1], found.upper[:ENUMERATED, 1]
        if (lower > least).any() or (upper < most).any():
            raise SystemExit("The certificate contradicts enumeration.")
        shares = (
            (upper - lower).sum() / (most - least).sum() - 1,
            before.certified.mean(),
            found.certified.mean(),
        )
        each = ours / len(texts)
        return name, duration(each), figure(theirs / ENUMERATED / each), *(f"{share:.1%}" for share in shares)

    header = [
        "Features",
        "A text",
        "Times enumeration",
        "Too wide by",
        "Certified before unlearning",
        "After",
    ]
    return table(header, map(row, FEATURES, FEATURES.values()))


def grammar_size(data):
    """The billion notes are nine slots of ten words from the default grammar."""
    task = text_task(data)
    words = {
        word for style in task.grammar.styles for slot in style for part in slot for word in part.split()
    }
    slots = np.random.default_rng(SEED).choice(sorted(words), (9, 10), replace=False)

    def row(notes):
        model = _repaired(task, notes)
        proof = seconds(unswayed.certify_notes, model, task.test, notes, tries=0) / len(task.test)
        return f"{notes.size:,}", duration(timed(_repaired, task, notes)[1]), duration(proof)

    grammars = task.grammar, unswayed.Grammar.from_slots(slots.tolist())
    return table(["Notes", "Unlearning", "Certifying a text"], map(row, grammars))


def large_vocabulary(data):
    model, train, (texts, labels), _ = million_features(*read_news(data), SEED)
    training = timed(model.fit, *train)[1]
    with tempfile.TemporaryDirectory() as scratch:
        stored, notes, proxy = (
            Path(scratch, name) for name in ("news.safetensors", "notes.json", "proxy.csv")
        )
        unswayed.save_classifier(model, stored)
        notes.write_text(json.dumps({"styles": [{"slots": style} for style in STYLES]}))
        pl.DataFrame({"text": texts.tolist(), "label": labels}).write_csv(proxy)
        used = command("unlearn", stored, "--data", proxy, "--notes", notes, "-o", Path(scratch, "repaired"))
    sizes = f"{model[-1].coef_.shape[1]:,}", f"{len(texts):,}"
    row = *sizes, duration(training), duration(used.cpu), f"{used.megabytes:.0f} MB"
    return table(["Features", "Texts", "Training in scikit-learn", "`unlearn`", "Its peak memory"], [row])
