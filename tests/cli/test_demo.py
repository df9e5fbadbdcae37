import json

from unswayed.cli import run


def test_the_figures_bear_out_the_story(capsys):
    assert run(["demo", "--json", "--seed", "1"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["animals"]["animal:lower"] > 0.5 > figures["animals"]["cat:upper"]
    for threat in list(figures["digits"].values())[1:]:
        assert threat["certified_accuracy"] > threat["sensors_certified_accuracy"]
    before, after = figures["unlearning"]["before"], figures["unlearning"]["after"]
    assert after["marked_accuracy"] > before["accuracy"] - 0.02 > before["marked_accuracy"] + 0.1
    assert len(figures["unlearning"]["found"]) == 2
    assert figures["proof"]["after"]["certified"] > 285 > 150 > figures["proof"]["before"]["certified"]


def test_the_tour_fits_a_terminal_and_leaves_no_files(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["demo"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line[0] for line in lines if line[1:3] == ". "] == list("1234")
    assert max(map(len, lines)) <= 110
    assert not list(tmp_path.iterdir())
