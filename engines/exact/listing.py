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
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, walk
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes, require_projected, tally_parts
from xcd.engines.shared.tally import normalised

MOST_ROWS = 1 << 22
# For each row allowed, how many cells of candidate rows may be looked at in all.
_CELLS_A_ROW = 800
_ROWS_AT_ONCE = 1 << 15
# A long row or `alldifferent` is checked at this many points on its way, so that the checks stay linear in its length.
_MOST_PARTIAL_CHECKS = 48


class ListingEngine(Engine):
    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings, most_rows: int = MOST_ROWS) -> None:
        super().__init__(model, settings)
        self.rows = _distinct(model, _solutions(model, settings, most_rows))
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
        log_z = _log_total(self._scores(theta))
        return Count(log_z, 0 if log_z == -math.inf else None, None, self.report)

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
        return Moments(_log_total(scores), possible.T @ weights[weights > 0], self.report)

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
                from xcd.engines.exact.spectral import require_rank

                require_rank(term, int(sum(Evaluator(term.value.args)(self.rows), np.zeros(1)).min()))
        return scores

    def _live_scores(self, theta: Theta) -> NDArray[np.float64]:
        return _require_weight(self._scores(theta))


def _require_weight(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    if not (scores > -np.inf).any():
        raise NoSolution(NO_SOLUTION)
    return scores


def _log_total(scores: NDArray[np.float64]) -> float:
    top = float(scores.max())
    return top if top == -math.inf else top + math.log(np.exp(scores - top).sum())


def _solutions(model: GroundModel, settings: Settings, most_rows: int) -> Assignments:
    """Extend partial assignments one variable at a time, dropping those that a check rules out."""
    dtype = _narrowest(model)
    row_bytes = max(1, len(model.variables)) * (64 if dtype is object else np.dtype(dtype).itemsize)
    most_rows = min(most_rows, settings.budget.memory // (4 * row_bytes + 64))
    too_many = OutOfBudget(f"there are too many assignments to list (over {most_rows:,})")
    checks, cells = _checks(model), 0
    rows: Assignments = _passing(np.zeros((1, 0), dtype=dtype), Evaluator(checks[-1]))
    for variable in model.variables:
        if not len(rows):
            return np.zeros((0, len(model.variables)), dtype=dtype)
        size = variable.domain.size
        cells += len(rows) * size * (variable.index + 8)
        if size > most_rows or cells > _CELLS_A_ROW * most_rows:
            raise too_many
        values: Assignments = variable.domain.values().astype(dtype)
        evaluator = Evaluator(checks[variable.index])
        kept, total = [], 0
        for start in range(0, len(rows) * size, _ROWS_AT_ONCE):
            settings.budget.check_time()
            old, new = np.divmod(np.arange(start, min(start + _ROWS_AT_ONCE, len(rows) * size)), size)
            kept.append(_passing(np.column_stack([rows[old], values[new]]), evaluator))
            total += len(kept[-1])
            if total > most_rows:
                raise too_many
        rows = np.concatenate(kept)
    return rows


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
    """What a linear row or an `alldifferent` implies about the arguments that are known at earlier steps."""
    if isinstance(node, n.AllDifferent):
        for step in _steps_before_last(node.args, ready):
            yield step, builder.all_different([arg for arg in node.args if ready[arg] <= step])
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
