"""An expression's values over a whole batch of steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xcd.compiler.ground.bulk import operations
from xcd.compiler.ground.bulk.columns import Batch, Column, distinct_rows, remembered
from xcd.compiler.ground.bulk.keys import Labels
from xcd.compiler.ground.expressions import Interpreter
from xcd.compiler.ground.library import always_in_scope
from xcd.compiler.ground.values import Array, Builtin, FiniteSet, Function, Scope, Value, known
from xcd.dsl import tree
from xcd.dsl.errors import ModelError

# Inlining has no memory of earlier calls, so deep ones are left to the interpreter.
_DEEPEST_CALL = 6
# These read only an array's shape, so they are known even of variables.
_OF_SHAPE = ("len", "indices")


class Vectoriser:
    """Evaluates by array operations where it has one, and else by the interpreter, once for each distinct case."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.labels = Labels()
        self._pure: dict[Function, bool] = {}

    def evaluate(self, expr: tree.Expr, batch: Batch) -> Column:
        """It raises nothing: a step at which the interpreter would raise has `failed`."""
        if not batch.varies(expr):
            value = self.constant(expr, batch.scope)
            if value is None:
                return _all_failed(batch.count)
            return Column.of([value]).take(np.zeros(batch.count, dtype=np.intp))
        match expr:
            case tree.Name():
                return batch.columns[expr.name]
            case tree.Logic(op="and" | "or"):
                return self._short_circuit(expr.operands, expr.op == "or", batch)
            case tree.Binary(op="->"):
                return self._short_circuit([tree.Unary(expr.span, "not", expr.left), expr.right], True, batch)
            case tree.If():
                return self._if(expr, batch)
            case tree.ListOf(loop=tree.Loop()) | tree.SetOf(loop=tree.Loop()):
                return self._case_by_case(expr, batch)
            case tree.Comparison(ops=("in" | "not in",)) if (found := self._membership(expr, batch)) is not None:
                return found
            case tree.Call() if call := self.inlined(expr, batch):
                body, inner = call
                return _failing_with(self.evaluate(body, inner), list(inner.columns.values()))
        return self._strict(expr, batch)

    def constant(self, expr: tree.Expr, scope: Scope) -> Value | None:
        """The value of an expression that is the same at every step; None if that is a fault."""
        try:
            return self.interpreter.evaluate(expr, scope)
        except ModelError:
            return None

    def truths(self, expr: tree.Expr, batch: Batch) -> Column:
        """Known truth values; any other value has failed."""
        column = self.evaluate(expr, batch)
        return column if column.codes.dtype == bool else _all_failed(batch.count)

    def inlined(self, call: tree.Call, batch: Batch) -> tuple[tree.Expr, Batch] | None:
        """The body of a `def` that is called, and the batch with its parameters bound."""
        function = function_called(call, batch)
        if not isinstance(function, Function) or batch.depth >= _DEEPEST_CALL:
            return None
        if len(call.arguments) != len(function.definition.parameters):
            return None
        scope, columns = dict(function.scope), {}
        for parameter, argument in zip(function.definition.parameters, call.arguments, strict=True):
            if batch.varies(argument):
                columns[parameter.name] = self.evaluate(argument, batch)
            elif (value := self.constant(argument, batch.scope)) is not None:
                scope[parameter.name] = value
            else:
                return None
        return function.definition.body, Batch(batch.count, scope, columns, batch.depth + 1)

    def is_data(self, expr: tree.Expr, batch: Batch) -> bool:
        """Whether an expression seems to read no variable and no param. A wrong guess costs only time."""
        if isinstance(expr, tree.Name):
            if expr.name in batch.columns:
                return self._holds_data(batch.columns[expr.name].pool)
            return self._holds_data(batch.scope.get(expr.name))
        reads_shape = isinstance(expr, tree.Call) and expr.function.name in _OF_SHAPE
        if reads_shape and all(isinstance(part, tree.Name | tree.Literal) for part in tree.children(expr)):
            return True
        return all(self.is_data(part, batch) for part in tree.children(expr))

    def is_cell(self, expr: tree.Expr, batch: Batch) -> bool:
        """Whether an expression is a name, or one cell of an array with indices from the data."""
        if not isinstance(expr, tree.Index):
            return isinstance(expr, tree.Name)
        by_data = all(key is not None and self.is_data(key, batch) for key in expr.indices)
        return by_data and isinstance(expr.array, tree.Name)

    def _holds_data(self, value: Value) -> bool:
        if isinstance(value, Function):
            if value not in self._pure:
                self._pure[value] = self.is_data(value.definition.body, Batch(0, value.scope))
            return self._pure[value]
        if isinstance(value, Array):
            return remembered(value, "data", lambda: not value.shape.size or self._holds_data(value.at(0)))
        if isinstance(value, list):
            return not value or self._holds_data(value[0])
        return value is None or isinstance(value, FiniteSet) or known(value)

    def _short_circuit(self, operands: Sequence[tree.Expr], settling: bool, batch: Batch) -> Column:
        """`and` or `or`: each operand is evaluated only where those before it were not `settling`."""
        result = Column.plain(np.full(batch.count, not settling))
        rows = np.arange(batch.count)
        for operand in operands:
            if len(rows):
                column = self.truths(operand, batch.take(rows))
                result.codes[rows], result.failed[rows] = column.codes, column.failed
                rows = rows[(column.codes != settling) & ~column.failed]
        return result

    def _if(self, expr: tree.If, batch: Batch) -> Column:
        condition = self.truths(expr.condition, batch)
        rows = [np.flatnonzero(condition.codes), np.flatnonzero(~condition.codes)]
        branches = [
            self.evaluate(branch, batch.take(taken))
            for branch, taken in zip((expr.then, expr.otherwise), rows, strict=True)
            if len(taken)
        ]
        joined = Column.of([value for branch in branches for value in branch.values()])
        joined = joined.failing(np.concatenate([branch.failed for branch in branches]))
        return joined.take(np.argsort(np.concatenate(rows))).failing(condition.failed)

    def _membership(self, expr: tree.Comparison, batch: Batch) -> Column | None:
        subject, collection = expr.operands
        members = None if batch.varies(collection) else self.constant(collection, batch.scope)
        if not isinstance(members, FiniteSet):
            return None
        parts = [self.evaluate(part, batch) for part in tree.tuple_items(subject)]
        found = operations.membership(self.labels, parts, isinstance(subject, tree.TupleOf), members)
        if found is None:
            return None
        return _failing_with(found if expr.ops == ("in",) else Column.plain(~found.codes), parts)

    def _strict(self, expr: tree.Expr, batch: Batch) -> Column:
        """An operation that evaluates all of its operands."""
        operands: dict[str, Column] = {}

        def named(part: tree.Expr) -> tree.Expr:
            is_subject = part is getattr(expr, "function", None) or part is getattr(expr, "array", None)
            if is_subject and not batch.varies(part):
                return part
            name = f"#operand {len(operands)}"
            operands[name] = self.evaluate(part, batch)
            return tree.Name(part.span, name)

        on_names = tree.with_children(expr, named)
        columns = list(operands.values())
        found = self._by_arrays(expr, columns, batch)
        if found is None:
            return self._case_by_case(on_names, Batch(batch.count, batch.scope, operands))
        return _failing_with(found, columns)

    def _by_arrays(self, expr: tree.Expr, operands: list[Column], batch: Batch) -> Column | None:
        match expr:
            case tree.Arithmetic():
                return operations.arithmetic(expr.ops, operands)
            case tree.Bitwise():
                return operations.bitwise(expr.ops, operands)
            case tree.Comparison():
                return operations.comparison(self.labels, expr.ops, operands)
            case tree.Unary():
                return operations.unary(expr.op, operands[0])
            case tree.Call() if isinstance(function := function_called(expr, batch), Builtin):
                return operations.builtin(function.name, operands)
            case tree.Index() if not batch.varies(expr.array) and None not in expr.indices:
                array = self.constant(expr.array, batch.scope)
                return operations.cells(self.labels, array, operands) if isinstance(array, Array) else None
        return None

    def _case_by_case(self, expr: tree.Expr, batch: Batch) -> Column:
        read = {name: column for name, column in batch.columns.items() if name in expr.names_read}
        first, which = distinct_rows([column.codes for column in read.values()], batch.count)
        scope, results = dict(batch.scope), []
        for values in zip(*(column.take(first).values() for column in read.values()), strict=True):
            scope.update(zip(read, values, strict=True))
            results.append(self.constant(expr, scope))
        self.interpreter.budget.check_time()
        filler = next((result for result in results if result is not None), False)
        column = Column.of([filler if result is None else result for result in results])
        column = column.failing(np.array([result is None for result in results]))
        return _failing_with(column.take(which), list(read.values()))


def function_called(call: tree.Call, batch: Batch) -> Value | None:
    name = call.function.name
    if name in batch.columns:
        return None
    return batch.scope[name] if name in batch.scope else always_in_scope(name)


def _all_failed(count: int) -> Column:
    return Column(np.zeros(count, dtype=bool), np.ones(count, dtype=bool))


def _failing_with(result: Column, operands: Sequence[Column]) -> Column:
    for operand in operands:
        result = result.failing(operand.failed)
    return result
