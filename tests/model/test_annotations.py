import pytest

from unswayed import ModelBuilder, Reasoner, parse_rules, read_model, save_model
from unswayed.errors import ModelError
from unswayed.model import rewrite_rules

HEAD = """cam = {L, R}
Seen(cam, cam)
sensor kind = {x, y}
latent bad
2 a v "b c" => bad
"""


def test_sources_and_thresholds_expand_and_are_kept_everywhere(tmp_path):
    lines = 'source one = {a, kind,\n Seen(L, x)}\nsource two = {"b c"}\nthreshold Seen(R, R) = 1\n'
    model = parse_rules(HEAD + lines + "threshold Seen = 0.25\nthreshold kind=x = .5")
    assert dict(model.sources) == {"one": ("a", "kind", "Seen(L,L)", "Seen(L,R)"), "two": ("b c",)}
    thresholds = dict(model.thresholds)
    assert [thresholds[name] for name in ("Seen(L,R)", "Seen(R,R)", "kind=x")] == [0.25, 1, 0.5]
    builder = ModelBuilder(parse_rules(HEAD)).source("one", ["a", "kind", "Seen(L,x)"]).source("two", ["b c"])
    builder.threshold("Seen(R,R)", 1).threshold("Seen", 0.25).threshold("kind=x", 0.5)
    save_model(ModelBuilder(builder.build()).build(), tmp_path / "model.json")
    rewritten = parse_rules(rewrite_rules(HEAD, sources=dict(model.sources), thresholds=thresholds))
    for same in (read_model(tmp_path / "model.json"), rewritten):
        assert (same.sources, same.thresholds) == (model.sources, model.thresholds)
    assert "Source two: 'b c'" in str(Reasoner(model).describe())


def test_rewriting_replaces_a_line_where_it_stands():
    text = "threshold a = 0.5 // ours\nsource s = {a}\n1 a v b\n"
    new = rewrite_rules(text, thresholds={"a": 1e-9}, sources={"s": ["a", "b"]})
    assert new == "threshold a = 1e-09 // ours\nsource s = {a, b}\n1 a v b\n"


def test_atoms_may_be_called_source_and_threshold():
    model = parse_rules("source v threshold.\nthreshold => source.\nsource = {A}\nthreshold source = 0.1")
    assert list(model.columns) == ["source", "threshold"]
    assert model.thresholds == (("source", 0.1),)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("source s = {a}\nsource t = {a}", "line 7.*already in the source 's'"),
        ("source s = {a}\nsource s = {kind}", "name of its own"),
        ("source a = {a}", "name of its own"),
        ("source s = {bad}", "latent"),
        ("source s = {knd}", "Did you mean 'kind'"),
        ("source s = {kind=x}", "whole variables"),
        ("source s = {}", "no sensors"),
        ("source s = {a kind}", "commas"),
        ("source s a, kind", "a source line reads"),
        ("threshold bad 0.5", "a threshold line reads"),
        ("threshold bad = 1.5", "from 0 to 1"),
        ("threshold kind = 0.5", "'kind=x'"),
        ("threshold bad = 0.5\nthreshold bad = 0.6", "two thresholds"),
    ],
)
def test_refusals(lines, words):
    with pytest.raises(ModelError, match=words):
        parse_rules(HEAD + lines)
