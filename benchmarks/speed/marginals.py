"""Marginals beside KLay, pyAgrum, pgmpy and PySDD, beside the core's limits, and on two cores."""

import statistics
import time
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from harness import duration, figure, seconds, table

import unswayed
from speed import peers
from speed.klay_peer import KlayMarginals
from speed.rule_models import MODELS, rule_model
from speed.workloads import SEED, catalogue_rows, catalogue_rules, compiled, uniform_scores

NETWORKS = ["alarm", "insurance", "hepar2", "win95pts"]
UNTUNED = ["guard36, redrawn", "child", "hailfinder"]
BATCHES = [1024, 8192, 65536]
_PEER_ROWS = 8192


class Case(NamedTuple):
    reasoner: unswayed.Reasoner
    scores: pd.DataFrame
    peer: tuple  # KLay's numbers of states, factors and rows of likelihoods
    states: dict[str, int]  # where KLay puts each of our columns

    def batches(self):
        sizes = [size for size in BATCHES if size * self.reasoner.engine.cost < 1e9] or BATCHES[:1]
        return [self.scores.head(size).copy() for size in sizes if size <= len(self.scores)]


@cache
def case(name):
    model, _, redrawn = name.partition(", ")
    if model in MODELS:
        return _rule_case(rule_model(model, SEED if redrawn else 0))
    return _network_case(name)


def _rule_case(model):
    scores = uniform_scores(model.names, BATCHES[-2 if model.atoms > 100 else -1])
    peer = [2] * model.atoms, model.factors, peers.likelihoods(scores.to_numpy()[:_PEER_ROWS])
    states = {name: 2 * atom + 1 for atom, name in enumerate(scores)}
    return Case(compiled(model.text), scores, peer, states)


def _network_case(name):
    """Soft evidence on every leaf."""
    reasoner = unswayed.load(peers.bnlearn(name), threads=1)
    model = reasoner.model
    parents = {variable for factor in model.tables for variable in factor.scope[:-1]}
    scores = uniform_scores(
        [n for n, atom in model.columns.items() if atom.variable not in parents], BATCHES[-1]
    )
    likelihoods = scores.head(_PEER_ROWS).reindex(columns=list(model.columns), fill_value=1.0).to_numpy()
    factors = [(factor.scope, factor.values) for factor in model.tables]
    peer = [variable.size for variable in model.variables], factors, np.ascontiguousarray(likelihoods)
    return Case(reasoner, scores, peer, {name: state for state, name in enumerate(model.columns)})


def _seconds_a_row(ours, kind=pd.DataFrame):
    """At the best batch size."""
    return min(seconds(ours.reasoner.marginals, kind(frame)) / len(frame) for frame in ours.batches())


def klay(data):
    def rows(names, group):
        ratios = []
        for name in names:
            ours = case(name)
            sizes, factors, likelihoods = ours.peer
            peer = KlayMarginals(sizes, factors)
            expected = peer(likelihoods[:4])[:, [*ours.states.values()]]
            found = ours.reasoner.marginals(ours.scores.head(4))[list(ours.states)]
            np.testing.assert_allclose(found, expected, atol=1e-9)
            theirs = peer.best_rate(likelihoods)
            rates = [1 / _seconds_a_row(ours, kind) for kind in (pd.DataFrame, pl.from_pandas)]
            ratios.append([rate / theirs for rate in rates])
            yield name, *map(figure, (theirs, rates[0], *ratios[-1]))
        means = (statistics.geometric_mean(kind) for kind in zip(*ratios, strict=True))
        yield f"**Geometric mean, {group}**", "", "", *(f"**{figure(mean)}**" for mean in means)

    return table(
        ["Model", "KLay, rows/s", "unswayed with pandas, rows/s", "Times KLay, pandas", "Times KLay, polars"],
        [*rows(MODELS, "rules"), *rows(NETWORKS, "networks"), *rows(UNTUNED, "not tuned on")],
    )


def network_tools(data):
    from pgmpy.inference import VariableElimination

    def row(name):
        path, ours = peers.bnlearn(name), case(name)
        variables, few = [variable.name for variable in ours.reasoner.model.variables], ours.scores.head(2)
        pyagrum = peers.pyagrum_marginals(path, variables, few)
        expected = np.concatenate([posterior.toarray() for posterior in pyagrum()])
        np.testing.assert_allclose(ours.reasoner.marginals(few).iloc[-1], expected, atol=1e-5)
        each = seconds(pyagrum) / len(few)
        first = seconds(lambda: unswayed.load(path).marginals())
        pgmpy = seconds(
            lambda: VariableElimination(peers.pgmpy_model(path)).query(variables[-1:], show_progress=False),
            tries=0,
        )
        return name, figure(1 / each), figure(each / _seconds_a_row(ours)), duration(first), duration(pgmpy)

    header = ["Network", "pyAgrum, rows/s", "Times pyAgrum", "File to all marginals", "pgmpy, file to one"]
    return table(header, map(row, [*NETWORKS, "hailfinder"]))


def one_row(data):
    def row(name, seed):
        ours = case(name)
        scores, marginals = ours.scores.iloc[0].to_dict(), ours.reasoner.marginals
        array = np.array([*scores.values()])
        pysdd = peers.pysdd_marginals(rule_model("guard36", seed))
        np.testing.assert_allclose([marginals(scores)[atom] for atom in scores], pysdd(array), atol=1e-9)
        own, theirs = seconds(marginals, scores), seconds(pysdd, array)
        return name, duration(own), duration(theirs), f"{own / theirs:.2f}"

    header = ["Model", "unswayed, a dict", "PySDD, an array", "Share of PySDD's time"]
    return table(header, [row("guard36", 0), row(UNTUNED[0], SEED)])


def limits(data):
    square, source = np.ones((1024, 1024)), np.ones(1 << 25)
    multiply_adds = len(square) ** 3 / seconds(np.matmul, square, square, np.empty_like(square))
    bandwidth = 2 * source.nbytes / seconds(np.copyto, np.empty_like(source), source)

    def row(name):
        ours = case(name)
        cost, size = ours.reasoner.engine.cost, 8 * (ours.scores.shape[1] + len(ours.reasoner.columns))
        floor, limit = max((cost / multiply_adds, "arithmetic"), (size / bandwidth, "memory"))
        spent = _seconds_a_row(ours)
        return name, f"{cost:,}", f"{size:,}", limit, duration(floor), duration(spent), figure(spent / floor)

    header = ["Model", "Multiply-adds", "Bytes", "Limit", "A row at the limit", "Measured", "Times the limit"]
    return (
        f"This core's peaks: {figure(multiply_adds / 1e9)} billion multiply-adds a second, and "
        f"{figure(bandwidth / 1e9)} GB a second read and written.\n\n"
    ) + table(header, map(row, [*MODELS, *NETWORKS, *UNTUNED]))


def two_cores(data):
    def row(name, model, scores, verb, *arguments):
        calls = [getattr(unswayed.Reasoner(model, threads=threads), verb) for threads in (1, 2)]
        # The two take turns, so that a busy moment cannot fall on one alone.
        turns = [
            [seconds(call, scores, *arguments, tries=0, clock=time.perf_counter) for call in calls]
            for _ in range(3)
        ]
        one, two = np.min(turns, axis=0)
        return name, f"`{verb}`", f"{len(scores):,}", duration(one), duration(two), f"{one / two:.2f}"

    def rows():
        for name in [*MODELS, "insurance", "hailfinder"]:
            ours = case(name)
            size = int(5e8 / (ours.reasoner.engine.cost + 20 * ours.scores.shape[1]))
            yield row(name, ours.reasoner.model, uniform_scores(ours.scores.columns, size), "marginals")
        model = unswayed.parse_rules(catalogue_rules())
        yield row("catalogue", model, catalogue_rows(20_000), "certify", unswayed.LogitShift(0.5))

    return table(["Model", "Call", "Rows", "One core", "Two cores", "Times as fast"], rows())
