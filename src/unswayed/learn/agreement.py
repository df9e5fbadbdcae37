"""What witnesses' agreement says of a truth that nobody labelled.

Each witness's opinion is replaced by what the other witnesses predict of it, which Guttman called its image.
Noise has no image, and loudness earns no weight. Unlike a model with one hidden class, this keeps sensors
that look for different things, so long as each is borne out by some other witness.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, expit

from unswayed.arrays import Bools, Floats

_CHANCE_OF_FALSE_AGREEMENT = 0.001
_RIDGE = 0.02  # keeps near copies from being played off against each other
_LEAST_SPREAD = 1e-9


@dataclass(frozen=True, eq=False)
class Consensus:
    """`score` rises with the truth, and is standardised. It is None unless two witnesses are borne out."""

    score: Floats | None
    shares: Floats  # of each witness's variance, that the others explain
    borne_out: Bools  # where that is more than chance gives


def _images(opinions: Floats) -> Floats:
    """The ridge regression of each centred opinion on all the others."""
    spread = np.maximum(opinions.std(axis=1, keepdims=True), _LEAST_SPREAD)
    standard = opinions / spread
    precision = np.linalg.inv(standard @ standard.T / standard.shape[1] + _RIDGE * np.eye(len(standard)))
    residuals = precision @ standard / np.diag(precision)[:, None]
    return np.asarray((standard - residuals) * spread)


def consensus(opinions: Floats) -> Consensus:
    """Pool log-odds, (witnesses, rows), each measured from its witness's usual level."""
    witnesses, rows = opinions.shape
    opinions = opinions - opinions.mean(axis=1, keepdims=True)
    variance = opinions.var(axis=1)
    varies = variance > _LEAST_SPREAD**2
    unexplained = (opinions - _images(opinions)).var(axis=1)
    shares = 1 - np.divide(unexplained, variance, out=np.ones(witnesses), where=varies)
    borne_out = rows * shares > chdtri(witnesses - 1, _CHANCE_OF_FALSE_AGREEMENT)
    if borne_out.sum() < 2:
        return Consensus(None, shares, borne_out)
    total = _images(opinions[borne_out]).sum(axis=0)
    return Consensus(total / total.std(), shares, borne_out)


def _logistic(score: Floats, votes: Floats, slopes: tuple[float, float | None]) -> Floats:
    """The slope, within these limits, and the offset with which the score best predicts the votes."""
    features = np.array([score, np.ones(len(score))])

    def loss(line: Floats) -> tuple[float, Floats]:
        logs = line @ features
        return (np.logaddexp(0, logs) - votes * logs).mean(), features @ (expit(logs) - votes) / len(votes)

    return np.asarray(minimize(loss, np.zeros(2), jac=True, bounds=[slopes, (None, None)]).x)


def chances(score: Floats, votes: Floats, written: Floats, witnesses: int) -> Floats:
    """Turn a consensus into probabilities, whose mean is that of the votes.

    Agreement cannot tell being right from erring together, so it does not say how sure to be. Copies of one
    witness would justify the slope of the votes, and independent witnesses a steeper one. Within that range,
    the slope stays that of the log-odds as `written`.
    """
    least = _logistic(score, votes, (0.0, None))[0]
    slope = float(np.clip(written.std(), least, least * math.sqrt(witnesses)))
    return np.asarray(expit(slope * score + _logistic(score, votes, (slope, slope))[1]))
