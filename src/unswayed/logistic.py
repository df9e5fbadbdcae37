"""scikit-learn's logistic regression, for the practice package and the demo."""

from typing import Any


def logistic_regression(inverse_penalty: float, **options: Any) -> Any:
    """scikit-learn 1.10 replaces `C` by `alpha`, its inverse."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(**options)
    if "alpha" in model.get_params():
        return model.set_params(alpha=1 / inverse_penalty)
    return model.set_params(C=inverse_penalty)
