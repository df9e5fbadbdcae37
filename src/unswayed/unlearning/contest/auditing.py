"""An audit on the files of a contest package, and its result in the contest's own words."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from unswayed.files import StrPath
from unswayed.text.spec import Notes
from unswayed.text.tables import TextTable, read_texts
from unswayed.unlearning.attacks import Attack
from unswayed.unlearning.auditing import audit
from unswayed.unlearning.contest.notes import package_notes
from unswayed.unlearning.contest.package import FeatureFunction
from unswayed.unlearning.kinds import load_text_model
from unswayed.unlearning.results import Audit
from unswayed.wording import aligned


class PackageFiles(NamedTuple):
    """The inputs of an audit, as far as a package has them."""

    original: Path
    data: Path
    notes: Path | None
    train: Path | None
    stream: Path | None


def package_files(folder: Path) -> PackageFiles:
    """The hidden part of the package is used if there is one, and otherwise the public part."""

    def first(*names: str) -> Path | None:
        return next((folder / name for name in names if (folder / name).is_file()), None)

    challenge = first("data_hidden/challenge.csv", "data_public/proxy_challenge.csv")
    return PackageFiles(
        original=folder / "pretrained_model",
        data=challenge or folder / "data_public/proxy_val.csv",
        notes=first("data_public/forget_spec.json"),
        train=first("data_public/proxy_train.csv"),
        stream=first("data_hidden/stability_stream.csv", "data_public/public_stability_stream.csv"),
    )


def audit_package(
    model: Any,
    folder: StrPath,
    *,
    notes: Notes | None = None,
    features: FeatureFunction | None = None,
    attacks: Iterable[Attack | str] | None = None,
    seed: int = 0,
) -> Audit:
    """Audit a model on a ForgetMeNot package's own texts, notes, streams and original model.

    Args:
        model: The repaired model, as `load_classifier` or `unlearn` returns it.
        folder: The package, which holds `pretrained_model` and `data_public`.
        notes: Notes to use in place of the package's specification or, if that is foreign, its pairs.
        features: The function from texts to features, if `meta.json` does not describe them.
        attacks: As for `audit`.
        seed: The same seed gives the same result.

    Returns:
        The audit. The contest's results are in `worst.standing`.

    Raises:
        DataError: A table is missing or malformed.
        ModelError: The original model cannot be read, or has other features than `model`.
    """
    files = package_files(Path(folder))
    table = TextTable.read(files.data)
    if notes is None and files.notes:
        notes = package_notes(files.notes)
    return audit(
        model,
        table.strings(),
        table.labels(),
        notes=notes,
        original=load_text_model(files.original, features=features),
        marked=table.marked(),
        train_texts=read_texts(files.train),
        stream=read_texts(files.stream),
        attacks=attacks,
        seed=seed,
    )


def score_sheet(found: Audit) -> str:
    """The contest's results under each attack."""
    rows = [["Contest", "subtask 1", "subtask 2", "metric", "score", "public 20%"]]
    for curve in found.curves:
        standing = curve.standing
        results = (f"{value:.3f}" for value in (standing.M_immediate, standing.M_stable, standing.metric))
        rows.append([curve.attack, *results, f"{standing.score:.1f}", f"{curve.public.score:.1f}"])
    parts = ", ".join(f"{name} {getattr(found.scores, name):.3f}" for name in "UCIFM")
    return "\n".join([*aligned(rows), f"Before any update: {parts}."])
