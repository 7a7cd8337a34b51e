"""Exact answers by one pass in each direction over a network whose paths are the model's solutions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, Var, support
from xcd.compiler.structure.literals import is_bit
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Settings, Task
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes
from xcd.engines.exact.paths.chains import Chain, find_chain
from xcd.engines.exact.paths.flows import Flow, find_flow
from xcd.engines.exact.paths.scores import Cancellation
from xcd.engines.shared.race import Attempt, Cost
from xcd.engines.shared.sum_product import Reals, Weighed, Weights, seconds_to_walk
from xcd.engines.shared.tally import distribution

# What is left of 1 after rounding, when every path sets a variable.
_ROUNDING = 1e-12
_SECONDS_TO_READ = 1e-5


def attempt(task: Task) -> Attempt[Engine]:
    model, budget = task.model, task.settings.budget
    if model.projection is not None or not model.variables:
        raise Unsupported("the model is not a path through a network")
    reading = (len(model.constraints) + len(model.terms)) * _SECONDS_TO_READ
    yield Cost(reading)
    paths = find_paths(model, task.theta, budget)
    drawing = seconds_to_walk(task.samples * len(model.variables)) if isinstance(paths, Chain) else 0.0
    for cost in paths.costs(budget):
        yield cost.after(reading + drawing)
    return PathEngine(model, task.settings, paths)


def find_paths(model: GroundModel, theta: Theta, budget: Budget) -> Chain | Flow:
    """Raises `Unsupported` if the model is neither a unit flow nor a chain. It builds no network."""
    find = find_flow if all(map(is_bit, model.variables)) else find_chain
    return find(model, Cancellation(theta), budget)


class PathEngine(Engine):
    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings, paths: Chain | Flow) -> None:
        super().__init__(model, settings)
        self._use(paths)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        shares, random = self._weigh(theta).shares, np.random.default_rng(seed)
        for size in batch_sizes(count, self.model):
            yield Draws(self._draw(shares, size, random), self.report)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        scores = self._scores(theta)
        if self.model.unweighted(theta):
            count = self._network.graph.count(scores, self.settings.budget)
            return Count(math.log(count) if count else -math.inf, count, None, self.report)
        log_z = self._network.graph.weigh(scores).total
        return Count(log_z, 0 if log_z == -math.inf else None, None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        read = [support([node]) or [self.model.variables[0]] for node in nodes]
        if any(len(variables) > 1 for variables in read):
            raise Unsupported("a pass over the paths gives no distribution of an output that reads several variables")
        shares = self._weigh(theta).shares
        graph = self._network.graph
        masses = graph.probabilities(shares).nodes
        order = np.argsort(graph.sets.members, kind="stable")
        setters = graph.sets.owners()[order]
        starts = np.searchsorted(graph.sets.members[order], np.arange(len(self.model.variables) + 1))
        distributions = []
        for node, (variable,) in zip(nodes, read, strict=True):
            self.settings.budget.check_time()
            setting = setters[starts[variable.index] : starts[variable.index + 1]]
            values, weights = graph.value[setting].astype(np.int64), masses[setting]
            if len(values) < variable.domain.size and (unset := 1 - weights.sum()) > _ROUNDING:
                values, weights = np.append(values, 0), np.append(weights, unset)
            if not isinstance(node, Var):
                (values,) = Evaluator([node]).given({variable: values}, len(values))
            distributions.append(distribution(values, weights / weights.sum()))
        return Marginals(distributions, self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        shares = self._weigh(theta, maximise=True).shares
        return Best(self._draw(shares, 1, np.random.default_rng(seed))[0], True, self.report)

    def moments(self, theta: Theta) -> Moments:
        log_z, shares = self._weigh(theta)
        probabilities = self._network.graph.probabilities(shares)
        return Moments(log_z, self._network.expected_features(probabilities, len(theta)), self.report)

    def _use(self, paths: Chain | Flow) -> None:
        self._network, self._cancellation = paths.network(self.settings.budget), paths.cancellation
        method = f"paths through a network of {self._network.graph.arc_count:,} arcs"
        self.report = Report("exact", "exact", method, {"method": "paths"})

    def _scores(self, theta: Theta) -> Weights:
        self.settings.budget.check_time()
        if not self._cancellation.is_harmless(theta):
            self._use(find_paths(self.model, theta, self.settings.budget))
        return self._network.scores(theta)

    def _weigh(self, theta: Theta, maximise: bool = False) -> Weighed:
        scores = self._scores(theta)
        weighed = self._network.graph.weigh(scores, maximise)
        if weighed.total == -math.inf:
            raise NoSolution(NO_SOLUTION)
        return weighed

    def _draw(self, shares: Reals, count: int, random: np.random.Generator) -> Assignments:
        self.settings.budget.check_time()
        rows = np.zeros((count, len(self.model.variables)), dtype=np.int64)
        self._network.graph.draw(shares, rows, random)
        return rows
