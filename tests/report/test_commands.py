import json
from pathlib import Path

import polars as pl
import pytest

import unswayed
from tests.report.pages import RULES, Page, scores
from tests.unlearning.corpus import corpus, grammar
from unswayed import cli
from unswayed.text.pipelines import as_linear

CERTIFY = "certify pets.mln scores.csv --shift 0.1 -o out.csv"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unswayed.jobs.review.WEAKEST_ROWS", 2)
    Path("pets.mln").write_text(RULES)
    scores(400).write_csv("scores.csv")

    def command(line, status=0):
        actual = cli.run(line.split())
        streams = capsys.readouterr()
        assert actual == status, streams.err
        return streams

    return command


@pytest.fixture
def texts(command, swayed):
    unswayed.save_classifier(as_linear(swayed), "model.safetensors")
    Path("notes.txt").write_text("\n".join(list(grammar().notes())[::3]))
    texts, labels = corpus(200)
    pl.DataFrame({"text": texts, "label": labels}).write_csv("texts.csv")


def read(path):
    return Page(Path(path).read_text(encoding="utf-8"))


def test_a_streamed_report_is_the_one_from_memory_and_changes_no_result(command, pets):
    from unswayed import report

    plain = command(f"{CERTIFY} --json").out, Path("out.csv").read_bytes()
    assert (command(f"{CERTIFY} --json --report a/page.html").out, Path("out.csv").read_bytes()) == plain
    expected = report.certify(pets, scores(400), unswayed.Shift(0.1), title="pets.mln on scores.csv")
    assert Path("a/page.html").read_text(encoding="utf-8") == expected.html()
    assert json.loads(plain[0])["rows"] == 400


def test_interval_tables_are_streamed_too_and_a_failed_check_still_gives_its_page(command):
    scores(400).select(pl.col("dog", "cat", "barks") / 2).write_csv("low.csv")
    line = "certify pets.mln scores.csv --lower low.csv --upper scores.csv --require 1 --report page.html"
    command(line, status=1)
    assert "A witness moves" in read("page.html").text


@pytest.mark.parametrize(
    ("page", "status"), [("scores.csv", 2), ("link.html", 4), ("folder.html", 4), ("pets.mln/a.html", 4)]
)
def test_a_bad_path_is_refused_before_any_work(command, page, status):
    Path("link.html").hardlink_to("scores.csv")
    Path("folder.html").mkdir()
    assert page in command(f"{CERTIFY} --report {page}", status).err
    assert not Path("out.csv").exists()


def test_fit(command):
    summary = json.loads(
        command("fit pets.mln scores.csv --max-rows 99 -o new.mln --report p.html --json").out
    )
    page = read("p.html")
    assert "estimates, not a certificate" in page.text
    assert f"{summary['comparisons'][0]['after']['log_loss']:.4f}" in page.text
    assert "barks" in page.drawn


def test_unlearn_and_audit(command, texts):
    data = "--data texts.csv --notes notes.txt"
    command(f"unlearn model.safetensors {data} -o repaired --report repaired/page.html")
    assert read("repaired/page.html").marks[0] in Path("notes.txt").read_text()
    command(
        f"audit repaired --original model.safetensors {data} --guarded --attack sgd1/mixed --report a.html"
    )
    assert "went through the model's guard" in read("a.html").text
    assert "The weakest texts, under every note" in read("a.html").text
    assert "worst run: sgd1/mixed" in read("a.html").drawn


def test_under_notes_the_witness_is_a_real_note(command, texts):
    Path("policy.mln").write_text("latent block\nblock <=> rude.\n")
    line = "certify policy.mln texts.csv --notes notes.txt --sensor rude=model.safetensors -o out.csv"
    command(f"{line} --report page.html")
    page = read("page.html")
    assert page.marks[0] in Path("notes.txt").read_text()
    assert "A real note was found" in page.text
    assert "A witness moves" not in page.text
