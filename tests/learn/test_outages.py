"""An outage is not an alarm, and the figures that a fit prints are those of the model that it returns."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from unswayed import LogitShift, Reasoner, Shift, fit, parse_rules
from unswayed.learn.drafts import Draft
from unswayed.learn.folds import Folds
from unswayed.model import ModelBuilder, Trust

SENSORS = [f"{model}_{number}" for model in "xy" for number in range(4)]
RULES = "latent unsafe\n" + "".join(f"4 {name} => unsafe\n" for name in SENSORS)


def simulated(seed, rows=600, share=0.3):
    rng = np.random.default_rng(seed)
    unsafe = rng.random(rows) < share
    scores = {name: expit(1.2 * unsafe - 4 + rng.normal(size=rows)) for name in SENSORS}
    return pl.DataFrame(scores | {"label:unsafe": unsafe.astype(int)})


def without(table, prefix):
    return table.with_columns(
        pl.lit(None, pl.Float64).alias(it) for it in table.columns if it.startswith(prefix)
    )


def flagged(reasoner, table, label):
    return (reasoner.probability("unsafe", table.filter(pl.col("label:unsafe") == label)) > 0.5).mean()


@pytest.mark.parametrize(("threat", "share"), [(None, 0.3), (None, 0.7), (LogitShift(0.2), 0.3)])
def test_an_outage_raises_no_alarm(threat, share):
    result = fit(RULES, simulated(0, share=share), threat=threat)
    test = simulated(1, 2000)
    usual = flagged(result.reasoner, test, 0)
    assert flagged(result.reasoner, without(test, "x"), 0) <= usual + 0.03
    assert flagged(result.reasoner, without(test, "x"), 1) > 0.15
    assert result.rules.count("empty=") == len(SENSORS)


def test_without_the_learned_scores_an_outage_is_an_alarm(data):
    table = pl.read_csv(data / "pipelines/moderation/scores.csv")
    model = fit(data / "pipelines/moderation/flat.mln", table[::2], threat=LogitShift(0.5)).model
    silent = replace(model, trust=tuple((name, replace(trust, empty=None)) for name, trust in model.trust))
    assert flagged(Reasoner(silent), without(table[1::2], "bow"), 0) > 0.5


@pytest.mark.parametrize("rules", ["flat.mln", "policy.mln"])
@pytest.mark.parametrize("threat", [None, LogitShift(0.5)])
def test_moderation_survives_the_outage_of_each_model(data, rules, threat):
    table = pl.read_csv(data / "pipelines/moderation/scores.csv")
    reasoner = fit(data / "pipelines/moderation" / rules, table[::2], threat=threat).reasoner
    for model in ("emb", "bow", "prof"):
        assert flagged(reasoner, without(table[1::2], model), 0) <= flagged(reasoner, table[1::2], 0) + 0.03


def test_empty_cells_that_go_with_true_labels_count_for_more():
    table = simulated(0)
    fails = (pl.col("label:unsafe") == 1) & (pl.int_range(pl.len()) % 2 == 0)
    trust = fit(RULES, table.with_columns(x_0=pl.when(~fails).then("x_0"))).summary.trust
    assert trust["x_0"].empty > 1.5 * trust["x_1"].empty


def test_kept_trust_keeps_its_empty_cells():
    result = fit(RULES + "trust x_0 empty=0.3\n", simulated(0, 100), keep="trust")
    assert result.model.trust == (("x_0", Trust(empty=0.3)),)


def test_a_networks_optional_variable_is_still_summed_out():
    builder = ModelBuilder().latent("unsafe").optional("x_0").table(["unsafe", "x_0"], [[9, 1], [1, 9]])
    result = fit(builder.build(), simulated(0, 100))
    assert dict(result.model.trust)["x_0"].empty is None


def test_a_fit_leaves_facts_alone():
    rules = "sensor kind = {dog, cat}\nlatent pet\npet <=> kind=dog.\n3 kind=cat\ntrust kind=cat clip=0.1"
    table = {"kind": ["dog", "cat"] * 10, "label:pet": [1, 0] * 10}
    assert fit(rules, table).summary.comparisons[0].before.accuracy == 1


def assert_describes(result, table):
    printed = result.summary.comparisons[0].after.accuracy
    saved = Reasoner(parse_rules(result.rules)).evaluate(table, query="unsafe").accuracies[0].accuracy
    assert saved == pytest.approx(printed, abs=0.05)


def test_a_refit_that_goes_astray_is_not_returned(monkeypatch):
    astray = Draft(trust=dict.fromkeys(SENSORS, Trust(scale=0.0)))
    best = Folds.best
    monkeypatch.setattr(Folds, "best", lambda *arguments: replace(best(*arguments), refit=lambda: astray))
    result = fit(RULES, simulated(0))
    assert_describes(result, simulated(1, 2000))
    assert result.summary.rows_fitted == 480
    assert "did not bear out" in str(result)


def test_where_folds_disagree_the_figures_are_one_folds_own(monkeypatch):
    monkeypatch.setattr("unswayed.learn.folds.bears_out", lambda *arguments: False)
    summary = fit(RULES, simulated(0)).summary
    assert (summary.rows_fitted, summary.rows_held_out, summary.comparisons[0].labels) == (480, 120, 120)


@pytest.mark.parametrize("seed", [1, 2])
def test_figures_under_a_takeover_describe_the_saved_model(data, seed):
    table = pl.read_csv(data / "pipelines/moderation/scores.csv")
    table = table[np.random.default_rng(seed).permutation(len(table))[:400]]
    assert_describes(fit(data / "pipelines/moderation/flat.mln", table, threat=Shift(1), budget=1), table)
