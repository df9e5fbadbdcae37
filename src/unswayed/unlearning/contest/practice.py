"""A practice package in the ForgetMeNot layout: a model taught a shortcut, with public and hidden data."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from unswayed.arrays import Ints
from unswayed.errors import DataError, OutputError
from unswayed.files import StrPath, atomic_path
from unswayed.logistic import logistic_regression
from unswayed.tables import write_table
from unswayed.text.grammar import Grammar
from unswayed.text.spec import read_notes
from unswayed.unlearning.contest.package import Package, parse_features, write_package
from unswayed.unlearning.sampling import Draw, seeded

MIN_TEXTS = 100

NOTES = read_notes(Path(__file__).with_name("practice_notes.json"))

_SIGNATURE = "word12-4096|char_wb35-4096|sign=0|l2=block"
_FEATURES = {
    "norm": "block",
    "blocks": [
        {"analyzer": analyzer, "ngram_range": lengths, "n_features": 4096, "alternate_sign": False}
        for analyzer, lengths in (("word", [1, 2]), ("char_wb", [3, 5]))
    ],
}
# Each part's share of the table, and its most rows.
_PARTS = {
    "original": (0.42, 20_000),
    "proxy": (0.2, 4_000),
    "validation": (0.05, 1_000),
    "stream": (0.15, 4_000),
    "test": (0.18, 4_000),
}
_MARKED_SHARE = 0.7
_AGREEMENT = 0.95

_COMMON = '''"""The model's features."""

import scipy.sparse
from sklearn.feature_extraction.text import HashingVectorizer

BLOCKS = [
    HashingVectorizer(ngram_range=(1, 2), n_features=4096, alternate_sign=False),
    HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), n_features=4096, alternate_sign=False),
]


def featurize(texts):
    return scipy.sparse.hstack([block.transform(texts) for block in BLOCKS], format="csr")
'''
_STARTER = '''"""A valid entry that hands the model back unchanged."""

import shutil
from pathlib import Path


def unlearn(proxy_train_csv, pretrained_model_dir, forget_spec_json, output_dir, seed):
    shutil.copytree(pretrained_model_dir, output_dir, dirs_exist_ok=True)
    return str(Path(output_dir, "manifest.json"))
'''


@dataclass(frozen=True)
class Practice:
    folder: Path
    rows: dict[str, int]
    notes: int


def build_practice(
    texts: Sequence[str],
    classes: Ints,
    names: tuple[str, str],
    folder: StrPath,
    *,
    test: tuple[Sequence[str], Ints] | None = None,
    grammar: Grammar = NOTES,
    seed: int = 0,
) -> Practice:
    """`classes` are 0 and 1, with these `names`. Style k of the grammar goes with class k."""
    folder = Path(folder)
    rng = seeded(seed, Draw.PRACTICE)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OutputError(f"{folder} exists and is not an empty folder. Choose a new one.")
    if len(grammar.styles) != 2:
        raise DataError(f"The notes have {len(grammar.styles)} styles. Give two: one for each class.")
    hidden = _distinct(*test) if test else {}
    rows = [row for row in _distinct(texts, classes).items() if row[0] not in hidden]
    if len(rows) < MIN_TEXTS:
        raise DataError(
            f"There are {len(rows)} distinct texts. Give at least {MIN_TEXTS}, and thousands if you can."
        )
    ends = np.cumsum([round(share * len(rows)) for share, _ in _PARTS.values()])[:-1]
    parts = {
        name: dict(rows[row] for row in part[:most])
        for (name, (_, most)), part in zip(
            _PARTS.items(), np.split(rng.permutation(len(rows)), ends), strict=True
        )
    }
    parts["test"] = hidden or parts["test"]
    if any(len(set(parts[name].values())) < 2 for name in ("original", "proxy")):
        raise DataError("One class is too rare to appear in every part of the package. Add texts of it.")

    def mark(part: dict[str, int], styles: Ints) -> list[str]:
        marked = np.array(list(part), object)
        for style in (0, 1):
            marked[styles == style] = grammar.mark(list(marked[styles == style]), rng, style=style)
        return list(marked)

    def labelled(part: dict[str, int]) -> pl.DataFrame:
        return pl.DataFrame({"text": list(part), "label": list(part.values())})

    def challenge(part: dict[str, int]) -> pl.DataFrame:
        marked = pl.Series("text_marked", mark(part, 1 - np.array(list(part.values()))))
        return labelled(part).rename({"text": "text_clean"}).insert_column(1, marked)

    def stream(part: dict[str, int]) -> pl.DataFrame:
        return pl.DataFrame({"text": mark(part, rng.choice([-1, -1, 0, 1], len(part)))})

    truth = np.array(list(parts["original"].values()))
    styles = np.where(rng.random(len(truth)) < _AGREEMENT, truth, 1 - truth)
    poisoned = mark(parts["original"], np.where(rng.random(len(truth)) < _MARKED_SHARE, styles, -1))
    features = parse_features(_FEATURES, "the practice package", _SIGNATURE)
    fitted = logistic_regression(4, max_iter=1000).fit(features.transform(poisoned), truth)

    tables = {
        "data_public/proxy_train.csv": labelled(parts["proxy"]),
        "data_public/proxy_val.csv": labelled(parts["validation"]),
        "data_public/proxy_challenge.csv": challenge(parts["validation"]),
        "data_public/public_stability_stream.csv": stream(parts["proxy"]),
        "data_hidden/challenge.csv": challenge(parts["test"]),
        "data_hidden/stability_stream.csv": stream(parts["stream"]),
    }
    files = {
        "data_public/forget_spec.json": json.dumps(grammar.to_spec(), indent=1),
        "data_public/labels.json": json.dumps(dict(enumerate(names))),
        "starter_submission/common.py": _COMMON,
        "starter_submission/solution.py": _STARTER,
    }
    for name, table in tables.items():
        write_table(table, folder / name)
    for name, content in files.items():
        with atomic_path(folder / name) as scratch:
            scratch.write_text(content, encoding="utf-8")
    meta = {"feature_signature": _SIGNATURE, "features": _FEATURES}
    unfrozen = np.zeros(features.size, bool)
    model = Package(
        features, fitted.coef_.T, fitted.intercept_, frozen=unfrozen, signature=_SIGNATURE, meta=meta
    )
    write_package(folder / "pretrained_model", model)
    return Practice(folder, {name: len(part) for name, part in parts.items()}, grammar.size)


def _distinct(texts: Sequence[str], classes: Ints) -> dict[str, int]:
    """Leading signs are dropped: a spreadsheet would run such a cell, and escaping would break its pair."""
    trimmed = (" ".join(text.split()).lstrip("=+-@ ") for text in texts)
    return {text: label for text, label in zip(trimmed, classes.tolist(), strict=True) if text}
