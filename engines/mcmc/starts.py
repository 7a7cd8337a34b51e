"""Valid assignments far apart from each other, and a search for solutions that the chains never saw."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from xcd.backends.protocol import Parities
from xcd.backends.registry import open_oracle
from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, Builder
from xcd.compiler.determinants import require_rank
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import evaluate
from xcd.compiler.model import Theta
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.mcmc.chain_model import Rows, Space, Weights
from xcd.engines.mcmc.latin import LatinSquare
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.walker import Leg, Walker, measured, new_seed

_PENALTIES = (1.0, 2.0, 3.0, 4.5, 7.0, 12.0)
_REPAIR_WORK = 3e7
_SPARE_ITEMS = 10
_PROBE_SECONDS = 3
_MOST_QUESTIONS = 128
_MOST_PROBES = 8


def scattered(plan: MovePlan, moves: Iterable[Space | LatinSquare], count: int, rng: np.random.Generator) -> Rows:
    """Random rows, each move drawing its own variables."""
    rows = np.tile(np.array([domain.lo for domain in plan.problem.domains], dtype=np.float64), (count, 1))
    for move in moves:
        move.scatter(rows, rng)
    return rows


def starting_rows(plan: MovePlan, theta: Theta, settings: Settings, count: int, rng: np.random.Generator) -> Rows:
    weights, rows = plan.problem.tables.weights(theta), scattered(plan, plan.repair_moves, count, rng)
    if (
        plan.subset
        and plan.subset in plan.repair_moves
        and any(isinstance(term.value, n.LogDet) for term in plan.problem.model.terms)
    ):
        # A uniform set holds half of the items, and its minor is dear and likely to be singular.
        root = plan.subset.root
        plan.subset.fill(rows, rng.integers(root.least, min(root.most, root.least + _SPARE_ITEMS) + 1, count), rng)
    stuck = _repair(plan, weights, settings, rows, rng)
    if len(stuck):
        _check_ranks(plan, theta)
        rows[stuck] = _from_oracle(plan, settings, len(stuck), rng)
        if len(_repair(plan, weights, settings, rows, rng)):
            raise Unsupported("the mcmc engine found no solution of non-zero weight to start from")
    return rows


def _repair(plan: MovePlan, weights: Weights, settings: Settings, rows: Rows, rng: np.random.Generator) -> list[int]:
    """Anneal each row on its distance from valid, in place. Returns the first that resists, and the invalid rest."""
    walker = Walker(plan.repair_moves, weights, settings.budget)
    invalid = np.flatnonzero(measured(plan.whole, weights, rows, settings.budget)[1]).tolist()
    while invalid and plan.repair_moves and _anneal(plan, walker, rows[invalid[0]], rng):
        del invalid[0]
    return list(invalid)


def _anneal(plan: MovePlan, walker: Walker, row: Rows, rng: np.random.Generator) -> bool:
    work, sweeps = 0, 1
    while work < _REPAIR_WORK:
        for penalty in _PENALTIES:
            steps = [sweeps * len(move.variables) for move in walker.moves]
            trace = walker(Leg(row[None, :], new_seed(rng), steps, 8, 0.0, penalty))
            distances = measured(plan.whole, walker.weights, trace.draws[0], walker.budget)[1]
            row[:] = trace.draws[0, -1 if distances.all() else distances.argmin()]
            if not distances.all():
                return True
            work += trace.work.sum()
        sweeps *= 2
    return False


def _check_ranks(plan: MovePlan, theta: Theta) -> None:
    for term in plan.problem.model.terms:
        if isinstance(term.value, n.LogDet) and plan.subset and (term.weights(theta) > 0).all():
            picks = {arg.index for arg in term.value.args if isinstance(arg, n.Var)}
            least = max((quota.least for quota in plan.subset.root if quota.items <= picks), default=0)
            require_rank(term.value.kernel, term.origin, least)


def _from_oracle(plan: MovePlan, settings: Settings, count: int, rng: np.random.Generator) -> Rows:
    """Solutions that agree with random values of as many of the variables' bits as the constraints will bear."""
    builder, model = Builder(), replace(plan.problem.model, terms=())
    offsets = [builder.linear([(1, variable)], -variable.lo) for variable in model.variables]
    bits = [builder.bit(offset, at) for offset in offsets for at in range(offset.hi.bit_length())]
    oracle = open_oracle(settings.backend, model, bits, "cells")
    rows: list[Rows] = []
    fixed = 0
    while len(rows) < count:
        matrix = np.zeros((fixed, len(bits)), dtype=bool)
        matrix[np.arange(fixed), rng.choice(len(bits), fixed, replace=False)] = True
        cell = oracle.list_cell(Parities(matrix, rng.random(fixed) < 0.5), 0, settings.budget)
        if len(cell.rows):
            rows.append(cell.rows[0].astype(np.float64))
            fixed = min(len(bits), fixed + 2)
        elif cell.status == "unknown":
            raise OutOfBudget("the time limit was reached before the chains had solutions to start from")
        elif not fixed:
            raise NoSolution("no assignment satisfies the constraints")
        else:
            fixed -= 1
    return np.array(rows)


def unseen_solutions(plan: MovePlan, settings: Settings, seen: Mapping[n.Node, Domain]) -> Rows:
    """What a brief search finds of solutions in which a node takes a value that it was not `seen` to take."""
    builder, model = Builder(), replace(plan.problem.model, terms=())
    novelties = [builder.negation(builder.within(node, values)) for node, values in seen.items()]
    novelties = [novelty for novelty in novelties if novelty is not FALSE]
    rows = np.zeros((0, len(model.variables)))
    if not novelties:
        return rows
    # One question rules them all out, and that is the usual answer.
    bits = list(dict.fromkeys([builder.disjunction(novelties), *novelties[:_MOST_QUESTIONS]]))
    budget = replace(settings.budget, deadline=time.time() + min(_PROBE_SECONDS, settings.budget.seconds_left / 8))
    answered = np.zeros(len(bits), dtype=bool)
    with contextlib.suppress(Unsupported, OutOfBudget):
        oracle = open_oracle(settings.backend, model, bits, "cells")
        for at in range(len(bits)):
            if not answered[at]:
                cell = oracle.list_cell(Parities(np.arange(len(bits))[None, :] == at, np.ones(1, bool)), 0, budget)
                rows = np.concatenate([rows, cell.rows.astype(np.float64)])
                answered |= np.any(evaluate(bits, cell.rows), axis=1) if len(cell.rows) else False
                if not answered[0] or cell.status == "unknown" or len(rows) >= _MOST_PROBES:
                    break
    return rows
