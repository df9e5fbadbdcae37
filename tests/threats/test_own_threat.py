"""A threat that is written outside the package works on every verb."""

import inspect
import itertools
import json

import numpy as np
import polars as pl
import pytest

import unswayed
from unswayed import cluster, report
from unswayed.errors import DataError, OptionError

RULES = "2 dog => animal\n1 animal => dog"
REASONER = unswayed.load(RULES)
_rng = np.random.default_rng(0)
_truth = _rng.random(200) < 0.5
TABLE = pl.DataFrame(
    {name: (0.3 + 0.4 * _truth + _rng.normal(0, 0.12, 200)).clip(0.01, 0.99) for name in ("dog", "animal")}
).with_columns(pl.Series("label:animal", _truth))
SCORES = TABLE.select("dog", "animal")


class Fading(unswayed.Threat):
    def describe(self):
        return "the dog's score fades, and the other drifts"

    def interval(self, sensor, scores):
        return (0.7 * scores, scores) if sensor == "dog" else (scores - 0.1, scores + 0.1)


class Given(unswayed.Threat):
    def __init__(self, ends):
        self.ends = ends

    def describe(self):
        return "anything happens"

    def interval(self, sensor, scores):
        return self.ends(scores)


def test_bounds_are_those_of_the_corners():
    ends = [np.clip(Fading().interval(name, SCORES[name].to_numpy()), 0, 1) for name in SCORES.columns]
    corners = [REASONER.marginals(np.column_stack(corner))[:, 1] for corner in itertools.product(*ends)]
    found = REASONER.certify(TABLE, Fading())
    np.testing.assert_allclose(found["animal:lower"], np.min(corners, axis=0), atol=1e-9)
    np.testing.assert_allclose(found["animal:upper"], np.max(corners, axis=0), atol=1e-9)


def test_it_gets_a_summary_a_report_and_a_fit():
    summary = REASONER.evaluate(TABLE, Fading(), budget=1)
    assert json.loads(unswayed.to_json(summary))["threat"].startswith(Fading().describe())
    assert 0 < summary.rows_certified < len(TABLE)
    assert report.certify(REASONER, TABLE, Fading()).claim.endswith(f"holds when {Fading().describe()}.")
    fitted = unswayed.fit(RULES, TABLE, threat=Fading())
    assert fitted.summary.threat == Fading().describe()
    assert fitted.summary.comparisons[0].after.certified_accuracy > 0.5
    with pytest.raises(OptionError, match="summary"):
        unswayed.to_json(fitted)


def test_a_file_gives_what_memory_gives(tmp_path):
    TABLE.write_parquet(tmp_path / "in.parquet")
    review = REASONER.stream(tmp_path / "in.parquet", tmp_path / "out.parquet", Fading(), review=True)
    assert review.summary == REASONER.evaluate(TABLE, Fading())
    assert pl.read_parquet(tmp_path / "out.parquet").equals(REASONER.certify(TABLE, Fading()))
    assert report.of(review).figures.keys() == report.certify(REASONER, TABLE, Fading()).figures.keys()


def _halved_in_place(scores):
    scores /= 2
    return scores, scores


@pytest.mark.parametrize(
    ("ends", "error"),
    [
        (lambda scores: (scores + 0.01, 1), DataError),
        (lambda scores: (1, 0), DataError),
        (lambda scores: (np.nan, 1), DataError),
        (lambda scores: (np.ma.masked_all(len(scores)), 1), DataError),
        (_halved_in_place, DataError),
        (lambda scores: (np.zeros(1), 1), OptionError),
        (lambda scores: (scores[:, None], scores), OptionError),
        (lambda scores: scores, OptionError),
        (lambda scores: None, OptionError),
    ],
)
def test_a_wrong_threat_is_refused(ends, error):
    with pytest.raises(error, match=r"Given\.interval"):
        REASONER.certify(TABLE, Given(ends))
    with pytest.raises(error, match=r"Given\.interval"):
        unswayed.fit(RULES, TABLE, threat=Given(ends))


def test_a_threat_can_be_built_from_a_shift():
    own = Given(lambda scores: unswayed.LogitShift(0.5).interval("dog", scores))
    assert REASONER.certify(TABLE, own).equals(REASONER.certify(TABLE, unswayed.LogitShift(0.5)))


def test_intervals_are_tables_or_paths_on_every_verb(tmp_path):
    tables = SCORES * 0.9, SCORES.select(pl.all().sqrt())
    paths = tmp_path / "lower.parquet", tmp_path / "upper.parquet"
    for table, path in zip(tables, paths, strict=True):
        table.write_parquet(path)
    for verb in (REASONER.certify, REASONER.witnesses):
        assert verb(TABLE, unswayed.Intervals(*paths)).equals(verb(TABLE, unswayed.Intervals(*tables)))
    TABLE.write_parquet(tmp_path / "in.parquet")
    with pytest.raises(OptionError, match="takes paths"):
        REASONER.stream(tmp_path / "in.parquet", tmp_path / "out.csv", unswayed.Intervals(*tables))


@pytest.mark.parametrize(
    "verb",
    [
        REASONER.witnesses,
        REASONER.evaluate,
        REASONER.stream,
        unswayed.Pipeline.certify,
        report.certify,
        cluster.certify,
    ],
)
def test_every_verb_has_the_same_keywords_and_defaults(verb):
    theirs = inspect.signature(verb).parameters
    for name, keyword in inspect.signature(REASONER.certify).parameters.items():
        if keyword.kind is keyword.KEYWORD_ONLY and name != "reasons":
            assert theirs[name].default == keyword.default


def test_an_option_with_no_effect_is_refused():
    with pytest.raises(OptionError, match="budget needs a threat"):
        REASONER.evaluate(TABLE, budget=1)
    with pytest.raises(OptionError, match="log_z cannot"):
        REASONER.stream("in.csv", "out.csv", Fading(), log_z=True)
