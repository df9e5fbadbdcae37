import itertools
import math
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import unswayed
from unswayed.errors import DataError, OptionError
from unswayed.model import Model, Role, Table, Variable

ANIMALS = unswayed.Reasoner(unswayed.parse_rules("2 dog => animal\n3 cat => animal\nat_most_one(dog, cat)."))
COLUMNS = {
    "cat": [0.25, 1.0, None],
    "id": ["007", "b", "c"],
    "dog": [0.9, 1.0, 0.5],
    "animal": [0.4, 0.5, 0.1],
}
WEATHER = unswayed.Reasoner(
    Model(
        (Variable("sky", ("sun", "rain", "None"), Role.OPTIONAL), Variable("wet", role=Role.OPTIONAL)),
        tables=(Table((0, 1), np.array([[0.45, 0.05], [0.0, 0.3], [0.1, 0.1]])),),
    )
)


def worlds(dog, animal, cat):
    """The weight of each possible (dog, animal, cat)."""
    return {
        (d, a, c): math.prod(p if on else 1 - p for p, on in zip((dog, animal, cat), (d, a, c), strict=True))
        * math.exp(2 * (a or not d) + 3 * (a or not c))
        for d, a, c in itertools.product((0, 1), repeat=3)
        if not (d and c)
    }


def chance(holds, *scores):
    weights = worlds(*scores)
    return sum(weight for world, weight in weights.items() if holds(*world)) / sum(weights.values())


@pytest.mark.parametrize(
    ("make", "as_lists"),
    [
        (pd.DataFrame, lambda result: result.to_dict("list")),
        (lambda columns: pd.DataFrame(columns).convert_dtypes(), lambda result: result.to_dict("list")),
        (pl.DataFrame, lambda result: result.to_dict(as_series=False)),
        (pl.LazyFrame, lambda result: result.collect().to_dict(as_series=False)),
        (pa.table, lambda result: result.to_pydict()),
        (pa.record_batch, lambda result: result.to_pydict()),
        (dict, lambda result: {name: list(column) for name, column in result.items()}),
        (
            lambda columns: pl.DataFrame(columns).to_dicts(),
            lambda result: pd.DataFrame(result).to_dict("list"),
        ),
    ],
)
def test_the_same_kind_comes_out(make, as_lists):
    scores = make(COLUMNS)
    result = ANIMALS.marginals(scores)
    assert type(result) is type(scores)
    result = as_lists(result)
    assert list(result) == ["id", "dog", "animal", "cat", "row:reason"]
    assert result["id"] == COLUMNS["id"]
    expected = [chance(lambda d, a, c: a, *row) for row in ((0.9, 0.4, 0.25), (0.5, 0.1, 0.5))]
    assert result["animal"][::2] == pytest.approx(expected, rel=1e-12)
    assert pd.isna(result["animal"][1])
    assert "at_most_one" in result["row:reason"][1]
    best = as_lists(ANIMALS.most_probable(scores))
    assert best["dog"][::2] == [1, 0]
    assert pd.isna(best["dog"][1])
    assert as_lists(ANIMALS.marginals(make({name: [0.5] for name in COLUMNS}), reasons=True))["row:reason"]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_no_rows(make):
    assert ANIMALS.marginals(make({name: np.empty(0) for name in ANIMALS.sensors}), reasons=True).shape == (
        0,
        4,
    )


def test_the_index_is_kept_and_the_input_is_untouched():
    scores = pd.DataFrame(COLUMNS, index=pd.Index([5, 5, 2], name="frame"))
    result = ANIMALS.marginals(scores)
    assert result.index.equals(scores.index)
    result.iloc[0, :2] = ["changed", 0.0]
    assert scores.equals(pd.DataFrame(COLUMNS, index=scores.index))


def test_one_row_in_each_form():
    row = {"dog": 0.9, "animal": 0.4, "cat": 0.25}
    expected = {name: chance(lambda *world, i=i: world[i], *row.values()) for i, name in enumerate(row)}
    assert ANIMALS.marginals(row) == pytest.approx(expected)
    assert ANIMALS.marginals({"tags": [1, 2], **row, "dog": "0.9"})["dog"] == pytest.approx(expected["dog"])
    assert ANIMALS.marginals({**row, "id": "x"}, query="cat") == {
        "id": "x",
        "cat": pytest.approx(expected["cat"]),
    }
    assert ANIMALS.marginals(pd.Series(row)).to_dict() == pytest.approx(expected)
    assert ANIMALS.marginals(np.array([*row.values()])).tolist() == pytest.approx([*expected.values()])
    assert ANIMALS.marginals({name: np.array([p]) for name, p in row.items()})["dog"].shape == (1,)
    assert ANIMALS.marginals() == pytest.approx(ANIMALS.marginals(dict.fromkeys(row)))


def test_formulas_log_z_and_the_best_world_match_enumeration():
    scores = np.random.default_rng(0).random((40, 3))
    expected = [chance(lambda d, a, c: (d or c) and not a, *row) for row in scores]
    np.testing.assert_allclose(ANIMALS.probability("(dog v cat) ^ !animal", scores), expected, rtol=1e-12)
    np.testing.assert_allclose(
        ANIMALS.log_z(scores), [math.log(sum(worlds(*row).values())) for row in scores]
    )
    best = [max(worlds(*row).items(), key=lambda item: item[1])[0] for row in scores]
    np.testing.assert_array_equal(ANIMALS.most_probable(scores), best)
    assert list(ANIMALS.marginals(query=["!dog", "Dog"])) == ["!dog", "dog"]


def test_headers_in_another_case_and_clashing_columns():
    result = ANIMALS.marginals(
        {" DOG": 0.9, "Cat": 0.1, "animal": 0.5, "Animal": "text", "row:log_z": 7}, log_z=True
    )
    assert list(result) == ["Animal", "input:row:log_z", "dog", "animal", "cat", "row:log_z"]


def test_state_names_are_hard_evidence():
    result = WEATHER.marginals(pl.DataFrame({"sky": ["sun", "RAIN", "None", None, "n/a"]}), query="wet")
    assert result["wet"].to_list() == pytest.approx([0.1, 1, 0.5, 0.45, 0.45])
    assert WEATHER.most_probable({"wet": True}) == {"wet": 1, "sky": "rain"}
    assert "table over sky, wet" in WEATHER.marginals({"sky": "rain", "wet": 0})["row:reason"]
    assert WEATHER.marginals({"wett": 1, "sky": "sun"}, carry="wett")["wett"] == 1


def test_a_conflict_across_rules_is_still_a_reason():
    chain = unswayed.Reasoner(unswayed.parse_rules("a => b.\nb => c."))
    assert "together" in chain.marginals({"a": 1, "b": 0.5, "c": 0})["row:reason"]


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"sky": "rainy"}, "row 1, column 'sky': 'rainy' is not a state of sky. Did you mean 'rain'"),
        ({"sky=sun": 0.5}, "no column for the sensor 'sky=rain'"),
        ({"sky=sun": 0.5, "sky=rain": math.nan, "sky=None": 0.1}, "column 'sky=rain' is empty"),
        ({"sky": "sun", "sky=sun": 1}, "both state names and scores"),
        ({"sky=snow": 1, "wet": 1}, "'sky=snow', which the model lacks"),
        ({"wett": 1, "sky": "sun"}, "Did you mean 'wet'"),
        ({"p": 0.3}, "no column that the model knows"),
        ({"weather": "rain"}, "no column that the model knows"),
        ({"skye": "rain", "wet": 1}, "Did you mean 'sky'"),
        ({"WET": 1, "Wet": 0}, "2 columns for 'wet'"),
        ({"wet": [1, 0], "sky": ["sun"]}, "differ in length"),
        (np.zeros((2, 9)), r"shape \(rows, 4\)"),
        ("scores.csv", "read_table"),
    ],
)
def test_evidence_is_never_dropped_in_silence(scores, message):
    with pytest.raises(DataError, match=message):
        WEATHER.marginals(scores)


def test_other_mistakes():
    with pytest.raises(OptionError, match="Did you mean 'animal'"):
        ANIMALS.marginals(query="aminal")
    with pytest.raises(OptionError, match="several atoms"):
        WEATHER.probability("sky")
    with pytest.raises(DataError, match="label:pet"):
        unswayed.Reasoner(unswayed.parse_rules("latent pet\n1 dog => pet")).marginals({"dog": 0.5, "pet": 1})


def test_a_predicate_stands_for_its_atoms():
    reasoner = unswayed.Reasoner(
        unswayed.parse_rules("who = {A, B}\nSmokes(who)\nIll(who)\n1 Smokes(x) => Ill(x)")
    )
    assert list(reasoner.marginals({"Smokes( A )": 1}, query="Ill")) == ["Ill(A)", "Ill(B)"]


def test_pickles_and_threads_give_the_same_answers():
    scores = pd.DataFrame(np.random.default_rng(1).random((500, 3)), columns=ANIMALS.sensors)
    expected, copy = ANIMALS.marginals(scores), pickle.loads(pickle.dumps(ANIMALS))
    orders = [list(order) for order in itertools.permutations(scores)] * 8
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda order: copy.marginals(scores[order]).equals(expected), orders))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_answers_after_the_parent_used_its_cores():
    scores = pl.DataFrame({name: np.random.default_rng(2).random(1_000_000) for name in ANIMALS.sensors})
    expected = ANIMALS.marginals(scores.sort("dog")).sort("dog")["dog"].to_numpy().sum()
    context = multiprocessing.get_context("fork")
    total = context.Value("d")

    def work():
        total.value = ANIMALS.marginals(scores).to_series(0).to_numpy().sum()

    worker = context.Process(target=work, daemon=True)
    worker.start()
    worker.join(30)
    assert total.value == pytest.approx(expected)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_with_no_values_say_nothing(make):
    summary = WEATHER.evaluate(make({"sky": [None, None], "wet": [None, None], "label": [None, None]}))
    assert (summary.rows, summary.empty_cells, summary.accuracies) == (2, 4, ())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_cells_that_hold_lists(make):
    assert WEATHER.evaluate(make({"wet": [0.5], "label": [["sun", "rain"]]})).accuracies == ()
    for name in ("sky", "wet"):
        with pytest.raises(DataError, match=f"column '{name}'"):
            WEATHER.marginals(make({name: [[0.5, 0.5]]}))


@pytest.mark.parametrize(
    "column",
    [
        {"id": [0, 1]},
        {"skye": ["Isle of", "Mull"]},
        {"wett": [0, 12]},
        {"skys": [[1], [2]]},
        {"n": [None, None]},
    ],
)
def test_a_column_that_holds_no_evidence_is_carried_whatever_its_name(column):
    for kind in (pl.DataFrame, pd.DataFrame):
        result = WEATHER.marginals(kind(column), query="wet")
        assert list(result.columns) == [*column, "wet"]
        assert list(result["wet"]) == pytest.approx([0.45, 0.45])


def test_a_certified_table_can_be_fed_back():
    scores = pl.DataFrame({"id": [7], "sky=sun": 0.5, "sky=rain": 0.3, "sky=None": 0.2})
    first = WEATHER.certify(scores, unswayed.Shift(0.1), reasons=True)
    second = WEATHER.certify(first, unswayed.Shift(0.1))
    assert second["input:sky=sun:lower"].to_list() == first["sky=sun:lower"].to_list()
    alone = WEATHER.marginals(first.select(WEATHER.columns))
    assert second.select(WEATHER.columns).row(0) == pytest.approx(alone.row(0))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Likes(A, x)", "Likes(A,A) Likes(A,B)"),
        ("Likes(?who,B)", "Likes(A,B) Likes(B,B)"),
        ("Likes(x,x)", "Likes(A,A) Likes(B,B)"),
        ("Ill, Likes(A,B)", "Ill(A) Ill(B) Likes(A,B)"),
        ('"sun/rain"', "sun/rain"),
    ],
)
def test_queries_as_they_are_typed(query, expected):
    reasoner = unswayed.load(unswayed.parse_rules('who = {A, B}\nIll(who)\nLikes(who, who)\n1 "sun/rain"'))
    assert list(reasoner.marginals(query=query)) == expected.split()
    for wrong in ("Likes(A,anna)", "Likes(x)", "Ill,Well"):
        with pytest.raises(OptionError, match="no atom or variable"):
            reasoner.marginals(query=wrong)


def test_load_names_what_it_cannot_take():
    with pytest.raises(unswayed.UnswayedError, match="dict is not a model"):
        unswayed.load({})
    with pytest.raises(OptionError, match="already ground"):
        unswayed.load(ANIMALS.model, evidence="facts.db")


def test_a_sensor_that_the_evidence_fixes_needs_no_column():
    rules = "sensor size = {big, small}\nsensor coat = {long, short}\ndog => barks."
    reasoner = unswayed.load(unswayed.parse_rules(rules, evidence="!barks\nsize=big\n!coat=long"))
    assert reasoner.sensors == ("coat=long", "coat=short", "dog")
    assert reasoner.marginals({"dog": 0.9, "coat": "short"})["dog"] == 0
