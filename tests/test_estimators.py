import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from unswayed import Reasoner, Shift, Smoothing, parse_rules
from unswayed.errors import DataError, OptionError
from unswayed.estimators import ReasoningClassifier, ReasoningTransformer

SIGNS = "exactly_one(stop, give_way, go).\nstop <=> octagon."


def signs(rows=150):
    rng = np.random.default_rng(0)
    label = rng.choice(["stop", "give_way", "go"], rows)
    truth = {"octagon": label == "stop"} | {name: label == name for name in ("go", "stop", "give_way")}
    return pd.DataFrame({n: expit(4 * t - 2 + 2 * rng.normal(size=rows)) for n, t in truth.items()}), label


def features(estimator):
    return getattr(estimator, "feature_names_in_", [f"x{at}" for at in range(estimator.n_features_in_)])


class AnyTransformer(ReasoningTransformer):
    """scikit-learn's checks make up their own columns and classes, so the rules are written to suit."""

    def _rules(self):
        return "latent any\n" + "".join(f'1 "{name}" => any\n' for name in features(self))


class AnyClassifier(ReasoningClassifier):
    def _rules(self):
        classes = [f'"{name}"' for name in self.classes_]
        rules = f"latent {', '.join(classes)}\n" + (
            "" if self.multilabel_ else f"exactly_one({', '.join(classes)}, never).\n!never.\nlatent never\n"
        )
        return rules + "".join(f'0 "{name}" ^ {kind}\n' for name in features(self) for kind in classes)


@estimator_checks.parametrize_with_checks(
    [AnyTransformer("", logits=True), AnyClassifier("", logits=True, keep="trust", penalty=1)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_dataframe_column_names_consistency",
    ],
)
def test_checks_on_names(check):
    getattr(estimator_checks, check)("AnyTransformer", AnyTransformer("", logits=True))


def test_columns_go_by_name_through_a_pipeline():
    scores, label = signs()
    scores.index += 100
    step = ReasoningTransformer(SIGNS, query=["stop", "go v give_way"]).set_output(transform="pandas")
    expected = Reasoner(parse_rules(SIGNS)).marginals(scores, query=["stop", "go v give_way"])
    pd.testing.assert_frame_equal(step.fit_transform(scores), expected)
    assert (
        make_pipeline(step, LogisticRegression()).fit(scores, label == "stop").score(scores, label == "stop")
        > 0.85
    )
    unnamed = ReasoningTransformer(SIGNS, query="stop", sensors=list(scores)).fit_transform(scores.to_numpy())
    np.testing.assert_allclose(unnamed[:, 0], expected["stop"])


def test_a_grid_search_picks_the_right_rules():
    grid = {"rules": [SIGNS.replace("stop <=>", "go <=>"), SIGNS], "learn": [False, True]}
    search = GridSearchCV(ReasoningClassifier(SIGNS, penalty=10), grid, cv=2, scoring="neg_log_loss").fit(
        *signs()
    )
    assert search.best_params_["rules"] == SIGNS
    assert list(search.classes_) == ["give_way", "go", "stop"]


def test_each_kind_of_target_gives_the_models_marginals():
    scores, label = signs()
    marginals = Reasoner(parse_rules(SIGNS)).marginals(scores)
    numbers = pd.Series(label).map({"go": 0, "stop": 1, "give_way": 2})
    matrix = pd.DataFrame({"label:octagon": label == "stop", "go": label == "go"})
    for y, target, columns in (
        (label, None, ["give_way", "go", "stop"]),
        (numbers, ["go", "stop", "give_way"], ["go", "stop", "give_way"]),
        (matrix, None, ["octagon", "go"]),
        (label == "go", "go", ["go"]),
    ):
        chances = ReasoningClassifier(SIGNS, target=target, learn=False).fit(scores, y).predict_proba(scores)
        np.testing.assert_allclose(chances[:, -len(columns) :], marginals[columns])
        learned = ReasoningClassifier(SIGNS, target=target, penalty=10).fit(scores, y)
        assert learned.score(scores, y) > 0.8


def test_the_one_atom_with_no_sensor_is_the_default_target():
    scores, label = signs()
    model = ReasoningClassifier("latent halt\n3 stop v octagon => halt").fit(scores, label == "stop")
    assert model.outputs_ == ("halt",)
    assert model.score(scores, label == "stop") > 0.85


def test_threats_reach_the_fit():
    scores, label = signs()
    for values, threat in ((scores, Shift(0.1)), ((scores * 1000).round(), Smoothing(0.1, 1, 1000))):
        model = ReasoningClassifier(SIGNS, threat=threat, penalty=10).fit(values, label)
        assert (
            0.5 < model.result_.summary.comparisons[0].after.certified_accuracy < model.score(values, label)
        )


def test_bad_input_is_named():
    scores, label = signs(20)
    with pytest.raises(DataError, match=r"3 feature.*4 sensors"):
        ReasoningTransformer(SIGNS).fit(scores.to_numpy()[:, :3])
    with pytest.raises(DataError, match="octagn"):
        ReasoningTransformer(SIGNS).fit(scores.rename(columns={"octagon": "octagn"}))
    with pytest.raises(DataError, match="not between 0 and 1"):
        ReasoningTransformer(SIGNS).fit_transform(scores + 1)
    with pytest.raises(OptionError, match="`target`"):
        ReasoningClassifier(SIGNS).fit(scores, np.arange(20) % 3)
    with pytest.raises(DataError, match="Row 0"):
        ReasoningClassifier(SIGNS, learn=False).fit(scores, label).predict(scores * 0)


KIND = "sensor kind = {dog, cat}\n0 kind=dog"


@pytest.mark.parametrize("offset", [-1000, 4, 1000])
def test_logits_of_states_give_their_softmax(offset):
    logits = np.array([[4.0, 0.0], [-1.0, 2.0]]) + offset
    expected = softmax(logits, axis=1)
    np.testing.assert_allclose(ReasoningTransformer(KIND, logits=True).fit_transform(logits), expected)
    classifier = ReasoningClassifier(KIND, logits=True, learn=False).fit(logits, ["dog", "cat"])
    np.testing.assert_allclose(classifier.predict_proba(logits), expected[:, ::-1])


def test_large_log_odds_keep_their_size():
    marginals = ReasoningTransformer("a <=> b.", logits=True).fit_transform([[52.0, -50.0]])
    np.testing.assert_allclose(marginals, expit([[2.0, 2.0]]))


def as_dask(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)


def as_arrow(frame):
    return pytest.importorskip("pyarrow").table(frame)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        narwhals.from_native,
        as_dask,
        as_arrow,
        lambda frame: as_arrow(frame).to_batches()[0],
        lambda frame: pl.LazyFrame(frame.to_dict("list")),
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: list(frame.itertuples(index=False)),
    ],
)
def test_anything_with_names_binds_by_name(convert):
    values = np.array([[0.9, 0.2], [0.3, np.nan]])
    expected = ReasoningTransformer("2 a => b").fit_transform(values)
    swapped = convert(pd.DataFrame({"b": values[:, 1], "a": values[:, 0]}))
    for sensors in (None, ["a", "b"]):
        for fitted_on in (swapped, values):
            step = ReasoningTransformer("2 a => b", sensors=sensors).fit(fitted_on)
            np.testing.assert_allclose(step.transform(swapped), expected)


def test_sensors_names_the_columns_that_the_model_does_not_know():
    frame = pd.DataFrame({"first": [0.2], "a": [0.9]})
    marginals = ReasoningTransformer("0 a ^ b", sensors=["b", "a"]).fit_transform(frame)
    np.testing.assert_allclose(marginals, [[0.9, 0.2]])


def test_a_labelled_matrix_binds_by_name():
    scores, label = signs(20)
    truth = pd.DataFrame({"stop": label == "stop", "go": label == "go"})
    assert ReasoningClassifier(SIGNS, target=["go", "stop"], learn=False).fit(scores, truth).outputs_ == (
        "stop",
        "go",
    )


@pytest.mark.parametrize("logits", [False, True])
def test_masked_cells_are_empty_and_count_as_their_trust_says(logits):
    scores = np.ma.masked_array([[0.9, 0.9]], [[True, False]])
    for trust, expected in (("", 0.5), ("trust a empty=0.1", 0.1)):
        step = ReasoningTransformer(f"0 a ^ b\n{trust}", query="a", logits=logits)
        for rows in (scores, list(scores)):
            assert step.fit_transform(rows)[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("logits", [False, True])
def test_an_observed_state_is_a_fact_under_trust(logits):
    rules = "sensor kind = {dog, cat}\n2 kind=cat\n0 a\ntrust kind=dog clip=1\ntrust kind=cat clip=1"
    frame = pd.DataFrame({"kind": ["dog", None], "id": ["x", "y"], "a": [0.5, 0.5]})
    marginals = ReasoningTransformer(rules, query="kind=dog", logits=logits).fit_transform(frame)
    np.testing.assert_allclose(marginals[:, 0], [1, expit(-2)])
