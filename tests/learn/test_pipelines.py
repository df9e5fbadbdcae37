"""The public pipelines: fitted on the even rows, and tested on the odd."""

import polars as pl
import pytest
from sklearn.metrics import average_precision_score, log_loss

from unswayed import Smoothing, fit


def test_road_signs_beat_the_main_sensor(data):
    folder = data / "pipelines/roadsign"
    votes = pl.read_csv(folder / "votes.csv")
    reasoner = fit(folder / "rules.mln", votes[::2], threat=Smoothing(1, 1, 100_000)).reasoner
    for radius, least in ((0.5, 0.975), (1, 0.955), (2, 0.905), (3, 0.81)):
        summary = reasoner.evaluate(
            votes[1::2], Smoothing(radius, 1, 100_000), query="class", verdicts_only=True
        )
        assert summary.accuracies[0].certified_accuracy >= least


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
