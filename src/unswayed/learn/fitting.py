"""Fitting a model to labelled scores."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from unswayed.certify import Threat
from unswayed.checks import real_number
from unswayed.errors import OptionError, Place, TooLargeError
from unswayed.files import StrPath
from unswayed.jobs.certifying import CertifyJob
from unswayed.learn import suggestions
from unswayed.learn.additions import ADDED, Spelling
from unswayed.learn.drafts import Draft, Scope, sensors_alone
from unswayed.learn.folds import PENALTIES, Folds
from unswayed.learn.learner import Learner, from_sensors, from_written
from unswayed.learn.results import Choice, Comparison, FitResult, FitSummary, RuleWeight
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
from unswayed.reasoner.core import Names, as_names
from unswayed.reasoner.opening import open_model
from unswayed.threats.exposure import Intervals

MAX_ROWS = 20_000
_ROUNDING_OF_LOSS = 1e-6
PARTS = ("weights", "biases", "trust")


def _table(source: Any, reasoner: Reasoner, place: Place) -> tuple[Any, Place]:
    if not isinstance(source, str | os.PathLike):
        return source, place
    from unswayed.tables import read_table

    name = "standard input" if str(source) == "-" else str(source)
    return read_table(source, expect=reasoner.vocabulary.variable_of), Place(name)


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


def _comparisons(sample: Sample, sensors: Answers, before: Answers, after: Answers) -> Iterator[Comparison]:
    for subject in sample.subjects:
        own, old, new = (metrics(answers, sample, subject) for answers in (sensors, before, after))
        if old and new:
            labels = int(np.count_nonzero(sample.truth[subject.span] >= 0))
            yield Comparison(subject.name, labels, None if subject.lines is None else own, old, new)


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
    threat: Threat | Intervals | None = None,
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
        model: a path, the text of rules, a `Model` or a `Reasoner`. Only the first two give new rule text.
        scores: a table or its path. `label:dog` holds 0 or 1; an empty cell is no label.
        label: the column that names the true class; by default `label`.
        threat, attacked, budget: as for `Reasoner.certify`.
        keep: any of "weights", "biases" and "trust", to leave as written.
        new_rules: whether a labelled hierarchy may get soft rules on each parent's children.
        suggest: also list implications and exclusions that hold in the labels. They are not adopted.
        penalty: how strongly each parameter is held to its start; by default, chosen on held-out rows.
        max_rows: more labelled rows than this are sampled.
        seed: for that sample, and for the folds.
        evidence, closed_world: as for `load`.
        carry: columns that are not evidence, whatever they are called.
        advance: is told the share of the work that each step was.

    >>> dogs = [0.9, 0.8, 0.7, 0.2, 0.1, 0.3] * 5
    >>> result = fit("latent pet\\n1 dog => pet", {"dog": dogs, "label:pet": [p > 0.5 for p in dogs]})
    >>> [result.reasoner.marginals({"dog": p})["pet"] > 0.5 for p in (0.2, 0.8)]
    [False, True]
    """
    keep, targets = as_names(keep), None if attacked is None else as_names(attacked)
    _check_options(keep, penalty, max_rows, seed)
    if threat is None and (targets is not None or budget is not None):
        raise OptionError("Attacked sensors and a budget need a threat, such as a shift of 0.1.")
    reasoner, text = open_model(model, evidence=evidence, closed_world=closed_world)
    job = None if threat is None else CertifyJob(reasoner, threat=threat, attacked=targets, budget=budget)
    named = [
        model,
        scores,
        evidence,
        *((threat.lower, threat.upper) if isinstance(threat, Intervals) else ()),
    ]
    table, place = _table(scores, reasoner, Place())
    if isinstance(threat, Intervals):
        lower, upper = (_table(end, reasoner, at) for end, at in zip(named[3:], threat.places, strict=True))
        threat = Intervals(lower[0], upper[0], (lower[1], upper[1]))
    whole, unused = read_sample(
        reasoner,
        table,
        place,
        label=label,
        carry=as_names(carry),
        threat=threat,
        attacked=targets,
        budget=budget,
    )
    rng = np.random.default_rng(seed)
    labelled = np.flatnonzero((whole.truth >= 0).any(axis=0))
    sample = whole.rows(rng.permutation(labelled)[:max_rows])

    written, spelling = reasoner.model, Spelling(reasoner.model, text)
    weights, biases, trust = (part not in keep for part in PARTS)
    scope = Scope(weights, biases, trust, new_rules=new_rules and weights, in_text=text is not None)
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

    sensors, sensed = answers_of_sensors(held_out), [s for s in held_out.subjects if s.lines is not None]
    ours, theirs = (badness(answers, held_out, sensed) for answers in (delivery.answers, sensors))
    summary = FitSummary(
        rows=len(labelled),
        rows_used=len(sample),
        rows_fitted=delivery.rows_fitted,
        rows_held_out=len(held_out),
        threat=job.threat_in_words if job else None,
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
    inputs = tuple(path for path in named if isinstance(path, str | os.PathLike) and path is not text)
    if rules is None:
        return FitResult(Reasoner(draft.applied(written), threads=reasoner.threads), None, summary, inputs)
    # Reading the new text shows that it loads, and makes the result just what its file will be.
    return FitResult(
        open_model(rules, evidence=evidence, closed_world=closed_world)[0], rules, summary, inputs
    )
