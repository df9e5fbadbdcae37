"""Matching the names that users type to the names that exist."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>")  # as they are when folded
_SPACE_BY_PUNCTUATION = re.compile(r" ?([=:,()]) ?")


def folded(name: str) -> str:
    """The name without what people vary freely: letter case, spacing, and how an accent is encoded."""
    spaced = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
    return _SPACE_BY_PUNCTUATION.sub(r"\1", spaced)


class NameIndex:
    """Finds a name as it is spelled, or else the only one that differs in case or spacing alone."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._folded: dict[str, str | None] = {}
        for name in self._exact:
            key = folded(name)
            self._folded[key] = None if key in self._folded else name

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._folded.get(folded(name))


def nearest(name: str, candidates: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    spelling = {folded(candidate): candidate for candidate in candidates}
    close = difflib.get_close_matches(folded(name), spelling, n=1, cutoff=cutoff)
    return spelling[close[0]] if close else None


def listing(names: Iterable[str], *, limit: int = 8) -> str:
    names = list(names)
    shown = ", ".join(map(repr, names[:limit])) or "none"
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """A sentence for an error message: the nearest name, or else the names that there are."""
    candidates = list(candidates)
    close = nearest(name, candidates)
    return f"Did you mean {close!r}?" if close else f"There are: {listing(candidates)}."
