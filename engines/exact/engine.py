"""The exact engine: the cheapest exact method that fits each independent part of a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, Var, support
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.common import require_projected, tally_parts
from xcd.engines.exact.effort import USUAL, Effort
from xcd.engines.exact.methods import Attempt, Methods
from xcd.engines.shared.precision import doubted, doubted_count, lost_nats

_MOST_ASKED_SINGLY = 8
_MOST_SAMPLES, _LEAST_SAMPLES, _SAMPLED_CELLS = 200_000, 4000, 200_000_000


class ExactEngine(Engine):
    """Builds in its constructor, and raises `OutOfBudget` if no method fits `effort` and the memory limit."""

    name = "exact"

    def __init__(
        self,
        model: GroundModel,
        settings: Settings,
        effort: Effort = USUAL,
        asked: Sequence[Node] = (),
        may_split: bool = True,
    ) -> None:
        super().__init__(model, settings)
        self._effort, self._whole = effort, may_split

        def solve_part(part: GroundModel, settings: Settings) -> Engine:
            return ExactEngine(part, settings, effort, may_split=False)

        methods = Methods(model, settings, effort, asked, solve_part if may_split else None)
        self.method, self._method = methods.first_that_fits()

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        lost = self._lost_nats(theta)
        return (replace(one, report=doubted(one.report, lost)) for one in self._method.sample(theta, count, seed))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        return doubted_count(self._method.count(theta, seed), self._lost_nats(theta))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        try:
            return self._method.best(theta, seed)
        except Unsupported:
            return Methods(self.model, self.settings, self._effort).listing().best(theta, seed)

    def moments(self, theta: Theta) -> Moments | None:
        return self._method.moments(theta)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        """An output that no method can tabulate is estimated from exact samples, and the report says so."""
        require_projected(self.model, nodes)
        found: dict[Node, Distribution] = {}
        reports: list[Report] = []

        def ask(engine: Attempt, wanted: Sequence[Node]) -> None:
            if reports and not (wanted := [node for node in wanted if node not in found]):
                return
            try:
                answer = engine().marginals(theta, wanted, seed)
            except (Unsupported, OutOfBudget):
                self.settings.budget.check_time()
            else:
                found.update(zip(wanted, answer.distributions, strict=True))
                reports.append(answer.report)

        ask(lambda: self._method, nodes)
        if not reports:
            compound = [node for node in nodes if not isinstance(node, Var) and len(support([node])) > 1]
            ask(lambda: self._method, list(dict.fromkeys(nodes).keys() - compound))
            for node in compound if 1 < len(compound) <= _MOST_ASKED_SINGLY else ():
                ask(lambda: self._method, [node])
            others = Methods(self.model, self.settings, Effort(self._effort.seconds / 4))
            for engine in others.elimination, others.diagram, others.listing:
                ask(engine, nodes)
        if left := [node for node in nodes if node not in found]:
            answer = self._estimated(theta, left, seed)
            found.update(zip(left, answer.distributions, strict=True))
            reports.append(answer.report)
        report = next((report for report in reports if report.guarantee != "exact"), reports[0])
        return Marginals([found[node] for node in nodes], doubted(report, self._lost_nats(theta)))

    def _lost_nats(self, theta: Theta) -> float:
        return lost_nats(self._method, theta) if self._whole else 0.0

    def _estimated(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        count = min(max(_SAMPLED_CELLS // (len(self.model.variables) + 1), _LEAST_SAMPLES), _MOST_SAMPLES)
        batches = self._method.sample(theta, count, seed)
        first = next(batches)
        parts = ((one.rows, np.full(len(one.rows), 1 / count)) for group in ([first], batches) for one in group)
        blocks = self.model.blocks
        names = ", ".join(f"`{block.name}`" for block in blocks if not set(nodes).isdisjoint(block.nodes))
        warning = f"{names or 'some outputs'}: estimated from {count:,} exact samples; the rest is exact"
        return Marginals(tally_parts(nodes, parts), replace(first.report, guarantee="estimate", warnings=(warning,)))
