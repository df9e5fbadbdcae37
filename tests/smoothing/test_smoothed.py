"""Sensors that read one coordinate each, so that every smoothed quantity is known in closed form."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import ndtr
from scipy.stats import binom
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from unswayed import Pipeline, Sensor, Smoothed, Smoothing, parse_rules, train_with_noise
from unswayed.errors import DataError, OptionError, OutputError

RULES = parse_rules("3 dog => animal")
KINDS = [{"route": "around"}, {"route": "through"}, {"route": "through", "soft": True}]
SURE = 1e-6  # the alpha of tests that need every certificate to be right
X = np.random.default_rng(0).normal(size=(12, 2)) * 2


def pets(model=ndtr, **options):
    return Pipeline(RULES, Sensor(model, ["dog", "animal"], **options))


def lone():
    return Pipeline(parse_rules("0 a"), Sensor(ndtr, "a"))


def same(first, second):
    for name, column in first.items():
        np.testing.assert_array_equal(column, second[name], name)


@pytest.mark.parametrize("kind", KINDS)
def test_the_radius_is_just_under_the_distance_to_the_boundary(kind):
    smoothed = Smoothed(lone(), sigma=0.5, draws=200_000, alpha=SURE, seed=0, **kind)
    result = smoothed.certify([[0.6], [-0.3], [0.0]])
    assert result.decisions["a"].tolist() == [True, False, None]
    assert 0.55 < result.radius[0] <= 0.6
    assert 0.26 < result.radius[1] <= 0.3
    assert result.table()["row:verdict"].tolist() == ["certified", "certified", "abstained"]
    np.testing.assert_allclose(result.certified_accuracy([1, 0, 1], [0, 0.5, 1]), [2 / 3, 1 / 3, 0])


@pytest.mark.parametrize("kind", KINDS)
def test_stopping_early_keeps_the_error_rate(kind):
    """Every row is just too close to the boundary, so each certificate is an error."""
    rows = 0.5 - 1e-9 * np.arange(1, 301)[:, None]
    result = Smoothed(lone(), sigma=0.5, draws=600, alpha=0.2, seed=1, **kind).verify(rows, 0.5)
    assert result.certified.sum() <= binom.isf(SURE, len(rows), 0.2)


@pytest.mark.parametrize("kind", KINDS)
def test_stopping_early_saves_draws_and_agrees(kind):
    smoothed = Smoothed(pets(), sigma=0.5, draws=20_000, seed=2, **kind)
    full, early = smoothed.certify(X, query="animal"), smoothed.verify(X, 0.5, query="animal")
    clear = ~(np.abs(full.radius - 0.5) < 0.1)
    np.testing.assert_array_equal(early.certified[clear], full.radius[clear] >= 0.5)
    assert 0 < early.certified.sum() < len(X)
    assert early.draws[clear].mean() < 2000
    assert (smoothed.predict(X, query="animal").decisions["animal"] == full.decisions["animal"]).all()


@pytest.mark.parametrize("soft", [False, True])
def test_bounds_hold_for_the_true_smoothed_marginal(soft):
    smoothed = Smoothed(pets(), sigma=0.5, draws=10_000, alpha=SURE, route="through", soft=soft, seed=3)
    found, spread = smoothed.bounds(X, 0.3, query="animal"), np.hypot(1, 0.5) if soft else 0.5
    for angle in np.linspace(0, 2 * np.pi, 16):
        moved = ndtr((X + 0.3 * np.array([np.cos(angle), np.sin(angle)])) / spread)
        truth = smoothed.pipeline.reasoner.marginals(moved, query="animal")[:, 0]
        assert ((found["animal:lower"] <= truth) & (truth <= found["animal:upper"])).all()
    assert np.median(found["animal:upper"] - found["animal:lower"]) < 0.3


def test_votes_give_the_same_bounds_through_a_table():
    smoothed = Smoothed(pets(), sigma=0.5, draws=1000, route="through", seed=4)
    table = smoothed.pipeline.reasoner.certify(smoothed.votes(X), Smoothing(0.2, 0.5, 1000), attacked="dog")
    for name, column in smoothed.bounds(X, 0.2, attacked="dog").items():
        np.testing.assert_allclose(column, table[name], rtol=1e-12)


def test_sparing_a_sensor_gives_a_larger_radius():
    smoothed, row = Smoothed(pets(), sigma=0.5, draws=2000, route="through", seed=5), [[0.5, 0.5]]
    everything = smoothed.certify(row, query="animal").radius
    assert smoothed.certify(row, query="animal", budget=1).radius > everything
    assert smoothed.verify(row, 5.0, query="animal", attacked="dog").certified.all()


@pytest.mark.parametrize("route", ["around", "through"])
def test_classes_are_named(route):
    sensor = Sensor(lambda x: 9 * x, ["a", "b", "c"], activation="softmax")
    smoothed = Smoothed(
        Pipeline(parse_rules("exactly_one(a, b, c)."), sensor), sigma=0.5, alpha=SURE, route=route, seed=0
    )
    result = smoothed.verify(np.array([[0, 1, -9], [-9, 0, 2]]), 0.5)
    assert result.decisions["class"].tolist() == ["b", "c"]
    assert result.certified.all()
    assert (result.radius <= np.array([1, 2]) / np.sqrt(2)).all()
    with pytest.raises(DataError, match="not a label"):
        result.certified_accuracy([1, 2], 0.5)


def test_copies_that_break_a_hard_rule_vote_for_nothing():
    pipeline = Pipeline(parse_rules("dog => animal."), Sensor(lambda x: x > 0, ["dog", "animal"]))
    result = Smoothed(pipeline, sigma=0.5, draws=500, seed=0).certify([[3.0, -3.0], [3.0, 3.0]])
    assert result.abstained.tolist() == [True, False]


@pytest.mark.parametrize("kind", KINDS)
def test_rows_do_not_depend_on_their_company(kind):
    smoothed = Smoothed(pets(), sigma=0.5, draws=2000, **kind)
    whole, copy = smoothed.verify(X, 0.4).table(), pickle.loads(pickle.dumps(smoothed))
    for rows in ([7], [11, 3, 7, 3], [0, 1, 2, 4, 5]):
        same({name: column[rows] for name, column in whole.items()}, copy.verify(X[rows], 0.4).table())
    rebatched = Smoothed(pets(batch_size=7), sigma=0.5, draws=2000, seed=smoothed.seed, **kind)
    same(whole, rebatched.verify(X, 0.4).table())
    assert smoothed.verify(X[:0], 0.4).radius.shape == (0,)
    assert Smoothed(pets(), sigma=0.5).seed != smoothed.seed


def test_batches_are_bounded():
    sizes = []

    def model(batch):
        sizes.append(batch.nbytes)
        return ndtr(batch[:, 0, :2])

    Smoothed(pets(model), sigma=1, draws=20).certify(np.zeros((1, 1024, 1024), np.float32))
    assert sizes == [16 << 22, 4 << 22]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("early", [False, True])
def test_an_interrupted_run_goes_on(tmp_path, kind, early):
    path, done, seen = tmp_path / "run.db", [], []

    def run(smoothed, **options):
        return smoothed.verify(X, 0.4, **options) if early else smoothed.certify(X, **options)

    def interrupt(rows):
        done.append(rows)
        if len(done) == 7:
            raise KeyboardInterrupt

    def counted(batch):
        seen.append(len(batch))
        return ndtr(batch)

    first = Smoothed(pets(), sigma=0.5, draws=1000, **kind)
    with pytest.raises(KeyboardInterrupt):
        run(first, checkpoint=path, progress=interrupt)
    second = Smoothed(pets(counted), sigma=0.5, draws=1000, **kind)
    resumed = run(second, checkpoint=path, assume_same_model=True)
    same(run(first).table(), resumed.table())
    assert resumed.seed == first.seed
    assert sum(seen) <= np.sort(resumed.draws)[-5:].sum() + 4 * len(X)


def test_a_checkpoint_of_something_else_is_refused(tmp_path):
    path, table, other = tmp_path / "run.db", tmp_path / "scores.csv", tmp_path / "other.db"
    smoothed = Smoothed(pets(), sigma=0.5, draws=100)
    smoothed.certify(X, checkpoint=path)
    with pytest.raises(OptionError, match="sigma"):
        Smoothed(pets(), sigma=0.6, draws=100).certify(X, checkpoint=path)
    changed = Smoothed(pets(lambda x: ndtr(x + 0.1)), sigma=0.5, draws=100)
    with pytest.raises(OptionError, match="answers differently"):
        changed.certify(X, checkpoint=path, assume_same_model=True)
    table.write_text("dog,animal\n0.5,0.5\n")
    with closing(sqlite3.connect(other)) as database:
        database.execute("CREATE TABLE mine (x)")
    for taken in (table, other):
        before = taken.read_bytes()
        with pytest.raises(OutputError, match="another path"):
            smoothed.certify(X, checkpoint=taken)
        assert taken.read_bytes() == before


@pytest.mark.parametrize("route", ["around", "through"])
def test_too_few_draws_abstain_and_say_how_many_would_do(route):
    result = Smoothed(lone(), sigma=0.5, draws=9, route=route).certify([[50.0]])
    assert result.abstained.all()
    assert f"at least {result.draws_needed} draws" in str(result)
    for draws, enough in ((result.draws_needed - 1, False), (result.draws_needed, True)):
        assert Smoothed(lone(), sigma=0.5, draws=draws, route=route).certify([[50.0]]).certified[0] == enough


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Smoothed(pets(), sigma=0), OptionError, "Sigma"),
        (lambda: Smoothed(pets(), sigma=1, soft=True), OptionError, "through"),
        (lambda: Smoothed(pets(), sigma=1).certify(X, budget=1), OptionError, "through"),
        (lambda: Smoothed(pets(), sigma=1).certify(X, qurey="dog"), TypeError, "'qurey'"),
        (lambda: Smoothed(pets(), sigma=1).verify(X, -1), OptionError, "radius"),
        (lambda: Smoothed(pets(), sigma=1, route="through").certify(X, attacked="dgo"), OptionError, "'dog'"),
        (lambda: Smoothed(pets(), sigma=1).certify(np.ma.masked_less(X, 0)), DataError, "missing"),
        (lambda: Smoothed(pets(), sigma=1).certify(pl.DataFrame({"x": ["1"]})), DataError, "'x'"),
        (lambda: Smoothed(pets(), sigma=1).certify(pl.DataFrame({"x": [True, None]})), DataError, "Input 2"),
        (
            lambda: Smoothed(pets(), sigma=1).certify(pd.DataFrame(X, columns=["x", "x"])),
            DataError,
            "distinct",
        ),
        (lambda: Smoothed(pets(), sigma=1).certify(["a text"]), DataError, "embeddings"),
        (lambda: Smoothed(pets(), sigma=1).certify([[0, 0], [0, np.nan]]), DataError, "Input 2"),
        (lambda: Smoothed(pets(lambda x: x * np.nan), sigma=1).certify(X), DataError, "NaN"),
        (
            lambda: train_with_noise(LinearDiscriminantAnalysis(), X, [0, 1], sigma=1),
            DataError,
            "do not match",
        ),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    "kind", ["numbered", "levels", "bool", "nullable", "arrow-backed", "polars", "arrow"]
)
def test_every_kind_of_numeric_frame_is_smoothed_as_its_array(kind):
    arrow = pytest.importorskip("pyarrow")
    columns = {"x": [1.5, -2.0], "flag": [True, False]}
    values = np.array([[1.5, 1.0], [-2.0, 0.0]])
    frame = {
        "numbered": pd.DataFrame(values),
        "levels": pd.DataFrame(values, columns=pd.MultiIndex.from_tuples([("a", 0), ("a", 1)])),
        "bool": pd.DataFrame(columns),
        "nullable": pd.DataFrame(columns).convert_dtypes(),
        "arrow-backed": pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        "polars": pl.DataFrame(columns),
        "arrow": arrow.table(columns),
    }[kind]

    def model(batch):
        assert type(batch) is type(frame)
        return ndtr(np.asarray(batch))

    expected = Smoothed(pets(), sigma=0.5, draws=100, seed=0).votes(values)
    same(expected, Smoothed(pets(model), sigma=0.5, draws=100, seed=0).votes(frame))


def test_bfloat16_inputs_reach_a_bfloat16_function():
    torch = pytest.importorskip("torch")
    weights = torch.eye(2, dtype=torch.bfloat16)
    inputs = torch.tensor([[4.0, 4.0], [-4.0, -4.0]], dtype=torch.bfloat16)
    result = Smoothed(pets(lambda x: (x @ weights).sigmoid()), sigma=0.5, draws=100, seed=0).certify(inputs)
    assert result.decisions["animal"].tolist() == [True, False]
    trained = train_with_noise(torch.nn.Linear(2, 2).bfloat16(), inputs, weights, sigma=0.5, passes=1)
    assert trained.weight.dtype is torch.bfloat16


def test_a_column_with_no_sensor_counts_as_its_empty_value():
    rules = parse_rules("optional b\n9 b <=> c\nlatent c\n0 a\ntrust b empty=0.1")
    pipeline = Pipeline(rules, Sensor(ndtr, "a"))
    expected = pipeline.marginals(np.zeros((1, 1)), query="c")["c"]
    assert expected == pytest.approx(0.1, abs=1e-3)
    found = Smoothed(pipeline, sigma=1, draws=100, route="through", seed=0).bounds([[0.0]], 0.5, query="c")
    for name in ("c", "c:lower", "c:upper"):
        assert found[name] == pytest.approx(expected)
    around = Smoothed(pipeline, sigma=1, draws=100, seed=0).certify([[0.0]], query="c", threshold=0.3)
    assert around.decisions["c"].tolist() == [False]


def brittle(rows):
    """One feature is perfect but tiny, and the other is large but sometimes wrong."""
    rng = np.random.default_rng(6)
    truth = rng.integers(2, size=rows)
    return ((2 * truth - 1)[:, None] + rng.normal(size=(rows, 2)) * [0.05, 0.5]) * [0.01, 1], truth


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_training_with_noise_pays_on_dataframes(frame):
    points, truth = brittle(60)
    inputs, untrained = frame({"tiny": points[:, 0], "large": points[:, 1]}), LinearDiscriminantAnalysis()

    def accuracy(model):
        smoothed = Smoothed(Pipeline(parse_rules("0 a"), Sensor(model, "a")), sigma=0.5, draws=300, seed=0)
        return smoothed.certify(inputs).certified_accuracy(truth, 0.25)

    assert accuracy(train_with_noise(untrained, inputs, truth, sigma=0.5)) > 0.8
    assert not hasattr(untrained, "classes_")
    assert accuracy(untrained.fit(inputs, truth)) < 0.3


@pytest.mark.parametrize(("outputs", "activation"), [(1, "sigmoid"), (2, "softmax")])
def test_training_a_torch_module(outputs, activation):
    torch = pytest.importorskip("torch")
    points, truth = brittle(60)
    module, inputs = torch.nn.Linear(2, outputs), torch.tensor(points, dtype=torch.float32)
    before, state = module.weight.clone(), torch.get_rng_state()
    trained = train_with_noise(module, inputs, truth, sigma=0.5, passes=150, learning_rate=0.1)
    assert torch.equal(module.weight, before)
    assert torch.equal(torch.get_rng_state(), state)
    pipeline = Pipeline(parse_rules("0 a"), Sensor(trained, "a", activation=activation))
    result = Smoothed(pipeline, sigma=0.5, draws=300, seed=0).certify(inputs)
    assert result.certified_accuracy(truth, 0.25) > 0.8
    with pytest.raises(DataError, match="outputs"):
        train_with_noise(module, inputs, truth + 1, sigma=0.5)
