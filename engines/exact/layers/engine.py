"""Exact answers from a whole layered diagram."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, walk
from xcd.dsl.errors import NoSolution
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.diagram import marginals
from xcd.engines.diagram.build import Diagram
from xcd.engines.diagram.passes import Weighted, best_path, count_paths
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.shared.tally import from_draws

_CELLS_AT_ONCE = 1 << 22
# Solutions times the nodes that are evaluated on each: what is listed at once, and what is listed as a last resort.
_QUICK_LISTING = 2e7
_LONG_LISTING = 1e9
_ESTIMATE_SAMPLES = 200_000


class DiagramEngine(Engine):
    name = "exact"

    def __init__(
        self, model: GroundModel, settings: Settings, prepared: PreparedModel, diagram: Diagram | None
    ) -> None:
        super().__init__(model, settings)
        self._prepared, self._diagram = prepared, diagram
        self._layers = self._diagram.layers if self._diagram else []
        self._order = self._diagram.program.order if self._diagram else []
        self._latest: tuple[Theta, Weighted] | None = None
        self.edges = self._diagram.edges if self._diagram else 0
        details = {
            "method": "diagram",
            "edges": self.edges,
            "width": max((layer.size for layer in self._layers), default=0),
        }
        self._report = Report(self.name, "exact", f"a layered diagram of {self.edges:,} edges", details)
        self._rows_at_once = max(_CELLS_AT_ONCE // (len(self.model.variables) + 1), 64)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if not self._layers:
            return Count(-math.inf, 0, None, self._report)
        if self.model.countable(theta):
            count = count_paths(self._layers, self.settings.budget, merged=True)
            return Count(math.log(count), count, None, self._report)
        log_z = self._weighted(theta).log_z
        return Count(log_z, None if log_z > -math.inf else 0, None, self._report)

    def moments(self, theta: Theta) -> Moments:
        weighted, features = self._feasible(theta), np.zeros(len(theta))
        for layer, mass in zip(self._layers, weighted.masses(), strict=True):
            layer.labels.add_features(features, mass)
        return Moments(weighted.log_z, features, self._report)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        for rows in self._draws(self._feasible(theta), count, seed):
            yield Draws(rows, self._report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        if self._layers:
            places, score = best_path(self._layers, theta, self.settings.budget)
            if score > -math.inf:
                return Best(self._prepared.rows(self._order, places)[0], True, self._report)
        raise NoSolution("no assignment satisfies the constraints")

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        """A node too wide for any exact way is estimated from exact samples, and the report says so."""
        weighted, report = self._feasible(theta), self._report
        assert self._diagram
        masses = marginals.place_masses(weighted, self._diagram.program)
        found = marginals.of_single_variables(self._prepared, self._order, masses, nodes)

        def left() -> list[Node]:
            return [node for node in dict.fromkeys(nodes) if node not in found]

        found.update(self._by_listing(weighted, left(), _QUICK_LISTING))
        if left():
            found.update(marginals.by_carrying(self._prepared, self._diagram, theta, left()))
        found.update(self._by_listing(weighted, left(), _LONG_LISTING))
        answers = Marginals([*found.values()], report).by_node(found)
        if rest := left():
            draws = self._draws(weighted, _ESTIMATE_SAMPLES, seed)
            drawn = marginals.of_rows(rest, ((r, np.full(len(r), 1 / _ESTIMATE_SAMPLES)) for r in draws))
            answers.update(from_draws([*drawn.values()], _ESTIMATE_SAMPLES, report).by_node(drawn))
            warning = f"{self._names(rest)}: estimated from {_ESTIMATE_SAMPLES:,} exact samples; the rest is exact"
            report = replace(report, guarantee="estimate", warnings=(warning,))
        return Marginals.joined([answers[node] for node in nodes], report)

    @cached_property
    def _paths(self) -> int:
        return count_paths(self._layers, self.settings.budget)

    def _weighted(self, theta: Theta) -> Weighted:
        if self._latest is None or not np.array_equal(self._latest[0], theta):
            self._latest = None
            self._latest = theta.copy(), Weighted.of(self._layers, theta, self.settings.budget)
        return self._latest[1]

    def _feasible(self, theta: Theta) -> Weighted:
        if not self._layers or self._weighted(theta).log_z == -math.inf:
            raise NoSolution("no assignment satisfies the constraints")
        return self._weighted(theta)

    def _draws(self, weighted: Weighted, count: int, seed: SeedSequence) -> Iterator[Assignments]:
        rng = np.random.default_rng(seed)
        for start in range(0, count, self._rows_at_once):
            yield self._prepared.rows(self._order, weighted.walks(min(self._rows_at_once, count - start), rng))

    def _by_listing(self, weighted: Weighted, nodes: Sequence[Node], most: float) -> dict[Node, Distribution]:
        if not nodes or self._paths * (len(walk(nodes)) + 10 * len(self._layers)) > most:
            return {}
        paths = weighted.paths(min(self._rows_at_once, 1 << 15))
        return marginals.of_rows(nodes, ((self._prepared.rows(self._order, places), mass) for places, mass in paths))

    def _names(self, nodes: Sequence[Node]) -> str:
        blocks = self.model.blocks
        names = [f"`{block.name}`" for block in blocks if not set(nodes).isdisjoint(block.nodes)]
        return ", ".join(names) or "outputs too wide for the diagram"
