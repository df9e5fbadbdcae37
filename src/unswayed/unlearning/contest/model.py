"""A contest package as a `TextModel`."""

from pathlib import Path
from typing import Any

from unswayed.text.linear import LinearClassifier
from unswayed.unlearning.contest.feature_check import check_features
from unswayed.unlearning.contest.package import STATE, Package, write_package
from unswayed.unlearning.linear.model import LinearTextModel
from unswayed.unlearning.linear.repair import Repair, repair
from unswayed.unlearning.request import RepairRequest
from unswayed.unlearning.storage import GUARD


class PackageTextModel(LinearTextModel):
    """A linear model that carries its own mask, and is repaired for the contest's metric."""

    def __init__(self, source: Package, linear: LinearClassifier | None = None) -> None:
        super().__init__(source, linear)
        self.frozen = source.frozen

    @staticmethod
    def accepts(model: Any) -> bool:
        return isinstance(model, Package)

    def _repair_weights(self, request: RepairRequest) -> list[tuple[Package, Repair]]:
        if request.truth is not None:
            check_features(self.source, request.grammar.strip(request.texts), request.truth)
        done = repair(self.linear, request)
        return [(self.source.repaired(done), done)]

    def file_names(self, suffix: str | None) -> list[str]:
        return [STATE, GUARD]

    def save(self, folder: Path, suffix: str | None) -> Path:
        return write_package(folder, self.source).parent
