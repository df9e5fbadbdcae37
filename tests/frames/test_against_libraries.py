"""Random tables, from the libraries' own lists of types, against each library's own reading of the cells.

UNSWAYED_HUNT gives the number of tables of each kind, for a long run.
"""

import collections
import decimal
import json
import math
import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import unswayed
from unswayed.frames import wrap
from unswayed.tables import read_table

TABLES = int(os.environ.get("UNSWAYED_HUNT", "150"))
STATES = ("sun", "rain", "snow")
SENSORS = ("a", "b", "7")
REASONER = unswayed.Reasoner(
    unswayed.parse_rules('sensor sky = {sun, rain, snow}\n1.5 a => b\n-0.7 b ^ "7"\n0.9 sky=rain => a')
)
NUMPY_NUMBERS = [np.dtype(code) for code in np.typecodes["Float"] + np.typecodes["AllInteger"] + "?"]
PANDAS_NULLABLE = [
    getattr(pd, name)() for name in dir(pd) if name.endswith(("8Dtype", "16Dtype", "32Dtype", "64Dtype"))
]
ARROW_INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
ARROW_TEXT = [pa.string(), pa.large_string(), pa.string_view()]
ARROW_NUMBERS = [
    *ARROW_INTEGERS,
    pa.bool_(),
    *[pa.float32(), pa.float64(), pa.float16(), pa.decimal128(9, 6)] * 3,
]
POLARS_NUMBERS = [
    kind
    for kind in vars(pl).values()
    if isinstance(kind, type)
    and issubclass(kind, pl.DataType)
    and kind is not pl.DataType
    and (kind.is_integer() or kind.is_float() or kind is pl.Boolean)
]


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def with_gaps(rng, cells):
    share = pick(rng, [0, 0, 0.3, 0.3, 1])
    return [None if rng.random() < share else cell for cell in cells]


def scores(rng, rows, *, whole=False):
    return (rng.integers(2, size=rows) if whole else rng.random(rows)).tolist()


def states(rng, rows):
    return with_gaps(rng, [pick(rng, STATES) for _ in range(rows)])


def shuffled(rng, columns):
    return {name: columns[name] for name in rng.permutation(list(columns)).tolist()}


def numpy_column(rng, rows):
    dtype = pick(rng, NUMPY_NUMBERS + [np.dtype(code) for code in "efd"] * 3)
    cells = scores(rng, rows, whole=dtype.kind != "f")
    cells = with_gaps(rng, cells) if dtype.kind == "f" else cells
    return np.array(cells, dtype=dtype)


def masked(rng, values):
    return np.ma.array(values, mask=rng.random(values.shape) < 0.3 if rng.random() < 0.8 else np.ma.nomask)


def arrow_column(rng, rows, *, words=False, plain=False):
    if words:
        dtype = pick(rng, ARROW_TEXT[:2] if plain else ARROW_TEXT)
        array = pa.array(states(rng, rows), dtype)
    else:
        dtype = pick(rng, ARROW_NUMBERS + ARROW_TEXT[:2])
        dtype = pa.float32() if plain and dtype == pa.float16() else dtype
        array = pa.array(
            with_gaps(rng, scores(rng, rows, whole=dtype in (*ARROW_INTEGERS, pa.bool_()))), pa.float64()
        )
    array = array.cast(dtype, safe=False)
    if array.null_count == rows and not plain and rng.random() < 0.5:
        return pa.chunked_array([pa.nulls(rows)])
    encodings = [lambda it: it] * 2
    if dtype not in (pa.float16(), pa.string_view()):
        encodings += [pc.dictionary_encode] if plain else [pc.dictionary_encode, pc.run_end_encode]
    encode = pick(rng, encodings)
    cut = int(rng.integers(rows + 1))
    padded = encode(pa.concat_arrays([array, array]))
    return pa.chunked_array([encode(array[:cut]), padded[cut:rows]])


def pandas_column(rng, rows):
    kind = pick(rng, ["numpy", "nullable", "arrow", "sparse", "category", "object", "text"])
    if kind == "nullable":
        dtype = pick(rng, [*PANDAS_NULLABLE, pd.BooleanDtype(), pd.Float32Dtype(), pd.Float64Dtype()])
        return pd.array(with_gaps(rng, scores(rng, rows, whole=dtype.kind != "f")), dtype=dtype)
    if kind == "arrow":
        return pd.arrays.ArrowExtensionArray(arrow_column(rng, rows, plain=True))
    if kind == "text":
        cells = with_gaps(rng, map(repr, scores(rng, rows)))
        return pd.array(cells, dtype=pick(rng, [object, "string[python]", "string[pyarrow]"]))
    if kind == "object":
        kinds = [float, np.float32, np.float16, decimal.Decimal, repr, round, lambda cell: cell > 0.5]
        empty = pick(rng, [None, np.nan, pd.NA, pd.NaT])
        cells = with_gaps(rng, scores(rng, rows))
        return np.array([empty if cell is None else pick(rng, kinds)(cell) for cell in cells], object)
    values = numpy_column(rng, rows)
    if kind == "numpy" or values.dtype in (np.float16, np.longdouble):
        return values
    if kind == "sparse":
        fills = [np.nan, 0.0, 1.0] if values.dtype.kind == "f" else [values.dtype.type(0)]
        return pd.arrays.SparseArray(values, fill_value=pick(rng, fills))
    return pd.Categorical(with_gaps(rng, values) if values.dtype.kind == "i" else values)


def pandas_table(rng, rows):
    words = pd.array(
        states(rng, rows), dtype=pick(rng, [object, "string", "category", pd.ArrowDtype(pa.string())])
    )
    columns = {name: pandas_column(rng, rows) for name in SENSORS}
    table = pd.DataFrame(shuffled(rng, columns | {"sky": words, "id": np.arange(rows), "x": np.zeros(rows)}))
    indexes = [
        range(rows),
        rng.permutation(rows),
        np.zeros(rows, int),
        pd.date_range("2020", periods=rows),
        pd.MultiIndex.from_arrays([np.arange(rows) % 2, rng.random(rows)], names=["fold", None]),
        pd.Index([f"r{row}" for row in range(rows)], name="key"),
    ]
    table.index = pick(rng, indexes)
    table = table.iloc[:: pick(rng, [1, 1, -1, 2])]
    cells = {name: table[name].tolist() for name in table}
    table = table.rename(columns={"7": pick(rng, ["7", 7, np.int8(7)]), "x": pick(rng, ["x", 3.5, None])})
    if rng.random() < 0.2:  # two carried columns of one name
        table = pd.concat([table, table["id"]], axis=1)
    return table, cells


def arrow_table(rng, rows, *, plain=False):
    columns = {name: arrow_column(rng, rows, plain=plain) for name in SENSORS}
    columns |= {"sky": arrow_column(rng, rows, words=True, plain=plain), "id": np.arange(rows)}
    table = pa.table(shuffled(rng, columns)).slice(rng.integers(2) if rows > 1 else 0)
    cells = table.to_pydict()
    if not plain and rng.random() < 0.3:
        table = table.to_batches()[0] if len(table.to_batches()) == 1 else table.to_reader()
    return table, cells


def polars_column(rng, rows):
    dtype = pick(
        rng, [*POLARS_NUMBERS, *[pl.Float32, pl.Float64, pl.String, pl.Decimal(9, 6), pl.Categorical] * 2]
    )
    cells = with_gaps(rng, scores(rng, rows, whole=dtype.is_integer() or dtype == pl.Boolean))
    column = pl.Series(cells, dtype=pl.Float64)
    column = (column.cast(pl.String) if dtype == pl.Categorical else column).cast(dtype)
    return column.fill_null(math.nan) if dtype == pl.Float64 and rng.random() < 0.5 else column


def polars_table(rng, rows):
    words = pl.Series(states(rng, rows), dtype=pick(rng, [pl.String, pl.Categorical, pl.Enum(STATES[::-1])]))
    columns = {name: polars_column(rng, rows) for name in SENSORS}
    table = pl.DataFrame(shuffled(rng, columns | {"sky": words, "id": np.arange(rows)}))
    cut = int(rng.integers(rows))
    table = pl.concat([table[cut:], table[:cut]], rechunk=False)
    return pick(rng, [table, table.lazy(), table.to_struct()]), table.to_dict(as_series=False)


def structured_array(rng, rows):
    columns = {name: numpy_column(rng, rows) for name in SENSORS}
    # numpy's default fill value overflows a half, and it warns of that whenever a field is masked.
    columns = {name: it.astype("f") if it.dtype == np.float16 else it for name, it in columns.items()}
    words = np.array([word or "" for word in states(rng, rows)], pick(rng, ["U4", "S4", object]))
    columns = shuffled(rng, columns | {"sky": words, "id": np.arange(rows)})
    fields = [
        (name, it.dtype.newbyteorder(pick(rng, "<>")) if it.dtype != np.longdouble else it.dtype)
        for name, it in columns.items()
    ]
    table = np.rec.fromarrays(list(columns.values()), dtype=np.dtype(fields, align=rng.random() < 0.5))
    if rng.random() < 0.5:
        mask = [(*(name != "id" and rng.random() < 0.3 for name in columns),) for _ in range(rows)]
        table = np.ma.array(table.view(np.ndarray), mask=mask)
    cells = {name: table[name].tolist() for name in columns}
    return (list(table) if rng.random() < 0.3 else table), cells


def dict_of_columns(rng, rows):
    makers = [
        lambda: masked(rng, numpy_column(rng, rows)),
        lambda: list(masked(rng, numpy_column(rng, rows))),
        lambda: pd.Series(pandas_column(rng, rows)),
        lambda: pandas_column(rng, rows),
        lambda: polars_column(rng, rows),
        lambda: arrow_column(rng, rows),
        lambda: tuple(with_gaps(rng, numpy_column(rng, rows))),
    ]
    words = pick(rng, [list, pd.Series, pl.Series, pa.array, pd.Categorical])(states(rng, rows))
    table = shuffled(rng, {name: pick(rng, makers)() for name in SENSORS} | {"sky": words, "id": range(rows)})
    cells = {name: it.to_pylist() if hasattr(it, "to_pylist") else list(it) for name, it in table.items()}
    return table, cells


def list_of_rows(rng, rows):
    _, cells = pandas_table(rng, rows)
    records = [shuffled(rng, dict(zip(cells, row, strict=True))) for row in zip(*cells.values(), strict=True)]
    make = pick(
        rng, [dict, collections.OrderedDict, collections.UserDict, lambda row: pd.Series(row, dtype=object)]
    )
    return pick(rng, [list, tuple])(map(make, records)), cells


def number(cell):
    return math.nan if cell is None or cell is np.ma.masked or pd.isna(cell) else float(cell)


def word(cell):
    cell = cell.decode() if isinstance(cell, bytes) else cell
    return cell if isinstance(cell, str) and cell else None


def assert_read_as(table, cells):
    plain = {name: np.array([number(cell) for cell in cells[name]]) for name in SENSORS}
    expected = REASONER.marginals(plain | {"sky": [word(cell) for cell in cells["sky"]]})
    found = wrap(REASONER.marginals(table))
    for name in REASONER.columns:
        np.testing.assert_allclose(found.floats(found.names.index(name)), expected[name], rtol=1e-13)
    assert [int(cell) for cell in found.column(found.names.index("id"))] == list(cells["id"])


def each_seed(check):
    for seed in range(TABLES):
        try:
            check(np.random.default_rng(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.filterwarnings("ignore:Concatenating sparse arrays")
@pytest.mark.parametrize(
    "make", [pandas_table, arrow_table, polars_table, structured_array, dict_of_columns, list_of_rows]
)
def test_a_table_is_read_as_its_library_reads_it(make):
    each_seed(lambda rng: assert_read_as(*make(rng, int(rng.integers(1, 9)))))


def test_an_array_is_read_as_numpy_reads_it():
    def check(rng):
        rows, width = int(rng.integers(1, 6)), len(REASONER.sensors)
        values = np.nan_to_num(numpy_column(rng, rows * width), nan=1).reshape(rows, width)
        values = np.asarray(values, order=pick(rng, "CF"))[:: pick(rng, [1, -1, 2])]
        values = masked(rng, values) if rng.random() < 0.7 else values
        expected = np.ma.filled(values.astype(float), np.nan)
        states = [at for at, name in enumerate(REASONER.sensors) if "=" in name]
        values[:, states] = expected[:, states] = 1
        table = pick(rng, [values, list(values), [list(row) for row in values], values.astype(object)])
        np.testing.assert_allclose(REASONER.marginals(table), REASONER.marginals(expected), rtol=1e-13)

    each_seed(check)


def test_a_file_is_read_as_its_library_reads_it(tmp_path):
    def parquet(rng, table):
        compression = pick(rng, ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
        pq.write_table(
            table,
            tmp_path / "t.parquet",
            compression=compression,
            row_group_size=int(rng.integers(1, 9)),
            use_dictionary=rng.random() < 0.5,
            data_page_version=pick(rng, ["1.0", "2.0"]),
            store_schema=rng.random() < 0.7,
        )
        return tmp_path / "t.parquet", pq.read_table(tmp_path / "t.parquet").to_pydict()

    def delimited(rng, table):
        frame = pd.DataFrame(table.to_pydict())
        separator = pick(rng, ",;\t|")
        path = tmp_path / ("t.tsv" if separator == "\t" else "t.csv")
        frame.to_csv(
            path,
            sep=separator,
            index=rng.random() < 0.5,
            quoting=pick(rng, [0, 1, 2]),
            na_rep=pick(rng, ["", "NA", "nan", "<NA>", "NULL"]),
            lineterminator=pick(rng, ["\n", "\r\n"]),
            encoding=pick(rng, ["utf-8", "utf-8-sig"]),
            float_format=pick(rng, [None, "%.3f", "%e"]),
        )
        return path, pd.read_csv(path, sep=separator).to_dict("list")

    def json_lines(rng, table):
        records = [
            shuffled(
                rng,
                {
                    name: cell
                    for name, cell in row.items()
                    if cell is not None or not at or rng.random() < 0.5
                },
            )
            for at, row in enumerate(table.to_pylist())
        ]
        for row in records:
            row["a"] = pick(rng, [row.get("a")] * 8 + [True, 0, "0.25", math.nan])
        lines = [json.dumps(row, default=float) for row in records]
        (tmp_path / "t.jsonl").write_text("\n".join(lines))
        return tmp_path / "t.jsonl", {
            name: [json.loads(line).get(name) for line in lines] for name in table.schema.names
        }

    def check(rng):
        table, _ = arrow_table(rng, int(rng.integers(1, 9)), plain=True)
        path, cells = pick(rng, [parquet, delimited, json_lines])(rng, table)
        assert_read_as(read_table(path, expect=REASONER.sensors), cells)

    each_seed(check)
