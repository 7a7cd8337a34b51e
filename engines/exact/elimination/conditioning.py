"""Elimination in less memory: once for each assignment of a few variables that lie in the largest tables."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.build import Builder
from xcd.compiler.model import Constraint, GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes
from xcd.engines.exact.elimination.engine import EliminationEngine, Layout, TablesTooLarge, require_room
from xcd.engines.exact.elimination.plan import Plan
from xcd.engines.shared.tally import normalised

_MOST_CASES = 64


def eliminate(model: GroundModel, settings: Settings, layout: Layout, total_only: bool) -> Engine:
    try:
        return EliminationEngine(model, settings, layout, total_only)
    except TablesTooLarge:
        if not (cutset := _cutset(model, settings, layout, total_only)):
            raise
    return ConditionedEngine(model, settings, layout, cutset, total_only)


def _cutset(model: GroundModel, settings: Settings, layout: Layout, total_only: bool) -> list[int]:
    """Variables whose values, once fixed, let the tables fit; none if there would be too many cases or cells."""
    graph, order = layout.graph, layout.search.best.variables
    sizes, cutset, cases = list(graph.sizes), list[int](), 1
    while cases <= _MOST_CASES:
        plan = Plan(graph.offsets, graph.cells, sizes, order, settings.budget)
        cliques = [(math.prod(batch.clique), row) for batch in plan.batches for row in batch.variables.tolist()]
        if cases * sum(cells for cells, _ in cliques) > 2 * layout.most_cells:
            break
        try:
            require_room(plan, cases * graph.cells, not total_only, settings.budget)
        except TablesTooLarge:
            load: Counter[int] = Counter()
            for cells, variables in cliques:
                load.update({index: cells for index in variables if index < len(model.variables) and sizes[index] > 1})
            if not load:
                break
            cutset.append(load.most_common(1)[0][0])
            cases, sizes[cutset[-1]] = cases * sizes[cutset[-1]], 1
        else:
            return cutset
    return []


class ConditionedEngine(Engine):
    """A mixture of cases, of which only one has its tables in memory at a time."""

    name = "exact"

    def __init__(
        self, model: GroundModel, settings: Settings, layout: Layout, cutset: Sequence[int], total_only: bool = False
    ) -> None:
        super().__init__(model, settings)
        builder, self._cases = Builder(), []
        for values in itertools.product(*(layout.graph.values(index).tolist() for index in cutset)):
            pins = [builder.equals(model.variables[index], value) for index, value in zip(cutset, values, strict=True)]
            case = replace(model, constraints=(*model.constraints, *map(Constraint, pins)))
            own = Layout(case, settings, layout.most_cells, hint=layout.search.best.variables)
            self._cases.append(EliminationEngine(case, settings, own, total_only))
        method = f"variable elimination in {len(self._cases)} cases"
        self.report = Report("exact", "exact", method, {"method": "elimination", "cases": len(self._cases)})

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        counts = [case.count(theta, seed) for case in self._cases]
        numbers = [one.count for one in counts if one.count is not None]
        log_z = float(np.logaddexp.reduce([one.log_z for one in counts]))
        return Count(log_z, sum(numbers) if len(numbers) == len(counts) else None, None, self.report)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        (cases, shares, _), random = self._mixture(theta), np.random.default_rng(seed)
        for size in batch_sizes(count, self.model):
            parts = [
                batch.rows
                for case, drawn in zip(cases, random.multinomial(size, shares).tolist(), strict=True)
                if drawn
                for batch in case.sample(theta, drawn, SeedSequence(int(random.integers(2**63))))
            ]
            yield Draws(np.concatenate(parts)[random.permutation(size)], self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        cases, shares, _ = self._mixture(theta)
        mixed: list[Distribution] = [{} for _ in nodes]
        for case, share in zip(cases, shares.tolist(), strict=True):
            for total, part in zip(mixed, case.marginals(theta, nodes, seed).distributions, strict=True):
                if any(isinstance(value, tuple) for value in part):
                    raise Unsupported("the cases' distributions come in bins that do not line up")
                total.update({value: total.get(value, 0.0) + share * p for value, p in part.items()})
        return Marginals([dict(sorted(total.items())) for total in mixed], self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        rows = np.stack([case.best(theta, seed).row for case in self._mixture(theta)[0]])
        return Best(rows[self.model.score(rows, theta).argmax()], True, self.report)

    def moments(self, theta: Theta) -> Moments:
        cases, shares, log_z = self._mixture(theta)
        return Moments(log_z, shares @ np.stack([case.moments(theta).features for case in cases]), self.report)

    def _mixture(self, theta: Theta) -> tuple[list[EliminationEngine], NDArray[np.float64], float]:
        """The cases that have a solution, their probabilities, and log Z."""
        logs = np.array([case.log_z(theta) for case in self._cases])
        alive = np.flatnonzero(logs > -np.inf)
        if not len(alive):
            raise NoSolution(NO_SOLUTION)
        return [self._cases[at] for at in alive], normalised(logs[alive]), float(np.logaddexp.reduce(logs))
