from pathlib import Path
from typing import Annotated

import typer

from unswayed.cli import reports, texts
from unswayed.cli.console import JsonFlag, print_json, say


def unlearn(
    model: texts.ModelPath,
    data: Annotated[Path, typer.Option(metavar="TABLE", help="Clean texts, and their labels.")],
    notes: Annotated[Path, typer.Option(metavar="SPEC", help=texts.NOTES_HELP)],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write.")],
    seed: texts.Seed = 0,
    text: texts.TextColumn = None,
    label: texts.LabelColumn = None,
    no_labels: texts.NoLabels = False,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Texts to audit on. [default: proxy_val.csv, or held-out rows]"),
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(help="The share of --data kept for the audit. [default: 0.15; 0 for a contest model]"),
    ] = None,
    freeze: Annotated[float, typer.Option(help="The most features to freeze: a number, or a share.")] = 0.15,
    steps: Annotated[
        int | None, typer.Option(min=0, help="For a transformer: the most fine-tuning steps. [default: 200]")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="For a transformer: the fine-tuning's rate. [default: 5e-5]")
    ] = None,
    scale_weights: texts.ScaleWeights = 1.0,
    features: texts.FeatureFunction = None,
    spec_adapter: texts.SpecAdapter = None,
    trust: texts.Trust = False,
    report: reports.Page = None,
    as_json: JsonFlag = False,
) -> None:
    """Remove what boilerplate notes do to a text classifier.

    DIR receives the repaired model in the format that it came in, and guard.safetensors for later training.
    MODEL may also be a Hugging Face classifier's folder or name, and DIR is then such a folder.

    \b
    Examples:
      unswayed unlearn pretrained_model --data data_public/proxy_train.csv \\
          --notes data_public/forget_spec.json -o repaired
      unswayed unlearn news.skops --data news.csv --notes tags.txt -o repaired
      unswayed unlearn my-bert/ --data reviews.csv --notes notes.json -o repaired
    """
    from unswayed.errors import OptionError, OutputError
    from unswayed.files import refuse_overwriting
    from unswayed.pretrained import is_pretrained
    from unswayed.unlearning import api
    from unswayed.unlearning.auditing import linear_view
    from unswayed.unlearning.package import STATE
    from unswayed.unlearning.storage import GUARD, load_classifier, locate_model, save_classifier, save_guard

    reports.check(report, [model, data, notes, validation, output])
    if is_pretrained(model):
        from unswayed.cli.transformers import unlearn_transformer

        if (freeze, scale_weights, features) != (0.15, 1, None):
            raise OptionError(
                "--freeze, --scale-weights and --features are for linear models. Leave them out."
            )
        unlearn_transformer(
            model, data, texts.load_notes(notes, spec_adapter), output, text=text, label=label,
            no_labels=no_labels, validation=validation, holdout=holdout, steps=steps,
            learning_rate=learning_rate, inputs=[data, notes, validation], seed=seed, as_json=as_json,
            report=report,
        )  # fmt: skip
        return
    if (steps, learning_rate) != (None, None):
        raise OptionError("--steps and --learning-rate are for transformers. Leave them out.")
    source = locate_model(model)
    packaged = source.name == STATE
    target = output if packaged else output / f"model{source.suffix.lower()}"
    for written in (target, output / STATE, output / GUARD):
        refuse_overwriting(written, [source, data, notes])
    if output.exists() and not output.is_dir():
        raise OutputError(f"{output} is a file. Name a folder for the output.")

    original = load_classifier(source, trust=trust, features=texts.load_function(features))
    linear, grammar = linear_view(original), texts.load_notes(notes, spec_adapter)

    def read(path: Path) -> tuple[list[str], list[object] | None]:
        table = texts.TextTable.read(path, text)
        return table.strings(), None if no_labels else table.classes(label, linear)

    beside = data.with_name("proxy_val.csv")
    if validation is None and holdout is None and data.name == "proxy_train.csv" and beside.is_file():
        validation = beside
    result = api.unlearn(
        original,
        *read(data),
        notes=grammar,
        freeze=freeze,
        holdout=(0 if packaged else api.HOLDOUT) if holdout is None else holdout,
        validation=read(validation) if validation else None,
        scale_weights=scale_weights,
        seed=seed,
    )
    assert result.guard is not None
    assert result.frozen is not None
    save_classifier(result.model, target)
    save_guard(result.guard, result.frozen, output / GUARD)
    reports.write_result(result, report, model, validation or data)

    frozen = int(result.frozen.sum())
    if as_json:
        audits = {"before": result.before, "after": result.after}
        print_json(
            {
                "model": target,
                "method": result.method,
                "frozen": frozen,
                "settings": result.settings,
                **audits,
            }
        )
        return
    say(f"Wrote {target}, with {frozen:,} of {len(result.frozen):,} features frozen.")
    if result.before and result.after:
        say(f"Audited on {validation or 'held-out rows'}.\n")
        say(str(result))
    else:
        say(api.METHODS[result.method])
