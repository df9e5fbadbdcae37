"""What users can store, and the answers that it gives.

Under a release, `python tests/release/stored.py FOLDER` writes the files and that release's answers.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import copytree

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

import unswayed

RULES = """
sensor size = {small, large}
latent pet
2 dog v cat => pet  // mostly
1 size=large => !cat
at_most_one(dog, cat).
"""
SCORES = pl.DataFrame(
    {
        "dog": [0.9, 0.2, None, 1.0, None],
        "cat": [0.3, 0.7, 0.6, 0.0, None],
        "size=small": [0.2, 0.9, 0.5, None, None],
        "size=large": [0.8, 0.1, 0.5, None, None],
    }
)
NOTES = {
    "styles": [
        {
            "name": "paper",
            "slots": [["Filed", "Posted"], {"options": ["late"], "optional": True}, "by mail."],
        },
        {"name": "wire", "notes": ["(desk copy)", "(wire copy)"]},
    ],
    "placements": ["{note} {text}", "{text} [{note}]"],
}
TEXTS = ["a warm and funny film", "Filed late by mail. the plot is dull", "sharp cast [(wire copy)]", ""]
POINTS = np.array([[0.9, 0.1], [-0.4, 0.2], [0.05, -0.02]])
DRAWS = 500


def reviews(count, rng):
    words = [["dull", "slow", "flat", "weak"], ["warm", "sharp", "funny", "moving"]]
    filler = ["the", "film", "plot", "cast", "is", "and", *words[0], *words[1]]
    labels = rng.integers(2, size=count)
    return [" ".join([*rng.choice(filler, 6), *rng.choice(words[label], 2)]) for label in labels], labels


def smoothed(calls, **options):
    def above(points):
        calls.append(len(points))
        return expit(4 * points.sum(axis=1))

    pipeline = unswayed.Pipeline(unswayed.parse_rules("sensor above"), unswayed.Sensor(above, "above"))
    return unswayed.Smoothed(pipeline, sigma=0.5, draws=DRAWS, **options)


def reasoning(path):
    reasoner = unswayed.load(path)
    bounds = reasoner.certify(SCORES, unswayed.LogitShift(0.5), query="pet")
    return reasoner.marginals(SCORES).to_numpy(), bounds.select("pet:lower", "pet:upper").to_numpy()


def classifier(path):
    return [unswayed.load_classifier(path).predict_proba(TEXTS)]


def package(path):
    opened = unswayed.load_classifier(path)
    return opened.model.predict_proba(TEXTS), np.flatnonzero(opened.frozen)


def guard(path):
    projector, frozen = unswayed.load_guard(path)
    return projector.project(np.sin(np.arange(len(frozen)))[None]), np.flatnonzero(frozen)


def notes(path):
    grammar = unswayed.read_notes(path)
    return sorted(grammar.notes()), grammar.strip(TEXTS)


READERS = {
    "model.json": reasoning,
    "fitted.mln": reasoning,
    "vocabulary.safetensors": classifier,
    "hashed.safetensors": classifier,
    "guard.safetensors": guard,
    "notes.json": notes,
    "package": package,
}


def write_models(folder, rng):
    builder = unswayed.ModelBuilder(unswayed.parse_rules(RULES))
    builder.table(["cat", "size"], [[1, 1], [0.95, 0.05]]).trust("dog", scale=0.8, bias=-0.1, clip=3)
    unswayed.save_model(builder.build(), folder / "model.json")
    pet = rng.random(300) < 0.4
    small = rng.random(300)
    table = {"dog": rng.beta(1 + 4 * pet, 5 - 4 * pet), "cat": rng.beta(1 + pet, 3), "label:pet": pet}
    unswayed.fit(RULES, table | {"size=small": small, "size=large": 1 - small}).save(folder / "fitted.mln")


def write_classifiers(folder, scratch, rng):
    def command(*arguments):
        subprocess.run([sys.executable, "-m", "unswayed", *map(str, arguments)], check=True)

    (folder / "notes.json").write_text(json.dumps(NOTES, indent=1))
    texts, labels = reviews(400, rng)
    tags = ["Filed by mail.", "(wire copy)"]
    marked = [f"{tags[label]} {text}" for text, label in zip(texts, labels, strict=True)]
    hashed = make_union(
        HashingVectorizer(n_features=64), HashingVectorizer(analyzer="char_wb", n_features=64)
    )
    for name, features in (("vocabulary", TfidfVectorizer(sublinear_tf=True)), ("hashed", hashed)):
        model = make_pipeline(features, LogisticRegression()).fit(marked, labels)
        unswayed.save_classifier(model, folder / f"{name}.safetensors")
    table = scratch / "reviews.csv"
    pl.DataFrame({"text": texts, "label": labels}).write_csv(table)
    given = "--data", table, "--notes", folder / "notes.json"
    command("unlearn", folder / "vocabulary.safetensors", *given, "-o", scratch / "repaired")
    (folder / "guard.safetensors").write_bytes((scratch / "repaired/guard.safetensors").read_bytes())
    command("practice", table, "-o", scratch / "practice")
    command("unlearn", scratch / "practice/pretrained_model", *given, "-o", scratch / "entry")
    copytree(scratch / "entry", folder / "package", ignore=lambda *_: ["guard.safetensors"])


def main(folder):
    rng = np.random.default_rng(0)
    write_models(folder, rng)
    with tempfile.TemporaryDirectory() as scratch:
        write_classifiers(folder, Path(scratch), rng)
    answers = {
        name: [np.asarray(part).tolist() for part in read(folder / name)] for name, read in READERS.items()
    }
    answers["checkpoint.db"] = (
        smoothed([]).certify(POINTS, checkpoint=folder / "checkpoint.db").radius.tolist()
    )
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
