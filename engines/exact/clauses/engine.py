"""The clause engine: a model is reduced to few clauses, which are then eliminated or compiled to a circuit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, Var, domain_of
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings, Task
from xcd.engines.exact.clauses.circuit import ByLiteral, Circuit
from xcd.engines.exact.clauses.reduction import Reduction
from xcd.engines.exact.clauses.search import Search
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes, require_projected
from xcd.engines.shared.sum_product import Reals, Weighed, Weights

_MOST_EVENTS_A_NODE = 64


# For each node whose marginal is wanted, the event that it has each of its values.
Events = dict[Node, dict[int, Node]]


def events_of(model: GroundModel, asked: Sequence[Node]) -> Events:
    # An event is counted, so one that the projection does not determine would split solutions.
    require_projected(model, asked)
    builder = Builder()
    few = filter(_has_few_values, asked)
    return {node: {value: builder.equals(node, value) for value in domain_of(node)} for node in few}


class ClauseEngine(Engine):
    """`inner` answers for the reduction's Boolean model."""

    name = "exact"

    def __init__(self, task: Task, events: Events, reduction: Reduction, inner: Engine) -> None:
        super().__init__(task.model, task.settings)
        self._events, self._reduction, self._inner = events, reduction, inner

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        for batch in self._inner.sample(theta, count, seed):
            start = 0
            for size in batch_sizes(len(batch.rows), self.model):
                yield replace(batch, rows=self._reduction.rows(batch.rows[start : start + size].T != 0))
                start += size

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        found = self._inner.count(theta, seed)
        return found if not found.count or self.model.unweighted(theta) else replace(found, count=None)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        if not all(node in self._events for node in nodes):
            raise Unsupported("the clauses were compiled with no literals for these marginals")
        found = self._inner.marginals(theta, self._inner.model.variables, seed)
        inner = found.distributions
        distributions: list[Distribution] = []
        for node in nodes:
            literals = {value: self._reduction.event_literals[event] for value, event in self._events[node].items()}
            shares = {value: inner[abs(literal) - 1].get(literal > 0, 0.0) for value, literal in literals.items()}
            distributions.append({value: share for value, share in shares.items() if share > 0})
        return Marginals(distributions, found.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        found = self._inner.best(theta, seed)
        return replace(found, row=self._reduction.rows(found.row[:, None] != 0)[0])

    def moments(self, theta: Theta) -> Moments | None:
        return self._inner.moments(theta)


def search_of(reduction: Reduction, order: Sequence[int], narrow: bool, budget: Budget) -> Search:
    """A search that has yet to run. `order` has the least urgent variable first."""
    rank = [0, *np.argsort(np.array(order, dtype=np.intp)).tolist()]
    clauses = [[2 * rank[abs(literal)] + (literal > 0) for literal in clause] for clause in reduction.clauses]
    counted = sum([1 << rank[number] for number in reduction.counted])
    return Search(clauses, reduction.size, counted, narrow, budget)


class CircuitEngine(Engine):
    """Answers about a reduction's Boolean model, projected on its counted variables, from a search that has ended."""

    name = "exact"

    def __init__(self, reduction: Reduction, settings: Settings, order: Sequence[int], search: Search) -> None:
        super().__init__(reduction.boolean_model, settings)
        self._reduction, self._rank = reduction, np.argsort(np.array(order, dtype=np.intp))
        self._circuit = Circuit(search.decisions, reduction.size, settings.budget)
        self._weighted = self._rank[abs(reduction.weight_literals) - 1]
        self._positive = reduction.weight_literals > 0
        decisions = self._circuit.decisions
        method = f"a decision-DNNF circuit of {decisions:,} decisions"
        self.report = Report("exact", "exact", method, {"method": "circuit", "decisions": decisions})

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        shares, random = self._weigh(theta).shares, np.random.default_rng(seed)
        for size in batch_sizes(count, self.model):
            yield Draws(self._draw(shares, size, random), self.report)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if not self._circuit.decisions or self.model.unweighted(theta):
            count = self._circuit.graph.count(self._scores(theta), self.settings.budget)
            return Count(math.log(count) if count else -math.inf, count, None, self.report)
        return Count(self._weigh(theta).total, None, None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        true, false = self._circuit.marginals(self._weigh(theta).shares)
        places = [self._rank[node.index] for node in nodes if isinstance(node, Var)]
        return Marginals([{0: float(false[at]), 1: float(true[at])} for at in places], self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        shares = self._weigh(theta, maximise=True).shares
        return Best(self._draw(shares, 1, np.random.default_rng(seed))[0], True, self.report)

    def moments(self, theta: Theta) -> Moments:
        log_z, shares = self._weigh(theta)
        true, false = self._circuit.marginals(shares)
        expected = self._reduction.amounts * np.where(self._positive, true[self._weighted], false[self._weighted])
        features = np.bincount(self._reduction.slots + 1, expected, len(theta) + 1)[1:].astype(np.float64)
        return Moments(log_z, features, self.report)

    def _scores(self, theta: Theta) -> Weights:
        weights = self._reduction.amounts * np.append(theta, 1.0)[self._reduction.slots]
        true, false = (
            np.bincount(self._weighted[which], weights[which], self._reduction.size).astype(np.float64)
            for which in (self._positive, ~self._positive)
        )
        return self._circuit.scores(ByLiteral(true, false))

    def _weigh(self, theta: Theta, maximise: bool = False) -> Weighed:
        self.settings.budget.check_time()
        if not self._circuit.decisions:
            raise NoSolution(NO_SOLUTION)
        return self._circuit.graph.weigh(self._scores(theta), maximise)

    def _draw(self, shares: Reals, count: int, random: np.random.Generator) -> Assignments:
        self.settings.budget.check_time()
        rows = np.zeros((count, self._reduction.size), dtype=np.int8)
        self._circuit.graph.draw(shares, rows, random)
        return rows[:, self._rank]


def _has_few_values(node: Node) -> bool:
    return not node.real and domain_of(node).size <= _MOST_EVENTS_A_NODE
