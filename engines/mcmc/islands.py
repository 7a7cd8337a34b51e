"""Looking for what an estimate has missed: chains from the best solutions, and from solutions unlike any drawn."""

from __future__ import annotations

import copy
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xcd.backends.protocol import Parities
from xcd.backends.registry import open_oracle
from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.mcmc.chain_model import Rows
from xcd.engines.mcmc.chains import Chains
from xcd.engines.mcmc.cooling import Cooling
from xcd.engines.mcmc.walker import measured

_COOLED = 4
_ORACLE_SECONDS = 3
_MOST_ENTRIES = 10_000
_MOST_VALUES = 64
_MOST_QUESTIONS = 128
_MOST_UNSEEN = 4
_PROBE_DRAWS = 16


class Probes(NamedTuple):
    """Solutions to start probes from. Unless `exhaustive`, some value that was never drawn may still be possible."""

    rows: Rows
    exhaustive: bool


def far_solutions(chains: Chains, drawn: Assignments, work: float) -> Probes:
    """Those that cooling finds, and those with a value that none of the `drawn` rows has."""
    rows, exhaustive = (chains.rows[:0], True) if chains.plan.connected else _unseen(chains, drawn)
    if chains.weights.any() and chains.plan.problem.free:
        cooled = copy.copy(chains)
        cooled.replicas = chains.replicas[:_COOLED, :1].copy()
        cooling = Cooling(cooled)
        cooling.run(cooling.full_range(), work, len(cooled), tuned=False)
        rows = np.concatenate([rows, cooling.best])
    return Probes(rows, exhaustive)


def island_warning(chains: Chains, draws: Assignments, work: float) -> str | None:
    """Whether a probe stays apart from these draws of the mixed chains. It takes random numbers of its own."""
    chains = copy.copy(chains)
    chains.rng = chains.rng.spawn(1)[0]
    drawn = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    starts, exhaustive = far_solutions(chains, drawn, work)
    if not exhaustive and (drawn == drawn[0]).all():
        return "the chains never left one solution, and there may be others; bring some with `--start`"
    if not len(starts):
        return None
    replicas = np.repeat(starts[:, None], len(chains.betas), axis=1)
    probes = chains.run(replicas, 2 * _PROBE_DRAWS)[0][:, _PROBE_DRAWS:]
    for probe in probes:
        if name := _difference(chains, draws, probe):
            # Once more and for longer, since among many quantities one may be apart by chance.
            again = chains.run(np.repeat(probe[None, -1:], len(chains.betas), axis=1).astype(float), 4 * _PROBE_DRAWS)
            if name := _difference(chains, draws, again[0][0]):
                return (
                    f"the moves do not connect the solutions: a chain from a start that differs in {name} never joined"
                    " the rest, so the answer leaves such solutions out; ask about them apart, with `--given`"
                )
    return None


def _difference(chains: Chains, draws: Assignments, probe: Assignments) -> str | None:
    """The name of a quantity in which a probe's rows lie apart from the draws."""
    monitor, drawn = chains.monitor, draws[:, -_PROBE_DRAWS * 2 :].reshape(-1, draws.shape[2])
    nodes = [*chains.plan.problem.model.variables, *monitor.cases]

    def quantities(rows: Assignments) -> Rows:
        return np.column_stack([rows, *evaluate(monitor.cases, rows), chains.scores(rows)])

    usual, own = quantities(drawn), quantities(probe)
    # The median too, since a rare value that only the probe happened to draw is no sign of an island.
    by_median = abs(np.median(own, axis=0) - np.median(usual, axis=0))
    apart = np.minimum(by_median, abs(own.mean(axis=0) - usual.mean(axis=0)) - usual.std(axis=0)) > 1e-9
    if not apart.any():
        return None
    return monitor.name_of(nodes[int(apart.argmax())]) if apart[:-1].any() else "the score"


def _unseen(chains: Chains, drawn: Assignments) -> Probes:
    """What a brief search by an oracle finds."""
    settings, builder = chains.settings, Builder()
    model, rows = replace(chains.plan.problem.model, terms=()), chains.rows[:0]
    if structure_of(model).size > _MOST_ENTRIES:
        return Probes(rows, False)
    nodes, novelties = [*chains.monitor.cases, *model.variables], list[n.Node]()
    for node, column in zip(nodes, evaluate(nodes, drawn), strict=True):
        taken = np.unique(column).tolist()
        seen = Domain.of(taken) if len(taken) <= _MOST_VALUES else Domain.between(taken[0], taken[-1])
        possible = chains.plan.problem.domains[node.index] if isinstance(node, n.Var) else n.domain_of(node)
        if possible - seen and (novelty := builder.negation(builder.within(node, seen))) is not FALSE:
            novelties.append(novelty)
    if not novelties:
        return Probes(rows, True)
    # One question rules them all out, and that is the usual answer.
    bits = list(dict.fromkeys([builder.disjunction(novelties), *novelties[:_MOST_QUESTIONS]]))
    budget = replace(settings.budget, deadline=time.time() + min(_ORACLE_SECONDS, settings.budget.seconds_left / 8))
    answered, exhaustive = np.zeros(len(bits), dtype=bool), False
    with suppress(Unsupported, OutOfBudget):
        oracle = open_oracle(settings.backend, model, bits, "cells")
        for at in range(len(bits)):
            if not answered[at]:
                cell = oracle.list_cell(Parities(np.arange(len(bits))[None, :] == at, np.ones(1, bool)), 0, budget)
                rows = np.concatenate([rows, cell.rows.astype(np.float64)])
                answered |= np.any(evaluate(bits, cell.rows), axis=1) if len(cell.rows) else False
                exhaustive = not answered[0] and cell.status != "unknown"
                if not answered[0] or cell.status == "unknown" or len(rows) >= _MOST_UNSEEN:
                    break
    return Probes(rows[measured(chains.plan.terms, chains.weights, rows, settings.budget)[1] == 0], exhaustive)
