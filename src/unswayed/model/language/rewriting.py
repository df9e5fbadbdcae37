"""New weights and trust lines, written into a rule file with everything else left as it was."""

import math
from collections.abc import Mapping
from itertools import accumulate

from unswayed.errors import ModelError
from unswayed.model.checks import check_trust
from unswayed.model.core import Source, Trust
from unswayed.model.language.statements import Trusted, column_spelling, statements
from unswayed.model.text import Text


def _trust_line(column: str, trust: Trust) -> str:
    check_trust(trust)
    clip = f" clip={float(trust.clip)!r}" if math.isfinite(trust.clip) else ""
    empty = "" if trust.empty is None else f" empty={float(trust.empty)!r}"
    settings = f"scale={float(trust.scale)!r} bias={float(trust.bias)!r}{clip}{empty}"
    return f"trust {column_spelling(column)} {settings}"


def rewritten(text: Text, weights: Mapping[Source, float], trust: Mapping[str, Trust]) -> str:
    """The text with these weights in place, and these trust lines replaced or added."""
    starts = [0, *accumulate(len(line) + 1 for line in text.content.split("\n"))]
    edits = []
    for source, weight in weights.items():
        if source.weight_span is None or source.line >= len(starts) or not math.isfinite(weight):
            raise ModelError(f"{source}: only a soft rule of this text can take a new, finite weight.")
        first, last = (starts[source.line - 1] + column for column in source.weight_span)
        apart = "" if text.content[last : last + 1].isspace() else " "
        edits.append((first, last, f"{float(weight)!r}{apart}"))
    new = dict(trust)
    if trust:
        for line in statements(text):
            if isinstance(line, Trusted) and line.column in new:
                edits.append((line.start, line.end, _trust_line(line.column, new.pop(line.column))))
    pieces = []
    position = 0
    for first, last, replacement in sorted(edits):
        pieces += [text.content[position:first], replacement]
        position = last
    content = "".join(pieces) + text.content[position:]
    if not new:
        return content
    return content.rstrip("\n") + "\n\n" + "".join(f"{_trust_line(*item)}\n" for item in new.items())
