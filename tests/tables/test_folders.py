import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from unswayed.errors import DataError
from unswayed.tables import read_table
from unswayed.tables.parquet import ParquetTable


def write(folder, name, **columns):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(folder / name)


def test_a_folder_has_the_rows_that_pyarrow_counts(tmp_path):
    folder = tmp_path / "_scores"
    write(folder, "day1.parquet/part-0.parquet", a=[1, 2])
    write(folder, "day2/000000_0", a=[3])
    write(folder, "day3.PQ", a=[4])
    for unfinished in (
        "_temporary/0/part-0.parquet",
        ".part-0.parquet",
        "_metadata",
        "day2/.trash/x.parquet",
    ):
        write(folder, unfinished, a=[9])
    (folder / "_SUCCESS").touch()
    assert read_table(folder)["a"].to_list() == pq.read_table(folder)["a"].to_pylist() == [1, 2, 3, 4]


def test_numbered_files_are_read_in_numeric_order(tmp_path):
    for part in range(12):
        write(tmp_path, f"part.{part}.parquet", a=[2 * part, 2 * part + 1])
    assert read_table(tmp_path)["a"].to_list() == list(range(24))
    table = ParquetTable(tmp_path, "scores")
    assert [table.run(start, 5).read()["a"].to_list() for start in (3, 21)] == [[3, 4, 5, 6, 7], [21, 22, 23]]


def test_a_column_in_the_folders_names_is_read(tmp_path):
    table = pd.DataFrame({"id": [0, 1, 2], "sky": ["sun/cloud", None, "rain"]})
    table.to_parquet(tmp_path, partition_cols=["sky"])
    assert read_table(tmp_path).sort("id").select("id", "sky").rows() == [
        (0, "sun/cloud"),
        (1, None),
        (2, "rain"),
    ]


def test_the_files_columns_are_matched_by_name(tmp_path):
    write(tmp_path, "0.parquet", a=[None], b=[0.2])
    write(tmp_path, "1.parquet", b=[0.4], a=[0.3])
    write(tmp_path, "2.parquet", a=[], b=[])
    assert read_table(tmp_path).rows() == [(None, 0.2), (0.3, 0.4)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"a": [0.1], "b": [0.2]}, "has 'b'"), ({"a": ["high"]}, "column 'a' holds String")],
)
def test_files_with_other_columns_are_refused(tmp_path, columns, message):
    write(tmp_path, "0.parquet", a=[0.5])
    write(tmp_path, "1.parquet", **columns)
    with pytest.raises(DataError, match=message):
        read_table(tmp_path)
