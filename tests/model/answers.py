"""A model's answers by enumeration, by column name."""

import numpy as np

from tests.enumeration import Enumeration


def _answer(model, scores):
    given = [list(model.columns).index(name) for name in scores]
    return Enumeration(model).answer(np.array([*scores.values()]).reshape(-1, 1), given)


def marginals(model, **scores):
    return dict(zip(model.columns, _answer(model, scores)[0][:, 0], strict=True))


def log_z(model):
    return _answer(model, {})[1][0]
