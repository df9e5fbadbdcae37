"""Thresholds keep their promise, and the fit aims at the other error."""

import json
import re

import numpy as np
import polars as pl
import pytest
from scipy.optimize import check_grad
from scipy.special import expit, logit, ndtr

import unswayed
import unswayed.report
from unswayed import Reasoner, Shift, fit
from unswayed.cli import run
from unswayed.errors import DataError, OptionError
from unswayed.jobs.stacking import Stacking
from unswayed.learn import alarms, fitting
from unswayed.learn.additions import Spelling
from unswayed.learn.direct import DirectDraft
from unswayed.learn.drafts import Scope
from unswayed.learn.goal import Goal
from unswayed.learn.reach import Reach
from unswayed.learn.results import Choice
from unswayed.learn.sample import read_sample
from unswayed.learn.stacked import stacked_draft

SENSORS = [f"{model}{number}" for model in "xyz" for number in range(2)]
RULES = "latent unsafe\n" + "".join(f"4 {name} => unsafe\n" for name in SENSORS)
SOURCES = "".join(f"source {model} = {{{model}0, {model}1}}\n" for model in "xyz")


def simulated(seed, rows=400, share=0.3):
    rng = np.random.default_rng(seed)
    unsafe = rng.random(rows) < share
    scores = {name: expit(2 * unsafe - 3 + rng.normal(size=rows)) for name in SENSORS}
    return pl.DataFrame(scores | {"label:unsafe": unsafe.astype(int)})


@pytest.mark.parametrize("limits_misses", [False, True])
@pytest.mark.parametrize("confidence", [None, 0.9])
@pytest.mark.parametrize("rows", [22, 150])
def test_the_guarantee_holds_as_often_as_it_says(limits_misses, confidence, rows):
    goal = Goal(0.1, limits_misses, confidence)
    thresholds = np.array([goal.threshold(own) for own in np.random.default_rng(0).random((2000, rows))])
    errors = thresholds if limits_misses else 1 - thresholds
    assert np.mean(errors <= goal.likely_limit(rows)) == pytest.approx(confidence or 0.95, abs=0.025)
    if confidence:
        assert goal.likely_limit(rows) <= 0.1
    else:
        assert 0.1 - 1 / rows < errors.mean() < 0.103


@pytest.mark.parametrize("confidence", [None, 0.5, 0.95])
@pytest.mark.parametrize("limit", [0.01, 1 - 0.9, 0.25, 0.7])
def test_the_fewest_rows_are_just_enough(limit, confidence):
    goal = Goal(limit, False, confidence)
    assert (goal.rank(goal.fewest_rows - 1), goal.rank(goal.fewest_rows) > 0) == (0, True)


def test_ties_and_rows_with_no_answer_fall_on_the_safe_side():
    assert Goal(0.1, False).threshold(np.full(50, 0.25)) > 0.25
    assert Goal(0.1, True).threshold(np.full(50, 0.25)) < 0.25
    assert Goal(0.1, False).threshold(np.append(np.full(40, 0.25), np.full(10, np.nan))) is None
    assert Goal(0.1, True).threshold(np.zeros(50)) is None


def test_whole_fits_keep_the_limit_although_they_overfit():
    """With 20 useless sensors, a threshold from the rows that were fitted would flag far too many."""
    names = [f"s{at}" for at in range(20)]
    rules = "latent y\n" + "".join(f"1 {name} => y\n" for name in names)
    rng = np.random.default_rng(0)
    false_rows = {name: rng.random(2000) for name in names}
    rates = []
    for _ in range(25):
        table = {name: rng.random(60) for name in names} | {"label:y": np.arange(60) % 3 == 0}
        reasoner = fit(rules, table, max_fpr=0.2, penalty=0.01).reasoner
        rates.append(reasoner.marginals(false_rows)["y:decision"].mean())
    assert np.mean(rates) == pytest.approx(0.2, abs=0.05)


def test_calibration_rows_change_nothing_but_the_threshold(monkeypatch):
    split = fitting.split

    def with_other_calibration_scores(*arguments, **options):
        sample, calibration = split(*arguments, **options)
        calibration.rows.scores[:] **= 0.5
        return sample, calibration

    usual = fit(RULES, simulated(0), max_fpr=0.1).rules
    monkeypatch.setattr(fitting, "split", with_other_calibration_scores)
    changed = fit(RULES, simulated(0), max_fpr=0.1).rules
    assert changed != usual
    assert re.sub("threshold unsafe.*", "", changed) == re.sub("threshold unsafe.*", "", usual)


def certified_recall(reasoner, table):
    true = table.filter(pl.col("label:unsafe") == 1)
    lower = reasoner.certify(true, Shift(1), budget=1, query="unsafe")["unsafe:lower"]
    return (lower > dict(reasoner.model.thresholds)["unsafe"]).mean()


def test_under_a_takeover_rare_true_rows_are_still_caught():
    result = fit(RULES + SOURCES, simulated(0, 600, 0.1), max_fpr=0.1, threat=Shift(1), budget=1)
    test = simulated(1, 3000)
    flagged = result.reasoner.marginals(test.filter(pl.col("label:unsafe") == 0))["unsafe:decision"]
    assert flagged.mean() < 0.14
    ours, *baselines = result.summary.decisions[0].methods
    assert certified_recall(result.reasoner, test) == pytest.approx(ours.recall.value, abs=0.12)
    assert ours.recall.value > 0.7
    assert all(ours.recall.value > it.recall.value for it in baselines if "stacking" in it.name)
    assert str(result).startswith("The false-positive rate of unsafe on untouched rows is at most 10%")
    assert "Certified recall against" in unswayed.report.of(result).html()


def test_a_floor_on_recall_is_on_certified_recall():
    table = simulated(0, 800)
    result = fit(RULES + SOURCES, table, min_recall=0.8, confidence=0.95, threat=Shift(1), budget=1)
    assert 0.8 < certified_recall(result.reasoner, simulated(1, 3000)) < 0.95
    assert str(result).startswith("The certified recall of unsafe is at least 80%, with 95% confidence.")


def test_each_labelled_atom_gets_its_own_threshold():
    table = simulated(0).with_columns(pl.col("label:unsafe").alias("label:x0"))
    table = table.with_columns((pl.int_range(pl.len()) == 0).cast(int).alias("label:y0"))
    result = fit(RULES, table, max_fpr=0.1)
    assert set(dict(result.model.thresholds)) == {"unsafe", "x0"}
    assert result.summary.promise.left_out == ("y0",)
    assert set(dict(fit(RULES, table, max_fpr=0.1, query="x0").model.thresholds)) == {"x0"}


def test_a_later_fit_takes_back_the_promise():
    first = fit(RULES, simulated(0), max_fpr=0.1)
    second = fit(first.rules, simulated(1))
    assert "at most 10%" in first.rules
    assert "at most 10%" not in second.rules
    assert "promises nothing" in str(second)


def test_the_alarms_gradient_is_exact():
    rng = np.random.default_rng(0)
    truth = rng.random(80) < 0.4
    scores = ndtr(rng.normal(size=(5, 80)) + truth)
    reach = Reach(scores, (scores, scores), (0 * scores, 0 * scores + 1), np.array([0, 0, 1, 1, 2]), 1)
    descent = alarms._Descent(reach, np.array([1, 1, 1, -1, 1.0]), truth, rng.random(80), 0.1)
    vector = descent.origin + rng.normal(size=len(descent.origin)) / 3
    assert check_grad(lambda at: descent(at)[0], lambda at: descent(at)[1], vector) < 1e-4


@pytest.mark.parametrize(("in_logits", "tolerance"), [(True, 0.01), (False, 0.25)])
def test_stacking_as_rules_is_stacking(in_logits, tolerance):
    rules = RULES + "latent a, b\nunsafe <=> a v b.\n"
    table = simulated(0).with_columns(z1=1 - pl.col("z1"))
    reasoner = unswayed.load(rules)
    model = reasoner.model
    sample, _ = read_sample(reasoner, reasoner.read(table), None, None)
    direct = DirectDraft(model, Spelling(model, rules), Scope(*[True] * 5), sample, 0)
    draft = stacked_draft(direct, sample, 0, in_logits=in_logits)
    expected = Stacking.fit(sample.scores, sample.truth[0], in_logits=in_logits).scores(sample.scores)
    for written in (unswayed.load(draft.written_into(rules, model)), Reasoner(draft.applied(model))):
        np.testing.assert_allclose(logit(written.probability("unsafe", table)), expected, atol=tolerance)


def test_stacking_replaces_rules_that_point_the_wrong_way():
    result = fit("latent unsafe\nsensor x1, y0, y1\n2 x0 => unsafe", simulated(0))
    assert result.summary.choice is Choice.STACKING


def test_weights_move_the_decision():
    table = simulated(0, share=0.1).with_columns(cost=1 + 19 * pl.col("label:unsafe"))
    options = ({}, {"class_weight": "balanced"}, {"class_weight": 20}, {"row_weight": "cost"})
    plain, balanced, by_class, by_row = (
        fit("latent unsafe\n4 x0 => unsafe", table, **own).reasoner.probability("unsafe", table).mean()
        for own in options
    )
    assert plain + 0.1 < balanced < by_class - 0.05
    assert by_row == pytest.approx(by_class, abs=0.03)


@pytest.mark.parametrize("start", [None, "", SOURCES, "latent unsafe\n"])
def test_rules_are_drafted_from_the_table(start):
    table = simulated(0).with_columns(id=pl.int_range(pl.len()), text=pl.lit("hi"), z1=1 - pl.col("z1"))
    result = fit(start, table)
    assert set(result.reasoner.sensors) == set(SENSORS)
    assert "!z1" in result.rules
    assert result.summary.comparisons[0].after.accuracy > 0.95


def test_rules_are_drafted_for_classes_and_for_a_plain_label():
    rng = np.random.default_rng(0)
    kind = rng.choice(["cat", "dog", "red fox"], 300)
    table = {name: expit(4 * (kind == name) - 2 + rng.normal(size=300)) for name in ("cat", "dog")}
    table["bushy"] = expit(4 * (kind == "red fox") - 2 + rng.normal(size=300))
    assert fit(None, table | {"kind": kind}, label="kind").summary.comparisons[0].after.accuracy > 0.95
    assert fit(None, table | {"label": kind == "dog"}).summary.decisions[0].atom == "positive"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_fpr": 0.001}, DataError, "at least 1,002 rows labelled 0"),
        ({"min_recall": 0.99, "confidence": 0.95}, DataError, "at least 302 rows labelled 1"),
        ({"max_fpr": 10}, OptionError, "between 0 and 1"),
        ({"max_fpr": 0.1, "min_recall": 0.9}, OptionError, "Leave one out"),
        ({"confidence": 0.9}, OptionError, "needs max_fpr"),
        ({"max_fpr": 0.1, "query": "x0"}, OptionError, "no atom with labels"),
        ({"class_weight": "even"}, OptionError, "balanced"),
        ({"row_weight": "cost"}, OptionError, "no column 'cost'"),
    ],
)
def test_bad_requests_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fit(RULES, simulated(0), **options)


def test_the_command_drafts_and_stores_a_threshold(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulated(0).write_csv("scores.csv")
    assert (
        run(["fit", "scores.csv", "--max-fpr", "0.05", "--class-weight", "2", "-o", "new.mln", "--json"]) == 0
    )
    promise = json.loads(capsys.readouterr().out)["promise"]
    assert unswayed.read_model("new.mln").thresholds == (
        ("unsafe", promise["thresholds"]["unsafe"]["value"]),
    )
