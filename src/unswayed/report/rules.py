"""The section that shows a model."""

from collections.abc import Sequence

from unswayed.model import Model, Role, Rule
from unswayed.reasoner import Reasoner
from unswayed.report.excerpt import excerpt
from unswayed.report.graph import plot_of
from unswayed.report.page import Block, Chart, Grid, Report, Section, page_of
from unswayed.wording import counted, shortened

_RULES_UNFOLDED = 10


def size_in_words(model: Model) -> str:
    return _sizes(len(model.variables), len(model.rules), len(model.tables))


def _sizes(variables: int, rules: int, tables: int) -> str:
    sizes = ((variables, "variable"), (rules, "rule"), (tables, "table"))
    *others, last = [counted(*size) for size in sizes if size[0]] or ["no variables"]
    return f"{', '.join(others)} and {last}" if others else last


def rules_section(model: Model, marked: Sequence[int] = (), why: str = "") -> Section:
    """`why` says what sets the marked variables apart, as in "have the most rules"."""
    if not model.variables:
        return Section("The model", [])
    part = excerpt(model, marked)
    rules = [factor for factor in part.factors if isinstance(factor, Rule)]
    words = f"The model has {size_in_words(model)}."
    if not part.is_whole:
        centre = "those in orange" if part.marked else "the best connected"
        shown = _sizes(len(part.variables), len(rules), len(part.factors) - len(rules))
        words += f" Only a part is shown, around {centre}: {shown}."
    key = {
        "A grey box is a rule, and an arrow is an implication.": rules,
        "One that ends in a ring says that its end is false.": any(link.excludes for link in part.links()),
        "Solid lines are hard rules, and dashed ones are soft, with their weights.": rules,
        "Arrows run from parents to their children.": len(part.factors) > len(rules),
        "A dashed outline has no sensor.": any(
            model.variables[v].role is Role.LATENT for v in part.variables
        ),
        f"Variables in orange {why}.": part.marked,
    }
    caption = " ".join(sentence for sentence, applies in key.items() if applies)
    blocks: list[Block] = [words, Chart("rules", plot_of(part), caption)]
    sources = dict.fromkeys(rule.source for rule in rules if rule.source)
    if rows := [(shortened(source.text, 400), str(source.line)) for source in sources]:
        folded_as = f"The text of {counted(len(rows), 'rule')}" if len(rows) > _RULES_UNFOLDED else ""
        blocks.append(Grid(("Rule", "Line"), rows, 1, folded_as))
    return Section("The model", blocks)


@page_of.register
def _model_report(result: Model | Reasoner) -> Report:
    model = result.model if isinstance(result, Reasoner) else result
    return Report(kind="Model", claim=size_in_words(model), sections=[rules_section(model)])
