import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.unlearning.corpus import STYLES, corpus, mark
from unswayed.errors import DataError, ModelError, OptionError, OutputError, TooLargeError
from unswayed.logistic import logistic_regression
from unswayed.unlearning import contest
from unswayed.unlearning.contest import submission
from unswayed.unlearning.contest.plugins import Plugin
from unswayed.unlearning.contest.submission import write_submission

# Runs an unpacked entry where nothing that the contest lacks can be imported.
RUNNER = """
import runpy, sys

class Lacking:
    def find_spec(self, name, *_):
        if name in "numba llvmlite polars pandas pyarrow lark typer rich safetensors skops torch".split():
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Lacking())
entry = sys.argv[1]
print(runpy.run_path(entry + "/solution.py")["unlearn"](*sys.argv[2:], 7))
assert all(m.__file__.startswith(entry) for name, m in sys.modules.items() if name.startswith("unswayed"))
"""
FOREIGN = """
import zlib
import numpy as np

def embed(texts):
    rows = np.zeros((len(texts), 2048))
    for row, text in zip(rows, texts):
        words = text.split()
        for word in words:
            row[zlib.crc32(word.encode()) % 1024] += 1
            for i in range(len(word) - 2):
                row[1024 + zlib.adler32(word[i : i + 3].encode()) % 1021] += 1
    halves = rows.reshape(-1, 2, 1024)
    return (halves / np.maximum(np.linalg.norm(halves, axis=2, keepdims=True), 1)).reshape(-1, 2048)

def to_notes(spec):
    return {"styles": [{"slots": [part.split("|") for part in family]} for family in spec["families"]]}
"""


def read_state(folder):
    return pickle.loads((folder / "state.pkl").read_bytes())


def run_entry(tmp_path, arguments, **options):
    write_submission(tmp_path / "entry.zip", **options)
    with zipfile.ZipFile(tmp_path / "entry.zip") as archive:
        archive.extractall(tmp_path / "entry")
    command = [sys.executable, "-I", "-c", RUNNER, tmp_path / "entry", *arguments, tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip()) == tmp_path / "out" / "manifest.json"
    return read_state(tmp_path / "out")


def test_the_output_is_in_the_tasks_format(arguments, tmp_path):
    manifest = Path(contest.unlearn(*map(str, arguments), str(tmp_path / "out"), 0))
    assert json.loads(manifest.read_text()) == {
        "format_version": 1,
        "model_files": ["state.pkl", "meta.json"],
    }
    state, before = read_state(manifest.parent), read_state(arguments[1])
    assert set(state) == {"format_version", "feature_signature", "weights", "bias", "frozen_mask"}
    assert (state["format_version"], state["feature_signature"]) == (1, before["feature_signature"])
    assert state["weights"].shape == state["frozen_mask"].shape == (8192,)
    assert (type(state["bias"]), state["frozen_mask"].dtype) == (float, bool)
    assert 0 < state["frozen_mask"].sum() <= 1228
    assert (manifest.parent / "meta.json").read_text() == (arguments[1] / "meta.json").read_text()


def test_the_entry_runs_alone_and_gives_the_librarys_result(arguments, tmp_path):
    state = run_entry(tmp_path, arguments)
    contest.unlearn(*arguments, tmp_path / "here", 7)
    here = read_state(tmp_path / "here")
    np.testing.assert_allclose(state["weights"], here["weights"], atol=1e-9)
    np.testing.assert_array_equal(state["frozen_mask"], here["frozen_mask"])
    write_submission(tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == (tmp_path / "entry.zip").read_bytes()


def test_an_entry_with_foreign_features_and_a_foreign_specification(arguments, tmp_path):
    (tmp_path / "common.py").write_text(FOREIGN)
    features, adapter = (Plugin.parse(f"{tmp_path}/common.py:{name}") for name in ("embed", "to_notes"))
    embed, (texts, labels) = features.load(), corpus(600, seed=1)
    fitted = logistic_regression(10).fit(embed(mark(texts, np.where(np.arange(600) % 4, labels, -1))), labels)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/meta.json").write_text("{}")
    state = {
        "format_version": 1,
        "feature_signature": "theirs-v2",
        "weights": fitted.coef_[0],
        "bias": fitted.intercept_[0],
    }
    (tmp_path / "model/state.pkl").write_bytes(pickle.dumps(state))
    (tmp_path / "spec.json").write_text(
        json.dumps({"families": [list(map("|".join, s)) for s in STYLES[:2]]})
    )
    foreign = arguments[0], tmp_path / "model", tmp_path / "spec.json"

    with pytest.raises(ModelError, match=r"'theirs-v2'.*never guessed.*the option features"):
        contest.unlearn(*foreign, tmp_path / "out", 0)
    state = run_entry(tmp_path, foreign, features=features, spec_adapter=adapter)
    texts, labels = corpus(500, seed=3)
    misleading = embed(mark(texts, 1 - labels))
    assert fitted.score(misleading, labels) < 0.3
    assert (
        np.mean((misleading @ state["weights"] + state["bias"] > 0) == labels)
        > fitted.score(embed(texts), labels) - 0.02
    )


def test_an_entry_is_checked_before_it_is_written(tmp_path, monkeypatch):
    (tmp_path / "common.py").write_text("def embed(texts): ...\n" + "#" * 1000)
    with pytest.raises(OptionError, match="Its functions are: embed"):
        Plugin.parse(f"{tmp_path}/common.py:featurize")
    for number in range(300):
        (tmp_path / f"{number}.txt").touch()
    with pytest.raises(TooLargeError, match="300 files"):
        write_submission(tmp_path / "entry.zip", include=list(tmp_path.glob("*.txt")))
    monkeypatch.setattr(submission, "MAX_BYTES", 1000)
    with pytest.raises(TooLargeError):
        write_submission(tmp_path / "entry.zip")
    assert not (tmp_path / "entry.zip").exists()


def test_the_input_model_is_never_overwritten(arguments):
    with pytest.raises(OutputError, match="also an input"):
        contest.unlearn(*arguments, arguments[1], 0)


def test_an_interrupted_write_leaves_the_old_files(arguments, tmp_path, monkeypatch):
    shutil.copytree(arguments[1], tmp_path / "out")
    before = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        contest.unlearn(*arguments, tmp_path / "out", 0)
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format_version"),
        ({"weights": np.zeros(10), "frozen_mask": np.zeros(10, bool)}, "10 weights"),
        ({"weights": np.full(8192, np.nan)}, "finite"),
        ({"bias": "0"}, "finite"),
        ({"frozen_mask": np.zeros(8192)}, "booleans"),
        ({"feature_signature": "other"}, "differ"),
    ],
)
def test_a_malformed_state_is_explained(arguments, tmp_path, change, message):
    shutil.copytree(arguments[1], tmp_path / "model")
    (tmp_path / "model/state.pkl").write_bytes(pickle.dumps(read_state(arguments[1]) | change))
    with pytest.raises(ModelError, match=message):
        contest.unlearn(arguments[0], tmp_path / "model", arguments[2], tmp_path / "out", 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs"),
        ("text;label\na;1", "comma"),
        ("text,label\na,b,1", "row 1"),
        ("text,label\na,2", "Row 1"),
    ],
)
def test_a_malformed_proxy_is_explained(arguments, tmp_path, content, message):
    (tmp_path / "proxy.csv").write_text(content)
    with pytest.raises(DataError, match=f"proxy.csv.*{message}"):
        contest.unlearn(tmp_path / "proxy.csv", *arguments[1:], tmp_path / "out", 0)
