"""Every kind of classifier comes back with its eraser, and holds under misleading notes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import unswayed
from tests.unlearning.corpus import corpus, grammar, mark, poisoned
from unswayed import cli, report
from unswayed.errors import DataError, ModelError, OptionError

DIRECTIONS = np.random.default_rng(0).normal(size=(512, 96))


def embed(texts):
    """Stands for a sentence encoder: every word moves every dimension."""
    return HashingVectorizer(n_features=512).transform(texts) @ DIRECTIONS


def on_tfidf(*steps):
    return make_pipeline(TfidfVectorizer(), *steps)


MODELS = {
    "calibrated": lambda: on_tfidf(CalibratedClassifierCV(LinearSVC(), cv=2)),
    "calibrated pipeline": lambda: CalibratedClassifierCV(on_tfidf(LinearSVC()), cv=2),
    "thresholded": lambda: FixedThresholdClassifier(on_tfidf(LogisticRegression()), threshold=0.55),
    "complement": lambda: on_tfidf(ComplementNB()),
    "bernoulli": lambda: make_pipeline(CountVectorizer(), BernoulliNB()),
    "svc": lambda: on_tfidf(SVC(kernel="linear")),
    "huber": lambda: on_tfidf(SGDClassifier("modified_huber", random_state=0)),
    "lsa": lambda: on_tfidf(TruncatedSVD(20, random_state=0), LogisticRegression()),
    "embedding": lambda: make_pipeline(FunctionTransformer(embed), LogisticRegression()),
    "tree": lambda: on_tfidf(DecisionTreeClassifier(random_state=0)),
    "forest": lambda: on_tfidf(RandomForestClassifier(10, random_state=0)),
    "search": lambda: GridSearchCV(on_tfidf(ComplementNB()), {"complementnb__alpha": [1, 2]}, cv=2),
}
TEXTS, LABELS = corpus(600, seed=3)
MISLEADING = mark(TEXTS, 1 - LABELS)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_keeps_its_clean_accuracy_under_misleading_notes(name):
    model = poisoned(MODELS[name]())
    answers = model.predict(MISLEADING)
    result = unswayed.unlearn(model, *corpus(400, seed=2), notes=grammar(), attacks=())
    clean = model.score(TEXTS, LABELS)
    assert model.score(MISLEADING, LABELS) < clean - 0.2
    np.testing.assert_array_equal(model.predict(MISLEADING), answers)
    stored = pickle.loads(pickle.dumps(result.model))
    assert stored.score(MISLEADING, LABELS) == stored.score(TEXTS, LABELS) >= clean - 0.02
    assert result.after.certified == 1
    assert {"original", "eraser", "weights", "both", "refitting"} <= set(result.remedies)


@pytest.mark.parametrize("name", ["calibrated", "bernoulli", "svc", "forest"])
def test_weights_alone_need_nothing_from_this_package(name):
    model = poisoned(MODELS[name]())
    result = unswayed.unlearn(model, *corpus(400, seed=2), notes=grammar(), remedy="weights")
    assert b"unswayed" not in pickle.dumps(result.model)
    assert result.model.score(MISLEADING, LABELS) >= model.score(TEXTS, LABELS) - 0.02


def test_the_audit_judges_a_thresholded_model_by_its_own_decisions():
    model = poisoned(MODELS["thresholded"]())
    found = unswayed.audit(model, TEXTS, LABELS, notes=grammar())
    by_probability = np.mean(model.predict_proba(TEXTS).argmax(axis=1) == LABELS)
    assert found.scores.accuracy == model.score(TEXTS, LABELS) != by_probability


@pytest.mark.parametrize("gives", ["rows", "one probability", "decisions", "mappings"])
def test_a_function_comes_back_as_a_function(gives):
    names = np.array(["no", "yes"])
    model = poisoned(names=names)
    function = {
        "rows": lambda texts: model.predict_proba(texts),
        "one probability": lambda texts: model.predict_proba(texts)[:, 1],
        "decisions": lambda texts: list(model.predict(texts)),
        "mappings": lambda texts: [{"yes": yes, "no": no} for no, yes in model.predict_proba(texts)],
    }[gives]
    result = unswayed.unlearn(
        function, TEXTS, names[LABELS], notes=grammar(), validation=(TEXTS, names[LABELS])
    )
    np.testing.assert_array_equal(result.model(MISLEADING), function(TEXTS))
    assert result.before.scores.marked_accuracy < 0.3
    assert result.after.scores.marked_accuracy == model.score(TEXTS, names[LABELS])
    assert result.remedy == "eraser"
    with pytest.raises(OptionError, match="no weights"):
        unswayed.unlearn(function, TEXTS, notes=grammar(), remedy="weights")


def test_a_function_that_gives_no_probabilities_is_refused():
    with pytest.raises(ModelError, match="not from 0 to 1"):
        unswayed.audit(lambda texts: [2.5] * len(texts), TEXTS, notes=grammar())


@pytest.mark.parametrize(
    "head",
    [
        OneVsRestClassifier(LinearSVC()),
        MultiOutputClassifier(BernoulliNB()),
        DecisionTreeClassifier(random_state=0),
    ],
    ids=["margins", "one for each", "tree"],
)
def test_several_labels_for_a_text(head):
    def tags(labels):
        return np.column_stack([labels != 0, labels == 2, labels == 0]).astype(int)

    texts, labels = corpus(600, 3, seed=1)
    model = on_tfidf(head).fit(mark(texts, np.where(np.arange(600) % 10 < 7, labels, -1), 3), tags(labels))
    texts, labels = corpus(400, 3, seed=3)
    given, classes = corpus(300, 3, seed=2)
    result = unswayed.unlearn(model, given, tags(classes), notes=grammar(3), validation=(texts, tags(labels)))
    misleading = mark(texts, (labels + 1) % 3, 3)
    assert result.model.score(misleading, tags(labels)) >= model.score(texts, tags(labels)) - 0.02
    clean = f1_score(tags(labels), model.predict(texts), average="macro")
    assert pytest.approx(clean) == result.before.scores.U
    assert clean - 0.2 > result.before.scores.C
    assert "The remedies side by side" in report.of(result).html()
    with pytest.raises(DataError, match="3 zeros and ones"):
        unswayed.audit(model, texts, labels, notes=grammar(3))


def tabular(texts, labels, frame=pd.DataFrame):
    """A number that tells the class too, so that a row's own must stay with its text."""
    return frame({"size": labels + np.random.default_rng(0).normal(size=len(texts)), "body": texts})


@pytest.fixture(scope="module")
def of_table():
    texts, labels = corpus(600, seed=1)
    columns = ColumnTransformer([("words", TfidfVectorizer(), "body"), ("size", "passthrough", ["size"])])
    marked = mark(texts, np.where(np.arange(600) % 10 < 7, labels, -1))
    return make_pipeline(columns, LogisticRegression()).fit(tabular(marked, labels), labels)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_table_with_a_text_column(of_table, frame):
    clean = tabular(TEXTS, LABELS, frame)
    texts, labels = corpus(300, seed=2)
    result = unswayed.unlearn(
        of_table, tabular(texts, labels, frame), labels, notes=grammar(), validation=(clean, LABELS)
    )
    assert result.before.scores.accuracy == of_table.score(clean, LABELS)
    misled = result.model.score(tabular(MISLEADING, LABELS, frame), LABELS)
    assert misled == result.after.scores.accuracy >= of_table.score(clean, LABELS) - 0.02
    assert result.after.certified == 1
    with pytest.raises(DataError, match="whole table"):
        unswayed.unlearn(of_table, texts, labels, notes=grammar())


@pytest.mark.parametrize("column", ["body", 0])
def test_a_table_model_that_reads_only_texts_takes_a_list(column):
    def table(texts):
        return pd.DataFrame({"body": texts}) if column == "body" else np.array(texts, object)[:, None]

    model = make_pipeline(ColumnTransformer([("words", TfidfVectorizer(), column)]), LogisticRegression())
    model.fit(table(mark(TEXTS, LABELS)), LABELS)
    repaired = unswayed.unlearn(model, *corpus(200), notes=grammar()).model
    np.testing.assert_array_equal(repaired.predict(table(MISLEADING)), repaired.predict(table(TEXTS)))


def test_the_command_takes_a_model_of_a_table(of_table, tmp_path, monkeypatch):
    pytest.importorskip("skops")
    monkeypatch.chdir(tmp_path)
    unswayed.save_classifier(of_table, "table.skops")
    tabular(TEXTS, LABELS).assign(label=LABELS).to_csv("data.csv", index=False)
    (tmp_path / "notes.txt").write_text("\n".join(grammar().notes()))
    options = ["--data", "data.csv", "--text", "body", "--notes", "notes.txt"]
    assert cli.run(["unlearn", "table.skops", *options, "-o", "out"]) == 0
    assert cli.run(["audit", "out", *options]) == 0
    repaired = unswayed.load_classifier("out")
    assert repaired.score(tabular(MISLEADING, LABELS), LABELS) > 0.8
