import json
import math
from dataclasses import replace

import numpy as np
import pytest

from tests.enumeration import random_model
from tests.model.answers import marginals
from tests.model.samples import BIF, FACTS, FIRST_ORDER, RULES
from unswayed.errors import ModelError, OutputError, TooLargeError
from unswayed.model import ModelBuilder, Role, Rule, Trust, parse_rules, read_model, save_model


def pets():
    return ModelBuilder().sensor("species", states=["dog", "cat", "fox"]).latent("pet")


def test_a_formula_a_table_and_a_function_say_the_same():
    gain = math.exp(2)
    builders = [
        pets().rule("species=dog => pet", weight=2),
        pets().table(["species", "pet"], [[1, gain], [gain, gain], [gain, gain]]),
        pets().rule(lambda species, pet: species != "dog" or pet, weight=2),
        pets().factor(lambda p, s: 1 if s == "dog" and not p else gain, over=["pet", "species"]),
    ]
    expected = marginals(parse_rules("sensor species = {dog, cat, fox}\nlatent pet\n2 species=dog => pet"))
    for builder in builders:
        assert marginals(builder.build()) == pytest.approx(expected)


def test_hard_rules_new_atoms_and_trust():
    model = pets().rule("tame <=> pet").rule(lambda tame: tame).trust("tame", scale=0.5).build()
    assert marginals(model)["pet"] == pytest.approx(1)
    assert model.variables[2].role is Role.SENSOR
    assert dict(model.trust)["tame"].scale == 0.5


def test_rules_can_be_added_to_any_model(read):
    network = read(".bif", BIF)
    answers = marginals(ModelBuilder(network).rule("umbrella <=> rain=yes").build())
    assert answers["umbrella"] == pytest.approx(0.2)
    assert not network.rules
    everyone = ModelBuilder(parse_rules(FIRST_ORDER)).rule("FORALL x (Smokes(x))").build()
    assert marginals(everyone)["Age(Bob,2)"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda b: b.sensor("new", "pet"), "already a variable"),
        (lambda b: b.sensor("s", states="ab"), "states as a list"),
        (lambda b: b.sensor("s", states=["a", "a"]), "twice"),
        (lambda b: b.rule("new ^ species=wolf"), "no state 'wolf'"),
        (lambda b: b.rule("pet", weight=math.inf), "not finite"),
        (lambda b: b.rule(lambda pet: pet, weight=1e4), "within"),
        (lambda b: b.rule(lambda pet: None), "returns None"),
        (lambda b: b.rule(lambda pet: math.nan), "returns nan"),
        (lambda b: b.factor(lambda pets: 1), "Did you mean 'pet'"),
        (lambda b: b.factor(lambda pet: -1), "not negative"),
        (lambda b: b.table("species", [1, 2]), r"need \(3,\)"),
        (lambda b: b.table("pet", [1, [2]]), "rectangular"),
        (lambda b: b.trust("species"), "no column"),
    ],
)
def test_a_failed_step_is_explained_and_changes_nothing(step, words):
    builder = pets()
    with pytest.raises(ModelError, match=words):
        step(builder)
    model = builder.build()
    assert (len(model.variables), model.rules, model.tables) == (2, (), ())


def test_a_function_of_too_many_cases_is_never_called():
    names = [f"x{i}" for i in range(21)]
    with pytest.raises(TooLargeError, match="2,097,152 cases"):
        ModelBuilder().sensor(*names).factor(lambda *_: 1 / 0, over=names)


def test_saving_and_loading_loses_nothing(read, tmp_path):
    rng = np.random.default_rng(0)
    models = [parse_rules(RULES), parse_rules(FIRST_ORDER, evidence=FACTS), read(".bif", BIF, "wet=no")]
    for model in [*models, *(random_model(rng, 6, depth=2) for _ in range(20))]:
        save_model(model, tmp_path / "saved.json")
        loaded = read_model(tmp_path / "saved.json")
        assert (loaded.variables, loaded.trust) == (model.variables, model.trust)
        assert [str(rule.source) for rule in loaded.rules] == [str(rule.source) for rule in model.rules]
        assert marginals(loaded) == marginals(model)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    model, path = parse_rules("1 a"), tmp_path / "saved.json"
    save_model(model, path)
    with pytest.raises(ModelError, match="not finite"):
        save_model(replace(model, rules=(Rule(model.rules[0].formula, math.nan),)), path)
    with pytest.raises(OutputError, match=r"\.json"):
        save_model(model, tmp_path / "rules.mln")
    assert [*tmp_path.iterdir()] == [path]
    assert read_model(path).rules[0].weight == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "Upgrade"),
        ({"format": "other"}, "not a saved model"),
        ({"rules": [{"formula": [5, 1], "weight": 1}]}, r"rules\[0\]: a part of the formula"),
        ({"rules": [{"formula": [0, 1]}]}, "'weight' is missing"),
        ({"tables": [{"scope": [0], "values": [1, -1]}]}, "not negative"),
        ({"variables": [{"name": "a", "role": "latent"}] * 2}, "names two things"),
    ],
)
def test_a_damaged_save_is_refused(read, tmp_path, change, words):
    save_model(parse_rules("1 a"), tmp_path / "saved.json")
    with pytest.raises(ModelError, match=words):
        read(".json", json.dumps(json.loads((tmp_path / "saved.json").read_text()) | change))


def first_version(path, *weights):
    document = {
        "format": "unswayed-model",
        "version": 1,
        "variables": [{"name": "a", "states": None, "role": "sensor"}],
        "rules": [{"formula": [0, 1], "weight": weight, "source": None} for weight in weights],
        "tables": [],
        "trust": [{"column": "a", "scale": 0.5, "bias": 1.0, "clip": None}],
        "sources": [],
    }
    path.write_text(json.dumps(document))
    return path


def test_a_saved_model_of_the_first_version_opens_with_any_weights_that_add_up(tmp_path):
    model = read_model(first_version(tmp_path / "old.json", 1e17))
    assert [rule.weight for rule in model.rules] == [None, 1e17]
    assert model.trust == (("a", Trust(0.5, 1.0)),)
    with pytest.raises(ModelError, match="overflow"):
        read_model(first_version(tmp_path / "old.json", 1e308, 1e308))
