import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import unswayed
from unswayed import fit, load
from unswayed.cli import run
from unswayed.errors import DataError
from unswayed.learn.validation import average_precision

ROWS = 1500


def rules(sensors, rule="3 {} <=> bad"):
    return "latent bad\n" + "".join(f"{rule.format(name)}\n" for name in sensors)


def calibrated(rng, truth, separation=1.5, rate=0.3):
    return expit(separation * (separation * (truth - 0.5) + rng.normal(size=len(truth))) + logit(rate))


def simulated(sensors="abc", rows=ROWS):
    rng = np.random.default_rng(11)
    truth = rng.random(rows) < 0.3
    return rng, truth, {name: calibrated(rng, truth) for name in sensors}


def quality(reasoner, table, truth, atom="bad"):
    chances = np.asarray(reasoner.marginals(table)[atom])
    return average_precision(truth, chances), -np.log(np.where(truth, chances, 1 - chances)).mean()


def test_noise_is_discounted_and_named():
    rng, truth, table = simulated()
    table["n"] = expit(3 * rng.normal(size=ROWS))
    result = fit(rules("abcn"), table)
    before = quality(load(rules("abcn")), table, truth)
    after = quality(load(result.rules), table, truth)
    assert after[0] > before[0] + 0.05
    assert after[1] < before[1] - 0.1
    assert result.summary.agreements[0].unsupported == ("n",)
    assert result.summary.agreements[0].rate == pytest.approx(0.3, abs=0.06)
    assert "No other witness bears out 'n'" in str(result)
    assert "were not measured" in str(result)


def test_sensors_of_one_source_do_not_vouch_for_each_other():
    rng, truth, table = simulated("ab")
    poor = logit(calibrated(rng, truth, 0.7))
    table |= {name: expit(2 * poor + 0.2 * rng.normal(size=ROWS)) for name in "pqrst"}
    apart = fit(rules("abpqrst"), table)
    together = fit(rules("abpqrst") + "source copies = {p, q, r, s, t}", table)
    assert quality(together.reasoner, table, truth)[0] > quality(apart.reasoner, table, truth)[0] + 0.1
    assert list(together.summary.agreements[0].shares) == ["a", "b", "copies"]
    assert "independent witness" in str(apart)
    assert "independent witness" not in str(together)


def test_sensors_that_look_for_different_things_are_all_kept():
    rng = np.random.default_rng(12)
    common = rng.random(ROWS) < 0.25
    rare = rng.random(ROWS) < 0.05
    table = {name: calibrated(rng, common, 2.5, 0.25) for name in "abcd"}
    table |= {name: calibrated(rng, rare, 2.5, 0.05) for name in "xy"}
    fitted = fit(rules("abcdxy", "4 {} => bad"), table).reasoner
    quiet = dict.fromkeys("abcdxy", 0.01)
    assert fitted.marginals(quiet)["bad"] < 0.2
    assert fitted.marginals(quiet | {"x": 0.97, "y": 0.97})["bad"] > 0.5
    assert fitted.marginals(quiet | dict.fromkeys("abcd"))["bad"] < 0.5  # an outage raises no alarm


def test_opposed_sensors_hard_votes_and_empty_cells():
    rng, truth, table = simulated("abcd")
    table["c"] = 1 - table["c"]
    table["d"] = (table["d"] > 0.5) * 1.0
    table["a"][rng.random(ROWS) < 0.3] = np.nan
    text = rules("abd") + "3 c <=> !bad"
    before = quality(load(text), table, truth)
    after = quality(fit(text, table).reasoner, table, truth)
    assert after[0] > before[0]
    assert after[1] < before[1]


def test_latent_classes():
    rng = np.random.default_rng(13)
    truth = rng.choice(3, ROWS)
    text = "latent k0, k1, k2\nexactly_one(k0, k1, k2).\n"
    table = {}
    for model, separation in (("a", 2), ("b", 2), ("c", 2), ("n", 0)):
        odds = np.exp(2 * (separation * (truth == np.arange(3)[:, None]) + rng.normal(size=(3, ROWS))))
        table |= {f"{model}{at}": odds[at] / odds.sum(axis=0) for at in range(3)}
        text += "".join(f"3 {model}{at} <=> k{at}\n" for at in range(3))
        text += f"source {model} = {{{model}0, {model}1, {model}2}}\n"
    before = quality(load(text), table, truth == 0, "k0")
    after = quality(fit(text, table).reasoner, table, truth == 0, "k0")
    assert after[0] > before[0]
    assert after[1] < before[1]


@pytest.mark.parametrize("rows", [1, 3, ROWS])
def test_with_no_agreement_the_rules_stay(rows):
    rng = np.random.default_rng(14)
    result = fit(rules("abc"), {name: rng.random(rows) for name in "abc"})
    assert result.rules == rules("abc")
    assert "unchanged" in str(result)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("lable:bad", [0, 1]),
        ("label:bda", [0, 1]),
        ("label_bad", [0.0, 1.0]),
        ("labels", np.linspace(0, 1, 100).tolist()),
        ("label", ["ham", "spam"]),
        ("y", [-1, 1]),
        ("truth", [True, False]),
        ("verdict", ["fine", "rude", "illegal", None]),
        ("gold", [1, 0, *[None] * 98]),
    ],
)
def test_a_misnamed_label_column_is_an_error(name, values):
    _, _, table = simulated(rows=100)
    with pytest.raises(DataError, match=f"fewer than two rows with labels.*'{name}'"):
        fit(rules("abc"), table | {name: values * (100 // len(values))})


def test_ids_empty_labels_and_carried_columns_are_no_labels():
    _, _, table = simulated(rows=200)
    others = {"id": np.arange(200), "label:bad": [None] * 200, "language": ["en", "fr"] * 100}
    assert fit(rules("abc"), table | others, carry="language").rules == fit(rules("abc"), table).rules


def test_what_needs_labels_is_refused():
    _, _, table = simulated(rows=100)
    for text in (rules("abc") + "source all = {a, b, c}", "1 a => b\n1 b => c"):
        with pytest.raises(DataError, match="two or more sources"):
            fit(text, table)
    with pytest.raises(DataError, match="fewer than two rows with labels"):
        fit(rules("abc"), table, threat=unswayed.Shift(0.1))
    with pytest.raises(DataError, match="fewer than two rows with labels"):
        fit(rules("abc"), table | {"label:bad": [1] + [None] * 99})


def test_kept_parts_stay():
    _, _, table = simulated(rows=200)
    result = fit(rules("abc"), table, keep=["weights", "trust"])
    assert result.rules.startswith(rules("abc"))
    assert [(weight.formula, weight.before) for weight in result.summary.weights] == [("bad", None)]
    assert "trust" not in result.rules


def test_the_command_and_its_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(simulated(rows=200)[2]).write_csv("scores.csv")
    (tmp_path / "rules.mln").write_text(rules("abc"))
    assert run(["fit", "rules.mln", "scores.csv", "-o", "new.mln", "--report", "fit.html", "--json"]) == 0
    assert "were not measured" in json.loads(capsys.readouterr().out)["unchecked"]
    assert "were not measured" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert load("new.mln").marginals(dict.fromkeys("abc", 0.9))["bad"] > 0.5


def test_an_old_threshold_is_said_to_promise_nothing():
    result = fit(rules("abc") + "threshold bad = 0.8", simulated(rows=200)[2])
    assert "threshold of 'bad', which promises nothing" in str(result)
