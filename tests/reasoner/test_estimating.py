import itertools
import json
from math import comb

import numpy as np
import polars as pl
import pytest

import unswayed
from unswayed.binding.options import Options
from unswayed.cli import run
from unswayed.errors import DataError

SIZE, WEIGHT, PRIOR = 120, 0.01, 0.1
DENSE = f"n = {{1, ..., {SIZE}}}\nOn(n)\n{PRIOR} On(x)\n{WEIGHT / 2} On(x) <=> On(y)\n"


def test_a_model_too_wide_to_compile_is_estimated_on_request(tmp_path, capsys):
    rules, output = tmp_path / "dense.mln", tmp_path / "out.csv"
    rules.write_text(DENSE)
    assert run(["infer", str(rules), "-o", str(output)]) != 0
    assert "--estimate" in capsys.readouterr().err
    assert run(["infer", str(rules), "-o", str(output), "--estimate"]) == 0
    assert "sampled estimates, neither exact nor bounds" in capsys.readouterr().err
    (row,) = pl.read_csv(output).to_dicts()
    on = np.arange(SIZE + 1)  # by symmetry, a world's weight depends on how many atoms hold
    weights = np.array([float(comb(SIZE, k)) for k in on]) * np.exp(PRIOR * on - WEIGHT * on * (SIZE - on))
    assert row["On(7)"] == pytest.approx(weights @ on / weights.sum() / SIZE, abs=4 * row["On(7):se"])
    assert 0 < row["On(7):se"] <= 0.01
    assert row["row:estimate"] == "converged"


def test_chains_that_disagree_are_marked(tmp_path, capsys):
    rules, scores, output = tmp_path / "stuck.mln", tmp_path / "scores.csv", tmp_path / "out.parquet"
    rules.write_text("n = {1, ..., 30}\nOn(n)\n2 On(x) <=> On(y)\n")
    scores.write_text("id,On(1)\n7,0.5\n8,0.6\n")
    arguments = ["infer", str(rules), str(scores), "-o", str(output), "--estimate", "--max-sweeps", "32"]
    assert run([*arguments, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["estimated"], summary["not_converged"]) == (True, 2)
    assert pl.read_parquet(output).select("id", "row:estimate").rows() == [
        (i, "not converged") for i in (7, 8)
    ]
    assert run([*arguments, "--log-z"]) != 0


def test_tables_formulas_labels_and_reasons_are_as_for_exact_answers():
    model = unswayed.parse_rules("exactly_one(dog, cat).\n2 cat => animal\ndog => animal.")
    frame = pl.DataFrame({"label": ["dog", "cat"], "dog": [0.9, 1], "cat": [0.2, None], "animal": [0.4, 0]})
    query = ["class", "cat v !animal"]
    exact = unswayed.Reasoner(model).marginals(frame, query=query)
    outcome = unswayed.Estimator(model)._job(Options.among({"query": query}))(frame)
    for name in exact.columns:
        assert outcome.table[name].to_list() == pytest.approx(exact[name].to_list())
    assert outcome.table["row:estimate"].to_list() == ["converged", None]
    assert (outcome.summary.impossible, outcome.summary.accuracies[0].right) == (1, 1)
    assert unswayed.Estimator(model).marginals(frame.head(0)).height == 0
    with pytest.raises(DataError, match="not between 0 and 1"):
        unswayed.Estimator(model).marginals(frame.with_columns(dog=1.2))


def test_a_row_that_is_not_proved_impossible_is_not_called_so():
    ring = "".join(f"c => ({a} <=> !{b}).\n" for a, b in itertools.pairwise("xyzx"))
    row = unswayed.Estimator(unswayed.parse_rules(f"latent x, y, z\n{ring}")).marginals({"c": 1.0})
    assert row["row:reason"].startswith("unsolved")


def test_gene_ontology_with_simulated_scores(data):
    model = unswayed.read_model(data / "pipelines/rules_only/gene_ontology.mln")
    scores = np.random.default_rng(0).beta(0.3, 3, len(model.columns))
    row = unswayed.Estimator(model, tolerance=0.03).marginals(
        dict(zip(model.columns, scores.tolist(), strict=True))
    )
    assert row["row:estimate"] == "converged"
    for child, parent in (rule.source.text.rstrip(".").split(" => ") for rule in model.rules):
        assert row[child] <= row[parent] + 4 * (row[f"{child}:se"] + row[f"{parent}:se"]) + 1e-9
