"""Three scores that disagree, and the rules that settle them."""

import unswayed
from unswayed.demo.page import Chapter, listing, prose, table
from unswayed.wording import interval

_RULES = """\
4.0 dog => animal          // soft: a world that obeys it gains this weight
4.0 cat => animal
at_most_one(dog, cat).     // hard: a world that breaks it is impossible"""
_SCORES = {"dog": 0.9, "cat": 0.55, "animal": 0.45}
_SHIFT = 0.1


def reason() -> Chapter:
    row = unswayed.Reasoner(unswayed.parse_rules(_RULES)).certify(_SCORES, unswayed.Shift(_SHIFT))
    lines = [
        (
            name,
            f"{score:.2f}",
            f"{row[name]:.3f}",
            interval(row[f"{name}:lower"], row[f"{name}:upper"]),
            f"{'yes' if row[name] > 0.5 else 'no'}, {row[f'{name}:verdict']}",
        )
        for name, score in _SCORES.items()
    ]
    blocks = [
        prose(
            "Three models, or sensors, score a photo. Taken one by one, they say it is a dog, and a cat, "
            "and no animal. You know better, and write that down as rules:"
        ),
        listing(_RULES),
        prose(
            "unswayed weighs every possible world by the scores and the rules, exactly. Then it bounds each "
            f"answer under a threat: here, that every score may be off by up to {_SHIFT}."
        ),
        table(("", "sensor", "with rules", "under the threat", "decision"), *lines),
        prose(
            "Certified means proved: no scores within the threat change the decision. Refuted means some "
            "do, and that they were found."
        ),
        listing(">>> unswayed.load('animals.mln').certify(scores, unswayed.Shift(0.1))"),
    ]
    return Chapter("animals", "1. Reason over several models' scores", blocks, row)
