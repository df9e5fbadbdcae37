import pickle
from functools import reduce
from operator import add

import numpy as np
import polars as pl
import pytest

import unswayed
from tests.report.pages import MARKUP, NAMES, Page, awkward_report, scores
from unswayed import LogitShift, Shift, Smoothing, report
from unswayed.binding.options import Options
from unswayed.errors import Place
from unswayed.jobs import review as reviewing
from unswayed.jobs.certifying import CertifyJob
from unswayed.report.page import Card, Grid
from unswayed.wording import floored_percent, interval

SENSORS = pl.col("dog", "cat", "barks")


def cards(page):
    return [block for section in page.sections for block in section.blocks if isinstance(block, Card)]


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(reviewing, "WEAKEST_ROWS", 3)


def test_the_page_shows_the_runs_own_figures(pets):
    table = scores(200)
    summary = pets.evaluate(table, Shift(0.1))
    page = report.certify(pets, table, Shift(0.1), largest=True)
    assert page.claim.startswith(f"On {summary.rows_certified} of 200 rows")
    assert "moves by up to 0.1" in page.claim
    (accuracy,) = summary.accuracies
    widths = [bar.get_width() for bar in page.figures["accuracy"].axes[0].patches]
    assert widths == [
        accuracy.accuracy,
        accuracy.certified_accuracy,
        accuracy.sensors_accuracy,
        accuracy.sensors_certified_accuracy,
    ]
    assert {"curve", "verdicts", "rules"} < page.figures.keys()


def test_the_weakest_rows_and_their_witnesses_are_right(pets):
    table = scores(200)
    bounds = pets.certify(table, Shift(0.1), query="barks")
    room = np.where(bounds["barks"] > 0.5, bounds["barks:lower"] - 0.5, 0.5 - bounds["barks:upper"])
    found = cards(report.certify(pets, table, Shift(0.1), query="barks"))
    assert len(found) == 3
    for card, row in zip(found, room.argsort().tolist(), strict=False):
        assert card.title.startswith(f"Row {row + 1}: barks is")
        assert card.verdict == bounds["barks:verdict"][row] == "refuted"
        (moves,) = [block for block in card.blocks if isinstance(block, Grid)]
        attacked = table.row(row, named=True) | {name: float(new) for name, _, new, _ in moves.rows}
        assert (pets.marginals(attacked)["barks"] > 0.5) != (bounds["barks"][row] > 0.5)
        drawn = [text.get_text() for text in card.blocks[0].figure.axes[0].texts]
        assert interval(bounds["barks:lower"][row], bounds["barks:upper"][row]) in drawn


def test_a_review_is_the_same_in_any_chunks_and_does_not_grow(pets):
    job, table = CertifyJob(pets, Options(review=True), Shift(0.1)), scores(3_000)
    whole = job(table).summary
    pieces = [job(table.slice(start, 70), Place(rows_before=start)).summary for start in range(0, 3_000, 70)]
    total = reduce(add, pieces)
    assert total.summary == whole.summary == pets.evaluate(table, Shift(0.1))
    assert total.counts.tolist() == whole.counts.tolist()
    assert [(row.row, row.bounds) for row in total.weakest] == [
        (row.row, row.bounds) for row in whole.weakest
    ]
    assert len(pickle.dumps(total)) < 1.5 * len(pickle.dumps(pieces[0]))


def _threats():
    table = scores(30)
    votes = table.with_columns((SENSORS * 1000).round())
    ends = unswayed.Intervals(table.select(SENSORS * 0.8), table.select(SENSORS.sqrt()))
    few = table.with_columns((SENSORS * 10).round())
    return {
        "logits": (table, LogitShift(1), {}, "log-odds"),
        "intervals": (table, ends, {}, "anywhere in its interval"),
        "votes": (votes, Smoothing(0.2, 0.5, 1000, 0.01), {}, "on average at most 0.3 of 30 rows"),
        "few votes": (few, Smoothing(0.2, 0.5, 10), {}, "Abstaining"),
        "budget": (table, Shift(1), {"budget": 1, "attacked": ["dog", "barks"]}, "the worst 1 of them"),
        "weights": (table, Shift(0), {"weight_shift": 2}, "1 rule weight"),
        "verdicts only": (table, Shift(0.1), {"verdicts_only": True}, "A witness moves"),
        "one class": (table, Shift(0.1), {"query": "dog"}, "Only these were asked about: dog"),
        "formula": (table, Shift(0.1), {"query": "cat ^ barks"}, "cat ^ barks is false"),
        "no labels": (table.drop("label"), Shift(0.1), {}, "have no labels"),
        "one row": (table.row(0, named=True), Shift(0.1), {}, "id: 0"),
        "array": (table.select(SENSORS).to_numpy(), Shift(0.1), {}, "of 30"),
        "impossible": (
            {"dog": [1], "cat": [1], "barks": [None]},
            Shift(0),
            {},
            "1 row had impossible scores",
        ),
        "no rows": (table.head(0), Shift(0.1), {}, "nothing is claimed"),
    }


@pytest.mark.parametrize("case", _threats())
def test_each_threat_and_table_is_described(pets, case, monkeypatch):
    monkeypatch.setattr("unswayed.report.canvas.Plot.svg", lambda plot: b"<svg/>")
    table, threat, options, words = _threats()[case]
    page = report.certify(pets, table, threat, **options)
    assert words in Page(page.html()).text
    if case == "few votes":
        assert {card.verdict for card in cards(page)} == {"abstained"}
    if case == "votes":
        assert "fails with probability at most 0.01" in page.claim


def test_names_and_texts_stay_text():
    page = Page(awkward_report().html())
    assert not {"script", "i"} & set(page.tags)
    assert MARKUP in page.text
    assert r"\x00\u202e" in page.text
    assert set(NAMES) <= set(page.drawn)


def test_nothing_is_rounded_in_its_own_favour():
    assert [floored_percent(rate) for rate in (0.99999, 0.29, 1e-9, 0, 1)] == [
        "99.9%",
        "29%",
        "<0.1%",
        "0%",
        "100%",
    ]
    assert interval(0.49999, 0.50001) == "0.499 to 0.501"
