"""A compiled `HashingVectorizer.transform` that gives the same bits on any Unicode text.

Texts are decoded once into UTF-8, each n-gram is hashed in place, and a two-level bitmap puts a row's
columns in order without sorting.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from unswayed.arrays import Floats, Ints
from unswayed.jit import kernel

Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]

_ANALYZERS = ("word", "char", "char_wb")
_WORD, _CHAR, _CHAR_WB = range(3)
_OTHER, _LETTER, _SPACE, _WIDE = range(4)
_TOKEN_PATTERN = r"(?u)\b\w\w+\b"
_MAX_FEATURES = 1 << 24
_BATCH = 1 << 18  # characters at a time, so that scratch space stays in cache


def _kind(character: str) -> int:
    return _LETTER if re.match(r"\w", character) else _SPACE if character.isspace() else _OTHER


_KIND_OF_BYTE = bytes(_kind(chr(code)) if code < 128 else _WIDE for code in range(256))
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def supports(vectorizer: Any) -> bool:
    plain_words = (
        vectorizer.tokenizer is None
        and vectorizer.stop_words is None
        and vectorizer.token_pattern == _TOKEN_PATTERN
    )
    shortest, longest = vectorizer.ngram_range
    return bool(
        type(vectorizer).__name__ == "HashingVectorizer"
        and vectorizer.analyzer in _ANALYZERS
        and (plain_words or vectorizer.analyzer != "word")
        and vectorizer.input == "content"
        and vectorizer.n_features <= _MAX_FEATURES
        and 1 <= shortest <= longest
        and vectorizer.norm is None
        and not vectorizer.binary
    )


class Encoded:
    """Preprocessed texts as UTF-8, in batches, with the kind of each character."""

    def __init__(self, prepared: list[str]) -> None:
        self.lengths = np.fromiter(map(len, prepared), np.int64, len(prepared))
        self.batches: list[tuple[int, int, Bytes, Bytes]] = []
        offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        first = 0
        while first < len(prepared):
            last = max(first + 1, int(np.searchsorted(offsets, offsets[first] + _BATCH, "right")) - 1)
            encoded = "".join(prepared[first:last]).encode()
            self.batches.append((first, last, np.frombuffer(encoded, np.uint8), _kinds(encoded)))
            first = last


def hashed_counts(vectorizer: Any, texts: Sequence[str], shared: dict[object, Any] | None = None) -> Any:
    """`vectorizer.transform(texts)` as float64. Options that the kernel lacks go to scikit-learn.

    Calls on the same texts that pass one `shared` dict preprocess and encode them only once.
    """
    if not supports(vectorizer):
        return sp.csr_matrix(vectorizer.transform(texts), dtype=np.float64)
    shared = {} if shared is None else shared
    key = (vectorizer.lowercase, vectorizer.preprocessor, vectorizer.strip_accents)
    if key not in shared:
        prepare = str.lower if key == (True, None, None) else vectorizer.build_preprocessor()
        try:
            shared[key] = Encoded(list(map(prepare, texts)))
        except UnicodeEncodeError:  # A lone surrogate: scikit-learn fails only if it lands in an n-gram.
            return sp.csr_matrix(vectorizer.transform(texts), dtype=np.float64)
    analyzer = _ANALYZERS.index(vectorizer.analyzer)
    size = int(vectorizer.n_features)
    (shortest, longest) = map(int, vectorizer.ngram_range)
    lengths = shared[key].lengths

    # A text of n characters has at most n / 3 + 1 tokens, or 2n + 1 characters once its words are padded.
    units = lengths // 3 + 1 if analyzer == _WORD else lengths if analyzer == _CHAR else 2 * lengths + 1
    room = int(np.minimum(units * (longest - shortest + 1), size).sum())
    indices = np.empty(room, np.int32)
    values = np.empty(room, np.float64)
    indptr = np.zeros(len(texts) + 1, np.int64)
    totals = np.zeros(size, np.int32)
    for first, last, encoded, kinds in shared[key].batches:
        _count_rows(
            encoded,
            kinds,
            lengths[first:last],
            analyzer,
            shortest,
            longest,
            bool(vectorizer.alternate_sign),
            totals,
            indptr[first : last + 1],
            indices,
            values,
        )
    indices.resize(indptr[-1], refcheck=False)
    values.resize(indptr[-1], refcheck=False)
    return sp.csr_matrix((values, indices, indptr), (len(texts), size))


def side_by_side(parts: Sequence[Any]) -> Any:
    """`scipy.sparse.hstack` with one copy, not two. Copying is a large share of what remains to be done."""
    indptr = np.asarray(np.sum([part.indptr for part in parts], axis=0, dtype=np.int64))
    width = sum(part.shape[1] for part in parts)
    indices = np.empty(indptr[-1], np.int32 if width < 2**31 else np.int64)
    values = np.empty(indptr[-1])
    cursors = indptr[:-1].copy()
    offset = 0
    for part in parts:
        _append_rows(part.indptr, part.indices, part.data, offset, cursors, indices, values)
        offset += part.shape[1]
    return sp.csr_matrix((values, indices, indptr), (len(cursors), width))


@kernel
def _append_rows(
    indptr: Ints, columns: Ints, data: Floats, offset: int, cursors: Positions, indices: Ints, values: Floats
) -> None:
    for row in range(len(cursors)):
        source, target, count = indptr[row], cursors[row], indptr[row + 1] - indptr[row]
        for i in range(count):
            indices[np.uint64(target + i)] = columns[np.uint64(source + i)] + offset
            values[np.uint64(target + i)] = data[np.uint64(source + i)]
        cursors[row] += count


def _kinds(encoded: bytes) -> Bytes:
    """Whether each character is a letter, a space or neither, by this interpreter's own Unicode tables."""
    # One byte is left for each character: its kind, or a mark for those beyond ASCII.
    kinds = np.frombuffer(bytearray(encoded).translate(_KIND_OF_BYTE, _CONTINUATION_BYTES), np.uint8)
    wide = np.flatnonzero(kinds == _WIDE)
    characters = encoded.translate(None, bytes(range(128))).decode()
    distinct, inverse = np.unique(
        np.frombuffer(characters.encode("utf-32-le"), np.uint32), return_inverse=True
    )
    kinds[wide] = np.array([_kind(chr(code)) for code in distinct.tolist()], np.uint8)[inverse]
    return kinds


@intrinsic  # type: ignore[untyped-decorator]
def _lowest_bit(_context: Any, _word: Any) -> Any:
    def emit(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _four_bytes(_context: Any, array: Any, _index: Any) -> Any:
    """One unaligned load. Every platform that numba supports is little-endian, as MurmurHash3 expects."""

    def emit(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = target.make_array(signature.args[0])(target, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(32).as_pointer())
        return builder.load(address, align=1)

    return types.uint32(array, types.int64), emit


@kernel
def _scramble(word: np.uint32) -> np.uint32:
    word = np.uint32(word * np.uint32(0xCC9E2D51))
    word = np.uint32((word << np.uint32(15)) | (word >> np.uint32(17)))
    return np.uint32(word * np.uint32(0x1B873593))


@kernel
def _murmur(buffer: Bytes, start: int, stop: int) -> int:
    """Signed 32-bit MurmurHash3 with seed 0. The buffer must extend four bytes past `stop`."""
    state, at = np.uint32(0), start
    while at + 4 <= stop:
        state = np.uint32(state ^ _scramble(_four_bytes(buffer, at)))
        state = np.uint32((state << np.uint32(13)) | (state >> np.uint32(19)))
        state = np.uint32(state * np.uint32(5) + np.uint32(0xE6546B64))
        at += 4
    tail = np.uint32(_four_bytes(buffer, at) & np.uint32((1 << (8 * (stop - at))) - 1))
    state = np.uint32(state ^ _scramble(tail) ^ np.uint32(stop - start))
    state = np.uint32((state ^ (state >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    state = np.uint32((state ^ (state >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.int64(np.int32(state ^ (state >> np.uint32(16))))  # type: ignore[return-value]


@kernel
def _lay_out(
    encoded: Bytes, at: int, kinds: Bytes, analyzer: int, buffer: Bytes, starts: Positions, runs: Positions
) -> tuple[int, int]:
    """Write one text's units (tokens, each with a space after it, or characters) into `buffer`.

    Unit i begins at `starts[i]`, and n-grams stay within units `runs[r]:runs[r + 1]`. Returns the number of
    runs and the position in `encoded` of the next text.
    """
    length, written, units, count = len(kinds), 0, 0, 0
    starts[0] = runs[0] = 0
    for i in range(length):
        kind, lead = kinds[i], encoded[at]
        before = kinds[i - 1] if i else -1
        after = kinds[i + 1] if i + 1 < length else -1
        width = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
        if analyzer == _WORD:
            copied = kind == _LETTER and (before == _LETTER or after == _LETTER)
            opens, closes = False, copied and after != _LETTER
        elif analyzer == _CHAR:
            copied = kind != _SPACE or (before != _SPACE and after != _SPACE)
            opens, closes = not copied and before != _SPACE, False
        else:
            copied = kind != _SPACE
            opens = copied and (before == _SPACE or before == -1)
            closes = copied and (after == _SPACE or after == -1)
        if opens:
            buffer[written] = 32
            written += 1
            units += 1
            starts[units] = written
        if copied:
            for offset in range(width):
                buffer[written + offset] = encoded[at + offset]
            written += width
            if analyzer != _WORD:
                units += 1
                starts[units] = written
        if closes:
            buffer[written] = 32
            written += 1
            units += 1
            starts[units] = written
            if analyzer == _CHAR_WB:
                count += 1
                runs[count] = units
        at += width
    if analyzer != _CHAR_WB:
        count = 1
        runs[1] = units
    return count, at


@kernel
def _count_rows(
    encoded: Bytes,
    kinds: Bytes,
    lengths: Positions,
    analyzer: int,
    shortest: int,
    longest: int,
    signed: bool,
    totals: NDArray[np.int32],
    indptr: Positions,
    indices: NDArray[np.int32],
    values: NDArray[np.float64],
) -> None:
    size, most = len(totals), 0
    for length in lengths:
        most = max(most, length)
    buffer = np.zeros(6 * most + 8, np.uint8)
    starts, runs = np.zeros(2 * most + 3, np.int64), np.zeros(most + 2, np.int64)
    seen, seen_words = np.zeros(size // 64 + 1, np.int64), np.zeros(size // 4096 + 1, np.int64)
    power_of_two, trailing = size & (size - 1) == 0, int(analyzer == _WORD)
    at, character, filled = 0, 0, indptr[0]
    for row in range(len(lengths)):
        text = kinds[character : character + lengths[row]]
        count, at = _lay_out(encoded, at, text, analyzer, buffer, starts, runs)
        character += lengths[row]
        for run in range(count):
            begin, end = runs[run], runs[run + 1]
            # A padded word shorter than every n-gram counts once, whole.
            least = min(shortest, end - begin) if analyzer == _CHAR_WB else shortest
            for n in range(least, min(longest, end - begin) + 1):
                for unit in range(begin, end - n + 1):
                    code = _murmur(buffer, starts[np.uint64(unit)], starts[np.uint64(unit + n)] - trailing)
                    column = abs(code) & (size - 1) if power_of_two else abs(code) % size
                    totals[np.uint64(column)] += 1 - 2 * (signed & (code < 0))
                    seen[np.uint64(column >> 6)] |= 1 << (column & 63)
                    seen_words[np.uint64(column >> 12)] |= 1 << ((column >> 6) & 63)
        for top in range(len(seen_words)):
            words, seen_words[top] = seen_words[top], 0
            while words:
                word = top * 64 + _lowest_bit(words)
                words &= words - 1
                bits, seen[word] = seen[word], 0
                while bits:
                    column = word * 64 + _lowest_bit(bits)
                    bits &= bits - 1
                    indices[np.uint64(filled)] = column
                    values[np.uint64(filled)] = totals[np.uint64(column)]
                    totals[np.uint64(column)] = 0
                    filled += 1
        indptr[row + 1] = filled
