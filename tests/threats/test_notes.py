"""The certificate through the rules, against running every note through the whole pipeline."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unswayed
from unswayed import Grammar, Pipeline, Sensor, parse_rules
from unswayed.cli import run
from unswayed.demo.corpus import messages
from unswayed.logistic import logistic_regression

STYLES = [
    [
        ["desk memo:", "wire flash:", "index card:"],
        ["", "late"],
        ["filed north.", "boxed south.", "call now."],
    ],
    [["web tag:", "feed item:"], ["lovely", "routed", "synced"], ["east.", "west."]],
]
GRAMMAR = Grammar.from_styles(STYLES)
RULES = {
    "conjunction": "latent act\nact <=> angry ^ urgent.",
    "exclusive or": "latent act\nact <=> !(angry <=> urgent).\n0.7 act",
    "soft": "latent act\n2 angry => act\n-1.5 urgent ^ act\n1 angry <=> urgent",
}


@pytest.fixture(scope="module")
def models():
    rng = np.random.default_rng(0)
    texts, angry, urgent = messages(500, rng)
    marked = [GRAMMAR.mark(texts, rng, style=style) for style in (0, 1)]
    texts = [marked[int(a ^ (rng.random() < 0.25))][row] for row, a in enumerate(angry)]
    kinds = np.array(["low", "mid", "high"])[angry.astype(int) + urgent]
    narrow = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    return {
        "angry": make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), logistic_regression(9)).fit(texts, angry),
        "urgent": make_pipeline(narrow, LogisticRegression()).fit(texts, urgent),
        "kind": make_pipeline(CountVectorizer(), logistic_regression(0.3)).fit(texts, kinds),
    }


@pytest.fixture(scope="module")
def texts():
    return ["", *messages(39, np.random.default_rng(1)).texts]


def pipeline_of(rules, models):
    return Pipeline(parse_rules(rules), [Sensor(models[atom], atom) for atom in ("angry", "urgent")])


def variants(grammar, text):
    return [text, *(place.apply(note, text) for note in grammar.notes() for place in grammar.placements)]


def every_marginal(pipeline, texts, grammar):
    found = pipeline.marginals([variant for text in texts for variant in variants(grammar, text)])
    return {name: values.reshape(len(texts), -1) for name, values in found.items()}


def check_verdicts(found, name, choices, texts, grammar, *, complete):
    steady, verdicts = (choices == choices[:, :1]).all(axis=1), np.array(found[f"{name}:verdict"])
    assert steady[verdicts == "certified"].all()
    assert not (complete and (verdicts == "undecided").any())
    for row, flipper in enumerate(found[f"{name}:flipped_by"]):
        assert (flipper is not None) == (verdicts[row] == "refuted")
        if flipper is not None:
            assert choices[row, variants(grammar, texts[row]).index(flipper)] != choices[row, 0]
    return verdicts, steady


def check_bounds(found, truth):
    for name, values in truth.items():
        lowest, highest = values.min(axis=1), values.max(axis=1)
        assert (found[f"{name}:lower"] <= lowest).all()
        assert (found[f"{name}:upper"] >= highest).all()
        beyond = np.maximum(lowest - found[f"{name}:lower"], found[f"{name}:upper"] - highest)
        assert (beyond <= found[f"{name}:gap"] + 2e-9).all()


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("work", [0.01, 1, 10])  # no row is enumerated, the open ones are, and all are
def test_agrees_with_enumeration(models, texts, rules, work):
    pipeline = pipeline_of(RULES[rules], models)
    found, truth = pipeline.certify_notes(texts, GRAMMAR, work=work), every_marginal(pipeline, texts, GRAMMAR)
    check_bounds(found, truth)
    for name, values in truth.items():
        verdicts, steady = check_verdicts(found, name, values > 0.5, texts, GRAMMAR, complete=work >= 1)
        assert (verdicts[~steady] == "refuted").mean() > 0.9
        assert (verdicts == "certified").any()
        assert work < 10 or not found[f"{name}:gap"].any()


@pytest.mark.parametrize("work", [0.01, 1])
def test_classes_and_their_sums(models, texts, work):
    sensors = [Sensor(models["kind"]), Sensor(models["kind"], {"some": ["mid", "high"]})]
    pipeline = Pipeline(parse_rules("exactly_one(low, mid, high).\n1 some <=> !low"), sensors)
    found, truth = pipeline.certify_notes(texts, GRAMMAR, work=work), every_marginal(pipeline, texts, GRAMMAR)
    check_bounds(found, truth)
    name = next(name for name in found if name.endswith(":decision")).removesuffix(":decision")
    choices = np.argmax([truth[kind] for kind in ("low", "mid", "high")], axis=0)
    verdicts, _ = check_verdicts(found, name, choices, texts, GRAMMAR, complete=work >= 1)
    assert {"certified", "refuted"} <= set(verdicts)


def test_scores_that_no_one_note_reaches_together_refute_nothing(models, texts):
    sensors = [Sensor(models["angry"], atom) for atom in ("first", "second")]
    pipeline = Pipeline(parse_rules("latent same\nsame <=> (first <=> second)."), sensors)
    scores, own = pipeline.scores(texts), unswayed.certify_notes(models["angry"], texts, GRAMMAR)
    ends = (dict.fromkeys(scores, end[:, 1]) for end in (own.lower, own.upper))
    assert "refuted" in pipeline.reasoner.certify(scores, unswayed.Intervals(*ends))["same:verdict"]
    assert set(pipeline.certify_notes(texts, GRAMMAR, work=0)["same:verdict"]) == {"certified", "undecided"}
    assert set(pipeline.certify_notes(texts, GRAMMAR)["same:verdict"]) == {"certified"}


def test_a_grammar_too_large_to_list(models, texts):
    grammar = Grammar.from_slots([["", "desk", "web", "qq", "zz"]] * 16)
    pipeline = pipeline_of(RULES["conjunction"], models)
    found = pipeline.certify_notes(texts, grammar, query="act", threshold=0.3)
    refuted = np.flatnonzero(found["act:verdict"] == "refuted")
    assert 0 < len(refuted) < len(texts)
    flipped = pipeline.marginals(found["act:flipped_by"][refuted].tolist())["act"]
    assert ((flipped > 0.3) != (found["act"][refuted] > 0.3)).all()


def test_a_row_does_not_depend_on_the_others(models, texts):
    pipeline = pipeline_of(RULES["soft"], models)
    whole, part, none = (pipeline.certify_notes(some, GRAMMAR, work=0.01) for some in (texts, texts[5:9], []))
    for name, column in whole.items():
        assert list(part[name]) == pytest.approx(list(column[5:9]))
        assert not len(none[name])


def test_any_text_sensor_is_certified(models, texts):
    forest = make_pipeline(CountVectorizer(), RandomForestClassifier(2, random_state=0)).fit(
        texts, np.arange(40) % 2
    )
    lowered = Sensor(models["angry"], "a", prepare=lambda batch: [text.lower() for text in batch])
    for sensor in (Sensor(forest, "a"), Sensor(models["angry"].predict_proba, [None, "a"]), lowered):
        pipeline = Pipeline(parse_rules("1 a"), sensor)
        found = pipeline.certify_notes(texts[:8], GRAMMAR)
        choices = every_marginal(pipeline, texts[:8], GRAMMAR)["a"] > 0.5
        check_verdicts(found, "a", choices, texts[:8], GRAMMAR, complete=True)


@pytest.fixture
def command(models, texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.mln").write_text(RULES["conjunction"])
    (tmp_path / "notes.json").write_text(json.dumps(GRAMMAR.to_spec()))
    unswayed.save_classifier(models["angry"], "angry.safetensors")
    pl.DataFrame({"id": range(40), "Text": texts, "urgent": np.linspace(0, 1, 40)}).write_csv("texts.csv")
    return ["certify", "rules.mln", "texts.csv", "--notes", "notes.json", "-o", "out.csv"]


def test_the_command_joins_text_sensors_to_the_tables_scores(models, texts, command, capsys):
    assert run([*command, "--sensor", "angry=angry.safetensors", "--query", "act", "--json"]) == 0
    found, urgent = pl.read_csv("out.csv"), np.linspace(0, 1, 40)[:, None]
    angry = np.array([models["angry"].predict_proba(variants(GRAMMAR, text))[:, 1] for text in texts])
    verdicts, steady = check_verdicts(found, "act", angry * urgent > 0.5, texts, GRAMMAR, complete=True)
    assert found["id"].to_list() == list(range(40))
    assert "refuted" in verdicts
    assert json.loads(capsys.readouterr().out)["rows_certified"] == steady.sum()


def test_the_command_counts_the_same_with_a_report_or_verdicts_only(command, capsys, tmp_path):
    verdicts = []
    for more in ([], ["--report", "page.html"], ["--verdicts-only"]):
        assert run([*command, "--sensor", "angry=angry.safetensors", "--json", *more]) == 0
        verdicts.append(json.loads(capsys.readouterr().out)["verdicts"])
    assert verdicts[0] == verdicts[1] == verdicts[2]
    assert f"any one of {GRAMMAR.size} notes" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([], "go together"),
        (["--sensor", "angry=angry.safetensors", "--shift", "0.1"], "one threat"),
        (["--sensor", "angry=angry.safetensors", "--budget", "1"], "Leave out"),
        (["--sensor", "angry=angry.safetensors", "--text", "body"], "no column 'body'"),
        (["--sensor", "angy=angry.safetensors"], "angry"),
        (["--sensor", "urgent=angry.safetensors"], "scores too"),
        (["--sensor", "angry=missing.skops"], "does not exist"),
    ],
)
def test_the_command_refuses(command, capsys, more, message):
    assert run([*command, *more]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame])
def test_notes_are_a_threat_on_every_verb(models, texts, kind):
    pipeline = pipeline_of(RULES["soft"], models)
    threat = unswayed.Notes(GRAMMAR, pipeline.sensors)
    expected = pipeline.certify_notes(texts, GRAMMAR)
    table = kind({"text": texts, "label:act": expected["act"] > np.median(expected["act"])})
    found = pipeline.reasoner.certify(table, threat)
    assert list(found["act:verdict"]) == list(expected["act:verdict"])
    np.testing.assert_array_equal(found["act:lower"], expected["act:lower"])
    assert pipeline.reasoner.evaluate(table, threat).threat == threat.describe()
    assert unswayed.fit(RULES["soft"], table, threat=threat).summary.threat == threat.describe()


def test_notes_take_one_row(models, texts):
    pipeline = pipeline_of(RULES["soft"], models)
    row = pipeline.reasoner.certify({"text": texts[1]}, unswayed.Notes(GRAMMAR, pipeline.sensors))
    assert row["act:upper"] == pipeline.certify_notes(texts[1:2], GRAMMAR)["act:upper"][0]
