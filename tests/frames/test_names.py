"""Whatever has names is bound by them, or refused."""

import collections
import sqlite3
from dataclasses import replace

import narwhals as nw
import narwhals.stable.v1 as stable_narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import unswayed
from unswayed import Intervals, Shift
from unswayed.errors import DataError, Place
from unswayed.frames import wrap
from unswayed.model import Model, Role

REASONER = unswayed.Reasoner(unswayed.parse_rules("2 a => b"))
SWAPPED = {"b": [0.1, 0.3], "a": [0.9, 0.6]}
EXPECTED = REASONER.marginals(np.array([[0.9, 0.1], [0.6, 0.3]]))[:, 0]
Scores = collections.namedtuple("Scores", "b a")


def marginals_of_a(result):
    frame = wrap(result)
    return frame.numbers((frame.names.index("a"),), Place())[0]


def in_dask():
    return pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(SWAPPED), npartitions=2)


def in_xarray():
    return pytest.importorskip("xarray").DataArray(pd.DataFrame(SWAPPED), dims=("row", "sensor"))


def from_sqlite():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    rows = connection.execute("select 0.1 as b, 0.9 as a union all select 0.3, 0.6").fetchall()
    connection.close()
    return rows


class Streamed:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(SWAPPED).__arrow_c_stream__(requested_schema)


class Unknown:
    columns = tuple(SWAPPED)

    def __array__(self, dtype=None, copy=None):
        return np.array(list(SWAPPED.values())).T


@pytest.mark.parametrize(
    "make",
    [
        in_dask,
        in_xarray,
        lambda: nw.from_native(pd.DataFrame(SWAPPED)),
        lambda: nw.from_native(pl.LazyFrame(SWAPPED)),
    ],
)
def test_another_library_gets_its_own_kind_back(make):
    table = make()
    result = REASONER.marginals(table)
    assert type(result) is type(table)
    assert marginals_of_a(result) == pytest.approx(EXPECTED)
    assert marginals_of_a(REASONER.certify(table, Shift(0.1))) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    "make",
    [
        Streamed,
        from_sqlite,
        lambda: in_xarray().to_dataset("sensor"),
        lambda: stable_narwhals.from_native(pd.DataFrame(SWAPPED)),
        lambda: pa.table(SWAPPED).to_struct_array(),
        lambda: list(pd.DataFrame(SWAPPED).itertuples()),
        lambda: [row for _, row in pd.DataFrame(SWAPPED).iterrows()],
        lambda: [Scores(0.1, 0.9), {"a": 0.6, "b": 0.3}],
    ],
)
def test_rows_and_streams_bind_by_name(make):
    assert marginals_of_a(REASONER.marginals(make())) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    "make", [lambda: Scores(0.1, 0.9), lambda: pd.DataFrame(SWAPPED).to_records()[0], lambda: in_xarray()[0]]
)
def test_one_row_binds_by_name(make):
    assert REASONER.probability("a", make()) == pytest.approx(EXPECTED[0])


@pytest.mark.parametrize(
    "make",
    [
        Unknown,
        lambda: in_xarray().T,
        lambda: list(in_xarray()),
        lambda: pl.Series("b", [0.1, 0.3]),
        lambda: pl.DataFrame(SWAPPED).get_columns(),
        lambda: [Scores(0.1, 0.9), (0.3, 0.6)],
        lambda: {"a": pd.Series([0.9, 0.6]), "b": pd.Series([0.3, 0.1], index=[1, 0])},
        lambda: pd.concat([pd.DataFrame(SWAPPED), pd.Series([0.5, 0.5], name="a")], axis=1),
        lambda: pd.DataFrame(SWAPPED).set_index("a"),
    ],
)
def test_names_that_cannot_be_followed_are_refused(make):
    with pytest.raises(DataError):
        REASONER.marginals(make())


def test_sequences_with_no_names_go_by_position():
    for row in (["0.9", "0.1"], pl.Series([0.9, 0.1]), pa.array([0.9, 0.1]), (np.float64(0.9), 0.1)):
        assert REASONER.probability("a", row) == pytest.approx(EXPECTED[0])


def test_evidence_in_the_index_is_not_lost():
    network = unswayed.Reasoner(
        Model(tuple(replace(variable, role=Role.OPTIONAL) for variable in REASONER.model.variables))
    )
    table = pd.DataFrame(SWAPPED).set_index("a")
    with pytest.raises(DataError, match="reset_index"):
        network.marginals(table)
    assert network.evaluate(table, carry="a").evidence_columns == ("b",)


def test_a_masked_cell_is_empty():
    hidden = np.ma.array([[0.9, 0.1]], mask=[[False, True]])
    assert (REASONER.marginals(hidden) == REASONER.marginals(np.array([[0.9, np.nan]]))).all()
    assert REASONER.evaluate(hidden).empty_cells_by_column == {"b": 1}


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize("row", [[0.9, np.ma.masked], [[0.9, np.ma.masked]], {"a": 0.9, "b": np.ma.masked}])
def test_a_masked_cell_among_floats_is_empty(row):
    assert REASONER.probability("a", row) == REASONER.probability("a", [0.9, np.nan])
    assert REASONER.evaluate(row).empty_cells == 1


def test_an_empty_category_beside_integers_is_empty():
    table = pd.DataFrame({"a": pd.Categorical([1, None]), "b": [1, 1]})
    assert REASONER.evaluate(table).empty_cells_by_column == {"a": 1}


def test_intervals_in_another_order_are_refused():
    scores = pd.DataFrame(SWAPPED)
    with pytest.raises(DataError, match="in another order"):
        REASONER.certify(scores, Intervals((scores * 0).iloc[::-1], scores * 0 + 1))
