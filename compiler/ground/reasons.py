"""Why a rule is false for an assignment, in the words of the model's text.

The ground model keeps no sides of a comparison, so a broken rule is interpreted again, and each step is recorded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xcd.compiler.budget import Budget
from xcd.compiler.build import TRUE
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.ground.arguments import gathered_entries
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.expressions import Interpreter, loop_values, presence_in
from xcd.compiler.ground.values import Array, Entry, FiniteSet, Scope, Sym, Value, Varying, known, spelt, spelt_set
from xcd.compiler.model import LoopValues
from xcd.compiler.nodes import Node
from xcd.dsl import tree


class WrittenRule(NamedTuple):
    """A constraint as it stands in the text, with the names in force there."""

    body: tree.Expr
    loop: tree.Loop | None
    scope: Scope


@dataclass(frozen=True)
class Reason:
    """A condition inside a broken rule, and how it came out.

    `sides` are the values of a comparison's sides, and `found` spells them. `loop` is for the loops inside the rule.
    """

    text: str
    holds: bool
    sides: tuple[Any, ...] = ()
    found: str = ""
    loop: LoopValues = ()

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {value}" for name, value in self.loop)
        verdict = f"`{self.text}` is {spelt(self.holds)}" + (f" for {values}" if values else "")
        return f"{verdict}: {self.found}" if self.found else verdict


@dataclass
class Trace:
    """One evaluation of an expression, and those that it called for."""

    expr: tree.Expr
    loop: LoopValues
    # When the step of the innermost loop is there.
    present: Node = TRUE
    value: Value = None
    parts: list[Trace] = field(default_factory=list)


class _Tracer(Interpreter):
    def __init__(self, context: Context) -> None:
        super().__init__(Budget())
        self.context = context
        self._open: list[Trace] = []
        self._loop: LoopValues = ()

    def trace(self, expr: tree.Expr, scope: Scope) -> Trace:
        # A remembered call would leave no record of its body.
        self._calls.clear()
        self._open, self._loop = [Trace(expr, ())], ()
        self.evaluate(expr, scope)
        return self._open.pop().parts[0]

    def evaluate(self, expr: tree.Expr, scope: Scope) -> Value:
        if not self._open:
            return super().evaluate(expr, scope)
        trace = Trace(expr, self._loop, presence_in(scope))
        self._open[-1].parts.append(trace)
        self._open.append(trace)
        trace.value = super().evaluate(expr, scope)
        return self._open.pop().value

    def each(self, loop: tree.Loop | None, scope: Scope, body: Callable[[Scope, list[Value]], None]) -> None:
        outer = self._loop

        def step(inner: Scope, items: list[Value]) -> None:
            self._loop = outer + loop_values(loop, items)
            body(inner, items)

        super().each(loop, scope, step)
        self._loop = outer


def traces(walker: Interpreter, rule: WrittenRule, wanted: Collection[LoopValues]) -> list[tuple[LoopValues, Trace]]:
    """The rule's body at each step of its loop that is `wanted`. `walker` grounded it, and knows its joins."""
    tracer, found = _Tracer(walker.context), []

    def step(scope: Scope, items: list[Value]) -> None:
        if (values := loop_values(rule.loop, items)) in wanted:
            found.append((values, tracer.trace(rule.body, scope)))

    with walker.trial():
        walker.each(rule.loop, rule.scope, step)
    return found


class Reading:
    """The values that traces take under one assignment."""

    def __init__(self, labels: Sequence[str], row: Assignments) -> None:
        self._labels, self._row = labels, row[None, :]
        self._values: dict[Node, Any] = {}

    def value(self, value: Value) -> Value:
        """With each variable's value put in."""
        if type(value) is tuple:
            return tuple(map(self.value, value))
        if type(value) is not Sym:
            return value
        if value.node not in self._values:
            self._values[value.node] = evaluate([value.node], self._row)[0].tolist()[0]
        number = self._values[value.node]
        return self._labels[number] if value.kind == "label" else bool(number) if value.kind == "bool" else number

    def _holds(self, truth: Node) -> bool:
        return bool(self.value(Sym(truth, "bool")))

    def reasons(self, trace: Trace) -> Iterator[Reason]:
        """The innermost conditions that settle a truth value. Those that the data alone settles are left out."""
        if deciding := [part for part in self._deciding(trace) if not known(part.value)]:
            for part in deciding:
                yield from self.reasons(part)
            return
        expr, holds = trace.expr, bool(self.value(trace.value))
        sides: list[Value] = []
        found = ""
        if isinstance(expr, tree.Comparison):
            sides = [self.value(part.value) for part in trace.parts]
            found = " ".join(f"{op} {_shown(side)}" for op, side in zip(("", *expr.ops), sides, strict=True)).strip()
        elif isinstance(expr, tree.Call) and expr.function.name == "alldifferent":
            members = gathered_entries(Context(), [part.value for part in trace.parts])
            there = (one for one in members if type(one) is not Entry or self._holds(one.present))
            times = Counter(self.value(one.value if type(one) is Entry else one) for one in there)
            found = ", ".join(f"{_shown(value)} comes {count} times" for value, count in times.items() if count > 1)
        yield Reason(" ".join(expr.span.text.split()), holds, tuple(map(_plain, sides)), found, trace.loop)

    def _deciding(self, trace: Trace) -> list[Trace]:
        """The parts that give a truth value its outcome; none if it has no truth values for parts."""
        expr, parts, holds = trace.expr, trace.parts, self.value(trace.value)
        if isinstance(expr, tree.Call) and len(parts) > len(expr.arguments):
            return parts[-1:]  # The body of a `def`.
        if isinstance(expr, tree.Call) and expr.function.name in ("all", "any"):
            items = [item for part in parts for item in _items(part)]
            return [item for item in items if self._holds(item.present) and self.value(item.value) == holds]
        if isinstance(expr, tree.Logic) and expr.op != "xor":
            agreeing = [part for part in parts if self.value(part.value) == holds]
            # An operand that settles the outcome guards those after it, whose values may mean nothing.
            return agreeing[:1] if holds == (expr.op == "or") else agreeing
        if isinstance(expr, tree.Binary) and expr.op == "->" and holds:
            return parts[1:] if self.value(parts[0].value) else parts[:1]
        if isinstance(expr, tree.If):
            branch = expr.then if self.value(parts[0].value) else expr.otherwise
            return [parts[0], *(part for part in parts if part.expr is branch)]
        return parts if isinstance(expr, tree.Unary | tree.Binary | tree.Logic) else []


def _items(argument: Trace) -> list[Trace]:
    """The truth values that an argument spells out."""
    if isinstance(argument.expr, tree.ListOf):
        return [item for part in argument.parts if part.expr in argument.expr.items for item in _items(part)]
    return [] if isinstance(argument.value, list | Array | Varying) else [argument]


def _shown(value: Value) -> str:
    if isinstance(value, FiniteSet):
        ranges = [spelt_set(run) for run in value.runs if isinstance(run, range)]
        listed = [member for run in value.runs if not isinstance(run, range) for member in run]
        return " or ".join([*ranges, spelt_set(listed)] if listed or not ranges else ranges)
    plain = _plain(value)
    return f"{plain:.12g}" if isinstance(plain, float) else spelt(value)


def _plain(value: Value) -> Any:
    """A value as JSON can hold it; None for a set or an array."""
    if type(value) is tuple:
        return tuple(map(_plain, value))
    if isinstance(value, int | str):
        return value
    return float(value) if known(value) else None
