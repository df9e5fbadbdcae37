import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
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
    with pytest.raises(OptionError, match="`target`"):
        ReasoningClassifier(SIGNS).fit(scores, np.arange(20) % 3)
    with pytest.raises(DataError, match="Row 0"):
        ReasoningClassifier(SIGNS, learn=False).fit(scores, label).predict(scores * 0)
