"""The refit for the contest, whose metric rests on macro-F1 and not on accuracy."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from unswayed.arrays import Floats
from unswayed.text.linear import LinearClassifier
from unswayed.unlearning.linear.fit import Settings, choose_settings, refit
from unswayed.unlearning.linear.proxy import Proxy
from unswayed.unlearning.linear.subspace import Guard

# Macro-F1 peaks where the scores give up about 0.6 of the classes' prior log-odds. Its gain flattens toward
# that point while the cost in log-loss grows with the square, so the scores go only part of the way.
_PRIOR_SHARE_GIVEN_UP = 0.4
# This moves a probability by about 0.06 at most, and adds less than 0.008 to a calibrated model's log-loss.
_MOST_SHIFT = 0.25


def refit_for_metric(
    model: LinearClassifier, guard: Guard, proxy: Proxy
) -> tuple[LinearClassifier, Settings]:
    """Refit with more freedom for rare features, and with a decision that leans toward the rarer class.

    Hashed counts come without inverse document frequencies, so a plain ridge penalty holds rare words too
    tightly. The fit therefore runs on columns that are stretched by their rarity.
    """
    stretch = _rarity(model, proxy)[:, None]
    columns = sp.diags(stretch[:, 0], format="csr")
    proxy = replace(
        proxy, clean=proxy.clean @ columns, first=proxy.first @ columns, second=proxy.second @ columns
    )
    start = replace(model, weights=guard.project(model.weights, axis=0) / stretch)
    guard = replace(guard, basis=np.linalg.qr(guard.basis * stretch[guard.coordinates])[0])

    settings = choose_settings(start, guard, proxy, fix_bias=False)
    shift = _shift(proxy)
    if settings.keeps_bias:
        fitted = refit(start, guard, proxy, settings, fix_bias=False)
    else:
        # The weights learn the scores less the shift, so that the model still ends with no bias.
        fitted = refit(replace(start, bias=shift), guard, proxy, settings, fix_bias=True)
    return replace(model, weights=fitted.weights * stretch, bias=fitted.bias - shift), settings


def _rarity(model: LinearClassifier, proxy: Proxy) -> Floats:
    """Inverse document frequencies, scaled so that each block keeps its mean squared length."""
    size = model.features.size
    uses = np.bincount(proxy.clean.indices, minlength=size)
    mass = np.bincount(proxy.clean.indices, proxy.clean.data**2, minlength=size)
    rarity: Floats = 1 + np.log((1 + len(proxy.targets)) / (1 + uses))
    for span in model.features.spans:
        weights = mass[span] if mass[span].any() else None
        rarity[span] /= np.sqrt(np.average(rarity[span] ** 2, weights=weights))
    return rarity


def _shift(proxy: Proxy) -> Floats:
    """What is taken off the scores of a model with two classes."""
    shares = proxy.targets.mean(axis=0)
    if len(shares) > 1:
        return np.zeros(len(shares))
    return np.asarray(np.clip(_PRIOR_SHARE_GIVEN_UP * logit(shares), -_MOST_SHIFT, _MOST_SHIFT))
