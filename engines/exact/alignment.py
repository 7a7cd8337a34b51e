"""Exact answers for alignments, and for any path through an acyclic network, by one pass over it in each direction."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler import nodes as n
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, support
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes
from xcd.engines.exact.path_flows import flow_paths
from xcd.engines.exact.path_places import place_paths
from xcd.engines.exact.paths import Reals
from xcd.engines.shared.tally import distribution

# What is left of 1 after rounding, when every path sets a variable.
_ROUNDING = 1e-12


class AlignmentEngine(Engine):
    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        if model.projection is not None or not model.variables or not model.constraints:
            raise Unsupported("the model is not a path through a network")
        self._paths = (flow_paths if model.variables[0].lo == 0 else place_paths)(model, settings.budget)
        self._network = self._paths.network
        method = f"paths through a network of {len(self._network.tails):,} arcs"
        self.report = Report("exact", "exact", method, {"method": "paths"})

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        _, shares = _solvable(self._network.shares(self._scores(theta)))
        random = np.random.default_rng(seed)
        for size in batch_sizes(count, self.model):
            yield Draws(self._walk(shares, size, random), self.report)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        scores = self._scores(theta)
        if self.model.unweighted(theta):
            count = self._network.count(scores > -np.inf, self.settings.budget)
            return Count(math.log(count) if count else -math.inf, count, None, self.report)
        log_z, _ = self._network.shares(scores)
        return Count(log_z, 0 if log_z == -math.inf else None, None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        read = [support([node]) or [self.model.variables[0]] for node in nodes]
        if any(len(variables) > 1 for variables in read):
            raise Unsupported("a pass over the paths gives no distribution of an output that reads several variables")
        network = self._network
        masses, _ = network.masses(_solvable(network.shares(self._scores(theta)))[1])
        order = np.argsort(network.variable, kind="stable")
        starts = np.searchsorted(network.variable[order], np.arange(len(self.model.variables) + 1))
        distributions = []
        for node, (variable,) in zip(nodes, read, strict=True):
            self.settings.budget.check_time()
            setting = order[starts[variable.index] : starts[variable.index + 1]]
            values, weights = network.value[setting].astype(np.int64), masses[setting]
            if variable.lo == 0 and (unset := 1 - weights.sum()) > _ROUNDING:
                values, weights = np.append(values, 0), np.append(weights, unset)
            if not isinstance(node, n.Var):
                (values,) = Evaluator([node]).given({variable: values}, len(values))
            distributions.append(distribution(values, weights / weights.sum()))
        return Marginals(distributions, self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        _, shares = _solvable(self._network.best_shares(self._scores(theta)))
        return Best(self._walk(shares, 1, np.random.default_rng(seed))[0], True, self.report)

    def moments(self, theta: Theta) -> Moments:
        log_z, shares = _solvable(self._network.shares(self._scores(theta), repeated=True))
        _, masses = self._network.masses(shares, repeated=True)
        return Moments(log_z, self._paths.expected_features(masses), self.report)

    def _scores(self, theta: Theta) -> Reals:
        self.settings.budget.check_time()
        return self._paths.arc_scores(theta)

    def _walk(self, shares: Reals, count: int, random: np.random.Generator) -> Assignments:
        self.settings.budget.check_time()
        rows = np.zeros((count, len(self.model.variables)), dtype=np.int64)
        self._network.walk(shares, rows, random)
        return rows


def _solvable(weighed: tuple[float, Reals]) -> tuple[float, Reals]:
    if weighed[0] == -math.inf:
        raise NoSolution(NO_SOLUTION)
    return weighed
