import numpy as np
import pytest
from scipy.stats import binom

from tests.engine.test_engine import check
from tests.enumeration import Enumeration, booleans, random_formula
from unswayed.engine import Engine
from unswayed.errors import ModelError, TooLargeError
from unswayed.model import Model, Rule
from unswayed.model.formulas import Atom, Cardinality, Iff, Not, OneOf, Or


@pytest.mark.parametrize("entries_of_digit", [10**6, 1])
def test_counts_match_enumeration_hard_soft_and_nested(monkeypatch, entries_of_digit):
    monkeypatch.setattr("unswayed.engine.factors.LARGEST_RULE_TABLE", 8)
    monkeypatch.setattr("unswayed.engine.factors._MOST_ENTRIES_OF_DIGIT", entries_of_digit)
    rng = np.random.default_rng(entries_of_digit)
    variables = booleans(8)

    def count():
        operands = tuple(
            random_formula(rng, variables, int(rng.random() < 0.2)) for _ in range(rng.integers(4, 13))
        )
        bound, other = map(int, rng.integers(len(operands) + 2, size=2))
        least, most = [(bound, len(operands)), (0, bound), (bound, bound), (bound, other)][rng.integers(4)]
        return Cardinality(operands, least, most)

    for _ in range(50):
        nested = Cardinality((count(), *map(Atom, range(4))), 2, 5)
        formula = [count(), Not(count()), Or((Atom(0), count())), Iff(Atom(1), count()), nested][
            rng.integers(5)
        ]
        group = [Rule(OneOf((Atom(5), Atom(6), Atom(7)), True))] * rng.integers(2)
        model = Model(variables, (Rule(formula, rng.choice([None, 2.0, -1.5])), *group))
        try:
            Enumeration(model)
        except ModelError:
            with pytest.raises(ModelError, match="No world"):
                Engine(model)
        else:
            check(model, rng, rows=4)


@pytest.mark.parametrize(("least", "count"), [(70, 200), (190, 200), (105, 220)])
def test_a_long_count_is_a_binomial_tail_at_polynomial_cost(least, count):
    enough = Cardinality(tuple(map(Atom, range(count))), least, count)
    engine = Engine(Model(booleans(count + 1), (Rule(Iff(Atom(count), enough)),)))
    share = least / count
    answer = engine.run(np.full((count, 1), share), np.arange(count), np.array([count]))
    assert answer.marginals[0, 0] == pytest.approx(binom.sf(least - 1, count, share), rel=1e-9)
    assert engine.cost < 50 * count * least


def test_a_count_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(TooLargeError, match="up to 5,000 of 10,000"):
        Engine(Model(booleans(10_000), (Rule(Cardinality(tuple(map(Atom, range(10_000))), 5000, 10_000)),)))
