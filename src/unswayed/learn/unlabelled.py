"""Fitting without labels: the witnesses' consensus takes their place, and the rules are fitted to it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unswayed.arrays import Floats
from unswayed.binding.batch import Batch
from unswayed.binding.labels import LabelReader
from unswayed.engine.wide import WideEngine
from unswayed.errors import DataError, OptionError
from unswayed.frames import Frame
from unswayed.learn.additions import Spelling, biases, extended
from unswayed.learn.agreement import chances, consensus
from unswayed.learn.agreement_summary import Agreement, AgreementSummary
from unswayed.learn.descent import Prior, SharedMove, descend
from unswayed.learn.drafts import Draft, Scope, written_sources
from unswayed.learn.objective import LABEL_NOISE, Cases, Objective
from unswayed.learn.parameters import Parameters
from unswayed.learn.results import Choice
from unswayed.learn.sample import Sample, Subject
from unswayed.learn.stand_ins import learn_stand_ins
from unswayed.learn.witnesses import Conclusion, Hearing, Witness
from unswayed.model import Model
from unswayed.names import MISSING_WORDS, folded
from unswayed.reasoner import Reasoner

_MOST_HEARD = 500  # score columns, atoms with no sensor, and pairs of an atom and a witness
_FEWEST_CLASSES_SUSPECTED = 10
_WORTH_IN_LABELS = 1000  # more rows make the consensus steadier, but no truer
_OWN_SPREAD = 0.1
_SHARED_SPREAD = 0.5
_SPREAD_OF_BIAS = 5.0
_STEPS = 100


def _may_hold_labels(frame: Frame, position: int, most_classes: int) -> bool:
    """Whether a column is named like labels or, as labels do, repeats a few values."""
    try:
        words = frame.words(position)
    except DataError:  # dates or lists
        return False
    filled = np.array([folded(word) not in MISSING_WORDS for word in words.words] + [False])[words.codes]
    classes = len(np.unique(words.codes[filled]))
    repeats = classes <= max(2, min(most_classes, filled.sum() / 2))
    return classes > 0 and bool(repeats or "label" in folded(words.name))


def is_unlabelled(reasoner: Reasoner, batch: Batch, carry: tuple[str, ...]) -> bool:
    """Whether the table has no label, and no column that was meant to hold some.

    Raises:
        DataError: It has no label, but a column that is not in `carry` may be a misnamed one.
    """
    labels = LabelReader(reasoner.vocabulary, reasoner.resolve(), None, whole=True).read(batch)
    if any((codes != -1).any() for codes in (*labels.atoms.values(), *labels.classes.values())):
        return False
    most_classes = max(_FEWEST_CLASSES_SUSPECTED, len(reasoner.columns))
    for position in batch.binding.carried:
        name = batch.frame.names[position]
        if name in carry or not _may_hold_labels(batch.frame, position, most_classes):
            continue
        if folded(name).startswith("label:"):
            return False  # reading the labels then says that the model has no such atom
        raise _refusal(
            batch,
            f"Does {name!r} hold them? If so, rename it. If not, name it in the option `carry`, and the fit "
            "will go by the sensors' agreement.",
            reasoner,
        )
    return True


def _refusal(batch: Batch, reason: str, reasoner: Reasoner) -> DataError:
    unscored = np.setdiff1d(np.arange(len(reasoner.columns)), batch.given)
    example = reasoner.columns[unscored[0] if len(unscored) else -1]
    return DataError(
        f"{batch.place.source} has fewer than two rows with labels. Give 0 or 1 in columns such as "
        f"'label:{example}', or the true class in a column named by the option `label`. {reason}"
    )


def _conclusions(reasoner: Reasoner, batch: Batch, hearing: Hearing) -> list[Conclusion]:
    too_large = (
        f"A fit without labels takes a model that compiles whole, with at most {_MOST_HEARD} score columns, "
        f"{_MOST_HEARD} atoms with no sensor, and {_MOST_HEARD} pairs of such an atom and a source."
    )
    if isinstance(reasoner.engine, WideEngine) or max(len(batch.given), len(hearing.unscored)) > _MOST_HEARD:
        raise _refusal(batch, too_large, reasoner)
    found = hearing.conclusions() if len(hearing.unscored) and batch.scores.size else []
    found = [conclusion for conclusion in found if len(conclusion.witnesses) > 1]
    if sum(len(conclusion.witnesses) for conclusion in found) > _MOST_HEARD:
        raise _refusal(batch, too_large, reasoner)
    if not found:
        reason = "A fit without labels needs a latent atom on which two or more sources have scores."
        raise _refusal(batch, reason, reasoner)
    return found


def _shared_moves(
    start: Floats, sensors: int, written: int, witnesses: list[Witness]
) -> Iterator[SharedMove]:
    """A witness's sensors move together, since the consensus says little about any one of them."""
    for lines in [np.arange(sensors), *(witness.lines[witness.lines < sensors] for witness in witnesses)]:
        yield SharedMove(lines, 1.0, _SHARED_SPREAD)  # their scales
        yield SharedMove(sensors + lines, 1.0, _SHARED_SPREAD)  # their biases
    weights, added = np.split(np.arange(3 * sensors, len(start)), [written])
    yield SharedMove(weights, start[weights], _SHARED_SPREAD)
    yield from (SharedMove(place, 1.0, _SPREAD_OF_BIAS) for place in added[:, None])


def _fitted(
    model: Model,
    spelling: Spelling,
    sample: Sample,
    targets: Floats,
    witnesses: list[Witness],
    scope: Scope,
    penalty: float,
) -> Draft:
    atoms = list(model.columns.values())
    concluded = {atoms[column] for column in sample.columns}
    additions = biases(model, spelling, sample.given, sample.columns) if scope.biases else []
    additions = [added for added in additions if not concluded.isdisjoint(added.groundings)]
    written = written_sources(model, scope) if scope.weights else []
    sources = [*written, *(added.source for added in additions)]
    pivots = np.zeros(sample.sensors if scope.trust else 0)
    parameters = Parameters(extended(model, additions), sample.given, sources, pivots, sample.facts)
    if not len(start := parameters.start()):
        raise OptionError("There is nothing to fit. Keep less, or give the model a soft rule or a sensor.")
    moves = list(_shared_moves(start, len(pivots), len(written), witnesses))
    prior = Prior(start, np.full(len(start), _OWN_SPREAD), moves)
    weight = min(1.0, _WORTH_IN_LABELS / len(sample))
    logs = parameters.logs(sample.filled(sample.scores))
    cases = Cases(logs, weight * targets, weight * (1 - targets), np.full(len(sample), LABEL_NOISE))
    objective = Objective(parameters, sample.columns, cases)
    vector = prior.vector(descend(objective, prior, penalty, prior.origin(), _STEPS))
    draft = Draft(additions, parameters.weights(vector), parameters.trust(vector))
    return draft.with_stand_ins(model, sample)


def _heard(
    hearing: Hearing, conclusion: Conclusion, atom: str, rng: np.random.Generator
) -> tuple[Agreement, Floats | None]:
    """How an atom's witnesses agree and, if they do, its chance in each row."""
    witnesses = conclusion.witnesses
    found = consensus(np.array([hearing.opinion(conclusion, [witness]) for witness in witnesses]))
    shares = {witness.name: share for witness, share in zip(witnesses, found.shares.tolist(), strict=True)}
    unsupported = tuple(witnesses[at].name for at in np.flatnonzero(~found.borne_out))
    if found.score is None:
        return Agreement(atom, None, shares, unsupported), None
    agreeing = [witnesses[at] for at in np.flatnonzero(found.borne_out)]
    votes = hearing.votes(conclusion, agreeing, rng)
    target = chances(found.score, votes, hearing.opinion(conclusion, agreeing), len(agreeing))
    return Agreement(atom, float(target.mean()), shares, unsupported), target


def fit_to_agreement(
    reasoner: Reasoner,
    batch: Batch,
    spelling: Spelling,
    scope: Scope,
    *,
    penalty: float | None,
    max_rows: int,
    seed: int,
) -> tuple[Draft, AgreementSummary]:
    """The changes that make the model follow its witnesses' consensus. The summary lists no weights yet.

    Raises:
        DataError: No atom has two witnesses, or the model is too large.
        OptionError: There is nothing to fit.
    """
    model = reasoner.model
    rng = np.random.default_rng(seed)
    scores = batch.scores[:, rng.permutation(batch.scores.shape[1])[:max_rows]]
    hearing = Hearing(reasoner, batch, scores)
    agreements = []
    targets = {}
    for conclusion in _conclusions(reasoner, batch, hearing):
        agreement, target = _heard(hearing, conclusion, reasoner.columns[conclusion.column], rng)
        agreements.append(agreement)
        if target is not None:
            targets[conclusion.column] = target
    draft = Draft()
    if targets:
        soft = np.array(list(targets.values()))
        truth = (soft > 0.5).astype(np.int64)
        subjects = (Subject("consensus", slice(len(soft)), False, None),)
        sensors = len(batch.binding.scored)
        sample = Sample(scores, scores, batch.given, sensors, np.array(list(targets)), truth, subjects, None)
        if scope.trust:
            sample = replace(sample, stand_ins=learn_stand_ins(model, sample))
        draft = _fitted(model, spelling, sample, soft, hearing.witnesses, scope, penalty or 1.0)
    summary = AgreementSummary(
        rows=batch.scores.shape[1],
        rows_used=scores.shape[1],
        rows_fitted=scores.shape[1],
        rows_held_out=0,
        threat=None,
        choice=Choice.FITTED if targets else Choice.AS_WRITTEN,
        penalty=penalty,
        loses_to_sensors=False,
        comparisons=(),
        weights=(),
        trust=draft.trust,
        suggestions=None,
        unused_labels=(),
        added_constants=dict(model.added_constants),
        kept_thresholds=tuple(name for name, _ in model.thresholds),
        agreements=tuple(agreements),
        sources=tuple(name for name, _ in model.sources),
    )
    return draft, summary
