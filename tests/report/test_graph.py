from itertools import combinations

import numpy as np
import pytest
from matplotlib.patches import FancyBboxPatch

import unswayed
from unswayed import report
from unswayed.model import Model, Table, Variable
from unswayed.report.excerpt import Link, excerpt


def names(figure):
    return {text.get_text() for text in figure.axes[0].texts}


def test_arrows_follow_implications_and_parents():
    rules = "2 a => b\na ^ b => c.\nexactly_one(a, b, c).\nc => !a.\n1 a"
    assert excerpt(unswayed.parse_rules(rules)).links() == [
        Link((0,), (1,), "", 2),
        Link((0, 1), (2,), "line 2"),
        Link((), (0, 1, 2), "exactly 1 of 3"),
        Link((2,), (0,), "", excludes=True),
    ]
    tables = (Table((1, 0), np.array([[0.1, 0.9], [0.6, 0.4]])), Table((0, 1), np.ones((2, 2))))
    links = excerpt(Model((Variable("a"), Variable("b")), tables=tables)).links()
    assert links == [Link((1,), (0,), ""), Link((), (0, 1), "table")]


def test_a_large_model_is_drawn_around_the_names_given():
    rules = [f"2 n{child} => n{child // 2}" for child in range(2, 2_048)]
    leaves = ", ".join(f"n{leaf}" for leaf in range(1_024, 2_048))
    model = unswayed.parse_rules("\n".join([*rules, f"exactly_one({leaves})."]))
    drawn = names(report.rule_graph(model, around="n1500"))
    assert {"n1500", "n750", "n375", "exactly 1 of 1,024"} <= drawn
    assert len(drawn) <= 22
    with pytest.raises(unswayed.UnswayedError, match="n1500"):
        report.rule_graph(model, around="n1500x")


@pytest.mark.parametrize("seed", range(4))
def test_no_two_boxes_overlap_even_with_cycles(seed):
    rng = np.random.default_rng(seed)
    atoms = [f"a{index}_{'x' * rng.integers(30)}" for index in range(14)]
    shapes = ["1 {} => {}", "-2 {} ^ {} => {}", "1 {} <=> {}"]
    rules = [shapes[rng.integers(3)].format(*rng.permutation(atoms)) for _ in range(20)]
    figure = report.rule_graph(unswayed.parse_rules("\n".join(rules)))
    boxes = [patch.get_bbox() for patch in figure.axes[0].patches if isinstance(patch, FancyBboxPatch)]
    assert len(boxes) > 14
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(box.x0 >= 0 and box.y0 >= 0 and box.x1 <= figure.get_figwidth() for box in boxes)
