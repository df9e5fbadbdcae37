"""A user's own Python function, named as `FILE.py:NAME`."""

import ast
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unswayed.errors import OptionError
from unswayed.files import read_text


@dataclass(frozen=True)
class Plugin:
    path: Path
    name: str

    @classmethod
    def parse(cls, reference: str) -> "Plugin":
        """Checks that the file defines the name, without running it."""
        file, _, name = reference.rpartition(":")
        path = Path(file)
        if path.suffix != ".py" or not path.stem.isidentifier() or not name.isidentifier():
            raise OptionError(f"{reference!r} does not name a function. Write it like common.py:featurize.")
        try:
            nodes = list(ast.walk(ast.parse(read_text(path, error=OptionError))))
        except SyntaxError as cause:
            raise OptionError(f"{path}, line {cause.lineno}: {cause.msg}. Mend the file.") from None
        functions = [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        assigned = [
            node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        ]
        imported = [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
        if not {name, "*"} & {*functions, *assigned, *imported}:
            raise OptionError(
                f"{path} does not define {name}. Its functions are: {', '.join(functions) or 'none'}."
            )
        return cls(path, name)

    def load(self) -> Callable[[Any], Any]:
        """Run the file, as the user asked by naming it. It may import the files beside it."""
        sys.path.append(str(self.path.resolve().parent))
        function = self._blaming(lambda path: runpy.run_path(path)[self.name])(str(self.path))
        return self._blaming(function)

    def _blaming(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def call(argument: Any) -> Any:
            try:
                return function(argument)
            except Exception as cause:
                raise OptionError(
                    f"{self.path}:{self.name} failed with {cause!r:.300}. It must take one argument."
                ) from cause

        return call
