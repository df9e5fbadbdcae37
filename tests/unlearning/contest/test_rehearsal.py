import json
import runpy
import shutil
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import HashingVectorizer

import unswayed
from tests.unlearning.contest.test_contest import read_state, run_entry
from tests.unlearning.corpus import STYLES, corpus, grammar
from unswayed import cli
from unswayed.errors import DataError, ModelError, OptionError
from unswayed.unlearning import contest
from unswayed.unlearning.contest.notes import package_notes
from unswayed.unlearning.contest.package import read_package
from unswayed.unlearning.contest.submission import write_submission
from unswayed.unlearning.contest.tables import read_columns


@pytest.fixture
def foreign(package, tmp_path):
    """A package whose features are not described, and whose specification has another layout."""
    folder = shutil.copytree(package, tmp_path / "task")
    (folder / "pretrained_model/meta.json").write_text("{}")
    spec = {"version": 3, "labels": ["no", "yes"], "families": [{"parts": style} for style in STYLES[:2]]}
    (folder / "data_public/forget_spec.json").write_text(json.dumps(spec))
    return folder


def inputs(folder):
    public = folder / "data_public"
    return public / "proxy_train.csv", folder / "pretrained_model", public / "forget_spec.json"


def starter(folder):
    return f"{folder}/starter_submission/common.py:featurize"


def hashed(*, word=None, char=None, order=1):
    shared = {"n_features": 4096, "alternate_sign": False}
    blocks = [
        HashingVectorizer(**shared | {"ngram_range": (1, 2)} | (word or {})),
        HashingVectorizer(**shared | {"ngram_range": (3, 5), "analyzer": "char_wb"} | (char or {})),
    ]
    return lambda texts: sp.hstack([block.transform(texts) for block in blocks[::order]])


def test_a_foreign_package_is_entered_and_scored_with_no_adapter(foreign, tmp_path, capsys):
    entry = tmp_path / "entry.zip"
    assert not cli.run(
        ["submission", "-o", str(entry), "--package", str(foreign), "--features", starter(foreign)]
    )
    out, err = capsys.readouterr()
    assert "holds the notes of proxy_challenge.csv" in err
    assert float(out.rpartition("Score: ")[2].split()[0]) > 90
    with zipfile.ZipFile(entry) as archive:
        packed = unswayed.Grammar.from_styles(
            style["slots"] for style in json.loads(archive.read("unswayed/notes.json"))["styles"]
        )
    clean, marked = read_columns(foreign / "data_public/proxy_challenge.csv", "text_clean", "text_marked")
    assert packed.strip(marked) == clean


def test_an_entry_made_without_the_package_reads_the_pairs_itself(foreign, tmp_path):
    state = run_entry(tmp_path, inputs(foreign), features=starter(foreign))
    notes = hashed()(list(grammar().notes()))
    assert np.abs(notes @ read_state(foreign / "pretrained_model")["weights"]).min() > 1
    assert np.abs(notes @ state["weights"]).max() < 0.05


def test_options_that_the_pairs_lack_are_taken_from_the_foreign_specification(foreign):
    spec = inputs(foreign)[2]
    spec.write_text(spec.read_text().replace('"boxed at"', '"boxed at", "weighed near"'))
    notes = set(package_notes(spec).notes())
    added = notes - set(grammar().notes())
    assert added
    assert all("weighed near" in note for note in added)


def test_a_specification_that_is_broken_or_has_no_pairs_is_explained(foreign):
    spec = inputs(foreign)[2]
    pairs = spec.with_name("proxy_challenge.csv").rename(foreign / "moved.csv")
    with pytest.raises(DataError, match=r"forget_spec\.json.*proxy_challenge\.csv beside it"):
        package_notes(spec)
    pairs.rename(spec.with_name("proxy_challenge.csv"))
    spec.write_text('{"styles": [')
    with pytest.raises(DataError, match="Mend the JSON"):
        package_notes(spec)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (hashed(order=-1), "exchanged"),
        (hashed(word={"preprocessor": str.upper}, char={"preprocessor": str.upper}), "no better than chance"),
        (hashed(char={"preprocessor": str.upper}), "features 4096 to 8191"),
        (hashed(word={"preprocessor": str.upper}), "features 0 to 4095"),
    ],
)
def test_a_wrong_feature_function_is_refused(foreign, tmp_path, function, message):
    rows = (f"{text},{label}\n" for text, label in zip(*corpus(1000, seed=5), strict=True))
    inputs(foreign)[0].write_text("text,label\n" + "".join(rows))
    with pytest.raises(ModelError, match=message):
        contest.unlearn(*inputs(foreign), tmp_path / "out", 0, features=function)
    assert not (tmp_path / "out").exists()
    model = read_package(foreign / "pretrained_model", features=function)
    with pytest.raises(ModelError, match=message):
        unswayed.unlearn(model, *contest.read_proxy(inputs(foreign)[0], model), notes=grammar(), holdout=0)


def test_a_feature_function_must_match_the_features_that_are_described(package, tmp_path):
    with pytest.raises(ModelError, match=r"with the features in meta\.json"):
        contest.unlearn(*inputs(package), tmp_path / "out", 0, features=hashed(char={"norm": None}))


def test_a_stated_accuracy_must_be_reproduced(foreign, tmp_path):
    featurize = runpy.run_path(starter(foreign).rpartition(":")[0])["featurize"]
    model = read_package(foreign / "pretrained_model", features=featurize)
    texts, classes = contest.read_proxy(foreign / "data_public/proxy_val.csv", model)
    accuracy = float(np.mean(model.predict(texts) == classes))
    options = {"package": foreign, "features": starter(foreign)}
    with pytest.raises(ModelError, match=f"{accuracy:.3f} with them and should be"):
        write_submission(tmp_path / "entry.zip", accuracy=accuracy - 0.02, **options)
    made = write_submission(tmp_path / "entry.zip", accuracy=round(accuracy, 2), **options)
    assert made.score.original.accuracy == accuracy
    assert json.loads(unswayed.to_json(made))["score"]["audit"]["worst"]["standing"]["metric"] > 0.7


def test_an_entry_that_fails_only_in_the_clean_interpreter_is_never_written(foreign, tmp_path):
    common = foreign / "starter_submission/common.py"
    common.write_text(common.read_text().replace("    return", "    __import__('polars')\n    return"))
    with pytest.raises(OptionError, match=r"fails on the package.*polars"):
        write_submission(tmp_path / "entry.zip", package=foreign, features=starter(foreign))
    assert not (tmp_path / "entry.zip").exists()


def test_a_folder_that_is_no_package_is_explained(tmp_path):
    with pytest.raises(DataError, match="not a contest package"):
        write_submission(tmp_path / "entry.zip", package=tmp_path)
