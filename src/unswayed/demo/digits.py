"""Real sensors on real images, certified alone and through rules."""

import math

import numpy as np

import unswayed
from unswayed.demo.page import Chapter, listing, prose, table
from unswayed.logistic import logistic_regression

_TRAITS = {
    "even": (0, 2, 4, 6, 8),
    "large": (5, 6, 7, 8, 9),
    "prime": (2, 3, 5, 7),
    "loop": (0, 6, 8, 9),
    "upright": (1, 4, 7),
    "round_foot": (0, 3, 5, 6, 8),
}
_DIGITS = [f"is{digit}" for digit in range(10)]
# The factor by which the odds of a score may change, and how many scores may change at once.
_THREATS = {
    "no attack": (1, 0),
    "any one score's odds change 1000-fold": (1000, 1),
    "any two scores' odds change 100-fold": (100, 2),
    "any three scores' odds change 30-fold": (30, 3),
}
_TESTED = 500


def certify_digits(seed: int) -> Chapter:
    from sklearn.datasets import load_digits
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline

    pixels, digits = load_digits(return_X_y=True)
    test, train = np.split(np.random.default_rng(seed).permutation(len(digits)), [_TESTED])

    def trained(labels: np.ndarray) -> object:
        features = Nystroem(gamma=0.001, n_components=300, random_state=seed)
        return make_pipeline(features, logistic_regression(300, max_iter=1000)).fit(
            pixels[train], labels[train]
        )

    sensors = [unswayed.Sensor(trained(digits), _DIGITS)]
    sensors += [unswayed.Sensor(trained(np.isin(digits, having)), trait) for trait, having in _TRAITS.items()]
    rules = [f"exactly_one({', '.join(_DIGITS)})."]
    rules += [f"{trait} <=> {' v '.join(_DIGITS[d] for d in having)}." for trait, having in _TRAITS.items()]
    pipeline = unswayed.Pipeline(unswayed.parse_rules("\n".join(rules)), sensors)
    scores = pipeline.scores(pixels[test]) | {"label": [_DIGITS[digit] for digit in digits[test]]}
    found = {
        name: pipeline.reasoner.evaluate(
            scores, unswayed.LogitShift(math.log(factor)), budget=budget, query=_DIGITS
        ).accuracies[0]
        for name, (factor, budget) in _THREATS.items()
    }
    blocks = [
        prose(
            f"We just trained {len(sensors)} classifiers on {len(train):,} of scikit-learn's handwritten "
            f"digits. One names the digit, and {len(_TRAITS)} each spot a trait. Rules tie them together:"
        ),
        listing(*rules[:2], rules[4], f"... and {len(rules) - 3} more"),
        prose(
            f"Certified accuracy is the share of {len(test)} other images that are classified rightly, and "
            "provably stay so under a threat:"
        ),
        table(
            ("", "digit classifier alone", "with rules"),
            *(
                (name, f"{part.sensors_certified_accuracy:.1%}", f"{part.certified_accuracy:.1%}")
                for name, part in found.items()
            ),
        ),
        prose(
            "With the rules, an attacker must also beat each trait in which two digits differ. Rules help "
            "less, or not at all, if every score may move at once."
        ),
        listing(">>> pipeline = unswayed.Pipeline('digits.mln', [unswayed.Sensor(model, 'even'), ...])"),
    ]
    return Chapter("digits", "2. Certify real sensors", blocks, found)
