"""The ways from a file or a text to a model. Each reader is imported when it is first needed."""

from collections.abc import Iterable
from pathlib import Path

from unswayed.errors import ModelError
from unswayed.files import StrPath
from unswayed.model.core import Model
from unswayed.model.text import Text


def parse_rules(
    text: str, *, evidence: str | None = None, closed_world: Iterable[str] = (), file: str = "<rules>"
) -> Model:
    """The model that rules describe. `evidence` is the text of a `.db` file, and `file` names the rules.

    >>> [variable.name for variable in parse_rules("4 dog => animal").variables]
    ['dog', 'animal']
    """
    from unswayed.model.language.program import assemble

    facts = None if evidence is None else Text.of(evidence, "<evidence>")
    return assemble(Text.of(text, file), facts, closed_world)


def read_model(path: StrPath, *, evidence: StrPath | None = None, closed_world: Iterable[str] = ()) -> Model:
    """Read a model in the format that its extension names."""
    from unswayed.model.language.program import assemble

    if Path(path).suffix.lower() != ".mln":
        raise ModelError(f"{path}: a model's name ends in .mln. Rename the file.")
    return assemble(Text.read(path), None if evidence is None else Text.read(evidence), closed_world)
