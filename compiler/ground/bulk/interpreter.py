"""The interpreter that takes long loops in batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.build import TRUE
from xcd.compiler.ground import limits
from xcd.compiler.ground.bulk import loops
from xcd.compiler.ground.bulk.builder import BulkBuilder
from xcd.compiler.ground.bulk.columns import Batch, Column, Integers
from xcd.compiler.ground.bulk.loops import Loops, Steps
from xcd.compiler.ground.bulk.templates import Template, templates
from xcd.compiler.ground.bulk.vectorise import Vectoriser
from xcd.compiler.ground.expressions import Body, Interpreter, presence_in
from xcd.compiler.ground.values import Array, FiniteSet, Scope, Sym, Value, known
from xcd.compiler.nodes import Node
from xcd.dsl import tree


class Walked(NamedTuple):
    """For each binder, its item at each step; and for each step that can be absent, when it is there."""

    items: list[list[Value]]
    optional: dict[int, Node]


class BulkInterpreter(Interpreter):
    """It gives the values, the order and the faults that `Interpreter` does."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        self.builder = self.context.builder = BulkBuilder()
        self.vectoriser = Vectoriser(self)
        self._loops = Loops(self.vectoriser)

    def each(self, loop: tree.Loop | None, scope: Scope, body: Body) -> None:
        for steps in self.batches(loop, scope, body):
            assert loop is not None
            self.step_by_step(loop, steps, body)

    def batches(self, loop: tree.Loop | None, scope: Scope, body: Body) -> Iterator[Steps]:
        """The steps of a loop that are worth taking together. `body` is run on the others, in their turn."""
        if loop is None:
            body(scope, [])
            return
        limits.check(len(loop.binders), limits.INDICES, "parts in one loop")
        first = self.evaluate(loop.binders[0].over, scope)
        if _is_short(first, len(loop.binders)):
            self.walk(loop, scope, body, first=first)
            return
        for steps in self._loops.steps(loop, scope, first):
            if steps.settled and steps.batch.count >= loops.FEW_STEPS:
                yield steps
            else:
                self.step_by_step(loop, steps, body)

    def step_by_step(self, loop: tree.Loop, steps: Steps, body: Body, rows: Integers | None = None) -> None:
        """Run `body` on the steps of a batch, or on some `rows` of it."""
        columns = [(item if rows is None else item.take(rows)).values() for item in steps.items]
        repeats, self.repeats = self.repeats, steps.repeats
        try:
            for bound in zip(*columns, strict=True) if columns else [()]:
                self.budget.check_time()
                self.walk(loop, steps.batch.scope, body, bound, passed=steps.settled)
        finally:
            self.repeats = repeats

    def templates(self, body: tree.Expr, steps: Steps) -> Iterator[Template]:
        """While the caller grounds one, its inner loops count as run once."""
        repeats, self.repeats = self.repeats, 1
        try:
            for template in templates(self._loops, self.builder, body, steps.batch):
                self.budget.check_time()
                yield template
        finally:
            self.repeats = repeats

    def values(self, expr: tree.Expr, loop: tree.Loop | None, scope: Scope) -> list[Value]:
        values: list[Value] = []
        for steps in self.batches(loop, scope, lambda inner, _: values.append(self.at_step(expr, inner))):
            assert loop is not None
            values.extend(self._of_batch(expr, loop, steps))
            self.check_memory(len(values))
        return values

    def items_walked(self, loop: tree.Loop, scope: Scope, limit: int, what: str) -> Walked:
        """More than `limit` steps are too many of `what`."""
        walked: list[list[Value]] = [[] for _ in loop.binders]
        optional: dict[int, Node] = {}

        def record(inner: Scope, items: list[Value]) -> None:
            if presence_in(inner) is not TRUE:
                optional[len(walked[0])] = presence_in(inner)
            for column, item in zip(walked, items, strict=True):
                column.append(item)
            limits.check(len(walked[0]), limit, what)

        for steps in self.batches(loop, scope, record):
            for column, items in zip(walked, steps.items, strict=True):
                column += items.values()
            limits.check(len(walked[0]), limit, what)
            self.check_memory(len(walked[0]))
        return Walked(walked, optional)

    def _of_batch(self, expr: tree.Expr, loop: tree.Loop, steps: Steps) -> list[Value]:
        values = self._looked_up(expr, steps.batch) or self._copied(expr, steps)
        rest = [row for row, value in enumerate(values) if value is None]
        rows = iter(rest)

        def fill(scope: Scope, _: list[Value]) -> None:
            values[next(rows)] = self.evaluate(expr, scope)

        self.step_by_step(loop, steps, fill, np.array(rest, dtype=np.intp))
        return values

    def _looked_up(self, expr: tree.Expr, batch: Batch) -> list[Value] | None:
        """The values of data, of cells or of tuples of them, with None where that failed."""
        parts, vectoriser = tree.tuple_items(expr), self.vectoriser
        if not all(vectoriser.is_cell(part, batch) or vectoriser.is_data(part, batch) for part in parts):
            return None
        columns = [vectoriser.evaluate(part, batch) for part in parts]
        values: list[Value] = columns[0].values()
        if isinstance(expr, tree.TupleOf):
            if not _hold_scalars(columns):
                return None
            values = list(zip(values, *(column.values() for column in columns[1:]), strict=True))
        for row in np.flatnonzero(np.logical_or.reduce([column.failed for column in columns])):
            values[row] = None
        return values

    def _copied(self, expr: tree.Expr, steps: Steps) -> list[Value]:
        values: list[Value] = [None] * steps.batch.count
        for template in self.templates(expr, steps):
            value = self.vectoriser.constant(template.body, template.scope)
            if type(value) is Sym:
                (nodes,), sound = template.copies(self.builder, [value.node])
                for row, node, is_sound in zip(template.rows.tolist(), nodes, sound.tolist(), strict=True):
                    values[row] = Sym(node, value.kind, value.labels) if is_sound else None
            elif known(value):
                for row in template.rows.tolist():
                    values[row] = value
        return values


def _is_short(first: Value, binders: int) -> bool:
    """Whether a loop seems short, from what its first binder walks. Later binders may be long."""
    if isinstance(first, FiniteSet):
        length = first.size
    elif isinstance(first, Array):
        length = first.shape.size
    else:
        length = len(first) if isinstance(first, list | tuple) else 0
    return bool(length * 32 ** (binders - 1) < loops.FEW_STEPS)


def _hold_scalars(columns: Sequence[Column]) -> bool:
    """Whether tuples of these values are flat, and so within the limits."""
    pooled = (column.values() for column in columns if column.pool is not None)
    return len(columns) <= limits.TUPLE and all({list, tuple, Array}.isdisjoint(map(type, cells)) for cells in pooled)
