"""What the commands on text classifiers share: their options and their inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from unswayed.errors import DataError, Place

if TYPE_CHECKING:
    import polars as pl

    from unswayed.text.grammar import Grammar
    from unswayed.text.linear import LinearClassifier

ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A folder with state.pkl and meta.json, or a .skops or .safetensors file."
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

_TEXT_NAMES = ("text", "sentence", "text_clean")


@dataclass(frozen=True)
class TextTable:
    """A table, and the name of the column that holds its texts."""

    frame: "pl.DataFrame"
    source: str
    text: str

    @classmethod
    def read(cls, path: Path, text: str | None = None) -> "TextTable":
        from unswayed.names import NameIndex, listing
        from unswayed.tables import find_column, read_table

        frame = read_table(path, expect=[*_TEXT_NAMES, "label", *filter(None, [text])])
        if not frame.height:
            raise DataError(f"{path} has no rows. Check the file.")
        if text:
            return cls(frame, str(path), find_column(frame.columns, text, source=str(path)))
        for name in filter(None, map(NameIndex(frame.columns).find, _TEXT_NAMES)):
            return cls(frame, str(path), name)
        raise DataError(f"{path} has no column 'text'. Name one of {listing(frame.columns)} with --text.")

    def has(self, name: str) -> bool:
        from unswayed.names import NameIndex

        return NameIndex(self.frame.columns).find(name) is not None

    def strings(self, name: str | None = None) -> list[str]:
        """A column as text, by default the texts. An empty cell is an empty text."""
        from unswayed.tables import find_column

        column = self.frame[find_column(self.frame.columns, name or self.text, source=self.source)]
        if column.dtype.is_nested():
            raise DataError(
                f"{self.source}: column {column.name!r} holds {column.dtype}. Give one value a row."
            )
        return list(column.cast(str).fill_null(""))

    def labels(self, name: str | None) -> list[str]:
        if name is None and not self.has("label"):
            raise DataError(
                f"{self.source} has no column 'label'. Name it with --label, or pass --no-labels."
            )
        labels = [label.strip() for label in self.strings(name or "label")]
        if "" in labels:
            cell = Place(self.source).cell(labels.index(""), name or "label")
            raise DataError(f"{cell} is empty. Give the label, or drop the row.")
        return labels

    def classes(self, name: str | None, model: "LinearClassifier") -> list[object]:
        labels = self.labels(name)
        try:
            return [model.classes[index] for index in model.class_indices(labels)]
        except DataError as cause:
            raise DataError(f"{self.source}: {cause}") from None


def load_function(reference: str | None) -> Callable[[Any], Any] | None:
    from unswayed.unlearning.plugins import Plugin

    return Plugin.parse(reference).load() if reference else None


def load_notes(path: Path, spec_adapter: str | None = None) -> "Grammar":
    from unswayed.text.spec import as_grammar
    from unswayed.unlearning.package import read_json

    if adapter := load_function(spec_adapter):
        return as_grammar(adapter(read_json(path)))
    if path.suffix.lower() not in (".csv", ".tsv", ".parquet", ".jsonl"):
        return as_grammar(path)

    from unswayed.tables import read_table
    from unswayed.text.induction import notes_from_pairs

    pairs = TextTable(read_table(path, expect=["text_clean", "text_marked"]), str(path), "text_clean")
    clean, marked = pairs.strings(), pairs.strings("text_marked")
    try:
        return notes_from_pairs(clean, marked)
    except DataError as cause:
        raise DataError(f"{path}: {cause}") from None
