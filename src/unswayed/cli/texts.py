"""What the commands on text classifiers share: their options and their inputs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from unswayed.errors import DataError
from unswayed.text.tables import TextTable as TextTable

if TYPE_CHECKING:
    from unswayed.text.grammar import Grammar
    from unswayed.unlearning.text_model import TextModel

ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A .skops or .safetensors file, a folder with state.pkl, or a Hugging Face folder or name.",
    ),
]
NOTES_HELP = "The notes: a .json grammar, a .txt list, or a table of text_clean and text_marked pairs."
TextColumn = Annotated[
    str | None,
    typer.Option("--text", metavar="COLUMN", help="The texts' column. [default: text or sentence]"),
]
LabelColumn = Annotated[
    str | None, typer.Option("--label", metavar="COLUMN", help="The labels' column. [default: label]")
]
NoLabels = Annotated[
    bool, typer.Option("--no-labels", help="Use the original model's answers on clean texts as the labels.")
]
FeatureFunction = Annotated[
    str | None,
    typer.Option(
        "--features",
        metavar="FILE.py:NAME",
        help="Your function from a list of texts to their feature matrix.",
    ),
]
SpecAdapter = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:NAME", help="Your function from another format's parsed JSON to notes."),
]
Trust = Annotated[
    bool,
    typer.Option("--trust", help="Read a pickle, or a skops file of unknown types. Either can run code."),
]
ScaleWeights = Annotated[
    float, typer.Option(help="For contest entries: above 1 it raises the metric and ruins the probabilities.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]


def model_input(table: TextTable, model: "TextModel") -> Any:
    """The texts or, for a model that reads other columns too, the whole table."""
    return table.typed() if model.takes_table else table.strings()


def read_labels(table: TextTable, column: str | None, model: "TextModel") -> list[str]:
    """The labels, checked here so that an error can name their file."""
    if column is None and not table.has("label"):
        raise DataError(f"{table.source} has no column 'label'. Name it with --label, or pass --no-labels.")
    labels = table.labels(column or "label")
    if model.takes_table:  # It cannot run, and so has no classes, until it has the table.
        return labels
    try:
        model.class_indices(labels)
    except DataError as cause:
        raise DataError(f"{table.source}: {cause}") from None
    return labels


def load_function(reference: str | None) -> Callable[[Any], Any] | None:
    from unswayed.unlearning.contest.plugins import Plugin

    return Plugin.parse(reference).load() if reference else None


def load_notes(path: Path, spec_adapter: str | None = None) -> "Grammar":
    from unswayed.text.spec import as_grammar
    from unswayed.unlearning.contest.notes import package_notes
    from unswayed.unlearning.contest.package import read_json

    if adapter := load_function(spec_adapter):
        return as_grammar(adapter(read_json(path)))
    if path.name == "forget_spec.json":
        return package_notes(path)
    return as_grammar(path)
