from dataclasses import replace

import numpy as np
import pytest

import unswayed
from tests.report.pages import MARKUP, Page, scores
from tests.unlearning.corpus import corpus, grammar
from unswayed import report
from unswayed.report.page import Quote


def test_a_repair_shows_its_worst_note_and_its_curve(repair):
    made = report.of(repair)
    page, worst = Page(made.html()), repair.before.examples[0]
    assert worst.marked in page.text
    assert page.marks[0] in set(grammar().notes())
    assert "evidence, not a certificate" in page.text
    path = [repair.after.scores.M, *(scores.M for scores in repair.after.worst.checkpoints)]
    assert list(made.figures["relearning"].axes[0].lines[0].get_ydata()) == path


def test_what_was_not_shown_is_not_claimed(repair):
    audit = replace(repair.before, certified=None, labelled=False)
    audit = replace(audit, examples=(replace(audit.examples[0], text=MARKUP, marked=MARKUP + " <u>"),))
    made = report.of(audit)
    page = Page(made.html())
    assert "proved" not in made.claim
    assert "Nothing on this page is a certificate" in page.text
    assert "not labels" in page.text
    assert page.marks == ["<u>"]
    assert "script" not in page.tags
    assert "not audited" in report.of(replace(repair, before=None, after=None)).claim


@pytest.mark.parametrize("marked", ["NOTE one two", "one two NOTE", "one NOTE two"])
def test_a_note_is_found_wherever_it_stands(marked):
    pieces = Quote.of("one two", marked).pieces
    assert "".join(piece for piece, _ in pieces) == marked
    assert [piece.strip() for piece, added in pieces if added] == ["NOTE"]


def test_results_show_themselves_in_a_notebook(pets, swayed, repair, monkeypatch):
    monkeypatch.setattr("unswayed.report.canvas.Plot.svg", lambda plot: b"<svg/>")
    table = scores(60)
    sensor = unswayed.Sensor(lambda x: x, ["dog", "cat", "barks"], activation="sigmoid")
    smoothed = unswayed.Smoothed(unswayed.Pipeline(pets, sensor), sigma=0.5, draws=200, seed=0)
    for result, words in [
        (pets, "3 variables and 2 rules"),
        (pets.evaluate(table), "Answered 60 rows"),
        (pets.evaluate(table, unswayed.Shift(0.1)), "of 60 rows"),
        (pets.describe(), "Width"),
        (pets.explain(table.row(0, named=True)), "its sensor says"),
        (smoothed.certify(np.array([[3.0, -3, 3], [0, 0, 20]])), "1 of 2 rows"),
        (unswayed.certify_notes(swayed, corpus(20)[0], grammar()), "of 20 texts"),
        (repair, "Before the repair"),
        (repair.after, "A misleading note changed"),
        (report.rule_graph(pets), ""),
    ]:
        page = Page(result._repr_html_())
        assert words in page.text
        assert page.tags
        assert not {"html", "body"} & set(page.tags)


def test_a_table_has_no_report_of_its_own():
    with pytest.raises(unswayed.UnswayedError, match=r"report\.certify"):
        report.of(scores(2))
