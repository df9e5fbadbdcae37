"""The ways from a file or a text to a model. The rule parser is imported when it is first needed."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from unswayed.errors import ModelError, OptionError
from unswayed.files import StrPath
from unswayed.model.core import Model, Source, Trust
from unswayed.model.formats.bif import read_bif
from unswayed.model.formats.evidence import with_evidence
from unswayed.model.formats.saved import read_saved
from unswayed.model.formats.uai import read_uai
from unswayed.model.formats.xmlbif import read_xmlbif
from unswayed.model.formulas import Formula
from unswayed.model.text import Text, shown

_READERS = {
    ".bif": read_bif,
    ".xmlbif": read_xmlbif,
    ".bifxml": read_xmlbif,
    ".xml": read_xmlbif,
    ".uai": read_uai,
    ".json": read_saved,
}
SUFFIXES = (".mln", *_READERS)


def read_model(path: StrPath, *, evidence: StrPath | None = None, closed_world: Iterable[str] = ()) -> Model:
    """Read rules (`.mln`), a network (`.bif`, `.xmlbif`, `.bifxml`, `.xml`, `.uai`) or saved `.json`.

    `evidence` is a `.db` file for rules, and otherwise a UAI evidence file or one of `VAR=state` lines.
    The atoms of the predicates in `closed_world` are false unless the evidence says otherwise.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ModelError(
            f"{path}: the name of a model ends in {', '.join(SUFFIXES)}. "
            "Rename the file, unpack it, or export it in one of these formats."
        )
    text = Text.read(path)
    facts = None if evidence is None else Text.read(evidence)
    if suffix == ".mln":
        from unswayed.model.language.program import assemble

        return assemble(text, facts, closed_world)
    if list(closed_world):
        raise OptionError(f"{path} has no predicates to close. Leave out the closed-world option.")
    model = _READERS[suffix](text)
    return model if facts is None else with_evidence(model, facts)


def parse_rules(
    text: str, *, evidence: str | None = None, closed_world: Iterable[str] = (), file: str = "<rules>"
) -> Model:
    """The model that rules describe. `evidence` is the text of a `.db` file, and `file` names the rules.

    >>> list(parse_rules("4 dog => animal").columns)
    ['dog', 'animal']
    """
    from unswayed.model.language.program import assemble

    facts = None if evidence is None else Text.of(evidence, "<evidence>")
    return assemble(Text.of(text, file), facts, closed_world)


def parse_formula(text: str, model: Model) -> Formula:
    """A formula over the model's atoms, such as `dog ^ !cat` or `EXIST x (Friends(Anna, x))`.

    A column's exact name needs no quotes when it is the whole formula.
    """
    if text in model.columns:
        return model.columns[text]
    from unswayed.model.language.queries import formula_node, ground_query, vocabulary_of

    query = Text.of(text, f"formula {shown(text)}")
    node, start = formula_node(query)
    return ground_query(node, query, start, vocabulary_of(model.variables), model.columns)


def rewrite_rules(
    text: str, *, weights: Mapping[Source, float] | None = None, trust: Mapping[str, Trust] | None = None
) -> str:
    """The text with new weights, by the sources of its rules, and new trust, by column.

    Comments and layout stay. A column's trust line is replaced where it stands, or else added at the end.
    """
    from unswayed.model.language.rewriting import rewritten

    return rewritten(Text.of(text, "<rules>"), weights or {}, trust or {})
