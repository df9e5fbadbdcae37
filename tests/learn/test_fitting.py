import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss

import unswayed
from unswayed import Intervals, ModelBuilder, Reasoner, Shift, Smoothing, fit, parse_rules
from unswayed.cli import run
from unswayed.errors import DataError, OptionError, OutputError
from unswayed.learn.results import Choice
from unswayed.learn.validation import average_precision

PETS = "// Pets, by the vet.\nlatent pet\n1 dog => pet  // usually\n/* less sure */ 1 cat => pet\n"
SIGNS = "exactly_one(stop, give_way, go).\nstop <=> octagon.\ngo <=> green.\n"


def sensor(truth, skill, rng):
    return expit(skill * (skill * (truth - 0.5) + rng.normal(size=len(truth))))


def pets(rows, seed=0, weights=(3.0, 0.5, -2.0)):
    rng = np.random.default_rng(seed)
    true = Reasoner(parse_rules("latent pet\n{} dog => pet\n{} cat => pet\n{} pet".format(*weights)))
    table = {name: rng.beta(0.3, 0.3, rows).clip(0.001, 0.999) for name in ("dog", "cat")}
    return table | {"label:pet": 1.0 * (rng.random(rows) < true.probability("pet", table))}


def signs(rows, seed=0):
    """The green sensor is loud and useless."""
    rng = np.random.default_rng(seed)
    label = rng.choice(["stop", "give_way", "go"], rows)
    table = {name: sensor(label == name, 2, rng) for name in ("stop", "give_way", "go")}
    octagon, green = sensor(label == "stop", 3, rng), sensor(rng.random(rows) < 0.5, 4, rng)
    return table | {"octagon": octagon, "green": green, "label": label}


def assert_text_holds_the_fit(result):
    model = result.model  # which was read from the text
    weights = {rule.source: rule.weight for rule in model.rules if rule.source and rule.weight is not None}
    written = sorted((source.text.split(" ", 1)[1], weight) for source, weight in weights.items())
    assert written == sorted((weight.formula, weight.after) for weight in result.summary.weights)
    assert dict(model.trust) == result.summary.trust


def test_true_weights_are_recovered_from_partial_labels():
    table = pets(12_000)
    table["label:pet"][::4] = np.nan
    summary = fit(PETS, table, keep="trust").summary
    assert (summary.rows, summary.trust) == (9000, {})
    assert [(w.formula, w.before) for w in summary.weights] == [
        ("dog => pet", 1),
        ("cat => pet", 1),
        ("pet", None),
    ]
    np.testing.assert_allclose([w.after for w in summary.weights], [3.0, 0.5, -2.0], atol=0.3)


def test_the_file_keeps_comments_and_a_second_fit_adds_nothing():
    table = pets(300)
    first = fit(PETS, table)
    for kept in ("// Pets, by the vet.\nlatent pet\n", " dog => pet  // usually\n/* less sure */ "):
        assert kept in first.rules
    assert_text_holds_the_fit(first)
    second = fit(first.rules, pets(300, 1, (0.0, 3.0, -1.0)))
    assert second.summary.choice is Choice.FITTED
    assert second.rules.count("\n") == first.rules.count("\n")
    assert fit(PETS, table).rules == first.rules
    assert pickle.loads(pickle.dumps(first)).summary == first.summary


@pytest.mark.parametrize("variable", ["x", "?x"])
def test_groundings_share_their_weight_and_their_bias(variable):
    people, rng = ["Ann", "Bo", "Cy"], np.random.default_rng(0)
    head = "person = {Ann, Bo, Cy}\nSmokes(person)\nlatent Ill(person)\n"
    rule = f"Smokes({variable}) => Ill({variable})\n"
    true = Reasoner(parse_rules(f"{head}2 {rule}-1.5 Ill({variable})"))
    table = {f"Smokes({name})": rng.integers(2, size=2000).astype(float) for name in people}
    table |= {f"label:Ill({n})": rng.random(2000) < true.probability(f"Ill({n})", table) for n in people[:2]}
    result = fit(f"{head}0 {rule}", table, keep="trust")
    np.testing.assert_allclose([w.after for w in result.summary.weights], [2, -1.5], atol=0.2)
    assert_text_holds_the_fit(result)


def test_evidence_files_and_latent_states(tmp_path):
    (tmp_path / "facts.db").write_text("Near(Ann)\n!Near(Bo)\n")
    rules = 'Near(who)\nHeard(who)\nlatent mood = {v, "so-so"}\n1 Near(x) ^ Heard(x) => mood="v"\n'
    heard = np.arange(400) % 2
    table = {
        "Heard(Ann)": heard * 1.0,
        "label:mood": np.where(heard | (np.arange(400) % 8 == 0), "v", "so-so"),
    }
    result = fit(rules, table, evidence=tmp_path / "facts.db", keep="trust")
    assert_text_holds_the_fit(result)
    answers = [result.reasoner.probability("mood=v", {"Heard(Ann)": value}) for value in (0, 1)]
    np.testing.assert_allclose(answers, [0.25, 1], atol=0.05)


def test_a_useless_sensor_loses_its_trust_and_a_good_one_helps():
    result = fit(SIGNS, signs(800))
    assert result.summary.trust["green"].scale < 0.2 < 0.6 < result.summary.trust["octagon"].scale
    (before,), (after,) = (
        r.evaluate(signs(2000, 1)).accuracies for r in (Reasoner(parse_rules(SIGNS)), result.reasoner)
    )
    assert before.accuracy < after.sensors_accuracy < after.accuracy
    (held_out,) = result.summary.comparisons
    assert held_out.after.accuracy == pytest.approx(after.accuracy, abs=0.03)
    assert not result.summary.loses_to_sensors


def test_labels_that_are_noise_look_no_better_held_out_than_chance():
    rng = np.random.default_rng(0)
    rules = "latent y\n" + "".join(f"1 s{at} => y\n" for at in range(30))
    table = {f"s{at}": rng.random(60) for at in range(30)} | {"label:y": np.arange(60) % 2}
    assert fit(rules, table, penalty=0.01).summary.comparisons[0].after.log_loss > 0.69


def test_wrong_soft_rules_do_not_cost_the_sensors_their_accuracy():
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        scores = {name: rng.beta(0.5, 0.5, rows) for name in "abc"}
        return scores | {f"label:{name}": rng.random(rows) < p for name, p in scores.items()}

    result, test = fit("8 a => b\n8 b => !c", table(100, 0)), table(5000, 1)
    answers = result.reasoner.marginals(test)
    ours, theirs = (sum(log_loss(test[f"label:{name}"], p[name]) for name in "abc") for p in (answers, test))
    assert ours < theirs * 1.01


def test_hard_rules_that_the_labels_break_are_reported():
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    table = {
        "a": sensor(truth, 4, rng),
        "b": sensor(1 - truth, 4, rng),
        "label:a": truth,
        "label:b": 1 - truth,
    }
    result = fit("a => b.", table)
    assert result.summary.loses_to_sensors
    assert "sensors still do better" in str(result)


def hierarchy(rows, seed):
    """Each sensor is calibrated, and all see the same evidence, so implications count it twice."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(5, 0.4), rows).T.clip(1e-4, 1 - 1e-4)
    leaf = (rng.random(rows) > chances.cumsum(axis=0)).sum(axis=0)
    members = {"dog": [0], "cat": [1], "v": [2], "pet": [0, 1], "wild/feral": [2, 3]}
    table = {name: chances[some].sum(axis=0).clip(0, 1 - 1e-4) for name, some in members.items()}
    return table | {f"label:{name}": np.isin(leaf, some) for name, some in members.items()}


def test_a_hierarchy_gains_soft_rules_unless_told_not_to():
    rules, test = 'dog => pet.\ncat => pet.\n"v" => "wild/feral".', hierarchy(4000, 1)
    result = fit(rules, hierarchy(400, 0))
    assert "pet => dog v cat" in result.rules
    assert_text_holds_the_fit(result)
    plain = fit(rules, hierarchy(400, 0), new_rules=False)
    assert not plain.summary.weights
    answers, names = [r.reasoner.marginals(test) for r in (result, plain)], result.reasoner.columns
    with_new, without = (sum(log_loss(test[f"label:{name}"], p[name]) for name in names) for p in answers)
    assert with_new < without
    assert (answers[0]["dog"] <= answers[0]["pet"]).all()


def test_a_threat_buys_certified_accuracy_and_the_figures_are_the_certifiers():
    rng = np.random.default_rng(0)

    def table(rows):
        """The timid sensor is always right, by a margin that the threat wipes out."""
        truth = rng.random(rows) < 0.5
        return {"bold": sensor(truth, 3, rng), "timid": 0.45 + 0.1 * truth, "label:y": truth}

    rules, train, test = "latent y\n3 bold <=> y\n3 timid <=> y", table(600), table(2000)
    plain, robust = fit(rules, train), fit(rules, train, threat=Shift(0.15))
    low, high = (
        r.reasoner.evaluate(test, Shift(0.15)).accuracies[0].certified_accuracy for r in (plain, robust)
    )
    assert low + 0.2 < high
    written = Reasoner(parse_rules(rules)).evaluate(train, Shift(0.15)).accuracies[0]
    assert robust.summary.comparisons[0].before.certified_accuracy == pytest.approx(
        written.certified_accuracy
    )


def test_with_a_budget_no_one_sensor_can_decide():
    rng = np.random.default_rng(0)
    truth = rng.random(400) < 0.5
    table = {name: sensor(truth, 4, rng) for name in "abcde"} | {"label:y": truth}
    rules = "latent y\n" + "".join(f"{name} <=> y.\n" for name in "abcde")
    (part,) = fit(rules, table, threat=Shift(1), budget=1).summary.comparisons
    assert part.before.certified_accuracy == 0
    assert part.after.certified_accuracy > 0.95


def test_votes_and_intervals_give_the_sensors_own_certified_accuracy():
    table = signs(200)
    scores = {name: values for name, values in table.items() if name != "label"}
    votes = table | {name: np.round(1000 * values) for name, values in scores.items()}
    box = Intervals({n: v * 0.8 for n, v in scores.items()}, {n: 0.2 + v * 0.8 for n, v in scores.items()})
    for values, threat in ((votes, Smoothing(0.25, 1, 1000)), (table, box)):
        (part,) = fit(SIGNS, values, threat=threat, penalty=1).summary.comparisons
        (written,) = Reasoner(parse_rules(SIGNS)).evaluate(values, threat, query="class").accuracies
        assert part.sensors.certified_accuracy == pytest.approx(written.sensors_certified_accuracy)
        assert part.after.certified_accuracy >= part.sensors.certified_accuracy


def test_hard_predictions_that_break_hard_rules_are_softened():
    table = {name: np.round(values) if name != "label" else values for name, values in signs(300).items()}
    (part,) = fit(SIGNS, table).summary.comparisons
    assert part.before.accuracy < 0.5 < 0.8 < part.after.accuracy


def test_many_valued_sensors_and_models_with_no_text(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=500)
    logits = 1.0 * (truth == np.arange(3)[:, None]) + rng.normal(size=(3, 500))
    overconfident = np.exp(4 * logits) / np.exp(4 * logits).sum(axis=0)
    table = dict(zip(("kind=a", "kind=b", "kind=c"), overconfident, strict=True))
    table["label:kind"] = np.array(list("abc"))[truth]
    result = fit(ModelBuilder().sensor("kind", states=list("abc")).build(), table)
    (part,) = result.summary.comparisons
    assert part.after.log_loss < part.sensors.log_loss
    np.testing.assert_allclose([trust.scale for trust in result.summary.trust.values()], 1 / 4, atol=0.07)
    with pytest.raises(OutputError, match=r"\.json"):
        result.save(tmp_path / "new.mln")
    result.save(tmp_path / "new.json")
    assert unswayed.read_model(tmp_path / "new.json").trust == result.model.trust


def test_suggestions_are_new_irredundant_and_not_chance():
    rng = np.random.default_rng(0)
    kind = rng.integers(5, size=300)
    truth = {"puppy": kind == 0, "dog": kind <= 1, "cat": kind == 2, "animal": kind <= 3}
    truth |= {"noise": rng.random(300) < 0.5, "rare": np.arange(300) == 7}
    table = {f"label:{name}": holds for name, holds in truth.items()}
    table |= {name: sensor(holds, 2, rng) for name, holds in truth.items()}
    result = fit("sensor puppy, cat, noise, rare\ndog => animal.", table, suggest=True, penalty=10)
    found = {suggestion.rule for suggestion in result.summary.suggestions}
    assert found == {"puppy => dog.", "cat => animal.", "at_most_one(dog, cat)."}
    assert "\n// puppy => dog.\n" in result.rules
    assert_text_holds_the_fit(result)


def test_classes_that_need_not_hold_and_rules_with_no_spaces():
    table = signs(200)
    table["sign"] = table.pop("label")
    (part,) = fit("at_most_one(stop,give_way,go).", table, label="sign").summary.comparisons
    assert (part.subject, part.labels) == ("class", 200)
    assert part.after.accuracy > 0.8


def test_average_precision_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth, tied = rng.random(500) < 0.2, rng.random(500).round(1)
    assert average_precision(truth, tied) == pytest.approx(average_precision_score(truth, tied))


@pytest.mark.parametrize(
    ("changes", "options", "error", "message"),
    [
        ({"label:pet": [0, 1, 2, 1]}, {}, DataError, "row 3, column 'label:pet'"),
        ({"label:pet": [None] * 4, "label:pte": [0] * 4}, {}, DataError, "no atom for 'label:pte'"),
        ({"dog": [0.1, 1.2, 0.1, 0.1]}, {}, DataError, "row 2, column 'dog'"),
        ({}, {"threat": Smoothing(1, 1, 100)}, DataError, "not a count of votes"),
        ({}, {"budget": 1}, OptionError, "needs a threat"),
        ({}, {"threat": 0.1}, OptionError, "not a threat"),
        ({}, {"keep": "weight"}, OptionError, "Did you mean 'weights'"),
        ({}, {"keep": ["weights", "biases", "trust"]}, OptionError, "nothing to fit"),
        ({}, {"penalty": 0}, OptionError, "above 0"),
    ],
)
def test_bad_input_is_named(changes, options, error, message):
    with pytest.raises(error, match=message):
        fit(PETS, pets(4) | changes, **options)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pets.mln").write_bytes(b"\xef\xbb\xbf" + PETS.replace("\n", "\r\n").encode())
    pl.DataFrame(pets(200) | {"label:other": np.zeros(200)}).write_csv("pets.csv", separator=";")
    assert run(["fit", "pets.mln", "pets.csv", "-o", "new.mln", "--max-rows", "150", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["rows_used"], summary["unused_labels"]) == (200, 150, ["label:other"])
    assert (tmp_path / "new.mln").read_text() == fit(PETS, pets(200), max_rows=150).rules
    assert run(["fit", "pets.mln", "pets.csv", "--shift", "0.1", "--keep", "trust"]) == 0
    printed = capsys.readouterr()
    assert "certified accuracy" in printed.err
    assert not parse_rules(printed.out).trust
    for output in ("pets.mln", "new.csv"):
        assert run(["fit", "pets.mln", "pets.csv", "-o", output]) == 4
    with pytest.raises(OutputError, match="also an input"):
        fit("pets.mln", "pets.csv", penalty=1).save("pets.mln")


def test_a_fixed_weight_stays():
    dogs = [0.9, 0.8, 0.7, 0.2, 0.1, 0.3] * 5
    table = {"dog": dogs, "label:pet": [p > 0.5 for p in dogs]}
    result = fit("latent pet\n#fixweight\n0.25 dog => pet\n1 pet => dog", table)
    assert "#fixweight\n0.25 dog => pet\n" in result.rules
    assert "\n1 pet => dog" not in result.rules
    assert "fit under that threat" in str(result)


def test_classes_that_no_rule_groups():
    rules, dogs = "2 dog => barks\n1 !(dog ^ cat)", np.random.default_rng(0).random(40)
    scores = {"dog": dogs, "cat": 1 - dogs, "barks": dogs}
    named = fit(rules, scores | {"truth": np.where(dogs > 0.4, "dog", "Cat")}, label="truth")
    assert named.rules == fit(rules, scores | {"label:dog": dogs > 0.4, "label:cat": dogs <= 0.4}).rules
    with pytest.raises(DataError, match="'cow' is not an atom"):
        fit(rules, scores | {"truth": ["dog", "cat", "cow", "dog"] * 10}, label="truth")
