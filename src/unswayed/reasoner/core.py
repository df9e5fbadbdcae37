"""The reasoner: a compiled model that answers users' tables."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import numpy as np

from unswayed.arrays import Ints
from unswayed.binding.batch import Batch
from unswayed.binding.columns import NO_SCORES, Binding, bind
from unswayed.binding.one_row import RowRunner, declining, row_runner
from unswayed.binding.queries import Query, resolve
from unswayed.binding.vocabulary import Vocabulary
from unswayed.checks import real_number, without_rounding
from unswayed.display import Displayed
from unswayed.engine import Answer, Engine
from unswayed.errors import DataError, OptionError, Place
from unswayed.files import StrPath
from unswayed.frames import ArrayFrame, Frame, Numbers, wrap
from unswayed.jobs.result_columns import impossible_rows, marginal_columns, reason_column, world_columns
from unswayed.jobs.witnesses import refuse_weight_changes
from unswayed.model import Model, Role, read_model
from unswayed.model.formats.objects import as_model
from unswayed.names import suggestion

if TYPE_CHECKING:
    from unswayed.certify import Certifier, Threat
    from unswayed.diagnostics.describing import Description
    from unswayed.diagnostics.explaining import Explanation
    from unswayed.jobs.certifying import CertifyJob
    from unswayed.jobs.summaries import Summary
    from unswayed.threats.exposure import Intervals

Names = str | Iterable[str] | None
_IN_MEMORY = Place()


def as_names(names: Names) -> tuple[str, ...]:
    if names is None:
        return ()
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Iterable):
        raise OptionError(f"{names!r} is not a name. Pass a string, or a list of strings.")
    return tuple(map(str, names))


def _rounded(batch: Batch) -> Batch:
    scores = without_rounding(batch.scores)
    return batch if scores is batch.scores else replace(batch, scores=scores)


class CertifyOptions(TypedDict, total=False):
    """See `Reasoner.certify`."""

    query: Names
    attacked: Names
    budget: int | None
    weight_shift: float
    threshold: float
    verdicts_only: bool
    largest: bool
    work: float
    method: Literal["auto", "lagrangian"]
    carry: Names


class Reasoner(Displayed):
    """A model, compiled once. It is picklable, safe to share between threads, and never changed by a call.

    Scores may be a pandas, polars or Arrow table, a dict of columns, a dict for one row, a list of such
    dicts, or an array whose columns are `sensors`. The result is of the same kind, with the rows in order and
    the other columns carried along. An empty cell says nothing, and no scores at all give the model's prior.

    >>> from unswayed.model import parse_rules
    >>> reasoner = Reasoner(parse_rules("dog => animal."))
    >>> round(reasoner.marginals({"dog": 0.9, "animal": 0.4})["animal"], 3)
    0.87
    """

    def __init__(self, model: Model, *, threads: int | None = None) -> None:
        """`threads` limits the cores that one call uses. The default is all of them."""
        if not isinstance(model, Model):
            raise OptionError(
                f"A Reasoner takes a Model, not a {type(model).__name__}. For anything else, use load."
            )
        if threads is not None and not (isinstance(threads, int | np.integer) and threads >= 1):
            raise OptionError(f"threads is {threads!r}. It must be a whole number, at least 1.")
        self._adopt(Engine(model), threads)

    def _adopt(self, engine: Engine, threads: int | None) -> None:
        self.engine, self.model, self.threads = engine, engine.model, threads
        self.vocabulary = vocabulary = Vocabulary(engine.model)
        self.columns = vocabulary.columns
        may_have_scores = vocabulary.columns_with(Role.SENSOR, Role.OPTIONAL)
        self.sensors = vocabulary.columns_with(Role.SENSOR) or may_have_scores
        self._layouts = (self.sensors, may_have_scores)

        @lru_cache(maxsize=32)
        def binding(names: tuple[str, ...], carry: tuple[str, ...], source: str) -> Binding:
            refuse_weight_changes(names, carry, source)
            return bind(vocabulary, names, carry=carry, source=source)

        @lru_cache(maxsize=32)
        def query(asked: tuple[str, ...]) -> Query:
            return resolve(vocabulary, engine, asked)

        @lru_cache(maxsize=32)
        def runner(names: tuple[str, ...], asked: tuple[str, ...]) -> RowRunner:
            if not all(isinstance(name, str) for name in names):
                return declining
            return row_runner(names, binding(names, (), _IN_MEMORY.source), query(asked))

        self._binding, self._query, self._row_runner = binding, query, runner
        self._certifiers: dict[Engine, Certifier] = {}

    def __getstate__(self) -> tuple[Engine, int | None]:
        return self.engine, self.threads

    def __setstate__(self, state: tuple[Engine, int | None]) -> None:
        self._adopt(*state)

    def __repr__(self) -> str:
        model = self.model
        factors = len(model.rules) + len(model.tables)
        return f"<Reasoner: {len(model.variables)} variables, {factors} factors, width {self.engine.width}>"

    def read(
        self, scores: Any = None, *, carry: Names = None, place: Place = _IN_MEMORY, counts: bool = False
    ) -> Batch:
        """Bind a table's columns and read them into the engine's layout, for code that builds on that."""
        batch = self._read_as_given(scores, as_names(carry), place, counts=counts)
        return batch if counts else _rounded(batch)

    def _read_as_given(
        self, scores: Any, carry: tuple[str, ...], place: Place, *, counts: bool = False
    ) -> Batch:
        frame = wrap(scores, layouts=self._layouts)
        self._refuse_evidence_in_index(frame, carry)
        binding = NO_SCORES if scores is None else self._binding(frame.names, carry, place.source)
        return Batch(frame, binding, binding.read(frame, place, counts=counts), place)

    def _refuse_evidence_in_index(self, frame: Frame, carry: tuple[str, ...]) -> None:
        for name in () if frame.index is None else frame.index.names:
            if name in self.vocabulary.variable_of and name not in frame.names and name not in carry:
                raise DataError(
                    f"{name!r} is the table's index, which is not read as evidence. Call reset_index() "
                    f"first. If it is not evidence, pass carry=[{name!r}]."
                )

    def _run(
        self, engine: Engine, columns: Ints, scores: Any, carry: Names, *, log_z: bool = False
    ) -> tuple[Batch, Answer]:
        """The engine checks each score's range anyway, so rounding is looked for only if it objects."""
        batch = self._read_as_given(scores, as_names(carry), _IN_MEMORY)
        engine = engine.observing(batch.facts)
        answer = engine.run(batch.scores, batch.given, columns, log_z=log_z, threads=self.threads)
        if np.count_nonzero(answer.status) and (rounded := _rounded(batch)) is not batch:
            batch = rounded
            answer = engine.run(batch.scores, batch.given, columns, log_z=log_z, threads=self.threads)
        return batch, answer

    def resolve(self, query: Names = None) -> Query:
        """The result columns that these names and formulas stand for."""
        return self._query(as_names(query))

    def certifier(self, query: Query | None = None) -> "Certifier":
        """The array-level certifier, made on first use."""
        from unswayed.certify import Certifier

        engine = self.engine if query is None else query.engine
        if (certifier := self._certifiers.get(engine)) is None:
            certifier = Certifier(engine)
            self._certifiers = dict(list(self._certifiers.items())[-7:]) | {engine: certifier}
        return certifier

    def marginals(
        self,
        scores: Any = None,
        *,
        query: Names = None,
        log_z: bool = False,
        carry: Names = None,
        reasons: bool = False,
    ) -> Any:
        """The exact probability of each queried atom, state or formula; by default, of all `columns`.

        `log_z` adds the column `row:log_z`. `carry` names columns that are not evidence, whatever they are
        called. A row that breaks a hard rule is empty, and the column `row:reason` says why; `reasons` adds
        that column even if there is no such row, for callers that need a fixed schema.
        """
        query = () if query is None else as_names(query)
        plain_row = type(scores) is dict and not (log_z or carry or reasons)
        if plain_row and (row := self._row_runner(tuple(scores), query)(scores)):
            return row
        asked = self._query(query)
        batch, answer = self._run(asked.engine, asked.columns, scores, carry, log_z=log_z)
        impossible = impossible_rows(batch, answer.status)
        results = marginal_columns(asked, answer, impossible, log_z=log_z)
        return batch.with_results([*results, *reason_column(self.model, batch, impossible, always=reasons)])

    def probability(self, formula: str, scores: Any = None, *, carry: Names = None) -> Any:
        """The probability of a formula in the rule language: a float for one row, or else an array."""
        asked = self.resolve(formula)
        if len(asked.names) != 1:
            raise OptionError(f"{formula!r} stands for several atoms. Name one, such as {asked.names[0]!r}.")
        batch, answer = self._run(asked.engine, asked.columns, scores, carry)
        impossible_rows(batch, answer.status)
        return float(answer.marginals[0, 0]) if batch.frame.one_row else answer.marginals[0]

    def log_z(self, scores: Any = None, *, carry: Names = None) -> Any:
        """The natural logarithm of the weight of all worlds: in a Bayesian network, of the evidence's
        probability. A float for one row, or else an array; minus infinity for an impossible row."""
        batch, answer = self._run(self.engine, np.empty(0, np.int64), scores, carry, log_z=True)
        impossible_rows(batch, answer.status)
        return float(answer.log_z[0]) if batch.frame.one_row else answer.log_z

    def most_probable(
        self, scores: Any = None, *, query: Names = None, carry: Names = None, reasons: bool = False
    ) -> Any:
        """Each row's single most probable world, which obeys every hard rule.

        A Boolean is 0 or 1, and any other variable is a state's name. An array has 0 or 1 for each column.
        """
        asked, batch = self.resolve(query), self.read(scores, carry=carry)
        worlds, status = asked.engine.observing(batch.facts).most_probable(batch.scores, batch.given)
        impossible = impossible_rows(batch, status)
        if isinstance(batch.frame, ArrayFrame):
            return batch.with_results(
                [Numbers(asked.names, worlds[asked.columns].astype(np.int8), impossible)]
            )
        results = world_columns(asked, worlds, impossible)
        return batch.with_results([*results, *reason_column(self.model, batch, impossible, always=reasons)])

    def certify(
        self,
        scores: Any,
        threat: "Threat | Intervals",
        *,
        reasons: bool = False,
        **options: Unpack[CertifyOptions],
    ) -> Any:
        """Marginals, with bounds that hold for all scores within the threat, and a verdict on each decision.

        For each queried atom the result has `dog`, `dog:lower`, `dog:upper` and `dog:gap`: the most that a
        bound lies beyond a value that a witness reaches. A decision is an atom against the threshold, or the
        top class of an `exactly_one` group or a variable. Its `:verdict` is certified, refuted or undecided.

        Options:
            query, carry, reasons: as for `marginals`.
            attacked: the sensors that may move; by default, all. Columns of state names never do.
            budget: only the worst this many of them move.
            weight_shift: each soft rule's weight may also move by this much.
            threshold: an atom is decided true when its marginal is above it; by default 0.5.
            verdicts_only: leave out the bounds, and stop as soon as each decision is settled.
            largest: add `row:largest`, a shift or radius at which all of the row's decisions are certified.
            work: scales the budget for closing gaps, which counts operations so that results repeat.
            method: "lagrangian" for that bound alone, in place of the cheapest exact route.

        >>> from unswayed import Shift, parse_rules
        >>> row = Reasoner(parse_rules("dog => animal.")).certify({"dog": 0.9, "animal": 0.4}, Shift(0.1))
        >>> round(row["animal:lower"], 3), row["animal:verdict"]
        (0.682, 'certified')
        """
        certified = self._certify_job(threat, options).certify(scores)
        if certified.abstention:
            logging.getLogger("unswayed").warning(certified.abstention)
        return certified.table(reasons=reasons)

    def witnesses(
        self,
        scores: Any,
        threat: "Threat | Intervals",
        *,
        bounds: bool = False,
        **options: Unpack[CertifyOptions],
    ) -> Any:
        """Scores within the threat that change each refuted decision and, with `bounds`, reach each bound.

        The table has a row for each, which `marginals` accepts. `witness:row` counts the scores' rows from 1,
        `witness:marginal` is what `witness:atom` comes to, and `witness:sensors` has the strongest moves.
        """
        job = self._certify_job(threat, options, witnesses="all" if bounds else "refutations")
        return job.certify(scores).witness_table()

    def evaluate(
        self,
        scores: Any,
        threat: "Threat | Intervals | None" = None,
        *,
        label: str | None = None,
        **options: Unpack[CertifyOptions],
    ) -> "Summary":
        """The summary that `unswayed certify` prints or, with no threat, that of `unswayed infer`.

        With labels it has the accuracy, beside the sensors' own. `label` is the column of true classes.
        """
        from unswayed.jobs.inferring import InferJob

        if threat is not None:
            job = self._certify_job(threat, options, label=label)
            return job.summarise(job.certify(scores))
        if needless := sorted(options.keys() - {"query", "carry"}):
            raise OptionError(f"The option {needless[0]} needs a threat, such as unswayed.Shift(0.1).")
        return InferJob(self, as_names(options.get("query")), label, as_names(options.get("carry")))(
            scores
        ).summary

    def describe(self, *, threshold: float = 0.5) -> "Description":
        """The model's size, width, cost and certificate route, and its rules and atoms that look wrong."""
        from unswayed.diagnostics.describing import describe

        return describe(self, real_number(threshold, "threshold"))

    def explain(
        self,
        row: Any = None,
        *,
        query: Names = None,
        top: int = 5,
        carry: Names = None,
        place: Place = _IN_MEMORY,
    ) -> "Explanation":
        """The `top` sensors and rules that moved each queried atom; by default, the three that moved most."""
        from unswayed.diagnostics.explaining import explain

        batch = self.read(row, carry=carry, place=place)
        return explain(
            self.model, self.resolve(query), batch, choose_atoms=not query, top=int(real_number(top, "top"))
        )

    def _certify_job(
        self, threat: "Threat | Intervals", options: CertifyOptions, **more: Any
    ) -> "CertifyJob":
        from unswayed.jobs.certifying import CertifyJob

        for name in sorted(options.keys() - CertifyOptions.__optional_keys__):
            raise OptionError(
                f"There is no option {name!r}. {suggestion(name, CertifyOptions.__annotations__)}"
            )
        attacked = options.get("attacked")
        names = {
            "query": as_names(options.get("query")),
            "carry": as_names(options.get("carry")),
            "attacked": None if attacked is None else as_names(attacked),
        }
        return CertifyJob(self, threat=threat, **{**options, **names, **more})


def load(
    model: object, *, evidence: StrPath | None = None, closed_world: Names = None, threads: int | None = None
) -> Reasoner:
    """Compile a file of rules (`.mln`) or a network (`.bif`, `.xmlbif`, `.uai`).

    In place of a path it takes a `Model`, or a network of pgmpy or pyAgrum, which is copied.
    `evidence` is a file of facts that hold in every row. `closed_world` names predicates whose atoms are
    false unless that file says otherwise.
    """
    closed = as_names(closed_world)
    if isinstance(model, str | PathLike):
        return Reasoner(read_model(model, evidence=evidence, closed_world=closed), threads=threads)
    if evidence is not None or closed:
        raise OptionError("This model is already ground. Give its evidence where it is read, or pass a path.")
    return Reasoner(as_model(model), threads=threads)
