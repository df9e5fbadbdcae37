"""On a real cluster: a scheduler and two worker processes, all bound to loopback."""

import json
import os
import socket
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import unswayed
from tests.report.pages import RULES, scores
from unswayed import cli, cluster
from unswayed.binding.options import Options
from unswayed.errors import ClusterError, DataError, OptionError, OutputError
from unswayed.jobs.certifying import CertifyJob
from unswayed.tables import read_table

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
psutil = pytest.importorskip("psutil")

PETS = unswayed.Reasoner(unswayed.parse_rules(RULES))
SENSORS = pl.col("dog", "cat", "barks")
TABLE = scores(300).with_columns(  # with two impossible rows, and a sensor that is silent in two more
    pl.when(pl.col("id").is_in([7, 250])).then(1.0).otherwise(pl.col(name)).alias(name)
    for name in ("dog", "cat")
)
TABLE = TABLE.with_columns(barks=pl.when(pl.col("id") % 200 != 20).then("barks"))


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",  # with none, older workers listen on every interface
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as machines,
        distributed.Client(machines, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pets.mln").write_text(RULES)
    split(TABLE, "scores", [0, 1, 120, 120])


def split(table, folder, cuts):
    Path(folder).mkdir()
    for number, (start, end) in enumerate(pairwise([0, *cuts, table.height])):
        table.slice(start, end - start).write_parquet(f"{folder}/part[{number}].parquet")


def assert_same(one, other):
    assert_frame_equal(read_table(one), read_table(other), check_exact=True)


def assert_no_scratch():
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize(("rows", "output"), [(None, "out"), (23, "out.parquet"), (1_000, "out")])
def test_marginals_are_the_local_ones_whatever_the_partitioning(client, rows, output):
    summary = cluster.infer(PETS, "scores", output, scheduler=client, log_z=True, rows_per_task=rows)
    assert summary == PETS.evaluate(TABLE)
    assert (summary.impossible, summary.empty_cells) == (2, 2)
    assert_frame_equal(read_table(output), PETS.marginals(TABLE, log_z=True), check_exact=True)
    assert_no_scratch()


def test_a_task_may_see_no_label_or_only_an_unknown_one(client):
    labels = {"label": [None, "bird", None, "dog"], "label:barks": [1, None, None, 0]}
    table = TABLE.head(4).with_columns(pl.DataFrame(labels))
    split(table, "sparse", [])
    summary = cluster.infer(PETS, "sparse", "out", scheduler=client, rows_per_task=1)
    assert summary == PETS.evaluate(table)
    assert summary.unread_labels == 1


def test_intervals_may_be_cut_elsewhere_than_the_scores(client):
    split(TABLE.select(SENSORS * 0.8), "lower", [99])
    TABLE.select(SENSORS.sqrt()).write_parquet("upper.parquet")
    threat = unswayed.Intervals("lower", "upper.parquet")
    local = PETS.stream("scores", "a.parquet", threat, witnesses="aw.parquet")
    assert cluster.certify(PETS, "scores", "b", threat, scheduler=client, witnesses="bw") == local
    assert_same("a.parquet", "b")
    assert_same("aw.parquet", "bw")
    TABLE.head(5).write_parquet("upper.parquet")
    with pytest.raises(DataError, match="has 5 rows"):
        cluster.certify(PETS, "scores", "b", threat, scheduler=client)


@pytest.mark.parametrize(
    "line",
    [
        "infer pets.mln scores --most-probable",
        "certify pets.mln scores --shift 0.1 --largest --report page.html",
        "certify pets.mln votes --radius 0.2 --sigma 0.5 --votes 1000",
    ],
)
def test_the_command_gives_the_same_bytes(client, line, capsys, monkeypatch):
    split(TABLE.with_columns((SENSORS * 1000).round()), "votes", [50])
    monkeypatch.setattr("unswayed.report.canvas.Plot.svg", lambda plot: b"")
    runs = []
    for where in ([], ["--scheduler", client.scheduler.address]):
        assert cli.run([*line.split(), "-o", "out.csv", "--json", *where]) == 0
        written = {path.name: path.read_bytes() for path in Path().glob("*.*")}
        runs.append((json.loads(capsys.readouterr().out), written))
        Path("out.csv").unlink()
        Path("page.html").unlink(missing_ok=True)
    assert runs[0] == runs[1]


@pytest.mark.parametrize("give", ["decisions", "votes", "bounds"])
def test_smoothing_draws_the_local_noise(client, give):
    sensor = unswayed.Sensor(lambda x: x, ["dog", "cat", "barks"], activation="sigmoid")
    route = "around" if give == "decisions" else "through"
    smoothed = unswayed.Smoothed(unswayed.Pipeline(PETS, sensor), sigma=0.5, draws=300, route=route, seed=1)
    points = np.vstack([[[0, 0, 20], [1, 1, 20]], np.random.default_rng(0).normal(0, 2, (7, 3))]).astype(
        np.float32
    )
    if give == "decisions":
        table, features = pl.DataFrame({"id": range(9), "x": points}), "x"
        found = smoothed.verify(points, 0.3)
        local = found.table()
    else:
        features = ["a", "b", "c"]
        table = pl.DataFrame(points, features).with_columns(id=pl.int_range(9))
        local = smoothed.votes(points) if give == "votes" else smoothed.bounds(points, 0.3)
    split(table, "inputs", [5])
    radius = None if give == "votes" else 0.3
    summary = cluster.smooth(
        smoothed,
        "inputs",
        "out",
        scheduler=client,
        features=features,
        give=give,
        radius=radius,
        rows_per_task=2,
    )
    expected = {name: [None if x != x else x for x in values.tolist()] for name, values in local.items()}
    assert read_table("out").to_dict(as_series=False) == {"id": list(range(9)), **expected}
    if give == "decisions":
        assert found.abstained[:2].all()
        counts = found.draws.sum(), found.certified.sum(), found.abstained.sum()
        assert summary == cluster.SmoothingSummary(9, *counts)


def test_a_bad_row_is_named_as_it_is_locally_and_the_old_result_stays(client):
    cluster.infer(PETS, "scores", "out", scheduler=client, rows_per_task=50)
    before = read_table("out")
    split(TABLE.with_columns(dog=pl.when(pl.col("id") >= 170).then(1.2).otherwise("dog")), "bad", [100])
    with pytest.raises(DataError, match="bad, row 171, column 'dog'"):
        cluster.infer(PETS, "bad", "out", scheduler=client, rows_per_task=50)
    assert_frame_equal(read_table("out"), before)
    split(TABLE.head(0), "empty", [])
    assert cluster.infer(PETS, "empty", "out", scheduler=client).rows == 0
    assert_frame_equal(read_table("out"), before.head(0))
    assert_no_scratch()


@pytest.mark.parametrize("output", ["scores", "scores/out", "scores/a.parquet", ".", "other"])
def test_no_input_and_no_other_folder_is_replaced(client, output):
    split(TABLE, "other", [])
    with pytest.raises(OutputError):
        cluster.infer(PETS, "scores", output, scheduler=client)
    assert_same("scores", "other")


def test_a_missing_scheduler_or_table_is_a_clear_error():
    with pytest.raises(OptionError, match="address"):
        cluster.infer(PETS, "scores", "out", scheduler="")
    with pytest.raises(DataError, match="no Parquet"):
        cluster.infer(PETS, "pets.mln", "out", scheduler="")
    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        held.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="Cannot reach"):
            cluster.infer(PETS, "scores", "out", scheduler=f"tcp://127.0.0.1:{held.getsockname()[1]}")
    assert not Path("out").exists()


def test_workers_must_have_this_version(client, monkeypatch):
    monkeypatch.setattr("unswayed.jobs.distributed.scheduling._release", lambda: "0.0.1")
    with pytest.raises(ClusterError, match=r"this machine 0\.0\.1"):
        cluster.infer(PETS, "scores", "out", scheduler=client)


def test_a_worker_that_is_killed_midway_changes_nothing(client):
    job = CertifyJob(PETS, Options(), unswayed.Shift(0.1))
    workers = {address: psutil.Process(pid) for address, pid in client.run(os.getpid).items()}
    assert len(workers) == 2
    listening = [
        found.laddr.ip
        for process in (psutil.Process(), *workers.values())
        for found in process.net_connections()
        if found.status == psutil.CONN_LISTEN
    ]
    assert set(listening) == {"127.0.0.1"}
    (address, victim), shares = workers.popitem(), []

    def advance(share):
        shares.append(share)
        assert not Path("out").exists()
        if len(shares) == 10:
            victim.kill()

    summary = cluster.run(job, "scores", "out", scheduler=client, rows_per_task=3, advance=advance)
    assert address not in client.nthreads()
    assert len(shares) == len(list(Path("out").iterdir())) == 100
    assert summary == PETS.stream("scores", "local.parquet", job.threat)
    assert_same("out", "local.parquet")
    assert_no_scratch()
