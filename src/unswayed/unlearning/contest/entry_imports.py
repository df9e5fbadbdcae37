"""Checking that a contest entry holds everything that it imports."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from importlib.metadata import packages_distributions
from pathlib import Path

from unswayed.errors import OptionError

# scikit-learn cannot be installed without the last two.
_PROVIDED = frozenset({"numpy", "scipy", "sklearn", "joblib", "threadpoolctl"})
_NEVER_RUN = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
_CATCH_IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError", "Exception", "BaseException"})


def check_imports(sources: Iterable[Path], entry: Collection[str]) -> tuple[str, ...]:
    """Refuse an import, even inside a function, that neither the entry nor an installed package serves.

    Args:
        sources: The user's files.
        entry: The names of all the files in the ZIP.

    Returns:
        The installed packages that are imported and that the contest does not promise.

    Raises:
        OptionError: A module is missing from the entry, or a file is not valid Python.
    """
    needs = set()
    for source in sources:
        if source.suffix != ".py":
            continue
        for line, module in _imports(_parse(source)):
            place = f"{source}, line {line} imports {module}"
            if module.startswith("."):
                raise OptionError(f"{place}, but an entry's files are in no package. Drop the leading dot.")
            path = module.replace(".", "/")
            top = module.partition(".")[0]
            if f"{path}.py" in entry or f"{path}/__init__.py" in entry or top in sys.stdlib_module_names:
                continue
            if top == "unswayed":
                raise OptionError(f"{place}, a part of unswayed that an entry leaves out. Do without it.")
            if top in _PROVIDED:
                continue
            beside = source.with_name(f"{top}.py")
            if beside.is_file() or top not in packages_distributions():
                file = beside if beside.is_file() else f"FOLDER/{beside.name}"
                raise OptionError(f"{place}, which the entry would not hold. Include {file}.")
            needs.add(top)
    return tuple(sorted(needs))


def _parse(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes())
    except (SyntaxError, ValueError) as cause:
        raise OptionError(f"{source} is not valid Python: {cause}. Mend the file.") from None


def _imports(node: ast.AST) -> Iterator[tuple[int, str]]:
    """The line and module of each import that the code cannot do without."""
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.Import):
        yield from ((node.lineno, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.lineno, "." * node.level + (node.module or "")
    elif isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_RUN:
        children = node.orelse
    elif isinstance(node, ast.Try) and any(map(_catches_import_errors, node.handlers)):
        # Either branch may be the one that works, so only running the entry can judge these.
        children = node.finalbody
    for child in children:
        yield from _imports(child)


def _catches_import_errors(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    caught = {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)}
    return bool(caught & _CATCH_IMPORT_ERRORS)
