"""The contest ZIP: a short `solution.py` over this package's own modules."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from unswayed.errors import OptionError, TooLargeError
from unswayed.files import StrPath, atomic_path, refuse_overwriting
from unswayed.unlearning.contest.entry_imports import check_imports, try_importing
from unswayed.unlearning.contest.plugins import Plugin
from unswayed.unlearning.request import check_scale

MAX_FILES = 300
MAX_BYTES = 100_000_000

# Everything that `unswayed.unlearning.contest` imports.
_MODULES = {
    "": ("__init__", "arrays", "display", "errors", "files"),
    "text/": ("__init__", "features", "grammar", "linear", "literals", "spec"),
    "unlearning/": ("__init__", "request", "sampling"),
    "unlearning/contest/": ("__init__", "package", "pickles"),
    "unlearning/linear/": ("__init__", "fit", "mask", "objective", "proxy", "repair", "subspace"),
}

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
    """`needs` names the installed packages, beyond the contest's three, that the included files import."""

    path: Path
    files: int
    unpacked_bytes: int
    needs: tuple[str, ...]


def write_submission(
    path: StrPath,
    *,
    features: Plugin | None = None,
    spec_adapter: Plugin | None = None,
    include: Sequence[Path] = (),
    scale_weights: float = 1.0,
) -> Submission:
    """Write a contest entry. The same inputs give the same bytes.

    Args:
        path: The ZIP to write.
        features: The user's feature function. Its file goes to the ZIP's root.
        spec_adapter: The user's reader of a foreign specification. Its file goes there too.
        include: Further files for the ZIP's root. An entry with any such file is tried in a new process.
        scale_weights: Above 1 it raises the metric and ruins the probabilities.

    Returns:
        The entry's size, and the packages that it needs beyond the contest's.

    Raises:
        OptionError: The entry cannot be imported, or a file is missing or named twice.
        TooLargeError: The entry is beyond the contest's limits.
    """
    check_scale(scale_weights)
    plugins = {key: p for key, p in (("features", features), ("spec_adapter", spec_adapter)) if p is not None}
    options = [f"{key}={key}" for key in plugins]
    if scale_weights != 1:
        options.append(f"scale_weights={scale_weights!r}")
    solution = _SOLUTION.format(
        imports="".join(f"from {p.path.stem} import {p.name} as {key}\n" for key, p in plugins.items()),
        options="".join(f"\n        {option}," for option in options),
    )
    contents = {"solution.py": solution.encode()}
    for folder, names in _MODULES.items():
        for name in names:
            module = f"{folder}{name}.py"
            contents[f"unswayed/{module}"] = files("unswayed").joinpath(module).read_bytes()

    extras = _extras([*(plugin.path for plugin in plugins.values()), *include])
    refuse_overwriting(path, extras.values())
    count = len(contents) + len(extras)
    size = sum(map(len, contents.values())) + sum(source.stat().st_size for source in extras.values())
    if count > MAX_FILES or size > MAX_BYTES:
        raise TooLargeError(
            f"The entry would hold {count} files and {size / 1e6:.1f} MB. The contest allows {MAX_FILES} "
            f"files and {MAX_BYTES / 1e6:.0f} MB. Include less."
        )
    contents |= {name: source.read_bytes() for name, source in extras.items()}
    needs = check_imports(extras.values(), contents)
    if extras:
        try_importing(contents)
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return Submission(Path(path), count, size, needs)


def _extras(paths: Sequence[Path]) -> dict[str, Path]:
    extras: dict[str, Path] = {}
    for path in paths:
        if not path.is_file():
            raise OptionError(f"{path} is not a file. Name each file to include.")
        if path.stem in ("solution", "unswayed") or not extras.setdefault(path.name, path).samefile(path):
            raise OptionError(f"The entry already has a file named {path.name}. Rename {path}.")
    return extras
