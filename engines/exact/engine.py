"""The exact engine: whichever exact method wins the race."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import Theta
from xcd.compiler.nodes import Node, Var, support
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Task
from xcd.engines.exact import methods
from xcd.engines.exact.common import require_projected, tally_parts
from xcd.engines.shared.precision import doubted, doubted_best, doubted_count, lost_nats
from xcd.engines.shared.race import USUAL_RISK, Attempt, Cost, within
from xcd.engines.shared.tally import from_draws

_MOST_ASKED_SINGLY = 8
_MOST_SAMPLES, _LEAST_SAMPLES, _SAMPLED_CELLS = 200_000, 4000, 200_000_000


def attempt(task: Task) -> Attempt[Engine]:
    try:
        method = yield from methods.solve(task)
    except Unsupported as refusal:
        raise Unsupported(f"no exact method takes this model: {refusal}") from None
    return ExactEngine(task, method)


def open_exact(task: Task) -> Engine:
    """The exact engine when it is named, which has no rival to give way to."""

    def is_affordable(cost: Cost) -> bool:
        # A high risk sends a method to the back of the race, and is no reason to refuse it once it is the last hope.
        return min(cost.expected, USUAL_RISK * cost.seconds) <= task.patience

    try:
        return within(attempt(replace(task, only_exact=True)), is_affordable)
    except OutOfBudget as refusal:
        task.settings.budget.check_time()
        raise OutOfBudget(f"too large for an exact answer: {refusal}") from None


class ExactEngine(Engine):
    """The method that won the race, with others for what it cannot answer, and with doubts where doubles fall short."""

    name = "exact"

    def __init__(self, task: Task, method: Engine) -> None:
        super().__init__(task.model, task.settings)
        self._task, self._method = task, method

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        lost = lost_nats(self._method, theta)
        return (replace(one, report=doubted(one.report, lost)) for one in self._method.sample(theta, count, seed))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        return doubted_count(self._method.count(theta, seed), lost_nats(self._method, theta))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        try:
            found = self._method.best(theta, seed)
        except Unsupported:
            found = self._other(methods.LISTING).best(theta, seed)
        return doubted_best(self, theta, found)

    def moments(self, theta: Theta) -> Moments | None:
        return self._method.moments(theta)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        """An output that no method can tabulate is estimated from exact samples, and the report says so."""
        require_projected(self.model, nodes)
        found: dict[Node, Marginals] = {}
        reports: list[Report] = []

        def ask(engine: Callable[[], Engine], wanted: Sequence[Node]) -> None:
            if reports and not (wanted := [node for node in wanted if node not in found]):
                return
            try:
                answer = engine().marginals(theta, wanted, seed)
            except (Unsupported, OutOfBudget):
                self.settings.budget.check_time()
            else:
                found.update(answer.by_node(wanted))
                reports.append(answer.report)

        ask(lambda: self._method, nodes)
        if not reports:
            compound = [node for node in nodes if not isinstance(node, Var) and len(support([node])) > 1]
            ask(lambda: self._method, list(dict.fromkeys(nodes).keys() - compound))
            for node in compound if 1 < len(compound) <= _MOST_ASKED_SINGLY else ():
                ask(lambda: self._method, [node])
            for name in methods.ELIMINATION, methods.DIAGRAM, methods.LISTING:
                ask(partial(self._other, name), nodes)
        if left := [node for node in nodes if node not in found]:
            answer = self._estimated(theta, left, seed)
            found.update(answer.by_node(left))
            reports.append(answer.report)
        report = next((report for report in reports if report.guarantee != "exact"), reports[0])
        return Marginals.joined([found[node] for node in nodes], doubted(report, lost_nats(self._method, theta)))

    def _other(self, name: str) -> Engine:
        return within(methods.solve_whole(self._task, [name]), lambda cost: cost.expected <= self._task.patience / 4)

    def _estimated(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        count = min(max(_SAMPLED_CELLS // (len(self.model.variables) + 1), _LEAST_SAMPLES), _MOST_SAMPLES)
        batches = self._method.sample(theta, count, seed)
        first = next(batches)
        parts = ((one.rows, np.full(len(one.rows), 1 / count)) for group in ([first], batches) for one in group)
        blocks = self.model.blocks
        names = ", ".join(f"`{block.name}`" for block in blocks if not set(nodes).isdisjoint(block.nodes))
        warning = f"{names or 'some outputs'}: estimated from {count:,} exact samples; the rest is exact"
        report = replace(first.report, guarantee="estimate", warnings=(warning,))
        return from_draws(tally_parts(nodes, parts), count, report)
