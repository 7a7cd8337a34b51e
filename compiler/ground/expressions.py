"""The interpreter of expressions: what the data settles is computed, and the rest becomes nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xcd.compiler.budget import Budget
from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.ground import arithmetic, limits, words
from xcd.compiler.ground.comparisons import compare, negated
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import BEYOND_REALS, Fault, located
from xcd.compiler.ground.indexing import index
from xcd.compiler.ground.library import always_in_scope, in_library, library_names
from xcd.compiler.ground.presence import as_list, can_vary, entries
from xcd.compiler.ground.sets import range_between, set_of
from xcd.compiler.ground.values import (
    Array,
    Builtin,
    Entry,
    Function,
    Scope,
    Sym,
    Value,
    Varying,
    bounded,
    items_of,
    known,
    noun,
    spelt,
)
from xcd.compiler.ground.varying_indexing import index_varying
from xcd.compiler.nodes import Node
from xcd.dsl import tree
from xcd.dsl.errors import ModelError, OutOfBudget, Span, did_you_mean

# What a loop runs at each step, given the scope and the item of each binder.
Body = Callable[[Scope, list[Value]], None]
# The name under which a step's scope holds the truth value that says when the step is there.
_PRESENT = "#present"

_PRODUCTS = {
    "*": arithmetic.multiply,
    "/": arithmetic.divide,
    "//": arithmetic.floor_divide,
    "%": arithmetic.remainder,
}
_FOREIGN_NAMES = {
    "range": "a range is written `1..n`, with both ends included",
    "True": "write `true`",
    "False": "write `false`",
    "forall": "write `all(... for i in S)`",
    "exists": "write `any(... for i in S)`",
}
_STEPS_BETWEEN_CHECKS = 1024
# About what a node, a variable, a constraint with its origin, or a tuple takes.
_BYTES_AN_OBJECT = 128


class Interpreter:
    def __init__(self, budget: Budget) -> None:
        self.context = Context()
        self.budget = budget
        # Names that the model declares, to tell "too early" from "unknown".
        self.declared_later: frozenset[str] = frozenset()
        self._calls: dict[tuple[Any, ...], Value] = {}
        self._call_depth = 0
        # How often the present body would run if every enclosing loop went on as it is going now.
        self.repeats = 1
        self._steps = 0
        self._objects_kept = 0

    def evaluate(self, expr: tree.Expr, scope: Scope) -> Value:
        try:
            return _RULES[type(expr)](self, expr, scope)
        except Fault as fault:
            raise fault.at(expr.span) from None
        except ArithmeticError:
            raise ModelError(expr.span, BEYOND_REALS) from None

    def truth(self, expr: tree.Expr, scope: Scope) -> Value:
        value = self.evaluate(expr, scope)
        try:
            self.context.truth(value)
        except Fault as fault:
            raise fault.at(expr.span) from None
        return value

    def each(self, loop: tree.Loop | None, scope: Scope, body: Body) -> None:
        """Run `body` at each step of a loop; with no loop, once."""
        if loop is None:
            body(scope, [])
        else:
            limits.check(len(loop.binders), limits.INDICES, "parts in one loop")
            self.walk(loop, scope, body)

    def values(self, expr: tree.Expr, loop: tree.Loop | None, scope: Scope) -> list[Value]:
        """An expression's value at each step of a loop; as an `Entry`, if the step can be absent."""
        values: list[Value] = []
        self.each(loop, scope, lambda inner, _: values.append(self.at_step(expr, inner)))
        return values

    def at_step(self, expr: tree.Expr, scope: Scope) -> Value:
        value, present = self.evaluate(expr, scope), presence_in(scope)
        return value if present is TRUE else Entry(value, present)

    def walk(
        self,
        loop: tree.Loop,
        scope: Scope,
        body: Body,
        bound: Sequence[Value] = (),
        *,
        first: Value | None = None,
        passed: bool = False,
    ) -> None:
        """Run `body` at each step whose first binders have the items `bound`.

        The caller may know already what the next binder walks (`first`), or that `where` holds (`passed`).
        """
        inner, items, repeats = dict(scope), list(bound), self.repeats
        guards, outer = self.context.guards, len(self.context.guards)
        for binder, item in zip(loop.binders, bound, strict=False):
            _bind(binder, item, inner)
        try:
            is_bound = len(items) == len(loop.binders)
            for _ in [None] if is_bound else self._steps_of(loop, inner, items, first):
                in_ranges = len(guards)
                if passed or loop.where is None or self._can_pass(loop.where, inner):
                    present = TRUE if len(guards) == outer else self.context.builder.conjunction(guards[outer:])
                    if present is not FALSE:
                        inner[_PRESENT] = present
                        body(inner, items)
                del guards[in_ranges:]
        except ModelError as error:
            if values := loop_values(loop, items):
                error.notes.append("with " + ", ".join(f"{name} = {value}" for name, value in values))
            raise
        finally:
            self.repeats = repeats
            del guards[outer:]

    def _steps_of(self, loop: tree.Loop, scope: Scope, items: list[Value], over: Value | None = None) -> Iterator[None]:
        """Binds the names for each step in turn. While an item can be absent, its presence is among the guards."""
        binder, repeats, guards = loop.binders[len(items)], self.repeats, self.context.guards
        last, depth = len(items) + 1 == len(loop.binders), len(guards)
        with located(binder.over.span):
            over = self.evaluate(binder.over, scope) if over is None else over
            members = entries(self.context, over) if can_vary(over) else items_of(over)
            limits.check(repeats * len(members), limits.LOOP_STEPS, "steps of loops")
        for member in members:
            self.repeats = repeats if last and loop.where else repeats * len(members)
            self.count_steps(binder.span)
            if type(member) is Entry:
                if member.present is FALSE:
                    continue
                guards += [] if member.present is TRUE else [member.present]
                member = member.value
            _bind(binder, member, scope)
            items.append(member)
            if last:
                yield
            else:
                yield from self._steps_of(loop, scope, items)
            items.pop()
            del guards[depth:]
        self.repeats = repeats

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Steps that may have to be taken again do not count against the limit."""
        steps = self._steps
        try:
            yield
        finally:
            self._steps = steps

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """A trial whose nodes and calls are not kept to be shared."""
        builder, calls = self.context.builder, self._calls
        self.context.builder, self._calls = Builder(), {}
        try:
            with self.trial():
                yield
        finally:
            self.context.builder, self._calls = builder, calls

    def count_steps(self, span: Span, count: int = 1) -> None:
        self._steps += count
        if self._steps % _STEPS_BETWEEN_CHECKS < count:
            self.budget.check_time()
            with located(span):
                limits.check(self._steps, limits.LOOP_STEPS, "steps of loops")
                limits.check(len(self.context.builder), limits.NODES, "operations on variables")
            self.check_memory()

    def keep(self, objects: int) -> None:
        """Count variables, constraints or terms against the memory limit."""
        self._objects_kept += objects
        if objects >= _STEPS_BETWEEN_CHECKS:
            self.check_memory()

    def check_memory(self, objects_at_hand: int = 0) -> None:
        objects = len(self.context.builder) + self._objects_kept + objects_at_hand
        if objects * _BYTES_AN_OBJECT > self.budget.memory:
            raise OutOfBudget("grounding the model would pass the memory limit")

    def _can_pass(self, where: tree.Expr, scope: Scope) -> bool:
        """A condition that variables decide joins the guards."""
        verdict = self.context.node(self.truth(where, scope))
        if verdict.lo < verdict.hi:
            self.context.guards.append(verdict)
        return verdict is not FALSE

    def _name(self, expr: tree.Name, scope: Scope) -> Value:
        value = scope[expr.name] if expr.name in scope else self._named(expr, scope)
        # Were functions values, a `def` could be handed itself and so recurse.
        if type(value) is Function or type(value) is Builtin:
            hint = f"call it, as in `{expr.name}(...)`"
            if expr.name in self.declared_later and expr.name not in scope:
                hint = f"to mean the model's own `{expr.name}`, declare it first"
            raise Fault(f"`{expr.name}` is a function, not a value", hint)
        return value

    def _named(self, expr: tree.Name, scope: Scope) -> Value:
        if expr.name in scope:
            return scope[expr.name]
        found = always_in_scope(expr.name)
        if found is not None:
            return found
        if expr.name in self.declared_later:
            raise Fault(f"`{expr.name}` is used before it is declared", "declare it first; a `def` cannot call itself")
        if expr.name in self.context.labels:
            raise Fault(f"`{expr.name}` is not declared", f'a label is written in quotes: "{expr.name}"')
        hint = _FOREIGN_NAMES.get(expr.name) or did_you_mean(expr.name, [*library_names(), *scope])
        raise Fault(f"`{expr.name}` is not declared", hint)

    def _unary(self, expr: tree.Unary, scope: Scope) -> Value:
        if expr.op == "not":
            return negated(self.context, self.truth(expr.operand, scope))
        if expr.op == "~":
            return words.complement(self.context, self.evaluate(expr.operand, scope))
        return arithmetic.signed_sum(self.context, [(-1, self.evaluate(expr.operand, scope))])

    def _bitwise(self, expr: tree.Bitwise, scope: Scope) -> Value:
        result, *others = (self.evaluate(operand, scope) for operand in expr.operands)
        for op, value in zip(expr.ops, others, strict=True):
            result = words.OPERATORS[op](self.context, result, value)
        return result

    def _binary(self, expr: tree.Binary, scope: Scope) -> Value:
        context = self.context
        if expr.op == "->":
            premise = self.truth(expr.left, scope)
            if premise is False:
                return True
            with context.guarded(context.node(premise)):
                return arithmetic.logic(context, "or", [negated(context, premise), self.truth(expr.right, scope)])
        if expr.op == "<->":
            return arithmetic.equivalent(context, self.truth(expr.left, scope), self.truth(expr.right, scope))
        operation = arithmetic.power if expr.op == "**" else range_between
        return operation(context, self.evaluate(expr.left, scope), self.evaluate(expr.right, scope))

    def _logic(self, expr: tree.Logic, scope: Scope) -> Value:
        context, operands = self.context, []
        with context.guarded():
            for operand in expr.operands:
                operands.append(value := self.truth(operand, scope))
                if expr.op != "xor":
                    # What follows matters only if this did not settle the result.
                    if value is (expr.op == "or"):
                        break
                    context.guards.append(context.node(value if expr.op == "and" else negated(context, value)))
        return arithmetic.logic(context, expr.op, operands)

    def _arithmetic(self, expr: tree.Arithmetic, scope: Scope) -> Value:
        values = [self.evaluate(operand, scope) for operand in expr.operands]
        if expr.ops[0] not in _PRODUCTS:
            if len(values) == 2 and type(a := values[0]) is int and type(b := values[1]) is int and -1e18 < b < 1e18:
                return a + b if expr.ops[0] == "+" else a - b
            signs = [1, *(1 if op == "+" else -1 for op in expr.ops)]
            return arithmetic.signed_sum(self.context, list(zip(signs, values, strict=True)))
        result = values[0]
        for op, value in zip(expr.ops, values[1:], strict=True):
            result = _PRODUCTS[op](self.context, result, value)
        return result

    def _comparison(self, expr: tree.Comparison, scope: Scope) -> Value:
        values = [self.evaluate(operand, scope) for operand in expr.operands]
        if expr.ops[0] in ("in", "not in") and isinstance(expr.operands[1], tree.SetOf):
            self._check_written_labels(values[0], expr.operands[1])
        links = [compare(self.context, op, a, b) for op, a, b in zip(expr.ops, values, values[1:], strict=False)]
        return links[0] if len(links) == 1 else arithmetic.logic(self.context, "and", links)

    def _check_written_labels(self, subject: Value, braces: tree.SetOf) -> None:
        for item in braces.items:
            if type(subject) is Sym and isinstance(item, tree.Literal) and isinstance(item.value, str):
                with located(item.span):
                    compare(self.context, "==", subject, item.value)

    def _if(self, expr: tree.If, scope: Scope) -> Value:
        context, condition = self.context, self.truth(expr.condition, scope)
        if known(condition):
            return self.evaluate(expr.then if condition else expr.otherwise, scope)
        if condition.node.lo == condition.node.hi:
            return self.evaluate(expr.then if condition.node.lo else expr.otherwise, scope)
        with context.guarded(condition.node):
            then = self.evaluate(expr.then, scope)
        with context.guarded(context.builder.negation(condition.node)):
            otherwise = self.evaluate(expr.otherwise, scope)
        return arithmetic.selected(context, condition.node, [otherwise, then])

    def _index(self, expr: tree.Index, scope: Scope) -> Value:
        keys = [None if key is None else self.evaluate(key, scope) for key in expr.indices]
        subject = self.evaluate(expr.array, scope)
        try:
            return (index_varying if type(subject) is Varying else index)(self.context, subject, keys)
        except Fault:
            # The widest range of `for i in 1..n` has a last step, at which `i != n -> x[i + 1]` reads nothing.
            cells = subject.cells if type(subject) is Varying else subject
            is_cell = isinstance(cells, Array) and cells.shape.size and None not in keys
            if is_cell and self.context.is_never_reached():
                return cells.at(0)
            raise

    def _call(self, expr: tree.Call, scope: Scope) -> Value:
        try:
            function, name = self._named(expr.function, scope), expr.function.name
        except Fault as fault:
            raise fault.at(expr.function.span) from None
        arguments = [self.evaluate(argument, scope) for argument in expr.arguments]
        if isinstance(function, Builtin):
            _check_arity(name, len(arguments), function.least, function.most)
            return function.function(self.context, *arguments)
        if not isinstance(function, Function):
            raise Fault(f"`{name}` is {noun(function)}, not a function", "indices go in square brackets")
        _check_arity(name, len(arguments), *[len(function.definition.parameters)] * 2)
        # What a call may read depends on the enclosing conditions, so only unguarded calls are shared.
        if self.context.guards or not all(type(argument) in (int, str, Sym) for argument in arguments):
            return self._unfold(expr, function, arguments)
        key = (function, *arguments)
        if key not in self._calls:
            self._calls[key] = self._unfold(expr, function, arguments)
        return self._calls[key]

    def _unfold(self, call: tree.Call, function: Function, arguments: Sequence[Value]) -> Value:
        definition = function.definition
        limits.check(self._call_depth + 1, limits.CALL_DEPTH, "nested calls")
        self.count_steps(call.span)
        scope = function.scope | {
            p.name: argument for p, argument in zip(definition.parameters, arguments, strict=True)
        }
        self._call_depth += 1
        try:
            return self.evaluate(definition.body, scope)
        except ModelError as error:
            if in_library(error.span) and not in_library(call.span):
                raise ModelError(call.span, f"in `{call.function.name}`: {error.cause}", error.hint) from None
            if len(error.notes) < 8:
                error.notes.append(f"in `{call.function.name}`, called at {call.span}")
            raise
        finally:
            self._call_depth -= 1

    def _items(self, expr: tree.ListOf | tree.SetOf, scope: Scope) -> list[Value]:
        if expr.loop:
            return self.values(expr.items[0], expr.loop, scope)
        return [self.evaluate(item, scope) for item in expr.items]

    def _list(self, expr: tree.ListOf, scope: Scope) -> Value:
        found = as_list(self._items(expr, scope))
        bounded(found.cells.cells if type(found) is Varying else found, limits.CELLS)
        return found


_RULES: dict[type, Callable[[Interpreter, Any, Scope], Value]] = {
    tree.Literal: lambda _, expr, scope: expr.value,
    tree.Name: Interpreter._name,
    tree.Unary: Interpreter._unary,
    tree.Binary: Interpreter._binary,
    tree.Logic: Interpreter._logic,
    tree.Arithmetic: Interpreter._arithmetic,
    tree.Bitwise: Interpreter._bitwise,
    tree.Comparison: Interpreter._comparison,
    tree.If: Interpreter._if,
    tree.Index: Interpreter._index,
    tree.Call: Interpreter._call,
    tree.ListOf: Interpreter._list,
    tree.SetOf: lambda self, expr, scope: set_of(self.context, self._items(expr, scope)),
    tree.TupleOf: lambda self, expr, scope: bounded(tuple([self.evaluate(x, scope) for x in expr.items]), limits.TUPLE),
}


def presence_in(scope: Scope) -> Node:
    """When the step of the innermost loop is there."""
    present: Node = scope.get(_PRESENT, TRUE)
    return present


def loop_values(loop: tree.Loop | None, items: Sequence[Value]) -> tuple[tuple[str, object], ...]:
    """The names that a loop has bound so far, with their values as a message shows them."""
    if loop and len(items) == 1 and type(items[0]) is int and len(names := loop.binders[0].names) == 1:
        return ((names[0].name, items[0]),)
    bound: list[tuple[str, object]] = []
    for binder, item in zip(loop.binders if loop else (), items, strict=False):
        for name, value in zip(binder.names, item if len(binder.names) > 1 else [item], strict=False):
            bound.append((name.name, value if type(value) is int else spelt(value)))
    return tuple(bound)


def _bind(binder: tree.Binder, member: Value, scope: Scope) -> None:
    if len(binder.names) == 1:
        scope[binder.names[0].name] = member
    elif binder.names:
        if type(member) is not tuple or len(member) != len(binder.names):
            raise ModelError(binder.span, f"{len(binder.names)} names cannot be matched with {spelt(member)}")
        scope.update(zip((name.name for name in binder.names), member, strict=True))


def _check_arity(name: str, given: int, least: int, most: float) -> None:
    if not least <= given <= most:
        wanted = f"{'at least ' if most > least else ''}{least} argument{'' if least == 1 else 's'}"
        raise Fault(f"`{name}` takes {wanted}, but {given} given")
