"""Solutions to start from, far apart from each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from xcd.backends.protocol import Parities
from xcd.backends.registry import open_oracle
from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.determinants import require_rank
from xcd.compiler.model import Theta
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.mcmc import penalties
from xcd.engines.mcmc.chain_model import Rows, Space, Weights
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.sites import scatter
from xcd.engines.mcmc.walker import Leg, Walker, measured, new_seed
from xcd.engines.shared.starts import known_solutions

_PENALTIES = (1.0, 2.0, 3.0, 4.5, 7.0, 12.0)
_REPAIR_WORK = 3e7
_SPARE_ITEMS = 10
_ORACLE_SECONDS = 10


def scattered(plan: MovePlan, spaces: Iterable[Space], count: int, rng: np.random.Generator) -> Rows:
    """Random rows, each space drawing its own variables."""
    domains = plan.problem.domains
    rows = np.empty((count, len(domains)))
    scatter(rows, range(len(domains)), domains, rng)
    for space in spaces:
        space.scatter(rows, rng)
    return rows


def starting_rows(plan: MovePlan, theta: Theta, settings: Settings, count: int, rng: np.random.Generator) -> Rows:
    """Up to half of them are the solutions known beforehand; more only if no others are found."""
    weights, budget = plan.problem.tables.weights(theta), settings.budget
    known = known_solutions(plan.problem.model, settings).astype(np.float64)
    known = known[measured(plan.terms, weights, known, budget)[1] == 0] if len(known) else known
    rows = np.concatenate(
        [known[: (count + 1) // 2], repaired_rows(plan, weights, count - len(known[: (count + 1) // 2]), rng, budget)]
    )
    if len(rows) == count:
        return rows
    if len(rows):
        # Any more are only for the diagnostics, and not worth a long wait.
        brief = budget.at_most(min(_ORACLE_SECONDS, budget.seconds_left / 4))
        with suppress(Unsupported, OutOfBudget):
            rows = np.concatenate(
                [rows, _with_oracle(plan, weights, replace(settings, budget=brief), count - len(rows), rng)]
            )
    else:
        _check_ranks(plan, theta)
        rows = _with_oracle(plan, weights, settings, count, rng)
    if not len(rows):
        raise Unsupported(
            "the mcmc engine found no solution of non-zero weight to start from; bring one with `--start`"
        )
    return rows[np.arange(count) % len(rows)]


def repaired_rows(plan: MovePlan, weights: Weights, count: int, rng: np.random.Generator, budget: Budget) -> Rows:
    """Random rows that were led to solutions; fewer than `count` if one resisted, or time ran out."""
    rows = scattered(plan, plan.structured, count, rng)
    if plan.subset and any(isinstance(term.value, n.LogDet) for term in plan.problem.model.terms):
        # A uniform set holds half of the items, and its minor is dear and likely to be singular.
        root = plan.subset.root
        plan.subset.fill(rows, rng.integers(root.least, min(root.most, root.least + _SPARE_ITEMS) + 1, count), rng)
    done = 0
    try:
        for _ in _repairs(plan, weights, rows, rng, budget):
            done += 1
    except OutOfBudget:
        if not done:
            raise
    return rows[:done]


def _repairs(plan: MovePlan, weights: Weights, rows: Rows, rng: np.random.Generator, budget: Budget) -> Iterator[Rows]:
    """Anneal each row on its distance from valid, in place, up to the first that resists."""
    walker = None
    if plan.structured or plan.connected or not plan.problem.free:
        walker = Walker(plan.with_single_sites(plan.structured), weights, budget)
    for done, row in enumerate(rows):
        # That one was repaired shows that it can be done.
        work = _REPAIR_WORK * (4 if done else 1)
        if walker and _anneal(plan, walker, row, rng):
            yield row
            continue
        if plan.connected or not plan.problem.free:
            return
        # A permutation's moves may have left values outside the domains.
        walker, row[:] = None, scattered(plan, (), 1, rng)[0]
        if not penalties.repair(plan.repairing, weights, row, work, rng, budget):
            return
        yield row


def _anneal(plan: MovePlan, walker: Walker, row: Rows, rng: np.random.Generator) -> bool:
    work, sweeps = 0, 1
    if not measured(plan.whole, walker.weights, row[None, :], walker.budget)[1][0]:
        return True
    while work < _REPAIR_WORK and walker.moves:
        for penalty in _PENALTIES:
            steps = [sweeps * len(move.variables) for move in walker.moves]
            trace = walker(Leg(row[None, :], new_seed(rng), steps, 8, 0.0, penalty))
            distances = measured(plan.whole, walker.weights, trace.draws[0], walker.budget)[1]
            row[:] = trace.draws[0, -1 if distances.all() else distances.argmin()]
            if not distances.all():
                return True
            work += trace.work
        sweeps *= 2
    return False


def _check_ranks(plan: MovePlan, theta: Theta) -> None:
    for term in plan.problem.model.terms:
        if isinstance(term.value, n.LogDet) and plan.subset and (term.weights(theta) > 0).all():
            picks = {arg.index for arg in term.value.args if isinstance(arg, n.Var)}
            least = max((quota.least for quota in plan.subset.root if quota.items <= picks), default=0)
            require_rank(term.value.kernel, term.origin, least)


def _with_oracle(plan: MovePlan, weights: Weights, settings: Settings, count: int, rng: np.random.Generator) -> Rows:
    """An oracle knows only the rules, so a solution of weight zero is repaired, or dropped."""
    rows = _from_oracle(plan, settings, count, rng)
    for row in rows[:0] if plan.connected or not plan.problem.free else rows:
        penalties.repair(plan.repairing, weights, row, _REPAIR_WORK / count, rng, settings.budget)
    return np.asarray(rows[measured(plan.whole, weights, rows, settings.budget)[1] == 0])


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
