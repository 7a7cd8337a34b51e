"""Every solution, listed once: after that any factor, output or projection can be answered."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.determinants import require_rank
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, Evaluator, dtype_of, positions
from xcd.compiler.globals.base import Global
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, walk
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Settings, Task
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes, require_projected, tally_parts
from xcd.engines.shared.race import Attempt, Cost, within
from xcd.engines.shared.tally import log_total, normalised

MOST_ROWS = 1 << 22
_CELLS_A_SECOND = 2e8
_SECONDS_AN_ENTRY = 1e-5
# A short list answers every question at once, so a small model tries for one before any other method starts.
_FEW_VARIABLES, _FEW_ROWS = 40, 1 << 14
_ROWS_AT_ONCE = 1 << 15
# A long row or `alldifferent` is checked at this many points on its way, so that the checks stay linear in its length.
_MOST_PARTIAL_CHECKS = 48


def attempt(task: Task) -> Attempt[Engine]:
    rows = yield from _solutions(task.model, task.settings.budget, MOST_ROWS)
    return ListingEngine(task.model, task.settings, rows)


def list_solutions(model: GroundModel, budget: Budget, most_rows: int = MOST_ROWS) -> Assignments:
    """Raises `OutOfBudget` if there are more than `most_rows` on the way."""
    return within(_solutions(model, budget, most_rows), lambda cost: cost.seconds <= 1 + most_rows / 1e5)


class ListingEngine(Engine):
    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings, solutions: Assignments) -> None:
        super().__init__(model, settings)
        self.rows = solutions
        self.report = Report("exact", "exact", f"listing of {len(self.rows):,} solutions", {"method": "listing"})

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        cumulative = np.cumsum(normalised(self._live_scores(theta)))
        random = np.random.default_rng(seed)
        for size in batch_sizes(count, self.model):
            self.settings.budget.check_time()
            picks = np.searchsorted(cumulative, random.random(size) * cumulative[-1], side="right")
            yield Draws(self.rows[picks].astype(self.model.dtype), self.report)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if self.model.unweighted(theta) or not len(self.rows):
            return Count(math.log(len(self.rows)) if len(self.rows) else -math.inf, len(self.rows), None, self.report)
        log_z = log_total(self._scores(theta))
        if not self.model.countable(theta):
            return Count(log_z, 0 if log_z == -math.inf else None, None, self.report)
        counts = np.ones(len(self.rows), dtype=object)
        for term in self.model.terms:
            if term.counts is not None:
                counts *= term.counts[positions(term.keys, Evaluator(term.keys)(self.rows))]
        return Count(log_z, int(counts.sum()), None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        require_projected(self.model, nodes)
        weights = normalised(self._live_scores(theta))
        ends = range(_ROWS_AT_ONCE, len(weights), _ROWS_AT_ONCE)
        parts = zip(self._parts(), np.split(weights, ends), strict=True)
        return Marginals(tally_parts(nodes, parts), self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        return Best(self.rows[self._live_scores(theta).argmax()].astype(self.model.dtype), True, self.report)

    def moments(self, theta: Theta) -> Moments:
        fixed, features = self._linear_score
        scores = fixed + features @ theta if np.isfinite(features.data).all() else self._scores(theta)
        _require_weight(scores)
        weights = normalised(scores)
        possible = features if weights.all() else features[weights > 0]
        return Moments(log_total(scores), possible.T @ weights[weights > 0], self.report)

    @cached_property
    def _linear_score(self) -> tuple[NDArray[np.float64], Any]:
        from scipy.sparse import vstack

        _require_weight(np.zeros(len(self.rows)))
        features = vstack([self.model.features(part) for part in self._parts()], format="csr")
        return self._scores(np.zeros_like(self.model.start)), features

    def _parts(self) -> Iterator[Assignments]:
        for start in range(0, len(self.rows), _ROWS_AT_ONCE):
            self.settings.budget.check_time()
            yield self.rows[start : start + _ROWS_AT_ONCE]

    def _scores(self, theta: Theta) -> NDArray[np.float64]:
        if not len(self.rows) or self.model.unweighted(theta):
            return np.zeros(len(self.rows))
        scores = np.concatenate([self.model.score(part, theta) for part in self._parts()])
        for term in self.model.terms if scores.max() == -np.inf else ():
            if isinstance(term.value, n.LogDet):
                require_rank(
                    term.value.kernel, term.origin, int(sum(Evaluator(term.value.args)(self.rows), np.zeros(1)).min())
                )
        return scores

    def _live_scores(self, theta: Theta) -> NDArray[np.float64]:
        return _require_weight(self._scores(theta))


def _require_weight(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    if not (scores > -np.inf).any():
        raise NoSolution(NO_SOLUTION)
    return scores


def _solutions(model: GroundModel, budget: Budget, most_rows: int) -> Attempt[Assignments]:
    """Extend partial assignments one variable at a time, dropping those that a check rules out."""
    dtype, structure, small = _narrowest(model), structure_of(model), len(model.variables) <= _FEW_VARIABLES
    row_bytes = max(1, len(model.variables)) * (64 if dtype is object else np.dtype(dtype).itemsize)
    most_rows = min(most_rows, budget.memory // (4 * row_bytes + 64))
    too_many = OutOfBudget(f"there are too many assignments to list (over {most_rows:,})")
    spent, risk = 0.0 if small else _SECONDS_AN_ENTRY * (structure.size + len(model.variables)), 3.0 if small else 30.0
    yield Cost(spent, risk=risk)
    checks = _checks(model)
    rows: Assignments = _passing(np.zeros((1, 0), dtype=dtype), Evaluator(checks[-1]))
    for variable in model.variables:
        if not len(rows):
            return np.zeros((0, len(model.variables)), dtype=dtype)
        size, steps_left = variable.domain.size, len(model.variables) - variable.index
        if size > most_rows:
            raise too_many
        nodes = walk(checks[variable.index])
        cells = variable.index + 8 + sum(len(node.args) * (20 if dtype_of(node) is object else 1) for node in nodes)
        step = len(rows) * size * cells / _CELLS_A_SECOND
        if not small or len(rows) * size > 8 * _FEW_ROWS or len(rows) > _FEW_ROWS:
            # A list seldom shrinks, so the steps to come are each taken to cost as much.
            yield Cost(spent + step * steps_left, risk=risk)
        spent += step
        values: Assignments = variable.domain.values().astype(dtype)
        evaluator = Evaluator(checks[variable.index])
        kept, total = [], 0
        for start in range(0, len(rows) * size, _ROWS_AT_ONCE):
            budget.check_time()
            old, new = np.divmod(np.arange(start, min(start + _ROWS_AT_ONCE, len(rows) * size)), size)
            kept.append(_passing(np.column_stack([rows[old], values[new]]), evaluator))
            total += len(kept[-1])
            if total > most_rows:
                raise too_many
        rows = np.concatenate(kept)
    if len(rows) > _FEW_ROWS:
        yield Cost(spent + 4 * len(rows) * len(model.terms) / _CELLS_A_SECOND, sure=True)
    return _distinct(model, rows)


def _passing(rows: Assignments, checks: Evaluator) -> Assignments:
    holds = np.ones(len(rows), dtype=bool)
    for column in checks(rows):
        holds &= column != 0
    return rows[holds]


def _narrowest(model: GroundModel) -> type:
    reach = max((max(-variable.lo, variable.hi) for variable in model.variables), default=0)
    return next((dtype for dtype in (np.int8, np.int16, np.int32) if reach <= np.iinfo(dtype).max), model.dtype)


def _checks(model: GroundModel) -> list[list[Node]]:
    """For each variable, what must hold once it is assigned; the last entry is for what reads no variable."""
    required = model.required
    ready: dict[Node, int] = {}
    for node in walk(required):
        ready[node] = node.index if isinstance(node, n.Var) else max((ready[arg] for arg in node.args), default=-1)
    builder = Builder()
    checks: list[list[Node]] = [[] for _ in range(len(model.variables) + 1)]
    for node in required:
        checks[ready[node]].append(node)
        for step, check in _partial_checks(builder, node, ready):
            if check is not TRUE:
                checks[step].append(check)
    return checks


def _partial_checks(builder: Builder, node: Node, ready: dict[Node, int]) -> Iterator[tuple[int, Node]]:
    """What a linear row or a global constraint implies about the arguments that are known at earlier steps."""
    if isinstance(node, Global):
        for step in _steps_before_last(node.args, ready):
            yield step, node.implied_on(builder, {arg for arg in node.args if ready[arg] <= step}.__contains__)
    elif isinstance(node, n.Within) and isinstance(row := node.args[0], n.Sum):
        for step in _steps_before_last(row.args, ready):
            known = builder.linear(
                (scale, arg) for scale, arg in zip(row.coefficients, row.args, strict=True) if ready[arg] <= step
            )
            rest = builder.difference(row, known)
            reachable = Domain.union((lo - rest.hi, hi - rest.lo) for lo, hi in node.allowed.intervals)
            yield step, builder.within(known, reachable)


def _steps_before_last(args: Sequence[Node], ready: dict[Node, int]) -> list[int]:
    steps = sorted({ready[arg] for arg in args})[:-1]
    return steps[:: len(steps) // _MOST_PARTIAL_CHECKS + 1]


def _distinct(model: GroundModel, rows: Assignments) -> Assignments:
    """One witness for each assignment of the projection."""
    if model.projection is None:
        return rows
    group = np.zeros(len(rows), dtype=np.int64)
    for index in model.projection:
        values, code = np.unique(rows[:, index], return_inverse=True)
        group = np.unique(group * len(values) + code, return_inverse=True)[1]
    return np.asarray(rows[np.unique(group, return_index=True)[1]])
