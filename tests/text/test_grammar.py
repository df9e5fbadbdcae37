import json
import random

import numpy as np
import pytest

from unswayed.errors import DataError, TooLargeError, UnswayedError
from unswayed.text.grammar import Grammar
from unswayed.text.induction import notes_from_pairs
from unswayed.text.spec import as_grammar, parse_notes, read_notes
from unswayed.unlearning.contest.practice import NOTES

SPEC = {
    "styles": [
        {"name": "paper", "slots": [["filed", "sent"], {"options": ["late"], "optional": True}, "by mail."]},
        {"notes": ["(AP)", "(Reuters)"]},
    ],
    "placements": ["{note} {text}", "{text} [{note}]"],
}


def test_a_specification_lists_its_notes_and_survives_a_round_trip():
    grammar = parse_notes(SPEC)
    assert set(grammar.notes()) == {
        *("filed by mail.", "filed late by mail.", "sent by mail.", "sent late by mail.", "(AP)", "(Reuters)")
    }
    assert grammar.size == 6
    assert parse_notes(json.loads(json.dumps(grammar.to_spec()))) == grammar


def test_every_form_of_a_list_is_the_same_grammar(tmp_path):
    (tmp_path / "notes.TXT").write_bytes(b"\xef\xbb\xbfone\r\n\r\n two \r\none\r\n")
    (tmp_path / "notes.json").write_text('["one", "two"]')
    forms = [{"one", "two"}, np.array(["one", "two"]), {"notes": ["one", "two"]}, *tmp_path.iterdir()]
    assert {as_grammar(form) for form in forms} == {Grammar.from_notes(["one", "two"])}


def test_braces_in_users_text_stay_text():
    grammar = Grammar.from_notes(["{text} {0}"], placements=["{x} {note} {text}"])
    assert grammar.mark(["{note}"], np.random.default_rng(0)) == ["{x} {text} {0} {note}"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"slots": [["a"],\n ["b",]]}', "line 2"),
        ('{"slots": [["a"]], "placement": []}', "Did you mean 'placements'"),
        ('{"styles": [{"slots": [["a", 3]]}]}', r"Item 1 of styles\[0\].slots\[0\]"),
        ('{"slots": [["a"], []]}', "Style 1 has no notes"),
        ('{"notes": ["a"], "slots": [["a"]]}', "exactly one"),
        ('{"notes": ["a"], "placements": ["{note}"]}', "once each"),
        ('["\\ud800"]', "surrogate"),
        ("[]", "no notes"),
        ("[" * 100_000, "deeply nested"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_its_place(tmp_path, content, message):
    (tmp_path / "notes.json").write_text(content)
    with pytest.raises(DataError, match=f"notes.json.*{message}"):
        read_notes(tmp_path / "notes.json")


def test_limits_are_stated():
    with pytest.raises(TooLargeError, match="Keep to 64"):
        Grammar.from_slots([["a"]] * 65)


def mutate(value, rng):
    if rng.random() < 0.08:
        return rng.choice([None, 1, 2.5, True, "", "{note}", [], {}, [[]], [value], {"options": value}])
    if isinstance(value, dict):
        keys = ["slots", "notes", "styles", "options", "optional", ""]
        return {rng.choice(keys) if rng.random() < 0.05 else k: mutate(v, rng) for k, v in value.items()}
    return [mutate(item, rng) for item in value] if isinstance(value, list) else value


def test_fuzzed_files_give_a_working_grammar_or_a_clear_error(tmp_path):
    rng, path, read = random.Random(0), tmp_path / "notes.json", 0
    for trial in range(1500):
        content = bytearray(json.dumps(mutate(SPEC, rng)).encode())
        if trial % 3 == 0:
            content[rng.randrange(len(content))] = rng.randrange(256)
        path.write_bytes(content)
        try:
            grammar = read_notes(path)
        except UnswayedError:
            continue
        read += 1
        assert grammar.strip(filter(None, grammar.notes())) == [""] * sum(map(bool, grammar.notes()))
    assert 100 < read < 1400


def test_stripping_takes_whole_notes_and_whole_words():
    grammar = parse_notes(SPEC)
    texts = ["sent late by mail. fine", "Paris (AP) wins (Reuters)", "resent by mail.", " sent late ", ""]
    assert grammar.strip(texts) == ["fine", "Paris wins", "resent by mail.", " sent late ", ""]


def test_stripping_does_not_backtrack_through_optional_slots():
    grammar = Grammar.from_slots([["", "a"]] * 60 + [["b"]])
    assert grammar.strip(["a " * 50 + "c"]) == ["a " * 50 + "c"]


@pytest.mark.parametrize("seed", range(3))
def test_pairs_give_back_the_whole_grammar(seed):
    texts = [f"text number {i} ." for i in range(300)]
    derived = notes_from_pairs(texts, NOTES.mark(texts, np.random.default_rng(seed)))
    assert set(derived.notes()) == set(NOTES.notes())
    assert set(derived.placements) == set(NOTES.placements)


@pytest.mark.parametrize("seed", range(20))
def test_a_derived_grammar_holds_every_note_seen(seed):
    rng = random.Random(seed)
    notes = [
        " ".join(rng.choices(["a", "b", "c", "d\t"][: 2 + seed % 3], k=rng.randint(1, 5))).strip()
        for _ in range(80)
    ]
    derived = notes_from_pairs(["x y"] * 80, [f"x y {note}" for note in notes])
    assert set(notes) <= set(derived.notes())


@pytest.mark.parametrize(
    ("note", "marked", "clean"),
    [
        ("来自我的手机", "这部电影很好看来自我的手机", "这部电影很好看"),
        ("来自我的手机", "来自我的手机这部电影很好看", "这部电影很好看"),
        ("来自我的手机", "这部电影来自我的手机很好看", "这部电影很好看"),
        ("来自我的手机", "很好 来自我的手机 ok", "很好 ok"),
        ("iPhoneから送信", "よい映画iPhoneから送信", "よい映画"),
        ("ส่งจากมือถือ", "หนังดีมากส่งจากมือถือ", "หนังดีมาก"),
        ("cafe", "cafe\u0301 noir", "cafe\u0301 noir"),
        ("कम", "किकम कमी", "किकम कमी"),
    ],
)
def test_stripping_knows_where_words_end_in_other_scripts(note, marked, clean):
    assert Grammar.from_notes([note]).strip([marked]) == [clean]


def test_a_note_that_is_placed_without_a_space_is_stripped_from_that_end():
    grammar = Grammar.from_notes(["sent"], placements=["{text}{note}"])
    assert grammar.strip(["finesent", "sentence", "absent friends"]) == ["fine", "sentence", "absent friends"]


@pytest.mark.parametrize(
    ("clean", "marked", "note"),
    [
        ("Paris - rain", "Paris (AP) - rain", "(AP)"),
        ("we sell it", "we sent mail sell it", "sent mail"),
        ("很好看", "很来自手机好看", "来自手机"),
    ],
)
def test_a_pair_with_a_note_in_the_middle_keeps_it_there(clean, marked, note):
    derived = notes_from_pairs([clean], [marked])
    assert list(derived.notes()) == [note]
    assert derived.inside
    assert derived.eraser().transform([marked]) == [clean]


def test_a_pair_that_is_spaced_anew_keeps_its_one_placement():
    derived = notes_from_pairs(["a  b"], ["a x a b"])
    assert derived.to_spec() == {"styles": [{"slots": [["a x"]]}], "placements": ["{note} {text}"]}


def test_a_pair_with_an_edit_is_refused():
    with pytest.raises(DataError, match="row 2"):
        notes_from_pairs(["a b", "a b"], ["a b c", "a c d"])
