"""A loop's body, with names in place of the parts that change from step to step.

In `x[i] != x[i + 1]` those parts are `x[i]` and `x[i + 1]`, and what is left is `#1 != #2`.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from xcd.compiler.build import TRUE
from xcd.compiler.ground.bulk.columns import Batch, Column, Integers
from xcd.compiler.ground.bulk.loops import Loops
from xcd.compiler.ground.bulk.vectorise import function_called
from xcd.compiler.ground.expressions import presence_in
from xcd.compiler.ground.values import Array, Builtin, Function, Scope, Value
from xcd.compiler.shapes import Shape
from xcd.dsl import tree
from xcd.dsl.errors import ModelError

_MOST_UNROLLED = 256
_MOST_HOLES = 512
_MOST_INNER_STEPS = 1 << 22
_OUTER_STEP = "#outer step"


class _NotUnrolled(Exception):
    pass


class Uneven(Exception):
    """An inner loop has these `lengths` at the steps of the batch. Steps of one length can be cut together."""

    def __init__(self, lengths: Integers) -> None:
        self.lengths = lengths


class Cutter:
    """`holes` binds every name in what `cut` returns: a column for each hole, and a value for each fixed part.

    `failed` marks the steps that have a fault which the cut body would not show.
    """

    def __init__(self, loops: Loops, count: int) -> None:
        self._loops, self._vectoriser = loops, loops.vectoriser
        self.holes = Batch(count, {})
        self.failed = np.zeros(count, dtype=bool)
        self._hole_names: dict[tuple[Any, ...], str] = {}

    def cut(self, expr: tree.Expr, batch: Batch) -> tree.Expr:
        vectoriser, varies = self._vectoriser, batch.varies(expr)
        if isinstance(expr, tree.Name) and not varies:
            return self._fixed(expr, batch.scope[expr.name]) if expr.name in batch.scope else expr
        if len(self.holes.columns) > _MOST_HOLES:
            return self._closed(expr, batch)
        if varies and self._is_hole(expr, batch):
            return self._hole(expr, vectoriser.evaluate(expr, batch))
        if isinstance(expr, tree.ListOf | tree.SetOf) and expr.loop:
            return self._unrolled(expr, expr.loop, batch) or self._closed(expr, batch)
        if varies and isinstance(expr, tree.Index) and None in expr.indices and (cells := self._slice(expr, batch)):
            return cells
        if varies and isinstance(expr, tree.Call) and (body := self._inlined(expr, batch)):
            return body
        return tree.with_children(expr, lambda part: self.cut(part, batch))

    def _is_hole(self, expr: tree.Expr, batch: Batch) -> bool:
        is_group = isinstance(expr, tree.TupleOf | tree.ListOf | tree.SetOf) or getattr(expr, "op", None) == ".."
        return self._vectoriser.is_cell(expr, batch) or (not is_group and self._vectoriser.is_data(expr, batch))

    def _fixed(self, expr: tree.Expr, value: Value) -> tree.Name:
        name = f"#fixed {len(self.holes.scope)}"
        self.holes.scope[name] = value
        return tree.Name(expr.span, name)

    def _hole(self, expr: tree.Expr, column: Column) -> tree.Name:
        key = (column.pool, column.codes.dtype, column.codes.tobytes(), column.failed.tobytes())
        name = self._hole_names.setdefault(key, f"#hole {len(self._hole_names)}")
        self.holes.columns[name] = column
        return tree.Name(expr.span, name)

    def _closed(self, expr: tree.Expr, batch: Batch) -> tree.Expr:
        """A part that is not looked into, as a call of a function of the loop's names that it reads."""
        names = [tree.Name(expr.span, name) for name in batch.columns if name in expr.names_read]
        definition = tree.Definition(expr.span, tree.Name(expr.span, ""), tuple(names), expr)
        function = self._fixed(expr, Function(definition, batch.scope, calls=1))
        return tree.Call(expr.span, function, tuple(self._hole(name, batch.columns[name.name]) for name in names))

    def _unrolled(self, expr: tree.ListOf | tree.SetOf, loop: tree.Loop, batch: Batch) -> tree.Expr | None:
        """A short inner loop, with its items written out."""
        if not batch.varies(expr):
            return None
        with self._vectoriser.interpreter.trial():
            batches = self._changing_steps(loop, batch) if batch.varies(loop) else self._same_steps(loop, batch)
        if batches is None:
            return None
        return type(expr)(expr.span, tuple(self.cut(item, inner) for inner in batches for item in expr.items), None)

    def _changing_steps(self, loop: tree.Loop, batch: Batch) -> list[Batch] | None:
        """The first step of an inner loop at each outer step, then the second, and so on."""
        outer = replace(batch, columns=batch.columns | {_OUTER_STEP: Column.plain(np.arange(batch.count))})
        parts: list[Batch] = []
        lengths = np.zeros(batch.count, dtype=np.intp)
        try:
            for steps in self._loops.steps_within(loop, outer):
                parts.append(steps.batch)
                lengths += np.bincount(steps.batch.columns[_OUTER_STEP].codes, minlength=batch.count)
                if not steps.settled or lengths.max() > _MOST_UNROLLED or lengths.sum() > _MOST_INNER_STEPS:
                    return None
        except ModelError:
            return None
        length = int(lengths[0])
        if (lengths != length).any():
            raise Uneven(lengths)
        if not parts:
            return []
        inner = Batch.joined(parts) if length <= batch.count else None
        if inner is None:
            return None
        return [inner.take(np.arange(at, inner.count, length)) for at in range(length)]

    def _same_steps(self, loop: tree.Loop, batch: Batch) -> list[Batch] | None:
        scopes: list[Scope] = []

        def record(scope: Scope, _: list[Value]) -> None:
            scopes.append(dict(scope))
            if len(scopes) > min(_MOST_UNROLLED, batch.count) or presence_in(scope) is not TRUE:
                raise _NotUnrolled

        try:
            self._vectoriser.interpreter.each(loop, batch.scope, record)
        except (ModelError, _NotUnrolled):
            return None
        columns = {name: column for name, column in batch.columns.items() if name not in loop.names_bound}
        return [Batch(batch.count, scope, columns, batch.depth) for scope in scopes]

    def _slice(self, expr: tree.Index, batch: Batch) -> tree.Expr | None:
        """A short slice, as a call that gathers its cells."""
        array = None if batch.varies(expr.array) else self._vectoriser.constant(expr.array, batch.scope)
        if not isinstance(array, Array) or array.shape.sparse is not None or len(expr.indices) != len(array.shape.axes):
            return None
        if not all(key is None or self._vectoriser.is_data(key, batch) for key in expr.indices):
            return None
        shape = Shape(tuple(axis for axis, key in zip(array.shape.axes, expr.indices, strict=True) if key is None))
        if not 0 < shape.size <= min(_MOST_UNROLLED, batch.count):
            return None
        cells = []
        for cell in shape.cells():
            filling = (tree.Literal(expr.span, key) for key in cell)
            indices = tuple(key or next(filling) for key in expr.indices)
            cells.append(self.cut(tree.Index(expr.span, expr.array, indices), batch))
        gather = Builtin("slice", lambda _, *values: Array(array.name, shape, list(values)), 0, math.inf)
        return tree.Call(expr.span, self._fixed(expr, gather), tuple(cells))

    def _inlined(self, call: tree.Call, batch: Batch) -> tree.Expr | None:
        """The body of a `def` that is handed data, which it may well use as indices."""
        if not isinstance(function_called(call, batch), Function):
            return None
        if not all(self._is_hole(argument, batch) for argument in call.arguments if batch.varies(argument)):
            return None
        inlined = self._vectoriser.inlined(call, batch)
        if inlined is None:
            return None
        body, inner = inlined
        for argument in inner.columns.values():
            self.failed |= argument.failed
        return self.cut(body, inner)
