"""Trying an entry on a contest package before it is written."""

import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from unswayed.errors import DataError
from unswayed.text.grammar import Grammar
from unswayed.text.spec import as_grammar
from unswayed.text.tables import TextTable
from unswayed.unlearning.contest import read_proxy
from unswayed.unlearning.contest.auditing import audit_package, package_files
from unswayed.unlearning.contest.entry_process import run_entry
from unswayed.unlearning.contest.feature_check import Reproduction, check_features, reproduce
from unswayed.unlearning.contest.notes import notes_to_pack, package_notes
from unswayed.unlearning.contest.package import read_json, read_package
from unswayed.unlearning.contest.plugins import Plugin
from unswayed.unlearning.results import Audit


@dataclass(frozen=True)
class EntryScore:
    """How an entry did on a package.

    Attributes:
        original: The original model on the package's validation texts.
        notes_from_pairs: Whether the notes came from the package's pairs, and not from its specification.
        scored_on: The table of texts that the entry's model was scored on.
        audit: That model's audit. The contest's results are in `worst.standing`.
    """

    original: Reproduction
    notes_from_pairs: bool
    scored_on: Path
    audit: Audit


class PackageRehearsal:
    """A package whose features and notes have been checked, ready to try an entry."""

    def __init__(
        self, folder: Path, features: Plugin | None, spec_adapter: Plugin | None, accuracy: float | None
    ) -> None:
        files = package_files(folder)
        if files.train is None or files.notes is None:
            raise DataError(
                f"{folder} is not a contest package. Name the folder that holds pretrained_model, "
                "data_public/proxy_train.csv and data_public/forget_spec.json."
            )
        self._folder = folder
        self._files = files
        self._train = files.train
        self._spec = files.notes
        self._features = features.load() if features else None

        original = read_package(files.original, features=self._features)
        check_features(original, *read_proxy(files.train, original))
        validation = files.train.with_name("proxy_val.csv")
        table = TextTable.read(validation if validation.is_file() else files.train)
        self._original = reproduce(
            original, table.strings(), original.class_indices(table.labels()), accuracy
        )

        self.packed_notes: Grammar | None = None
        if spec_adapter:
            self._notes = as_grammar(spec_adapter.load()(read_json(files.notes)))
        else:
            self.packed_notes = notes_to_pack(files.notes)
            self._notes = package_notes(files.notes)

    def score(self, archive: bytes, needs: Collection[str]) -> EntryScore:
        """Run the ZIP on copies of its three inputs, since the judge promises it no other file."""
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            output = scratch / "output"
            inputs = (
                shutil.copy(self._train, scratch),
                shutil.copytree(self._files.original, scratch / "pretrained_model"),
                shutil.copy(self._spec, scratch),
            )
            run_entry(archive, scratch / "entry", needs, [*map(str, inputs), str(output), 0])
            repaired = read_package(output, features=self._features)
        audit = audit_package(repaired, self._folder, notes=self._notes, features=self._features)
        return EntryScore(self._original, self.packed_notes is not None, self._files.data, audit)
