"""The directions of weight space that respond to a note."""

import itertools
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from unswayed.arrays import Floats, Ints
from unswayed.errors import OptionError
from unswayed.text.features import Extractor, Features, Sparse, keep_columns, used_columns
from unswayed.text.grammar import Grammar

# The basis is dense, so a larger family of notes is represented by a sample of this size.
MAX_NOTES = 4_000
_MAX_BASIS_CELLS = 20_000_000
_RANDOM_NOTES = 250


@dataclass(frozen=True, eq=False)
class Guard:
    """Projects weights, or updates to them, off the notes' subspace.

    Attributes:
        size: The model's number of features.
        coordinates: The features that notes have.
        basis: Orthonormal columns that span the notes, with a row for each of `coordinates`.
        pinned: The features that are held at zero.
    """

    size: int
    coordinates: Ints
    basis: Floats
    pinned: Ints

    def project(self, update: Floats, *, axis: int = -1) -> Floats:
        """Remove from weights, or from an update to them, whatever a note would respond to.

        Args:
            update: A vector or a matrix, which is left as it is.
            axis: The axis along which the features lie. The default suits scikit-learn's `coef_`.

        Returns:
            The projected copy.

        Raises:
            OptionError: That axis does not have one entry for each feature.
        """
        projected = np.array(update, np.float64)
        if projected.ndim not in (1, 2) or projected.shape[axis] != self.size:
            raise OptionError(
                f"The update has shape {projected.shape}. Give {self.size} features along axis {axis}."
            )
        self.project_in_place(np.moveaxis(projected, axis, 0))
        return projected

    def project_in_place(self, weights: Floats) -> Floats:
        """Project without a copy.

        Args:
            weights: A row for each feature.

        Returns:
            The same array, changed.
        """
        weights[self.coordinates] -= self.basis @ (self.basis.T @ weights[self.coordinates])
        weights[self.pinned] = 0
        return weights

    def within(self, columns: Ints) -> "Guard":
        """Narrow the guard to some of the features.

        Args:
            columns: The features to keep, sorted. They must include `coordinates`.

        Returns:
            The guard for weights that have only those rows.
        """
        pinned = np.flatnonzero(np.isin(columns, self.pinned))
        return Guard(len(columns), np.searchsorted(columns, self.coordinates), self.basis, pinned)


def note_subspace(features: Extractor, grammar: Grammar, rng: np.random.Generator) -> Guard:
    """The guard for a grammar, from a few notes whose features span those of all the others."""
    matrix, pinned = _featurise_notes(features, grammar, rng)
    matrix.data[np.isin(matrix.indices, pinned)] = 0
    matrix.eliminate_zeros()
    used = used_columns(matrix)
    # Blocks are normalised apart, so each must ignore the notes on its own.
    columns = [used[(span.start <= used) & (used < span.stop)] for span in features.spans]
    # Where notes and texts share features, half of the dimensions are left to the texts.
    shared = [block.hashed for block in features.blocks] if isinstance(features, Features) else [True]
    bases = [
        _row_basis(keep_columns(matrix, block), (span.stop - span.start) // (1 + halved))
        for block, span, halved in zip(columns, features.spans, shared, strict=True)
    ]
    return Guard(features.size, used, scipy.linalg.block_diag(*bases), pinned)


def note_features(features: Extractor, grammar: Grammar, rng: np.random.Generator) -> Ints:
    """The features that a note has, or makes where it meets a text."""
    matrix, joining = _featurise_notes(features, grammar, rng)
    return np.union1d(used_columns(matrix), joining)


def _featurise_notes(features: Extractor, grammar: Grammar, rng: np.random.Generator) -> tuple[Sparse, Ints]:
    """The features of representative notes, and the n-grams that join a note to a text."""
    notes = representative_notes(grammar, rng)
    # An empty text brings in the placements' own words.
    framed = [placement.apply(notes[0], "").strip() for placement in grammar.placements]
    return features.transform(notes + framed), _joining_features(features, grammar, notes)


def representative_notes(grammar: Grammar, rng: np.random.Generator) -> list[str]:
    """The random notes catch what spanning ones miss: long n-grams, and features not linear in the counts."""
    if grammar.size <= 2 * _RANDOM_NOTES:
        return list(dict.fromkeys(grammar.notes()))
    spanning = list(dict.fromkeys(itertools.islice(grammar.spanning_notes(), 4 * MAX_NOTES)))
    if len(spanning) > MAX_NOTES:
        return list(dict.fromkeys(grammar.sample(MAX_NOTES, rng)))
    return list(dict.fromkeys(spanning + grammar.sample(_RANDOM_NOTES, rng)))


def _row_basis(rows: Sparse, most: int) -> Floats:
    """An orthonormal basis of the rows' span, from a pivoted Cholesky factor of their Gram matrix."""
    if not rows.nnz or not most:
        return np.zeros((rows.shape[1], 0))
    gram = (rows @ rows.T).toarray()
    _, order, rank, _ = scipy.linalg.lapack.dpstrf(gram, tol=1e-11 * gram.max())
    rank = min(rank, most, _MAX_BASIS_CELLS // rows.shape[1])
    return np.asarray(scipy.linalg.qr(rows[order[:rank] - 1].T.toarray(), mode="economic")[0])


def _joining_features(features: Extractor, grammar: Grammar, notes: list[str]) -> Ints:
    """The vocabulary's word n-grams that run from a text into a note, or out of one."""
    if not isinstance(features, Features):
        return np.zeros(0, np.intp)
    pinned = []
    for block, span in zip(features.blocks, features.spans, strict=True):
        if block.hashed or block.counter.analyzer != "word" or block.counter.ngram_range[1] == 1:
            continue
        longest = block.counter.ngram_range[1]
        heads = set()
        tails = set()
        framed = [placement.apply(note, "") for placement in grammar.placements for note in notes]
        for tokens in map(block.tokenize, dict.fromkeys(framed + notes)):
            for n in range(1, min(longest, len(tokens) + 1)):
                heads.add(" " + " ".join(tokens[:n]))
                tails.add(" ".join(tokens[-n:]) + " ")
        for gram, column in block.counter.vocabulary_.items():
            cut = gram.find(" ")
            while cut >= 0 and gram[cut:] not in heads and gram[: cut + 1] not in tails:
                cut = gram.find(" ", cut + 1)
            if cut >= 0:
                pinned.append(span.start + column)
    return np.sort(np.array(pinned, np.intp))
