"""Recall and false positives in summaries, on pages and as checks, on simulated scores."""

import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import unswayed
from unswayed import Shift, cli, report
from unswayed.certify import Request
from unswayed.certify.adversary import Adversary
from unswayed.certify.perturbations import Move
from unswayed.jobs.baselines import baseline_families

RULES = """
latent unsafe
source north = {a, b}
threshold unsafe = 0.3
-3 unsafe
2 a => unsafe
2 b => unsafe
2 c => unsafe
2 d => unsafe
"""
REASONER = unswayed.load(RULES)


def labelled(rows, seed=0):
    rng = np.random.default_rng(seed)
    truth = (rng.random(rows) < 0.3).astype(int)
    scores = 1 / (1 + np.exp(1.5 - 3 * truth + rng.normal(0, 1.5, (4, rows))))
    return pl.DataFrame({**dict(zip("abcd", scores, strict=True)), "label:unsafe": truth})


def test_the_rates_are_those_of_the_results():
    table = labelled(300)
    (point,) = REASONER.evaluate(table, Shift(0.3), budget=1).operating_points
    found = REASONER.certify(table, Shift(0.3), budget=1)
    positives, negatives = (found.filter(pl.col("label:unsafe") == label) for label in (1, 0))
    assert point.plain.recall.value == positives["unsafe:decision"].mean()
    assert point.plain.false_positive_rate.value == negatives["unsafe:decision"].mean()
    assert point.certified.recall.value == (positives["unsafe:lower"] > 0.3).mean()
    assert point.certified.false_positive_rate.value == (negatives["unsafe:upper"] > 0.3).mean()
    assert point.certified.recall.value < point.plain.recall.value
    assert REASONER.evaluate(table).operating_points[0].plain == point.plain
    assert len(point.baselines) == 4
    for baseline in point.baselines:
        assert baseline.false_positive_rate.hits <= point.plain.false_positives
        assert baseline.certified_recall.hits <= baseline.recall.hits


@pytest.mark.parametrize("threat", [None, Shift(0.1)])
def test_a_file_in_chunks_gives_the_figures_of_the_whole(tmp_path, threat):
    table = labelled(4000)
    table.write_parquet(tmp_path / "in.parquet")
    streamed = REASONER.stream(tmp_path / "in.parquet", tmp_path / "out.parquet", threat)
    whole = REASONER.evaluate(table, threat)
    assert unswayed.to_json(streamed.operating_points) == unswayed.to_json(whole.operating_points)
    (point,) = whole.operating_points
    assert point.compared.false_positive_rate.of == 2000 < point.plain.negatives
    assert point.compared.precision is None
    assert "a sample of" in str(whole)


@pytest.mark.parametrize("budget", [0, 1, 2, None])
def test_the_bounds_on_the_maximum_equal_enumeration(budget):
    table = labelled(50)
    scores = table.select(*"abcd").to_numpy().T
    adversary = Adversary.of(Move(0.3), np.arange(4), np.arange(4), Request(budget=budget, sources=[[0, 1]]))
    region = adversary.region(scores, scores, np.array([0.3]))
    _, (maximum, _), _ = baseline_families(region, table["label:unsafe"].to_numpy(), "abcd")
    reached = []
    for chosen in itertools.combinations([[0, 1], [2], [3]], 3 if budget is None else budget):
        for move in (-0.3, 0.3):
            moved = scores.copy()
            moved[[line for lines in chosen for line in lines]] += move
            reached.append(moved.clip(0, 1).max(axis=0))
    np.testing.assert_allclose(maximum.lower, np.min(reached, axis=0), atol=1e-12)
    np.testing.assert_allclose(maximum.upper, np.max(reached, axis=0), atol=1e-12)


def test_stacking_is_never_scored_on_the_rows_that_it_saw():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.01, 0.99, (60, 100))
    truth = np.arange(100) % 2
    adversary = Adversary.of(Move(0.0), np.arange(60), np.arange(60), Request())
    ((stacking, _),) = baseline_families(adversary.region(scores, scores, np.zeros(1)), truth, ())
    assert ((stacking.scores > 0) == truth).mean() < 0.7  # on its own rows it would be nearly always right


def test_a_row_with_no_answer_is_wrong_and_empty_cells_are_taken():
    reasoner = unswayed.load(RULES + "!(a ^ b).")
    odd = pl.DataFrame({"a": [1.0, 1.0], "b": [1.0, 1.0], "c": [None, 0.5], "d": [0.5, None]})
    table = labelled(100).with_columns(c=pl.when(pl.col("a") > 0.5).then("c"))
    with_odd = pl.concat([table, odd.with_columns(pl.Series("label:unsafe", [0, 1]))])
    for threat in (None, Shift(0.1)):
        before, after = (reasoner.evaluate(rows, threat).operating_points[0] for rows in (table, with_odd))
        assert after.plain.true_positives == before.plain.true_positives
        assert after.plain.false_positives == before.plain.false_positives + 1
        assert after.baselines[-1].recall.value > 0.3


def test_a_page_leads_with_certified_recall_and_draws_the_curve():
    page = report.certify(REASONER, labelled(100), Shift(1), budget=1, query="unsafe")
    assert page.tiles[0].meaning == "certified recall, unsafe"
    assert "recall of unsafe" in page.figures
    assert "0.3 for unsafe" in dict(page.assumptions)["A decision"]


def test_the_commands_fail_on_recall_and_false_positives(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("guard.mln").write_text(RULES)
    labelled(200).write_csv("in.csv")
    labelled(200).drop("label:unsafe").write_csv("bare.csv")
    certify = "certify guard.mln in.csv -o out.csv --shift north=0.5 --shift 0.1 --threshold unsafe=0.25"
    assert cli.run(f"{certify} --json".split()) == 0
    summary = json.loads(capsys.readouterr().out)
    (point,) = summary["operating_points"]
    assert point["threshold"] == 0.25
    assert "0.5 for north and 0.1 for any other" in summary["threat"]
    recall = point["certified"]["recall"]["value"]
    rate = point["plain"]["false_positive_rate"]["value"]
    for line, status in (
        (f"{certify} --require-recall {recall} --require-fpr {rate}", 0),
        (f"{certify} --require-recall {recall + 0.001}", 1),
        (f"{certify} --require-fpr {rate - 0.001}", 1),
        (f"{certify} --require-fpr 10", 2),
        (f"{certify} --threshold unsafe", 2),
        ("infer guard.mln in.csv -o out.csv --require-recall 0.1 --report page.html", 0),
        ("infer guard.mln in.csv -o out.csv --require-fpr 0", 1),
        ("infer guard.mln bare.csv -o out.csv --require-recall 0.1", 2),
    ):
        assert cli.run(line.split()) == status, line
    assert "stacking" in Path("page.html").read_text()
