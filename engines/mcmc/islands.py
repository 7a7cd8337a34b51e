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
_PROBE_DRAWS = 64
# In standard deviations.
_ODD = 3.0
_CELLS = 1 << 22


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
    nodes = [*chains.plan.problem.model.variables, *chains.monitor.cases]

    def quantities(rows: Assignments | Rows) -> Rows:
        rows = rows.astype(chains.dtype)
        return np.column_stack([rows, *evaluate(chains.monitor.cases, rows), chains.scores(rows)])

    if not len(starts):
        return None
    usual = quantities(drawn[:: max(1, drawn.size // _CELLS)])
    mean, spread = usual.mean(axis=0), usual.std(axis=0)
    for start in starts:
        # A probe has joined the rest once all that was odd about its start has been usual.
        replicas = np.repeat(start[None, None, :], len(chains.betas), axis=1)
        odd = np.ones(len(mean), dtype=bool)
        for _ in range(_PROBE_DRAWS):
            odd &= abs(quantities(replicas[:, 0])[0] - mean) > _ODD * spread + 1e-9 * (1 + abs(mean))
            if not odd.any():
                break
            replicas = chains.run(replicas, 1)[1]
        else:
            name = chains.monitor.name_of(nodes[int(odd.argmax())]) if odd[:-1].any() else "the score"
            return (
                f"the moves do not connect the solutions: a chain from a start that differs in {name} never joined the"
                " rest, so the answer leaves such solutions out; ask about each kind apart, with `--given`"
            )
    return None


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
