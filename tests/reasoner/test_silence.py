"""`explain` flags a rule for which a sensor's silence is an argument."""

import math
from pathlib import Path

import pytest

from unswayed import Reasoner, load, parse_rules


def flagged(rules):
    return Reasoner(parse_rules(f"latent unsafe\n{rules}")).describe().alarming_silences


@pytest.mark.parametrize(
    "rules",
    [
        "4 toxic => unsafe",
        "toxic => unsafe.",
        "4 unsafe v !toxic",
        "-4 toxic ^ !unsafe",
        "4 toxic v rude => unsafe",
        "4 toxic ^ rude => unsafe",
        "4 toxic => unsafe\ntrust toxic bias=2",
        "4 toxic => blocked",
        "sensor tone = {toxic, kind}\n4 tone=toxic => unsafe",
        "user = {A, B}\nsensor toxic(user)\n4 toxic(x) => unsafe",
    ],
)
def test_silence_that_argues_is_flagged(rules):
    (finding,) = flagged(rules)
    assert "toxic" in finding.problem


@pytest.mark.parametrize(
    "rules",
    [
        "4 toxic => unsafe\ntrust toxic empty=0.01",
        "4 toxic <=> unsafe",
        "0 toxic => unsafe",
        "dog => animal.",
    ],
)
def test_silence_that_is_provided_for_is_not(rules):
    assert not flagged(rules)


def test_the_remedy_is_given_for_a_model_and_for_a_row_with_an_empty_cell():
    reasoner = Reasoner(parse_rules("latent unsafe\n4 toxic => unsafe"))
    assert "empty=0.01" in str(reasoner.describe())
    assert "empty=0.01" in str(reasoner.explain({"toxic": math.nan}))
    assert not reasoner.explain({"toxic": 0.2}).alarming_silences


def test_the_guardrail_example_survives_the_outage_of_every_sensor():
    reasoner = load(Path(__file__).parents[2] / "examples/guardrail.mln")
    assert not reasoner.describe().alarming_silences
    assert reasoner.probability("unsafe", dict.fromkeys(reasoner.sensors, math.nan)) < 0.2
