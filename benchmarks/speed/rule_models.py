"""The five rule models of the speed headline. Each rule joins two atoms, so every peer can take them."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

# Each connective as rule text, and whether it holds, by the truth of the first atom and of the second.
_CONNECTIVES = {
    "implies": ("x{} => x{}", [[1, 1], [0, 1]]),
    "excludes": ("!(x{} ^ x{})", [[1, 1], [1, 0]]),
    "equals": ("x{} <=> x{}", [[1, 0], [0, 1]]),
}


class PairRule(NamedTuple):
    connective: str
    first: int
    second: int
    weight: float


class RuleModel(NamedTuple):
    atoms: int
    rules: list[PairRule]

    @property
    def names(self):
        return [f"x{atom}" for atom in range(self.atoms)]

    @property
    def text(self):
        return "\n".join(
            f"{rule.weight!r} {_CONNECTIVES[rule.connective][0].format(rule.first, rule.second)}"
            for rule in self.rules
        )

    @property
    def factors(self):
        """Each rule as a scope and a table of weights."""
        return [
            ((rule.first, rule.second), np.exp(np.multiply(rule.weight, _CONNECTIVES[rule.connective][1])))
            for rule in self.rules
        ]


def rule_model(name, seed=0):
    return _BUILDERS[name](np.random.default_rng(seed))


def _weighted(connective, pairs, rng, low, high):
    return [PairRule(connective, first, second, rng.uniform(low, high)) for first, second in pairs]


def _dog(_):
    implications = [PairRule("implies", child, 0, 2.0) for child in (1, 2)]
    return RuleModel(3, [*implications, PairRule("excludes", 1, 2, 3.0)])


def _taxonomy(parent_of, rng):
    """A child suggests its parent, and siblings tend to exclude each other."""
    families = {}
    for child, parent in parent_of.items():
        families.setdefault(parent, []).append(child)
    siblings = [pair for family in families.values() for pair in combinations(family, 2)]
    rules = _weighted("implies", parent_of.items(), rng, 1, 4) + _weighted("excludes", siblings, rng, 1, 4)
    return RuleModel(len(parent_of) + 1, rules)


def _guardrail(rng, categories=35, links=25):
    """Each category suggests atom 0, and a few suggest another category."""
    members = range(1, categories + 1)
    rules = _weighted("implies", [(member, 0) for member in members], rng, 2, 5)
    pairs = list(combinations(members, 2))
    linked = [pairs[index] for index in rng.choice(len(pairs), links, replace=False)]
    return RuleModel(categories + 1, rules + _weighted("implies", linked, rng, 1, 4))


def _grid(rng, side=10):
    cells = side * side
    across = [(cell, cell + 1) for cell in range(cells) if (cell + 1) % side]
    down = [(cell, cell + side) for cell in range(cells - side)]
    return RuleModel(cells, _weighted("equals", across + down, rng, -2, 2))


_BUILDERS = {
    "dog": _dog,
    "tax25": lambda rng: _taxonomy({child: child // 5 for child in range(1, 25)}, rng),
    "tax1000": lambda rng: _taxonomy({child: (child - 1) // 5 for child in range(1, 1000)}, rng),
    "guard36": _guardrail,
    "grid10": _grid,
}
MODELS = list(_BUILDERS)
