"""Word50: one classifier reads a whole word, and five read its letters. The scores are simulated.

Each classifier is a many-valued sensor. The attacker moves every score's log-odds at once.
"""

from string import ascii_lowercase

import numpy as np
from showcase import options, show, softmax_scores

import unswayed

TEXT = """
about amber badge beach blend bloom brick cabin chalk cloud crane daisy dream eagle earth fable flame
frost ghost grape heart honey ivory jelly knife lemon light maple march night ocean olive pearl plant
quilt river roast shelf snack snake stone storm tiger train uncle vivid water wheat yacht zebra
"""
WORDS = TEXT.split()
rules = f"sensor word = {{{', '.join(WORDS)}}}\n"
for place in range(5):
    rules += f"sensor letter{place} = {{{', '.join(ascii_lowercase)}}}\n"
    rules += "".join(f'word={word} => letter{place}="{word[place]}".\n' for word in WORDS)
reasoner = unswayed.Reasoner(unswayed.parse_rules(rules))

chosen, rng = options(__doc__, rows=300), np.random.default_rng(0)
truth = rng.integers(len(WORDS), size=chosen.rows)
table = {"label:word": np.array(WORDS)[truth]}
table |= zip((f"word={word}" for word in WORDS), softmax_scores(truth, len(WORDS), 3.2, rng), strict=True)
for place in range(5):
    letters = np.array([ascii_lowercase.index(word[place]) for word in WORDS])[truth]
    scores = softmax_scores(letters, 26, 2.5, rng)
    table |= zip((f"letter{place}={letter}" for letter in ascii_lowercase), scores, strict=True)

shifts = [0, 0.5, 1, 1.5, 2, 2.5, 3]
found = [
    reasoner.evaluate(table, unswayed.LogitShift(shift), query="word", verdicts_only=True).accuracies[0]
    for shift in shifts
]
curves = {
    "Sensors alone": [accuracy.sensors_certified_accuracy for accuracy in found],
    "Rules as written": [accuracy.certified_accuracy for accuracy in found],
}
show(
    chosen.out / "word50.png",
    "Word50 (simulated scores)",
    ("logit shift", "Certified accuracy"),
    shifts,
    curves,
)
