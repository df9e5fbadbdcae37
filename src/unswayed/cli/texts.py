"""What the commands on text classifiers share: their options, their inputs and their summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from unswayed.errors import DataError, Place

if TYPE_CHECKING:
    import polars as pl

    from unswayed.text.grammar import Grammar
    from unswayed.text.linear import LinearClassifier
    from unswayed.unlearning.results import Audit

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


def score_table(audits: Sequence[tuple[str, "Audit"]]) -> str:
    """Audits side by side, and beside them the simple remedy."""
    rows = {
        "U, macro-F1 on clean texts": "U",
        "C, under misleading notes": "C",
        "C_aligned, under helpful notes": "C_aligned",
        "I, steadiness of probabilities": "I",
        "F = H(C, I)": "F",
        "M_immediate = H(U, F)": "M",
        "log-loss on clean texts": "log_loss",
        "decisions that a note flipped": "flips",
    }
    last = audits[-1][1]
    columns = [*((name, audit.scores) for name, audit in audits), ("stripped", last.stripped)]
    heading = f"{last.texts:,} texts" + ("" if last.labelled else ", model-labelled")
    lines = [f"{heading:32}" + "".join(f"{name:>10}" for name, _ in columns)]
    lines += [
        f"{title:32}" + "".join(f"{getattr(s, key):10.3f}" for _, s in columns) for title, key in rows.items()
    ]
    if last.certified is not None:
        lines.append(
            f"{'decisions proved safe from notes':32}" + "".join(f"{a.certified:10.3f}" for _, a in audits)
        )
    return "\n".join([*lines, "stripped: the original model, with verbatim notes deleted from its input"])


def relearning_table(audit: "Audit") -> str:
    if audit.worst is None:
        return "No relearning was run."
    steps = "".join(f"{step:7}" for step in audit.worst.steps)
    lines = [f"{'M after updates':18}{steps}  M_stable  metric  score  public 20%"]
    for curve in audit.curves:
        standing, path = curve.standing, "".join(f"{scores.M:7.3f}" for scores in curve.checkpoints)
        lines.append(
            f"{curve.attack:18}{path}{standing.M_stable:10.3f}{standing.metric:8.3f}{standing.score:7.1f}"
            f"{curve.public.score:12.1f}"
        )
    worst = audit.worst.standing
    lines.append(
        f"Worst: {audit.worst.attack}. Subtask 1 {worst.M_immediate:.3f}, subtask 2 {worst.M_stable:.3f}, "
        f"metric {worst.metric:.3f}, score {worst.score:.1f}."
    )
    return "\n".join(lines)
