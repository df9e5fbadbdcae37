"""The scikit-learn classes, parameters and values whose effect our copy of a pipeline is known to reproduce.

Anything else, such as a subclass, a patched instance or a parameter from a later version, is a black box.
"""

from typing import Any

import numpy as np

_TEXT = (
    "input encoding decode_error strip_accents lowercase preprocessor tokenizer stop_words token_pattern "
    "ngram_range analyzer binary dtype"
)
_VOCABULARY = "max_df min_df max_features vocabulary"
_TFIDF = "norm use_idf smooth_idf sublinear_tf"
# These steer training alone. What they leave behind is in the weights, and in the link that is probed.
_TRAINING = (
    "C Cs alpha alphas average class_prior class_weight copy_X covariance_estimator cv dual early_stopping "
    "epsilon eta0 fit_intercept fit_prior force_alpha intercept_scaling l1_ratio l1_ratios learning_rate "
    "loss max_iter multi_class n_components n_iter_no_change n_jobs penalty positive power_t priors "
    "random_state refit scoring shrinkage shuffle solver store_covariance store_cv_results store_cv_values "
    "tol use_legacy_attributes validation_fraction verbose warm_start"
)
_SEARCH = (
    "aggressive_elimination cv error_score estimator factor max_resources min_resources n_candidates n_iter "
    "n_jobs param_distributions param_grid pre_dispatch random_state refit resource return_train_score "
    "scoring verbose"
)
# By name, since importing them all is slow, and some exist only in certain versions.
_PARAMETERS = {
    "CountVectorizer": f"{_TEXT} {_VOCABULARY}",
    "TfidfVectorizer": f"{_TEXT} {_VOCABULARY} {_TFIDF}",
    "HashingVectorizer": f"{_TEXT} n_features norm alternate_sign",
    "TfidfTransformer": _TFIDF,
    "Normalizer": "norm copy",
    "FeatureUnion": "transformer_list transformer_weights n_jobs verbose verbose_feature_names_out",
    "Pipeline": "steps transform_input memory verbose",
    "OneVsRestClassifier": "estimator n_jobs verbose",
    "GridSearchCV": _SEARCH,
    "RandomizedSearchCV": _SEARCH,
    "HalvingGridSearchCV": _SEARCH,
    "HalvingRandomSearchCV": _SEARCH,
    "LinearDiscriminantAnalysis": _TRAINING,
    "LinearSVC": _TRAINING,
    "LogisticRegression": _TRAINING,
    "LogisticRegressionCV": _TRAINING,
    "MultinomialNB": _TRAINING,
    "PassiveAggressiveClassifier": _TRAINING,
    "Perceptron": _TRAINING,
    "RidgeClassifier": _TRAINING,
    "RidgeClassifierCV": _TRAINING,
    "SGDClassifier": _TRAINING,
}
_CHOICES = {
    "analyzer": ("word", "char", "char_wb"),
    "strip_accents": (None, "ascii", "unicode"),
    "norm": (None, "l1", "l2"),
}
# Narrower types wrap around within a long text.
_SIGNED_TYPES = ("float64", "float32", "int64", "int32")
_COUNT_TYPES = (*_SIGNED_TYPES, "uint64", "uint32", "bool")
_BINARY_TYPES = (*_COUNT_TYPES, "int16", "uint16", "int8", "uint8")


def is_known(estimator: Any) -> bool:
    """Whether this object, apart from the estimators that it holds, is on the list and is unpatched."""
    kind = type(estimator)
    if not kind.__module__.startswith("sklearn.") or kind.__name__ not in _PARAMETERS:
        return False
    if any(callable(getattr(kind, name, None)) for name in vars(estimator)):
        return False
    try:
        parameters = estimator.get_params(deep=False)
    except AttributeError:  # It was pickled by a version that lacked one of today's parameters.
        parameters = {name: value for name, value in vars(estimator).items() if "_" not in name[0] + name[-1]}
    if not set(parameters) <= set(_PARAMETERS[kind.__name__].split()):
        return False
    return _has_known_values(parameters)


def _has_known_values(parameters: dict[str, Any]) -> bool:
    for name, choices in _CHOICES.items():
        # The copy calls a user's function just as the vectoriser does.
        if name in parameters and not callable(parameters[name]) and parameters[name] not in choices:
            return False
    weights = (parameters.get("transformer_weights") or {}).values()
    if not all(isinstance(weight, int | float | np.int64) for weight in weights):
        return False
    if "dtype" not in parameters:
        return True
    if "n_features" in parameters:
        types: tuple[str, ...] = _SIGNED_TYPES
    else:
        types = _BINARY_TYPES if parameters["binary"] else _COUNT_TYPES
    return np.dtype(parameters["dtype"]).name in types
