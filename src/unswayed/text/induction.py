"""Deriving a grammar from pairs of clean and marked texts."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from unswayed.errors import DataError
from unswayed.text.grammar import MAX_SLOTS, MIDDLE, PREFIX, SUFFIX, Grammar, join_options
from unswayed.text.literals import shared_length

# Each is tried as the share of notes beyond which an option no longer links them into a family.
_COMMON_SHARES = (0.3, 0.6, 1.0)

Row = tuple[str, ...]
Slots = list[list[str]]


def notes_from_pairs(clean: Sequence[str], marked: Sequence[str]) -> Grammar:
    """A grammar that holds every note by which a marked text differs from its clean one.

    Where the notes recombine a few parts, it has slots, and so also holds combinations that were not seen.

    Args:
        clean: The texts without notes.
        marked: The same texts, each with a note at an end or in the middle.

    Returns:
        The notes, with the placements that were seen.

    Raises:
        DataError: The lists differ in length or not at all, or a marked text is no clean one plus a note.

    Examples:
        >>> list(notes_from_pairs(["Paris - rain"], ["Paris (AP) - rain"]).notes())
        ['(AP)']
    """
    if len(clean) != len(marked):
        raise DataError(
            f"There are {len(clean)} clean texts and {len(marked)} marked ones. Give them in pairs."
        )
    notes: dict[str, None] = {}
    placements: dict[str, None] = {}
    for row, (text, variant) in enumerate(zip(clean, marked, strict=True), 1):
        for note, templates in _insertions(text.strip(), variant.strip(), row):
            notes[note] = None
            placements.update(dict.fromkeys(templates))
    if not notes:
        raise DataError("No marked text differs from its clean text. Check the two columns.")
    return Grammar.from_styles(infer_styles(list(notes)), placements=sorted(placements))


def _insertions(text: str, variant: str, row: int) -> list[tuple[str, tuple[str, ...]]]:
    if not text:
        return [(variant, (PREFIX, SUFFIX))] if variant else []
    # A short text may also occur inside its note, so the ends come first, and of those a whole word.
    ends = [
        start for start in (0, len(variant) - len(text)) if start >= 0 and variant.startswith(text, start)
    ]
    ends.sort(key=lambda start: not (variant[start - 1] if start else variant[len(text) :][:1]).isspace())
    start = ends[0] if ends else variant.find(text)
    if start >= 0:
        before = variant[:start]
        after = variant[start + len(text) :]
        found = [
            (before.strip(), ("{note}" + before[len(before.rstrip()) :] + "{text}",)),
            (after.strip(), ("{text}" + after[: len(after) - len(after.lstrip())] + "{note}",)),
        ]
        return [(note, templates) for note, templates in found if note]
    return _respaced_insertion(text.split(), variant.split(), row)


def _respaced_insertion(words: list[str], longer: list[str], row: int) -> list[tuple[str, tuple[str, ...]]]:
    """The note of a pair whose marked text does not hold the clean one letter for letter."""
    if longer == words:
        return []
    if longer[-len(words) :] == words:
        return [(" ".join(longer[: -len(words)]), (PREFIX,))]
    if longer[: len(words)] == words:
        return [(" ".join(longer[len(words) :]), (SUFFIX,))]
    for clean, marked, joint in ((words, longer, " "), (list(" ".join(words)), list(" ".join(longer)), "")):
        # Whole words are tried first, so that a note which begins like the next word is not cut.
        shared = shared_length([clean, marked])
        end = shared + len(marked) - len(clean)
        note = joint.join(marked[shared:end]).strip()
        if note and end > shared and marked[end:] == clean[shared:]:
            return [(note, (MIDDLE,))]
    raise DataError(f"In row {row} the marked text is not the clean text plus a note. Mend or drop that row.")


def infer_styles(notes: list[str], *, notes_per_option: float = 2) -> list[Slots]:
    """Of a few ways to group the notes into families, the one that describes them most briefly.

    A family gets slots only if it has at least `notes_per_option` notes for each of their options.
    """
    regular = [note for note in notes if note.split(" ") == note.split()]
    odd = [note for note in notes if note.split(" ") != note.split()]
    if not regular:
        return [[notes]]
    rows = _segment(regular)
    candidates = [[[notes]]]
    for common in _COMMON_SHARES:
        styles = []
        listed = list(odd)
        for family in _families(rows, common):
            members = [join_options(row) for row in family]
            slots = _merge_constants([sorted(set(column)) for column in zip(*_segment(members), strict=True)])
            if notes_per_option * sum(map(len, slots)) <= len(members):
                styles.append(slots)
            else:
                listed += members
        candidates.append([*styles, [listed]] if listed else styles)
    return min(candidates, key=lambda styles: _bits(styles, len(notes)))


def _bits(styles: list[Slots], notes: int) -> float:
    """The cost of spelling the options, at about four bits a letter, and of picking out each note seen."""
    letters = sum(len(option) + 1 for style in styles for slot in style for option in slot)
    return 4 * letters + notes * math.log2(sum(math.prod(map(len, style)) for style in styles))


def _segment(notes: list[str]) -> list[Row]:
    """Cut each note into the same number of parts, some of them perhaps empty."""
    rest = [note.split(" ") for note in notes]
    columns: list[list[str]] = []
    while any(rest) and len(columns) < MAX_SLOTS - 1:
        # An option ends where it rejoins the others: before a word that also follows another opening.
        openings: dict[str, set[str]] = defaultdict(set)
        for words in rest:
            for word in words[1:]:
                openings[word].add(words[0])
        every = len({words[0] for words in rest if words})
        enough = min(every, max(2, every // 4 + 1))
        cuts = [
            next((i for i in range(1, len(words)) if len(openings[words[i]]) >= enough), len(words))
            for words in rest
        ]
        columns.append([" ".join(words[:cut]) for words, cut in zip(rest, cuts, strict=True)])
        rest = [words[cut:] for words, cut in zip(rest, cuts, strict=True)]
    return list(zip(*columns, map(" ".join, rest), strict=True))


def _families(rows: list[Row], common: float) -> list[list[Row]]:
    """Notes linked by shared options. An option that more than a `common` share have links nothing."""
    links = []
    count = len(rows)
    for column in zip(*rows, strict=True):
        options, first, inverse, uses = np.unique(
            np.array(column, object), return_index=True, return_inverse=True, return_counts=True
        )
        telling = np.flatnonzero(((uses <= common * count) & (options != ""))[inverse])
        links.append(np.stack([telling, first[inverse[telling]]]))
    edges = np.hstack(links)
    if not edges.size:
        return [rows]
    _, labels = connected_components(sp.coo_matrix((np.ones(edges.shape[1]), tuple(edges)), (count, count)))
    families = defaultdict(list)
    for label, row in zip(labels, rows, strict=True):
        families[label].append(row)
    return list(families.values())


def _merge_constants(slots: Slots) -> Slots:
    merged = slots[:1]
    for slot in slots[1:]:
        if len(slot) == 1 or len(merged[-1]) == 1:
            merged[-1] = [join_options([left, right]) for left in merged[-1] for right in slot]
        else:
            merged.append(slot)
    return merged
