from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from unswayed.cli import reports, texts
from unswayed.cli.console import ExitCode, JsonFlag, print_json, say
from unswayed.errors import OptionError

if TYPE_CHECKING:
    from unswayed.text.grammar import Grammar


def audit(
    model: texts.ModelPath,
    package: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A contest package. It supplies the next five options.")
    ] = None,
    original: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="The model with the shortcut, to relearn from.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Labelled texts, or text_clean and text_marked pairs, to score on."
        ),
    ] = None,
    notes: Annotated[Path | None, typer.Option(metavar="SPEC", help=texts.NOTES_HELP)] = None,
    train: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Texts to make relearning streams of. [default: --data]"),
    ] = None,
    stream: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Your own relearning stream, used as it is.")
    ] = None,
    attack: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Run only this, as in adam0.01/mixed. Repeatable. [default: 6 a stream]"
        ),
    ] = None,
    guarded: Annotated[
        bool, typer.Option("--guarded", help="Project updates with the model's guard, and freeze nothing.")
    ] = False,
    certificate: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Write each text's bounds under every note here.")
    ] = None,
    min_metric: Annotated[
        float | None, typer.Option(help="Exit with 1 if the worst metric is below this.")
    ] = None,
    seed: texts.Seed = 0,
    text: texts.TextColumn = None,
    label: texts.LabelColumn = None,
    no_labels: texts.NoLabels = False,
    features: texts.FeatureFunction = None,
    spec_adapter: texts.SpecAdapter = None,
    trust: texts.Trust = False,
    report: reports.Page = None,
    as_json: JsonFlag = False,
) -> None:
    """Score how far notes sway a text classifier, now and after more training.

    \b
    Examples:
      unswayed audit repaired --package practice
      unswayed audit repaired --original news.skops --data test.csv --notes tags.txt
      unswayed audit news.skops --data test.csv --notes tags.txt --certificate bounds.csv
    """
    from unswayed.tables import check_output
    from unswayed.unlearning import auditing
    from unswayed.unlearning.package import Package
    from unswayed.unlearning.storage import GUARD, load_classifier, load_guard, locate_model

    if package:
        original = original or package / "pretrained_model"
        data = data or _first(package, "data_hidden/challenge.csv", "data_public/proxy_challenge.csv")
        data = data or package / "data_public/proxy_val.csv"
        notes = notes or _first(package, "data_public/forget_spec.json")
        train = train or _first(package, "data_public/proxy_train.csv")
        streams = ("data_hidden/stability_stream.csv", "data_public/public_stability_stream.csv")
        stream = stream or _first(package, *streams)
    if data is None:
        raise OptionError("There are no texts to score on. Pass --data, or --package.")
    if original is None and (stream or guarded or attack or min_metric is not None):
        raise OptionError("Relearning distils toward the model that had the shortcut. Pass it as --original.")
    if certificate:
        if str(certificate) == "-":
            raise OptionError("The audit itself goes to standard output. Name a file for --certificate.")
        check_output(certificate, [data, notes, train, stream])
    reports.check(report, [model, original, data, notes, train, stream, certificate])

    function, source = texts.load_function(features), locate_model(model)
    student = load_classifier(source, trust=trust, features=function)
    teacher = load_classifier(original, trust=trust, features=function) if original else None
    guard = frozen = None
    if guarded:
        guard, _ = load_guard(source.with_name(GUARD))
    elif source.stem == "model" and source.with_name(GUARD).is_file() and not isinstance(student, Package):
        _, frozen = load_guard(source.with_name(GUARD))
    table = texts.TextTable.read(data, text)
    marked = table.strings("text_marked") if table.has("text_marked") else None
    if notes is None and marked is None:
        raise OptionError(f"{data} has no column 'text_marked'. Pass the notes as --notes.")
    grammar = texts.load_notes(notes, spec_adapter) if notes else texts.load_notes(data)
    result = auditing.audit(
        student,
        table.strings(),
        None if no_labels else table.classes(label, auditing.linear_view(student)),
        notes=grammar,
        original=teacher,
        frozen=frozen,
        guard=guard,
        marked=marked,
        train_texts=_texts(train, text),
        stream=_texts(stream, text),
        attacks=attack or None,
        seed=seed,
    )
    if certificate:
        _write_certificate(student, table, grammar, certificate)
    if report:
        page = reports.audit_page(result, student, table.strings(), grammar, guarded=guarded, frozen=frozen)
        reports.write(page, report, model, data)

    if as_json:
        print_json(result)
    else:
        say(f"Scored on {data}.")
        print(result if result.curves else f"{result} Pass --original to test relearning.")
        for example in result.examples[:3]:
            print(
                f"\nFlipped from {example.predicted!r} to {example.marked_predicted!r} "
                f"({example.probability:.2f} to {example.marked_probability:.2f}): {example.marked!r:.300}"
            )
    if min_metric is not None and result.worst and not result.worst.standing.metric >= min_metric:
        say(f"Metric {result.worst.standing.metric:.4f} under {result.worst.attack} is below {min_metric}.")
        raise typer.Exit(ExitCode.CHECK_FAILED)


def _first(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _texts(path: Path | None, column: str | None) -> list[str] | None:
    return texts.TextTable.read(path, column).strings() if path else None


def _write_certificate(model: Any, table: texts.TextTable, grammar: "Grammar", path: Path) -> None:
    import polars as pl

    from unswayed.tables import write_table
    from unswayed.text.certificate import certify_notes
    from unswayed.unlearning.auditing import linear_view
    from unswayed.unlearning.package import Package

    found = certify_notes(model.model if isinstance(model, Package) else model, table.strings(), grammar)
    classes = linear_view(model).classes
    columns = {
        f"{name}{suffix}": values[:, index]
        for index, name in enumerate(classes)
        for suffix, values in (
            (":probability", found.probabilities),
            (":lower", found.lower),
            (":upper", found.upper),
        )
    }
    verdicts = {
        "row:predicted": [str(classes[index]) for index in found.predicted],
        "row:certified": found.certified,
        "row:flipped": found.flipped,
        "row:worst_note": found.worst_notes,
    }
    write_table(table.frame.with_columns(pl.DataFrame({**verdicts, **columns})), path)
