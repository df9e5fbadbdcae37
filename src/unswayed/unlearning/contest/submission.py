"""The contest ZIP: a short `solution.py` over this package's own modules."""

import io
import json
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from unswayed.errors import OptionError, TooLargeError
from unswayed.files import StrPath, atomic_path, refuse_overwriting
from unswayed.unlearning.contest.entry_imports import check_imports
from unswayed.unlearning.contest.entry_process import run_entry
from unswayed.unlearning.contest.plugins import Plugin
from unswayed.unlearning.contest.rehearsal import EntryScore, PackageRehearsal
from unswayed.unlearning.request import check_scale

MAX_FILES = 300
MAX_BYTES = 100_000_000

# Everything that `unswayed.unlearning.contest` imports.
_MODULES = {
    "": ("__init__", "arrays", "display", "errors", "files"),
    "text/": ("__init__", "features", "grammar", "induction", "linear", "literals", "spec"),
    "unlearning/": ("__init__", "request", "sampling"),
    "unlearning/contest/": ("__init__", "feature_check", "notes", "package", "pickles", "tables"),
    "unlearning/linear/": (
        "__init__",
        "fit",
        "mask",
        "metric_fit",
        "objective",
        "proxy",
        "repair",
        "subspace",
    ),
}
_PACKED_NOTES = "unswayed/notes.json"

_SOLUTION = '''"""A ForgetMeNot entry made by unswayed. It needs numpy, scipy and scikit-learn."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))

from unswayed.unlearning import contest
{imports}

def unlearn(proxy_train_csv, pretrained_model_dir, forget_spec_json, output_dir, seed):
    return contest.unlearn(
        proxy_train_csv, pretrained_model_dir, forget_spec_json, output_dir, seed,{options}
    )
'''


@dataclass(frozen=True)
class Submission:
    """A contest entry that has been written.

    Attributes:
        path: The ZIP.
        files: The number of files in it.
        unpacked_bytes: Their size.
        needs: The installed packages, beyond the contest's three, that the included files import.
        score: How the entry did on the package, if one was given.
    """

    path: Path
    files: int
    unpacked_bytes: int
    needs: tuple[str, ...]
    score: EntryScore | None


def write_submission(
    path: StrPath,
    *,
    package: StrPath | None = None,
    features: Plugin | str | None = None,
    spec_adapter: Plugin | str | None = None,
    include: Sequence[StrPath] = (),
    accuracy: float | None = None,
    scale_weights: float = 1.0,
) -> Submission:
    """Write a ForgetMeNot entry, unless it fails when it is tried. The same inputs give the same bytes.

    Args:
        path: The ZIP to write.
        package: The contest's folder. The entry is run on it in a clean interpreter, and scored. If its
            specification is foreign, the notes of its pairs are packed into the entry.
        features: Your feature function, as `FILE.py:NAME`. Its file goes to the ZIP's root.
        spec_adapter: Your reader of a foreign specification, named and packed likewise.
        include: Further files for the ZIP's root. An entry with any such file is imported in a new process.
        accuracy: The original model's accuracy on the package's `proxy_val.csv`, which the features must
            reproduce within 0.005.
        scale_weights: Above 1 it raises the metric and ruins the probabilities.

    Returns:
        The entry's size, the packages that it needs beyond the contest's, and its score.

    Raises:
        DataError: The package lacks a file, or its notes cannot be worked out.
        ModelError: The package's features are not described, or do not reproduce its model.
        OptionError: The entry cannot be imported or run, or a file is missing or named twice.
        TooLargeError: The entry is beyond the contest's limits.
    """
    check_scale(scale_weights)
    if accuracy is not None and (package is None or not 0 <= accuracy <= 1):
        raise OptionError("Give the accuracy as a share from 0 to 1, with the package to check it on.")
    plugins = {
        key: Plugin.parse(plugin) if isinstance(plugin, str) else plugin
        for key, plugin in (("features", features), ("spec_adapter", spec_adapter))
        if plugin is not None
    }
    extras = _extras([*(plugin.path for plugin in plugins.values()), *map(Path, include)])
    refuse_overwriting(path, extras.values())

    contents = _own_modules()
    options = [f"{key}={key}" for key in plugins]
    if scale_weights != 1:
        options.append(f"scale_weights={scale_weights!r}")
    rehearsal = None
    if package is not None:
        rehearsal = PackageRehearsal(
            Path(package), plugins.get("features"), plugins.get("spec_adapter"), accuracy
        )
        if rehearsal.packed_notes:
            contents[_PACKED_NOTES] = json.dumps(rehearsal.packed_notes.to_spec(), indent=1).encode()
            options.append(f'fallback_notes=Path(__file__).parent / "{_PACKED_NOTES}"')
    solution = _SOLUTION.format(
        imports="".join(f"from {p.path.stem} import {p.name} as {key}\n" for key, p in plugins.items()),
        options="".join(f"\n        {option}," for option in options),
    )
    contents = {"solution.py": solution.encode(), **contents}

    count = len(contents) + len(extras)
    size = sum(map(len, contents.values())) + sum(source.stat().st_size for source in extras.values())
    if count > MAX_FILES or size > MAX_BYTES:
        raise TooLargeError(
            f"The entry would hold {count} files and {size / 1e6:.1f} MB. The contest allows {MAX_FILES} "
            f"files and {MAX_BYTES / 1e6:.0f} MB. Include less."
        )
    contents |= {name: source.read_bytes() for name, source in extras.items()}
    needs = check_imports(extras.values(), contents)
    archive = _zipped(contents)
    score = None
    if rehearsal:
        score = rehearsal.score(archive, needs)
    elif extras:
        with tempfile.TemporaryDirectory() as folder:
            run_entry(archive, Path(folder), needs)
    with atomic_path(path) as scratch:
        scratch.write_bytes(archive)
    return Submission(Path(path), count, size, needs, score)


def _own_modules() -> dict[str, bytes]:
    modules = (f"{folder}{name}.py" for folder, names in _MODULES.items() for name in names)
    return {f"unswayed/{module}": files("unswayed").joinpath(module).read_bytes() for module in modules}


def _zipped(contents: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _extras(paths: Sequence[Path]) -> dict[str, Path]:
    extras: dict[str, Path] = {}
    for path in paths:
        if not path.is_file():
            raise OptionError(f"{path} is not a file. Name each file to include.")
        if path.stem in ("solution", "unswayed") or not extras.setdefault(path.name, path).samefile(path):
            raise OptionError(f"The entry already has a file named {path.name}. Rename {path}.")
    return extras
