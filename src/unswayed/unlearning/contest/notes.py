"""A package's notes: from its specification or, where that has another layout, from its pairs of texts."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from unswayed.errors import DataError
from unswayed.files import StrPath, read_text
from unswayed.text.grammar import Grammar
from unswayed.text.induction import notes_from_pairs
from unswayed.text.spec import Notes, as_grammar, read_notes
from unswayed.unlearning.contest.tables import read_columns

PAIRS = "proxy_challenge.csv"

# A list of the specification holds a slot's options if the pairs show at least this many of its strings.
_OPTIONS_SHOWN = 2
_NOTES_FOR_AN_OPTION = 8


def package_notes(spec: StrPath, *, fallback: Notes | None = None) -> Grammar:
    """The notes of a specification in this project's layout, else of the pairs beside it, else `fallback`."""
    pairs = Path(spec).with_name(PAIRS)
    try:
        return read_notes(spec)
    # An entry lacks the modules for patterns, and a foreign layout may use their keys.
    except (DataError, ImportError) as cause:
        document = _parsed(spec)
        if document is None:
            raise
        if pairs.is_file():
            return _from_pairs(pairs, document)
        if fallback is not None:
            return as_grammar(fallback)
        raise DataError(
            f"{cause} If the file has another layout, put the package's {PAIRS} beside it, "
            "or give the option spec_adapter."
        ) from None


def notes_to_pack(spec: Path) -> Grammar | None:
    """The pairs' notes, if an entry would not be able to read the specification itself."""
    try:
        if read_notes(spec).is_listed:
            return None
    except DataError:
        return package_notes(spec)
    return _from_pairs(spec.with_name(PAIRS), _parsed(spec))


def _parsed(spec: StrPath) -> object:
    """None for a file that is not JSON at all, which is broken and not foreign."""
    try:
        return json.loads(read_text(spec))
    except (ValueError, RecursionError):
        return None


def _from_pairs(pairs: Path, document: object) -> Grammar:
    clean, marked = read_columns(pairs, "text_clean", "text_marked")
    try:
        # The repair needs only the notes' features, which are the same at an end as in the middle.
        grammar = replace(notes_from_pairs(clean, marked), inside=False)
    except DataError as cause:
        raise DataError(f"{pairs}: {cause}") from None
    spans = zip(marked, grammar.spans(marked), strict=True)
    shown = list(dict.fromkeys(text[start:end] for text, found in spans for start, end in found))
    unshown = tuple(dict.fromkeys(_unshown_notes(shown, document)))
    return replace(grammar, styles=(*grammar.styles, (unshown,))) if unshown else grammar


def _unshown_notes(shown: list[str], document: object) -> Iterator[str]:
    """Notes for the options that the specification lists and the pairs lack, which hidden texts may have.

    Each such option takes the place of another from its list, in a few of the notes that were shown.
    """
    everything = "\n".join(shown)
    for options in _string_lists(document):
        known = [option for option in options if option in everything]
        if len(known) < _OPTIONS_SHOWN:
            continue
        hosts = ((note, option) for note in shown for option in known if option in note)
        for note, replaced in itertools.islice(hosts, _NOTES_FOR_AN_OPTION):
            yield from (note.replace(replaced, option, 1) for option in options if option not in known)


def _string_lists(value: object) -> Iterator[list[str]]:
    """The strings of each list in a JSON document, without templates."""
    if isinstance(value, dict):
        for item in value.values():
            yield from _string_lists(item)
    elif isinstance(value, list):
        yield [item.strip() for item in value if isinstance(item, str) and item.strip() and "{" not in item]
        for item in value:
            yield from _string_lists(item)
