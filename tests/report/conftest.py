import pytest

import unswayed
from tests.report.pages import RULES
from tests.unlearning.corpus import corpus, grammar, poisoned


@pytest.fixture(scope="session")
def pets():
    return unswayed.Reasoner(unswayed.parse_rules(RULES))


@pytest.fixture(scope="session")
def swayed():
    return poisoned()


@pytest.fixture(scope="session")
def repair(swayed):
    return unswayed.unlearn(swayed, *corpus(300), notes=grammar(), attacks=["sgd1/mixed"])
