"""Evidence is never changed or lost unseen."""

import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unswayed
from unswayed import Intervals, LogitShift, Shift, Smoothing, cli, report
from unswayed.errors import DataError, OptionError
from unswayed.tables import read_table
from unswayed.wording import percent

NETWORK = """network chest {}
variable ill { type discrete [2] { yes, no }; }
variable xray { type discrete [2] { yes, no }; }
probability (ill) { table 0.1, 0.9; }
probability (xray | ill) { (yes) 0.9, 0.1; (no) 0.2, 0.8; }
"""
PAIRS = unswayed.Reasoner(unswayed.parse_rules("1 a => b\n2 c => d"))
ROW = {"a": 0.9, "b": 0.9, "c": 0.9, "d": 0.9}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.mln").write_text("1 a => b\n")

    def command(line, status=0):
        actual = cli.run(line.split())
        streams = capsys.readouterr()
        assert actual == status, streams.err
        return streams

    return command


def test_a_summary_says_which_columns_were_evidence(command):
    Path("chest.bif").write_text(NETWORK)
    Path("s.csv").write_text("id,ill,picture_of_chest\n1,yes,yes\n")
    lines = ["Read as evidence: 'ill'.", "Only carried along: 'id', 'picture_of_chest'."]
    assert "\n".join(lines) in command("infer chest.bif s.csv").err
    assert "\n".join(lines) in command("infer chest.bif s.csv --estimate").err
    summary = json.loads(command("certify chest.bif s.csv --shift 0 -o o.csv --json --report p.html").out)
    assert summary["evidence_columns"] == ["ill"]
    assert summary["carried_columns"] == ["id", "picture_of_chest"]
    assert "Only carried along" in Path("p.html").read_text(encoding="utf-8")


def test_a_summary_names_the_constants_that_evidence_added(command):
    Path("m.mln").write_text("person = {Anna, Bob}\nSmokes(person)\nIll(person)\n1 Smokes(x) => Ill(x)\n")
    Path("e.db").write_text("Smokes(Ana)\n")
    assert "added 1 constant to person: 'Ana'" in command("infer m.mln --evidence e.db").err


def test_a_row_of_empty_cells_is_not_certified(command):
    Path("s.csv").write_text("id,a,b\n1,,\n")
    streams = command("certify m.mln s.csv --shift 1 --require 1 -o o.csv --largest", status=1)
    assert "on empty cells alone: 2" in streams.err
    assert read_table("o.csv").select("a:verdict", "row:largest").row(0) == ("undecided", None)


def test_decisions_rest_only_on_the_cells_that_rules_link_to_them():
    table = pd.DataFrame([ROW, ROW | {"a": None}, ROW | {"c": None, "d": None}])
    summary = PAIRS.evaluate(table, Shift(0.01))
    assert summary.empty_cells_by_column == {"a": 1, "c": 1, "d": 1}
    assert (summary.decisions_on_empty_cells, summary.decisions_without_evidence) == (4, 2)
    assert summary.rows_certified == 2
    assert PAIRS.evaluate(table[2:], Shift(0.01)) + PAIRS.evaluate(table[:2], Shift(0.01)) == summary
    assert PAIRS.evaluate(table).decisions_on_empty_cells == 4
    assert PAIRS.evaluate(table, Shift(0.01), query="a").rows_certified == 3
    assert "on empty cells alone: 2" in report.of(summary)._repr_html_()


@pytest.mark.parametrize(("stray", "end"), [(1.0000000000000002, 1.0), (1.0000001, 1.0), (-1e-17, 0.0)])
def test_a_score_that_rounding_left_outside_is_read_as_the_end(stray, end):
    for verb in (
        PAIRS.marginals,
        PAIRS.most_probable,
        PAIRS.log_z,
        lambda row: PAIRS.certify(row, Shift(0.1)),
    ):
        assert verb(ROW | {"a": stray}) == verb(ROW | {"a": end})
    ends = [dict.fromkeys(ROW, side) | ({"a": stray} if side == end else {}) for side in (0.0, 1.0)]
    assert PAIRS.certify(ROW, Intervals(*ends)) == PAIRS.certify(ROW, Shift(1))
    table = np.full((1, 4), stray)
    PAIRS.marginals(table)
    assert (table == stray).all()


def test_a_score_further_outside_is_refused(command):
    Path("s.csv").write_text("a,b\n1.0000000000000002,0.3\n")
    assert "0.5381" in command("infer m.mln s.csv").out
    with pytest.raises(DataError, match="column 'b'"):
        PAIRS.marginals(ROW | {"a": 1.0000000000000002, "b": 1.00001})


def test_a_witness_with_other_weights_is_refused(command):
    Path("s.csv").write_text("a,b\n0.6,0.3\n")
    command("certify m.mln s.csv --weight-shift 1 --witnesses w.csv --all-witnesses -o o.csv")
    assert "'weight:1:line1'" in command("infer m.mln w.csv", status=2).err


def test_a_witness_keeps_a_fact_as_a_fact():
    reasoner = unswayed.Reasoner(unswayed.parse_rules("sensor kind = {dog, cat}\n2 kind=cat => a"))
    witnesses = reasoner.witnesses(
        pd.DataFrame({"kind": ["cat"], "a": [0.4]}), Shift(0.1), query="a", bounds=True
    )
    assert list(witnesses["kind"]) == ["cat", "cat"]
    assert list(reasoner.marginals(witnesses)["a"]) == pytest.approx(list(witnesses["witness:marginal"]))


def test_reassuring_words_are_said_only_when_true():
    summary = PAIRS.evaluate(ROW, Shift(0.1))
    assert "Every bound is exact." in str(summary)
    assert "7 of 8" in str(replace(summary, bounds=8, exact_bounds=7))
    assert "largest gap is 0.13." in str(replace(summary, exact_bounds=0, largest_gap=0.121))
    votes = PAIRS.evaluate(dict.fromkeys(ROW, 900), Smoothing(0.1, 1, 1000))
    assert "exact for the intervals that the votes give" in str(votes)
    assert (percent(0.999999), percent(1.0)) == ("99.99%", "100.00%")


@pytest.mark.parametrize("wrong", [{"a": [0.1]}, [0.1], "0.1", np.array([0.1, 0.2]), 1j])
def test_an_option_of_the_wrong_type_is_named(wrong):
    for threat in (Shift, LogitShift, lambda it: Smoothing(it, 1, 10), lambda it: Smoothing(1, 1, it)):
        with pytest.raises(OptionError, match="one number"):
            threat(wrong)
    for option in ("threshold", "budget", "work", "weight_shift"):
        with pytest.raises(OptionError, match=option):
            PAIRS.certify(ROW, Shift(0.1), **{option: wrong})
    with pytest.raises(OptionError, match="threshold"):
        PAIRS.describe(threshold=wrong)
    with pytest.raises(OptionError, match="threads"):
        unswayed.Reasoner(PAIRS.model, threads=wrong)


@pytest.mark.parametrize(
    "line", ["explain m.mln", "explain m.mln s.csv", "infer m.mln s.csv", "certify m.mln s.csv --shift 0.1"]
)
def test_names_in_chinese_reach_a_stream_that_lacks_their_letters(command, monkeypatch, line):
    Path("m.mln").write_text('1 "狗" => "动物"\n0 "狗"\n', encoding="utf-8")
    Path("s.csv").write_text("狗,动物\n0.9,0.2\n", encoding="utf-8")
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        assert cli.run(line.split()) == 0
    stream.flush()
    assert b"\\u72d7" in stream.buffer.getvalue()
