"""Feature extractors: blocks of n-gram counts whose structure is known, or any function as a black box."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from unswayed.arrays import Floats, Ints
from unswayed.errors import ModelError

Sparse = Any  # A scipy CSR matrix of float64; scipy ships no types.
Norm = Literal["l1", "l2"] | None

# Below this many characters scikit-learn is done before the compiled featuriser has loaded.
_WORTH_COMPILING = 2_000


def entry_rows(matrix: Sparse) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def keep_columns(matrix: Sparse, columns: Ints) -> Sparse:
    """`matrix[:, columns]` for sorted columns, without a copy of the values when none is dropped."""
    position = np.full(matrix.shape[1], -1, np.int32)
    position[columns] = np.arange(len(columns))
    indices = position[matrix.indices]
    shape = (matrix.shape[0], len(columns))
    kept = indices >= 0
    if kept.all():
        return sp.csr_matrix((matrix.data, indices, matrix.indptr), shape)
    indptr = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr]
    return sp.csr_matrix((matrix.data[kept], indices[kept], indptr), shape)


def used_columns(*matrices: Sparse) -> Ints:
    used = np.zeros(matrices[0].shape[1], bool)
    for matrix in matrices:
        used[matrix.indices] = True
    return np.flatnonzero(used)


def _worth_compiling(texts: Sequence[str]) -> bool:
    # A contest entry ships without the compiled featuriser.
    long_enough = sum(map(len, texts[:_WORTH_COMPILING])) >= _WORTH_COMPILING
    return long_enough and find_spec("unswayed.text.hashing") is not None


def _normalise(matrix: Sparse, norm: Norm) -> Sparse:
    from sklearn.utils import sparsefuncs_fast

    if norm == "l2":
        sparsefuncs_fast.inplace_csr_row_normalize_l2(matrix)
    elif norm == "l1":
        sparsefuncs_fast.inplace_csr_row_normalize_l1(matrix)
    return matrix


@dataclass(frozen=True, eq=False)
class Block:
    """One family of n-grams: `weight * normalised(idf * tf(counts))`.

    `counter` is a HashingVectorizer or a fitted CountVectorizer that yields raw counts.
    """

    counter: Any
    tf: Literal["count", "log", "binary"] = "count"
    idf: Floats | None = None
    norm: Norm = None
    weight: float = 1.0

    def __post_init__(self) -> None:
        if self.tf not in ("count", "log", "binary") or self.norm not in (None, "l1", "l2"):
            raise ModelError("A block's tf is count, log or binary, and its norm is l1, l2 or None.")
        if self.tf != "count" and getattr(self.counter, "alternate_sign", False):
            raise ModelError("Signed hashing gives negative counts. Use it with plain counts only.")
        idf = self.idf
        if idf is not None and (idf.shape != (self.size,) or not (np.isfinite(idf) & (idf > 0)).all()):
            raise ModelError(f"A block's idf must be {self.size} positive numbers.")

    @property
    def hashed(self) -> bool:
        return hasattr(self.counter, "n_features")

    @property
    def size(self) -> int:
        return int(self.counter.n_features) if self.hashed else len(self.counter.vocabulary_)

    @property
    def tokenize(self) -> Callable[[str], list[str]]:
        """From a text to the words of which its word n-grams are made."""
        prepare = self.counter.build_preprocessor()
        split = self.counter.build_tokenizer()
        stop_words = self.counter.get_stop_words() or ()
        return lambda text: [token for token in split(prepare(text)) if token not in stop_words]

    def counts(self, texts: Sequence[str], shared: dict[object, Any] | None = None) -> Sparse:
        if not len(texts):
            return sp.csr_matrix((0, self.size))
        if self.hashed and _worth_compiling(texts):
            from unswayed.text.hashing import hashed_counts

            return hashed_counts(self.counter, texts, shared)
        return sp.csr_matrix(self.counter.transform(texts), dtype=np.float64)

    def values(self, counts: Floats, columns: Ints) -> Floats:
        """The unnormalised features for these counts at these columns."""
        if self.tf == "binary":
            counts = (counts > 0).astype(np.float64)
        elif self.tf == "log":
            counts = np.log(np.maximum(counts, 1)) + (counts > 0)
        return counts if self.idf is None else counts * self.idf[columns]

    def transform(self, texts: Sequence[str], shared: dict[object, Any] | None = None) -> Sparse:
        matrix = self.counts(texts, shared)
        matrix.data = self.values(matrix.data, matrix.indices)
        _normalise(matrix, self.norm)
        if self.weight != 1:
            matrix.data *= self.weight
        return matrix


@dataclass(frozen=True, eq=False)
class Features:
    """Blocks side by side, normalised either one by one or, with `norm`, together."""

    blocks: tuple[Block, ...]
    norm: Norm = None
    # The relative error of the user's own arithmetic, which a certificate must allow for.
    precision: float = float(np.finfo(np.float64).eps)

    def __post_init__(self) -> None:
        if not self.blocks or self.norm not in (None, "l1", "l2") or not 0 <= self.precision < 1:
            raise ModelError("Features need a block, a norm of l1, l2 or None, and a precision below 1.")
        if self.norm and any(block.norm for block in self.blocks):
            raise ModelError("Normalise the blocks one by one or together, not both.")

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        ends = np.cumsum([block.size for block in self.blocks]).tolist()
        return tuple(map(slice, [0, *ends], ends))

    @property
    def size(self) -> int:
        return int(self.spans[-1].stop)

    @property
    def normalised(self) -> bool:
        return bool(self.norm) or any(block.norm for block in self.blocks)

    def transform(self, texts: Sequence[str]) -> Sparse:
        shared: dict[object, Any] = {}
        parts = [block.transform(texts, shared) for block in self.blocks]
        if len(parts) == 1:
            return _normalise(parts[0], self.norm)
        if any(block.hashed for block in self.blocks) and _worth_compiling(texts):
            from unswayed.text.hashing import side_by_side

            return _normalise(side_by_side(parts), self.norm)
        return _normalise(sp.hstack(parts, format="csr"), self.norm)


@dataclass(frozen=True, eq=False)
class BlackBox:
    """Any function from a list of texts to a matrix, dense or sparse, with a row for each."""

    function: Callable[[list[str]], Any]
    size: int
    precision: float = float(np.finfo(np.float32).eps)

    @property
    def spans(self) -> tuple[slice, ...]:
        return (slice(0, self.size),)

    @cached_property
    def normalised(self) -> bool:
        """Whether repeating a text fails to repeat its features, so that a note would dilute a text."""
        probe = "the people said that it was not a good time for one of the new films"
        once, often = np.ravel(abs(self.transform([probe, " ".join([probe] * 8)])).sum(axis=1))
        return bool(often < 7 * once or once == 0)

    def transform(self, texts: Sequence[str]) -> Sparse:
        if not len(texts):
            return sp.csr_matrix((0, self.size))
        matrix = sp.csr_matrix(self.function(list(texts)), dtype=np.float64, copy=True)
        if matrix.shape != (len(texts), self.size):
            raise ModelError(
                f"The feature function gave shape {matrix.shape} for {len(texts)} texts. "
                f"It must take a list of texts and give a row of {self.size} numbers for each."
            )
        if not np.isfinite(matrix.data).all():
            raise ModelError("The feature function gave a number that is not finite. Mend the function.")
        matrix.sum_duplicates()
        return matrix


Extractor = Features | BlackBox


@dataclass(frozen=True, eq=False, kw_only=True)
class ErasedFeatures(BlackBox):
    """The features of what an `Eraser` leaves. A note no longer just adds counts, so they are a black box."""

    eraser: Any
    inner: Extractor

    @classmethod
    def of(cls, erasers: Sequence[Any], features: Extractor) -> Extractor:
        """The features behind these erasers, of which the first reads the text."""
        for eraser in reversed(erasers):
            function = partial(_transform_erased, eraser, features)
            features = cls(function, features.size, features.precision, eraser=eraser, inner=features)
        return features


def _transform_erased(eraser: Any, features: Extractor, texts: list[str]) -> Sparse:
    return features.transform(eraser.transform(texts))


def peel_erasers(features: Extractor) -> tuple[tuple[Any, ...], Extractor]:
    """The erasers in the order in which they read a text, and the features behind them."""
    erasers = []
    while isinstance(features, ErasedFeatures):
        erasers.append(features.eraser)
        features = features.inner
    return tuple(erasers), features
