"""Fitting a model to labelled scores."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from unswayed.binding.batch import table_at
from unswayed.binding.options import Names, Options, as_names
from unswayed.checks import real_number
from unswayed.engine.wide import WideEngine
from unswayed.errors import OptionError, Place, TooLargeError
from unswayed.files import StrPath
from unswayed.jobs.certifying import CertifyJob
from unswayed.learn import suggestions
from unswayed.learn.additions import ADDED, Spelling
from unswayed.learn.drafts import Draft, Scope, sensors_alone
from unswayed.learn.folds import PENALTIES, Folds
from unswayed.learn.learner import Learner, from_sensors, from_written
from unswayed.learn.results import Choice, FitResult, FitSummary, HeldOutFigures, RuleWeight
from unswayed.learn.sample import Sample, read_sample
from unswayed.learn.validation import (
    Answers,
    about_as_good,
    answers_of,
    answers_of_sensors,
    badness,
    metrics,
)
from unswayed.model import Model
from unswayed.names import suggestion
from unswayed.reasoner import Reasoner
from unswayed.reasoner.opening import load, rule_text
from unswayed.threats import Threat

MAX_ROWS = 20_000
_ROUNDING_OF_LOSS = 1e-6
PARTS = ("weights", "biases", "trust")


def _read(
    reasoner: Reasoner, scores: Any, options: Options, threat: Threat | None
) -> tuple[Sample, tuple[str, ...], str | None]:
    """All rows, the label columns that name nothing in the model, and the threat in words."""
    table, place = table_at(scores, Place(), reasoner.vocabulary)
    if threat is None:
        batch = reasoner.read(table, carry=options.carried, place=place)
        batch.check_range()
        return *read_sample(reasoner, batch, options.label, None), None
    job = CertifyJob(reasoner, options, threat)
    exposure = threat.expose(table, place, job)
    threat.check_values(exposure.batch)
    attack = exposure.adversary(reasoner.engine)
    return *read_sample(reasoner, exposure.batch, options.label, attack), job.threat_in_words


def _check_options(keep: tuple[str, ...], penalty: float | None, max_rows: int, seed: int) -> None:
    for part in keep:
        if part not in PARTS:
            raise OptionError(f"A fit has no part {part!r} to keep. {suggestion(part, PARTS)}")
    if penalty is not None and not 0 < real_number(penalty, "penalty") < math.inf:
        raise OptionError(f"The penalty is {penalty}. Give a number above 0, or none to have it chosen.")
    if real_number(max_rows, "max_rows") < 2 or real_number(seed, "seed") < 0:
        raise OptionError(
            f"max_rows is at least 2 and the seed at least 0, but they are {max_rows} and {seed}."
        )


def _learners(model: Model, spelling: Spelling, sample: Sample, scope: Scope) -> list[Learner]:
    if (written := from_written(model, spelling, sample, scope)) is None:
        raise OptionError("There is nothing to fit. Keep less, or give the model a soft rule or a sensor.")
    imitating = None
    for attempt in (scope, replace(scope, new_rules=False)):
        with suppress(TooLargeError):  # new rules can make a graph that is no tree too wide
            imitating = from_sensors(model, spelling, sample, attempt)
            break
    return [written, imitating] if imitating else [written]


def _comparisons(
    sample: Sample, sensors: Answers, before: Answers, after: Answers
) -> Iterator[HeldOutFigures]:
    for subject in sample.subjects:
        own, old, new = (metrics(answers, sample, subject) for answers in (sensors, before, after))
        if old and new:
            labels = int(np.count_nonzero(sample.truth[subject.span] >= 0))
            yield HeldOutFigures(subject.name, labels, None if subject.lines is None else own, old, new)


def _rule_weights(model: Model, draft: Draft) -> Iterator[RuleWeight]:
    before = {rule.source: rule.weight for rule in model.rules}
    for source, weight in draft.weights.items():
        first, last = source.weight_span or (0, 0 if source.file == ADDED else source.text.find(" "))
        yield RuleWeight(source.text[last - first :].strip(), before.get(source), weight)


def _with_suggestions(rules: str, summary: FitSummary) -> str:
    lines = [f"// {found.rule}" for found in summary.suggestions or ()]
    lines = [line for line in lines if line not in rules]
    heading = "// No label breaks these rules. To adopt one, remove its slashes and fit again."
    return "\n".join([rules, heading, *lines, ""]) if lines else rules


def fit(
    model: StrPath | Model | Reasoner,
    scores: Any,
    *,
    label: str | None = None,
    threat: Threat | None = None,
    attacked: Names = None,
    budget: int | None = None,
    keep: Names = None,
    new_rules: bool = True,
    suggest: bool = False,
    penalty: float | None = None,
    max_rows: int = MAX_ROWS,
    seed: int = 0,
    evidence: StrPath | None = None,
    closed_world: Names = None,
    carry: Names = None,
    advance: Callable[[float], None] = lambda share: None,
) -> FitResult:
    """Learn the soft rules' weights, the biases of atoms with no sensor, and each sensor's trust.

    The loss is the log-loss of the labels' marginals or, under a threat, a smooth stand-in for certified
    accuracy. The fit is compared on held-out rows with the model as written and with the sensors alone, and
    the best of those is returned. Hard rules never change. Each sensor's trust also says what an empty cell
    counts as, so that an outage raises no alarm.

    Args:
        model: Anything that `load` takes. Only a rule file or the text of rules gives new rule text.
        scores: A table or its path. `label:dog` holds 0 or 1, and an empty cell is no label.
        label: The column of true classes. By default it is `label`.
        threat: The threat under which to aim at certified accuracy.
        attacked: The sensors that it may move. By default, all.
        budget: Only the worst this many of them move.
        keep: Any of "weights", "biases" and "trust", to leave as written.
        new_rules: Whether a labelled hierarchy may get soft rules on each parent's children.
        suggest: Also list implications and exclusions that hold in the labels. They are not adopted.
        penalty: How strongly each parameter is held to its start. By default, held-out rows choose it.
        max_rows: More labelled rows than this are sampled.
        seed: The seed of that sample, and of the folds.
        evidence: A file of facts that hold in every row.
        closed_world: Predicates whose atoms are false unless that file says otherwise.
        carry: Columns that are not evidence, whatever they are called.
        advance: Is told the share of the work that each step was.

    Returns:
        The fitted model, its rules, and its figures on held-out rows.

    Raises:
        DataError: Fewer than two rows have labels, or a cell cannot be read.
        OptionError: An option is out of range, or there is nothing to fit.

    Examples:
        >>> dogs = [0.9, 0.8, 0.7, 0.2, 0.1, 0.3] * 5
        >>> result = fit("latent pet\\n1 dog => pet", {"dog": dogs, "label:pet": [p > 0.5 for p in dogs]})
        >>> [result.reasoner.marginals({"dog": p})["pet"] > 0.5 for p in (0.2, 0.8)]
        [False, True]
    """
    options = Options.among(locals())
    keep = as_names(keep)
    _check_options(keep, penalty, max_rows, seed)
    options.refuse_unused(has_threat=threat is not None)
    reasoner = load(model, evidence=evidence, closed_world=closed_world)
    text = rule_text(model)
    whole, unused, threat_in_words = _read(reasoner, scores, options, threat)
    rng = np.random.default_rng(seed)
    labelled = np.flatnonzero((whole.truth >= 0).any(axis=0))
    sample = whole.rows(rng.permutation(labelled)[:max_rows])

    written = reasoner.model
    spelling = Spelling(reasoner.model, text)
    weights, biases, trust = (part not in keep for part in PARTS)
    wide = isinstance(reasoner.engine, WideEngine)
    new_rules = new_rules and weights and not wide  # they would be among the first to be relaxed away
    scope = Scope(weights, biases, trust, new_rules=new_rules, in_text=text is not None, relax=wide)
    learners = _learners(written, spelling, sample, scope)
    folds = Folds(written, sample, scope, rng)
    trials = [folds.of_draft(Draft(), Choice.AS_WRITTEN)]
    if alone := sensors_alone(written, sample, scope):
        trials.append(folds.of_draft(alone, Choice.SENSORS_ALONE))
    penalties = PENALTIES if penalty is None else (penalty,)
    for learner in learners:
        trials.append(folds.of_learner(learner, penalties, lambda part: advance(part / len(learners))))
    best = folds.best(trials)
    delivery = folds.deliver(best)
    draft = delivery.draft
    judged = delivery.answers.marginals.shape[1]
    held_out = folds.held_out.rows(np.arange(judged))
    # The trial of the written model has learned stand-ins, which the file as written lacks.
    before = answers_of(written, held_out) if held_out.has_empty_cells else trials[0].answers.first(judged)

    sensors = answers_of_sensors(held_out)
    sensed = [s for s in held_out.subjects if s.lines is not None]
    ours, theirs = (badness(answers, held_out, sensed) for answers in (delivery.answers, sensors))
    summary = FitSummary(
        rows=len(labelled),
        rows_used=len(sample),
        rows_fitted=delivery.rows_fitted,
        rows_held_out=len(held_out),
        threat=threat_in_words,
        choice=best.choice,
        penalty=best.penalty,
        loses_to_sensors=not about_as_good(ours, theirs * (1 + _ROUNDING_OF_LOSS)),
        comparisons=tuple(_comparisons(held_out, sensors, before, delivery.answers)),
        weights=tuple(_rule_weights(written, draft)),
        trust=draft.trust,
        suggestions=suggestions.suggest(written, spelling, whole.rows(labelled)) if suggest else None,
        unused_labels=unused,
        added_constants=dict(written.added_constants),
    )
    rules = None if text is None else _with_suggestions(draft.written_into(text, written), summary)
    named = (model, scores, evidence, *(threat.tables if threat else ()))
    inputs = tuple(path for path in named if isinstance(path, str | os.PathLike) and path is not text)
    if rules is None:
        return FitResult(Reasoner(draft.applied(written), threads=reasoner.threads), None, summary, inputs)
    # Reading the new text shows that it loads, and makes the result just what its file will be.
    return FitResult(load(rules, evidence=evidence, closed_world=closed_world), rules, summary, inputs)
