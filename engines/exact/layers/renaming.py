"""A diagram of the solutions up to a renaming of values, each counted for all that it stands for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.build import TRUE, Builder
from xcd.compiler.model import GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.structure.symmetry import Interchangeable
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Task
from xcd.engines.diagram.build import build
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.exact.layers.engine import DiagramEngine
from xcd.engines.shared.race import Attempt, Cost, race
from xcd.engines.shared.seeds import seed_from

_HANDICAP = 3


def attempt(task: Task, names: Interchangeable, spent: float, risk: float) -> Attempt[Engine]:
    def along(order: list[int], risk: float) -> Attempt[Engine]:
        yield Cost(spent, risk=risk)
        model = _in_order_of_first_use(task.model, names, order, counted=task.question != "map")
        prepared = PreparedModel(model, task.settings.budget, recode=False)
        prepared.orders = [order]
        diagram = None if prepared.rules.impossible else (yield from build(prepared, spent, risk))
        return Renamed(task, names, DiagramEngine(model, task.settings, prepared, diagram))

    orders = PreparedModel(task.model, task.settings.budget, recode=False).orders
    entrants = {f"order {at}": along(order, risk * (_HANDICAP if at else 1)) for at, order in enumerate(orders)}
    return race(entrants, task.settings.budget)


def _in_order_of_first_use(model: GroundModel, names: Interchangeable, order: list[int], counted: bool) -> GroundModel:
    """Each variable takes a value that an earlier one has, or the least that none has."""
    builder, named, values = Builder(), {old.index: old for old in names.variables}, names.values
    highest, rules = builder.const(values.start - 1), []
    for variable in (named[index] for index in order if index in named):
        rules.append(builder.at_most(builder.difference(variable, highest), 1))
        highest = builder.maximum([highest, variable])
    model = model.requiring(rules, "values are named in order")
    if not counted:
        return model
    counts = [math.perm(len(values), used) for used in range(1, len(values) + 1)]
    logs, origin = np.array([math.log(count) for count in counts]), Origin("the ways to name the values")
    return replace(model, terms=(*model.terms, Term((highest,), logs, None, TRUE, origin, np.array(counts, object))))


class Renamed(Engine):
    name = "exact"

    def __init__(self, task: Task, names: Interchangeable, inner: Engine) -> None:
        super().__init__(task.model, task.settings)
        self._task, self._names, self._inner = task, names, inner

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        found = self._counted().count(theta, seed)
        return replace(found, report=_told(found.report))

    def moments(self, theta: Theta) -> Moments | None:
        return self._counted().moments(theta)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        random, values = np.random.default_rng(seed), self._names.values
        columns = [variable.index for variable in self._names.variables]
        for batch in self._inner.sample(theta, count, seed_from(random)):
            rows, renamings = batch.rows.copy(), random.permuted(np.tile(values, (len(batch.rows), 1)), axis=1)
            rows[:, columns] = np.take_along_axis(renamings, rows[:, columns].astype(np.intp) - values.start, axis=1)
            yield Draws(rows, _told(batch.report))

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        named, values = set[Node](self._names.variables), self._names.values
        if not {*self._task.asked, *self.model.variables}.issuperset(nodes):
            raise Unsupported("these marginals may tell the names of values apart")
        others = [node for node in nodes if node not in named]
        answer = self._counted().marginals(theta, others, seed)
        even, found = Marginals([dict.fromkeys(values, 1 / len(values))], answer.report), answer.by_node(others)
        return Marginals.joined([found.get(node, even) for node in nodes], _told(answer.report))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        if self._task.question != "map":
            raise Unsupported("the ways to name the values would count as a score")
        return self._inner.best(theta, seed)

    def _counted(self) -> Engine:
        if self._task.question == "map":
            raise Unsupported("the ways to name the values were not counted")
        return self._inner


def _told(report: Report) -> Report:
    return replace(report, method=f"{report.method}, up to a renaming of values")
