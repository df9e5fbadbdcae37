"""Reading a grammar of notes from a file or from plain Python values."""

import difflib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from unswayed.errors import DataError, TooLargeError
from unswayed.files import StrPath, read_text
from unswayed.text.grammar import PREFIX, SUFFIX, Grammar

Notes = Grammar | StrPath | Mapping[str, object] | Collection[str]

_FORMS = ("styles", "slots", "notes")


def as_grammar(notes: Notes) -> Grammar:
    """Take a grammar, the path of a notes file, a specification as a dict, or a list of notes."""
    if isinstance(notes, Grammar):
        return notes
    if isinstance(notes, str | os.PathLike):
        return read_notes(notes)
    return parse_notes(notes)


def read_notes(path: StrPath) -> Grammar:
    """Read a `.json` specification, or a `.txt` file with one note on each line."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", ".txt"):
        raise DataError(f"{path}: give the notes as a .json or a .txt file, or in Python as a list.")
    text = read_text(path)
    try:
        return parse_notes(json.loads(text) if suffix == ".json" else text.splitlines())
    except json.JSONDecodeError as cause:
        raise DataError(
            f"{path}, line {cause.lineno}, column {cause.colno}: {cause.msg}. Mend the JSON there."
        ) from None
    except (DataError, TooLargeError) as cause:
        raise type(cause)(f"{path}: {cause}") from None
    except (RecursionError, ValueError):
        raise DataError(f"{path}: a value is too long or too deeply nested to be a note.") from None


def parse_notes(spec: object) -> Grammar:
    if not isinstance(spec, Mapping):
        return Grammar.from_notes(_strings(spec, "the notes"))
    form = _form(spec, "the specification", _FORMS, ("placements",))
    placements = _strings(spec.get("placements", (PREFIX, SUFFIX)), "placements")
    if form == "styles":
        styles = [_style(style, f"styles[{i}]") for i, style in enumerate(_items(spec[form], form))]
    else:
        styles = [_style({form: spec[form]}, "")]
    return Grammar.from_styles(styles, placements=placements)


def _form(spec: Mapping[object, object], place: str, forms: Sequence[str], extras: Sequence[str]) -> str:
    """Which of `forms` the mapping uses. A misspelt key would silently shrink the threat."""
    known = [*forms, *extras, "name", "description"]
    for key in spec:
        if key not in known:
            nearest = difflib.get_close_matches(str(key), known, 1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Use {', '.join(known)}."
            raise DataError(f"Unknown key {key!r} in {place}. {remedy}")
    given = [form for form in forms if form in spec]
    if len(given) != 1:
        raise DataError(f"Give exactly one of {', '.join(map(repr, forms))} in {place}.")
    return given[0]


def _style(style: object, place: str) -> list[list[str]]:
    if not isinstance(style, Mapping):
        raise DataError(f'Write {place} as {{"slots": [[...], ...]}} or {{"notes": [...]}}.')
    form = _form(style, place, _FORMS[1:], ())
    place = f"{place}.{form}".lstrip(".")
    if form == "notes":
        return [[note for note in _strings(style[form], place) if note.strip()]]
    return [_slot(slot, f"{place}[{i}]") for i, slot in enumerate(_items(style[form], place))]


def _slot(slot: object, place: str) -> list[str]:
    if isinstance(slot, str):
        return _strings([slot], place)
    if not isinstance(slot, Mapping):
        return _strings(slot, place)
    _form(slot, place, ("options",), ("optional",))
    optional = slot.get("optional", False)
    if not isinstance(optional, bool):
        raise DataError(f"Set {place}.optional to true or false.")
    return _strings(slot["options"], f"{place}.options") + [""] * optional


def _items(value: object, place: str) -> list[object]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Collection):
        raise DataError(f"Write {place} as a list, not as {type(value).__name__}.")
    # A set has no order of its own, and the same seed must give the same result.
    return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


def _strings(value: object, place: str) -> list[str]:
    strings = []
    for i, item in enumerate(_items(value, place)):
        if not isinstance(item, str):
            raise DataError(f"Item {i} of {place} is {type(item).__name__}. Write it as a string.")
        if any("\ud800" <= character <= "\udfff" for character in item):
            raise DataError(f"Item {i} of {place} holds half of a surrogate pair. Complete or delete it.")
        strings.append(str(item))
    return strings
