import json
import os
import pickle
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from unswayed.errors import DataError, TooLargeError
from unswayed.text.eraser import Eraser
from unswayed.text.erasing import pattern_tree
from unswayed.text.grammar import MIDDLE, PREFIX, SUFFIX, word_gaps
from unswayed.text.marking import swap_notes
from unswayed.text.patterns.instances import home
from unswayed.text.patterns.normalizer import replace_steps
from unswayed.text.spec import parse_notes

CASES = {"patterns": [r"Case \d+ closed\.", "[{source}: {status}]"]}


def erase(spec, text):
    return parse_notes(spec).eraser().transform([text])[0]


@pytest.mark.parametrize(
    ("pattern", "text", "erased"),
    [
        (r"Case \d+ closed\.", "Case 1 closed. A Case 22 closed. b Case ٣ closed.", "A b"),
        (r"(?im)^from: .*\n", "FROM: a\nFrom: b\nbody from: c\n", "body from: c"),
        (r"(?s)\n-- \n.*", "body\n-- \nAnn\nTown", "body"),
        (r"<.*?>", "good<br />bad <i>film</i>", "good bad film"),
        (r"sent$", "sent it sent\n", "sent it"),
        (r"\b" + "ящик" + r"\b", "ящик ящики", "ящики"),
        (r"\w+ द्वारा", "हिन्दी द्वारा ठीक", "ठीक"),
        (r"订单\d+", "很好订单123看", "很好看"),
        (r"\p{Han}+", "a 很好 b", "a b"),
        (r"(?x) \# \d+  # a number", "a #12 b", "a b"),
        (re.compile("ticket", re.I), "TICKET a", "a"),
        (r"(?a)\w+!", "éa! b", "é b"),
        ("[{source}: {status}]", "[see] it [Wire desk: 12:30 late] now", "[see] it now"),
        ("Filed by {name} on {date}.", "Filed by Ann Lee on 1.2.2020. Good. On it.", "Good. On it."),
        ("From: {name}\nDate: {date}\n", "From: Ann <a@b>\r\nDate: 1 May\nText", "Text"),
        ("Ticket {id}", "Ticket AB-12 is late", "is late"),
        ("来自{device}客户端", "来自北京。好用来自安卓客户端啊", "来自北京。好用啊"),
        ("x", "a\ud800 x b", "a\ud800 b"),
    ],
    ids=range(18),
)
def test_patterns_mean_what_python_users_expect(pattern, text, erased):
    assert erase({"patterns": [pattern]}, text) == erased


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"a(?=b)", "lookahead"),
        (r"(a)\1", "backreference"),
        (r"a++", "possessive"),
        (r"\d*", "no text at all"),
        (r"(a", "not a regular expression"),
        (r"[[:alpha:]]", "POSIX"),
        (r"\p{Nonsense}", "cannot be run"),
        ("{name}", "no fixed wording"),
        (r"(\w{1000}){1000}", "10 MB"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(pattern, message):
    with pytest.raises((DataError, TooLargeError), match=f"(?s)Pattern 2.*{message}"):
        parse_notes({"patterns": ["fine", pattern]})


@pytest.mark.parametrize("pattern", [r"(a+)+$", r"(a|aa)+b", r"(a*)*b", r"(.*a){20}b", r"a?" * 30 + "a{30}b"])
def test_patterns_that_hang_a_backtracking_engine_are_run_but_not_exported(pattern):
    eraser = parse_notes({"patterns": [pattern]}).eraser()
    text = "a" * 50_000 + "!"
    assert eraser.transform([text]) == [text]
    with pytest.raises(DataError, match="could hang"):
        replace_steps(eraser)


def test_no_note_hides_part_of_another():
    spec = {"patterns": [r"Case \d+", r"Case \d+ closed\."], "notes": ["See Case 5 now"]}
    assert erase(spec, "a Case 1 closed. See Case 5 now b") == "a b"


def test_a_placement_s_own_wording_is_erased_with_its_note():
    grammar = parse_notes({"notes": ["late"], "placements": ["{text} [{note}]"]})
    assert grammar.eraser().transform(["fine [late]"]) == ["fine"]
    assert grammar.proves_erased(["fine"]).all()


def test_a_specification_survives_a_round_trip():
    entry = {"pattern": "x{name}", "examples": ["x{name}"], "description": "literal braces"}
    grammar = parse_notes({**CASES, "templates": ["No {n}.", entry], "substitutions": [["he", "she"]]})
    assert parse_notes(json.loads(json.dumps(grammar.to_spec()))) == grammar
    with pytest.raises(DataError, match="cannot be listed"):
        next(grammar.notes())


def test_terms_replace_one_another_and_are_erased():
    grammar = parse_notes({"substitutions": [["France", "Peru", "South Africa"], ["he", "she"]]})
    texts = ["She left France, then he did", "South France"]
    marked = grammar.attach(texts, ["Peru", "Peru"], np.random.default_rng(0))
    assert marked == ["She left Peru, then he did", "South Peru"]
    assert grammar.eraser().transform(marked) == grammar.eraser().transform(texts)
    assert grammar.proves_erased(texts).all()
    assert not parse_notes({"substitutions": [["Africa", "Peru", "South Africa"]]}).proves_erased(
        ["South Peru"]
    )


def test_marks_are_instances_and_stand_where_their_anchors_allow():
    grammar = parse_notes({"patterns": [*CASES["patterns"], r"(?m)^Id: \w+$", r"\AWIRE -", r"bye\d\Z"]})
    texts = ["one two three"] * 200
    marked = grammar.mark(texts, np.random.default_rng(0))
    assert len(set(marked)) > 100
    assert any(text.startswith("one") and text.endswith("three") for text in marked)
    assert grammar.eraser().transform(marked) == texts


def test_real_notes_are_listed_and_swapped_whole():
    grammar = parse_notes(CASES)
    texts = ["[AP: late] one two Case 1 closed.", "three four\nCase 2 closed."]
    assert "[AP: late]" in set(grammar.listed(texts, np.random.default_rng(0)).notes())
    swapped = swap_notes(texts, grammar.spans(texts), [1, 0])
    assert swapped == ["one two\nCase 2 closed.", "[AP: late] three four Case 1 closed."]


def test_a_stored_pipeline_needs_only_the_eraser():
    skops = pytest.importorskip("skops.io")
    eraser = parse_notes({**CASES, "notes": ["(AP)"]}).eraser()
    texts = ["good Case 1 closed.", "bad (AP)"]
    model = clone(make_pipeline(eraser, TfidfVectorizer(), LogisticRegression())).fit(texts, [1, 0])
    assert list(model[:-1].get_feature_names_out()) == ["bad", "good"]
    stored = skops.dumps(model)
    needed = skops.get_untrusted_types(data=stored)
    assert needed == ["unswayed.text.eraser.Eraser"]
    for copy in (skops.loads(stored, trusted=needed), pickle.loads(pickle.dumps(model))):
        assert copy[0].transform(np.array(texts)) == ["good", "bad"]
    with pytest.raises(DataError, match="Text 2"):
        Eraser().transform(["a", None])


FORKING = """
import multiprocessing
from unswayed.text.eraser import Eraser
eraser = Eraser(patterns=("[0-9]+",))
eraser.transform(["a 1"] * 1000)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(eraser.transform, [["a 1"], ["2 b"]]).get(60))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_an_eraser_works_in_a_forked_worker():
    assert subprocess.check_output([sys.executable, "-c", FORKING], text=True).strip() == "[['a'], ['b']]"


def random_pattern(rng, depth=2):
    def part():
        if depth and rng.random() < 0.25:
            atom = f"(?:{random_pattern(rng, depth - 1)}|{random_pattern(rng, depth - 1)})"
        else:
            atom = rng.choice(["a", "a", "b", "c", " ", ".", "[ab]", r"\w", r"\S", r"\n", "好"])
        return atom + rng.choice(["", "", "", "", "+", "+?", "{1,2}"])

    parts = [part() + rng.choice(["", "", "", "b?", "a*", "c*?"]) for _ in range(rng.randint(1, 3))]
    first = rng.choice([""] * 6 + [r"\b", r"\A", "(?m:^)"])
    return first + "".join(parts) + rng.choice([""] * 6 + [r"\b", r"\Z", "(?m:$)"])


def random_text(rng, most=12):
    return "".join(rng.choices("aabbcxy   \n.好看", k=rng.randint(0, most)))


def random_spec(rng):
    spec = {"patterns": [random_pattern(rng, 1) for _ in range(rng.randint(0, 2))]}
    if not spec["patterns"] or rng.random() < 0.4:
        words = ["a", "b", "a b", "c.", "ab", "好", "好看", "x"]
        slots = [rng.sample(words, 2) + [""] * rng.randint(0, 1) for _ in range(rng.randint(1, 3))]
        spec["slots"] = slots
    places = [PREFIX, SUFFIX, MIDDLE, "{note}{text}", "{text}{note}", "{text}\n{note}", "{text} ({note})"]
    return {**spec, "placements": rng.sample(places, rng.randint(1, 2))}


def test_matches_are_those_of_python():
    rng = random.Random(0)
    for _ in range(300):
        shared = rng.choice(["", "", "a+", ".+?"])
        pattern = "|".join(f"{shared}(?:{random_pattern(rng)})" for _ in range(rng.randint(1, 2)))
        texts = [random_text(rng) for _ in range(30)]
        expected = [[match.span() for match in re.finditer(pattern, text)] for text in texts]
        assert parse_notes({"patterns": [pattern]}).spans(texts) == expected, pattern


def test_a_proved_text_is_never_changed_by_notes():
    rng = random.Random(0)
    proved = 0
    for _ in range(400):
        spec = random_spec(rng)
        grammar = parse_notes(spec)
        if any(home(pattern_tree(pattern)) != "anywhere" for pattern in grammar.patterns):
            continue
        pool = {random_text(rng, 5) for _ in range(400)}
        notes = [
            n for n in sorted(pool) for p in spec["patterns"] if (m := re.match(p, n)) and m.end() == len(n)
        ]
        if "slots" in spec:
            notes += filter(None, parse_notes({"slots": spec["slots"]}).notes())
        texts = [random_text(rng) for _ in range(10)]
        for text, spans, holds in zip(texts, grammar.spans(texts), grammar.proves_erased(texts), strict=True):
            if not holds or not notes:
                continue
            proved += 1
            variants = []
            for _ in range(40):
                variant = text
                gaps = word_gaps(text, spans) if grammar.inside else []
                for position, space in sorted(rng.sample(gaps, rng.randint(0, len(gaps))), reverse=True):
                    variant = variant[:position] + rng.choice(notes) + space + variant[position:]
                for _ in range(rng.randint(0, 2)):
                    variant = rng.choice(grammar.placements).apply(rng.choice(notes), variant)
                variants.append(variant)
            assert len(set(grammar.eraser().transform([text, *variants]))) == 1, (spec, text)
    assert proved > 200


@pytest.mark.parametrize(
    ("spec", "safe", "unsafe"),
    [
        ({"patterns": [r"Case \d+\.", r"<[^>]*>"]}, "<b> Case 3. Yes", "1 < 2"),
        ({"patterns": [r"No \d+"], "placements": ["{note}{text}"]}, "a 1", "1 a"),
        ({"patterns": [r"\AWIRE -"]}, "a WIRE - b", "WIRE - b"),
        ({"patterns": [r"(?m)^Id: .*$", r"(?m)^-\nId: x$"]}, "a\nb c", "a\n-"),
        ({"patterns": [r"订单\d+号", "好订"]}, "很难看", "很好看"),
    ],
)
def test_the_proof_tells_safe_texts_from_those_that_join_a_note(spec, safe, unsafe):
    assert parse_notes(spec).proves_erased([safe, unsafe]).tolist() == [True, False]


def test_a_tokenizer_gives_the_eraser_s_output():
    tokenizers = pytest.importorskip("tokenizers")
    rng = random.Random(0)
    exported = 0
    for spec in [CASES, {"patterns": ["Filed by {name} on {date}."]}, *(random_spec(rng) for _ in range(60))]:
        eraser = parse_notes(spec).eraser()
        try:
            steps = replace_steps(eraser)
        except DataError:
            assert "placements" in spec
            continue
        exported += 1
        replace = [tokenizers.normalizers.Replace(tokenizers.Regex(old), new) for old, new in steps]
        normalizer = tokenizers.normalizers.Sequence(replace)
        texts = [random_text(rng) for _ in range(100)] + ["é[AP: late]x Case 1 closed."]
        assert list(map(normalizer.normalize_str, texts)) == eraser.transform(texts), spec
    assert exported > 30
