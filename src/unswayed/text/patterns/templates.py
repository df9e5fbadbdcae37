"""Templates such as `[{source}: {status}]`, as regular expressions."""

import re
import string

from unswayed.errors import DataError
from unswayed.text.patterns.tree import escape

MAX_FIELD_WORDS = 8

_FIELD = re.compile(r"\{[^\W\d]\w*\}")
_BRACKETS = "()[]{}<>\uff08\uff09\u3010\u3011\u300a\u300b\u300c\u300d"
# Where no spaces divide the words, these keep a field within one sentence.
_UNSPACED_STOPS = "\u3002\uff01\uff1f"
_ONE_WORD = r"\w+(?:[\-./:@']\w+)*"


def looks_like_template(source: str) -> bool:
    """Whether a string has a named field and no backslash. As a regular expression it would make no sense."""
    return "\\" not in source and _FIELD.search(source) is not None


def template_pattern(template: str) -> str:
    """The regular expression of a template. A field with a colon, as in `{id:[0-9]+}`, gives its own.

    Raises:
        DataError: A brace is unmatched, or the template has nothing but fields.
    """
    wordings = [""]
    fields = []
    try:
        for wording, name, own, _ in string.Formatter().parse(template):
            wordings[-1] += wording
            if name is not None:
                fields.append(own)
                wordings.append("")
    except ValueError as cause:
        raise DataError(f"It is not a template: {cause}. Write a literal brace twice.") from None
    fixed = "".join(wordings)
    if not fixed.strip() and not all(fields):
        raise DataError(
            "It has no fixed wording, so it would erase every text. Add the words around the fields."
        )
    brackets = "".join(bracket for bracket in _BRACKETS if bracket in fixed)
    parts = [_wording(wordings[0])]
    for own, before, after in zip(fields, wordings, wordings[1:], strict=False):
        if own:
            parts.append(f"(?:{own})")
        elif after.startswith(("\n", "\r\n")) or (not after and "\n" in fixed):
            parts.append(r"[^\r\n]+" if before else _ONE_WORD)
        elif before and after.strip():
            parts.append(_words_up_to(after, brackets))
        else:
            parts.append(_ONE_WORD)
        parts.append(_wording(after))
    return "".join(parts)


def _wording(text: str) -> str:
    return r"\r?\n".join(map(escape, text.replace("\r\n", "\n").split("\n")))


def _words_up_to(wording: str, brackets: str) -> str:
    """A few words on one line, which end where the wording first follows them."""
    delimiter = wording[0]
    barred = r"\s" + escape(brackets + _UNSPACED_STOPS)
    if delimiter.isalnum() or delimiter.isspace():
        word = f"[^{barred}]+?"
    else:
        letter = f"[^{barred}{escape(delimiter)}]"
        # Within 1.2.2020, 12:30 or example.org the sign does not end the field.
        inner = delimiter in ".,:" and not wording[1:2].strip()
        word = f"{letter}+(?:{escape(delimiter)}[0-9a-z]{letter}*)*" if inner else f"{letter}+"
    return f"{word}(?: {word}){{0,{MAX_FIELD_WORDS - 1}}}?"
