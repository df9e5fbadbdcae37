"""`unswayed unlearn` for a Hugging Face classifier."""

from dataclasses import replace
from pathlib import Path

from unswayed.cli import reports, texts
from unswayed.cli.console import print_json, say
from unswayed.errors import DataError, OutputError
from unswayed.files import refuse_overwriting
from unswayed.pretrained import class_names, load_pretrained
from unswayed.text.grammar import Grammar
from unswayed.unlearning import api
from unswayed.unlearning.transformer.settings import Tuning


def unlearn_transformer(
    model: Path, data: Path, grammar: Grammar, output: Path, *, text: str | None, label: str | None,
    no_labels: bool, validation: Path | None, holdout: float | None, steps: int | None,
    learning_rate: float | None, inputs: list[Path | None], seed: int, as_json: bool, report: Path | None,
) -> None:  # fmt: skip
    if output.exists() and not output.is_dir():
        raise OutputError(f"{output} is a file. Name a folder for the output.")
    for name in ("", "config.json", "tokenizer.json", "vocab.json", "vocab.txt", "merges.txt"):
        refuse_overwriting(output / name, [model, *inputs])
    tuning = Tuning() if steps is None else Tuning(steps=steps)
    tuning = tuning if learning_rate is None else replace(tuning, learning_rate=learning_rate)
    source = load_pretrained(model.as_posix())

    def read(path: Path) -> tuple[list[str], list[str] | None]:
        from unswayed.unlearning.transformer.network import label_positions

        table = texts.TextTable.read(path, text)
        if no_labels:
            return table.strings(), None
        labels = table.labels(label)
        try:
            label_positions(class_names(source.model), labels)
        except DataError as cause:
            raise DataError(f"{path}: {cause}") from None
        return table.strings(), labels

    result = api.unlearn(
        source,
        *read(data),
        notes=grammar,
        holdout=api.HOLDOUT if holdout is None else holdout,
        validation=read(validation) if validation else None,
        tuning=tuning,
        seed=seed,
    )
    result.model.save_pretrained(output)
    reports.write_result(result, report, model, validation or data)
    if as_json:
        print_json(
            {"model": output, "settings": result.settings, "before": result.before, "after": result.after}
        )
        return
    say(f"{result.settings}\nWrote {output}.")
    if result.before and result.after:
        say(f"Audited on {validation or 'held-out rows'}, with sampled notes: evidence, not a certificate.\n")
        say(str(result))
