import pytest

from tests.unlearning.corpus import corpus, grammar
from unswayed.unlearning.contest.practice import build_practice


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """A practice package, which no test may change."""
    folder = tmp_path_factory.mktemp("package")
    build_practice(*corpus(1500), ("no", "yes"), folder, grammar=grammar())
    return folder


@pytest.fixture
def arguments(package):
    """The first three arguments of the task's function."""
    public = package / "data_public"
    return public / "proxy_train.csv", package / "pretrained_model", public / "forget_spec.json"
