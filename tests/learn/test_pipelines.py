"""The public pipelines: fitted on the even rows, and tested on the odd. Road signs are with the examples."""

import polars as pl
import pytest
from sklearn.metrics import average_precision_score, log_loss

from unswayed import fit


@pytest.mark.parametrize("name", ["imclef07a", "enron", "cellcycle_fun"])
def test_hierarchies_are_consistent_and_no_worse_than_their_scores(data, name):
    table = pl.read_parquet(data / "pipelines" / name / "scores.parquet")
    reasoner, raw = fit(data / "pipelines" / name / "rules.mln", table[::2]).reasoner, table[1::2]
    answers, names = reasoner.marginals(raw), reasoner.columns
    truth = raw.select(f"label:{node}" for node in names).to_numpy().ravel()
    ours, theirs = (frame.select(names).to_numpy().ravel().astype(float) for frame in (answers, raw))
    assert average_precision_score(truth, ours) >= average_precision_score(truth, theirs)
    assert log_loss(truth, ours) <= log_loss(truth, theirs)
    assert all((answers[node] <= answers[node.rpartition("/")[0]]).all() for node in names if "/" in node)


def test_the_guardrail_no_longer_flags_everything(data):
    prompts = pl.read_csv(data / "pipelines/guardrail/scores.csv")
    reasoner = fit(data / "pipelines/guardrail/rules.mln", prompts[::2]).reasoner
    flagged = reasoner.probability("unsafe", prompts[1::2]) > 0.5
    assert (flagged == prompts[1::2]["label:unsafe"].to_numpy()).mean() > 0.7
