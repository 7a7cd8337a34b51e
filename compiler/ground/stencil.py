"""Long loops of constraints and factors, grounded once for each pattern and then copied.

In `x[i] != x[i + 1] for i in ...`, the holes `x[i]` and `x[i + 1]` are all that changes from step to step. Steps whose
holes hold the same known values, and variables of the same domains, differ only by a renaming of those variables.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from xcd.compiler.bounds import to_float
from xcd.compiler.build import Builder
from xcd.compiler.ground import limits
from xcd.compiler.ground.expressions import Interpreter, Scope
from xcd.compiler.ground.library import subtrees
from xcd.compiler.ground.terms import magnitude
from xcd.compiler.ground.values import Array, FiniteSet, Sym, Value, known
from xcd.compiler.model import Constraint, Origin, Term
from xcd.compiler.nodes import Node, Var, variable, walk
from xcd.dsl import tree
from xcd.dsl.errors import ModelError

Grounded = tuple[list[Constraint], list[Term]]
Rule = Callable[[tree.Expr, Scope, Origin], Grounded]

# A short loop is not worth the analysis, nor one whose patterns seldom come again.
PLAIN_STEPS = 16
_SPARE_MISSES = 64
_SCALARS = (int, bool, str, Fraction, float)


class Stencil:
    """Grounds the steps of one statement as `plain` would. A step that does not fit a pattern is left to `plain`."""

    def __init__(self, interpreter: Interpreter, statement: tree.Rule, plain: Rule) -> None:
        self._interpreter, self._statement, self._plain = interpreter, statement, plain
        self._cut: _Cut | None = None
        self._patterns: dict[tuple[Any, ...], _Pattern | None] = {}
        self._steps = self._misses = 0

    def ground(self, scope: Scope, origin: Origin) -> Grounded:
        self._steps += 1
        if self._steps == PLAIN_STEPS + 1:
            self._cut = _Cut(self._statement, scope)
        if self._cut and self._cut.whole and 2 * self._misses < self._steps + 2 * _SPARE_MISSES:
            try:
                copied = self._copied(self._cut, scope, origin)
            except ModelError:  # A hole under a guard may have no value, and `plain` words a real fault.
                copied = None
            if copied is not None:
                return copied
            self._misses += 1
        return self._plain(self._statement.body, scope, origin)

    def _copied(self, cut: _Cut, scope: Scope, origin: Origin) -> Grounded | None:
        evaluate = self._interpreter.evaluate
        values = [evaluate(hole, scope) for hole in cut.holes]
        variables: dict[Node, int] = {}
        signature: list[Any] = []
        for value in values:
            if type(value) is Sym and type(value.node) is Var:
                place = variables.setdefault(value.node, len(variables))
                signature.append((place, value.node.domain.intervals, value.kind, value.labels))
            elif type(value) in _SCALARS:
                signature.append((type(value), value))
            else:
                return None
        key = tuple(signature)
        if key not in self._patterns:
            self._misses += 1
            self._patterns[key] = None
            self._patterns[key] = self._pattern(cut, scope, values)
        pattern = self._patterns[key]
        if pattern is None or not pattern.other_variables.isdisjoint(variables):
            return None
        scale = 1.0
        for multiplier in cut.multipliers:
            value = evaluate(multiplier, scope)
            if type(value) not in (int, bool, Fraction, float) or not pattern.scalable:
                return None
            scale *= to_float(value)
        if not abs(scale) * pattern.largest <= limits.SCORE:
            return None
        return pattern.copy(self._interpreter.context.builder, list(variables), scale, origin)

    def _pattern(self, cut: _Cut, scope: Scope, values: Sequence[Value]) -> _Pattern:
        """Grounded on stand-ins, it owes nothing to this step's variables being read elsewhere in the body too."""
        read = (value.node for value in values if type(value) is Sym)
        stand_ins: dict[Node, Node] = {node: variable(node.index, node.domain) for node in read if type(node) is Var}
        filled = {
            _hole_name(at): dataclasses.replace(value, node=stand_ins[value.node]) if type(value) is Sym else value
            for at, value in enumerate(values)
        }
        return _Pattern(list(stand_ins.values()), *self._plain(cut.body, scope | filled, Origin()))


class _Pattern:
    def __init__(self, stand_ins: Sequence[Node], constraints: Sequence[Constraint], terms: Sequence[Term]) -> None:
        self._stand_ins, self._constraints, self._terms = stand_ins, constraints, terms
        nodes = walk([*(c.node for c in constraints), *(node for term in terms for node in term.nodes)])
        moving = dict.fromkeys(stand_ins)
        for node in nodes:
            if any(arg in moving for arg in node.args):
                moving[node] = None
        self._moving = list(moving)[len(stand_ins) :]
        self.other_variables = frozenset(node for node in nodes if type(node) is Var and node not in moving)
        # Whether an infinity forbids or is a fault depends on the sign that it is scaled by.
        self.scalable = not constraints and not any(term.value.real for term in terms)
        self.largest = max(map(magnitude, terms), default=1.0)

    def copy(self, builder: Builder, variables: Sequence[Node], scale: float, origin: Origin) -> Grounded:
        image = dict(zip(self._stand_ins, variables, strict=True))
        moved = image.get
        for node in self._moving:
            image[node] = builder.like(node, tuple(map(moved, node.args, node.args)))
        constraints = [Constraint(moved(old.node, old.node), origin) for old in self._constraints]
        terms = [
            Term(
                tuple(map(moved, old.keys, old.keys)),
                old.coefficient if scale == 1 else np.asarray(old.coefficient * scale),
                old.slot,
                moved(old.value, old.value),
                origin,
            )
            for old in (self._terms if scale else ())
        ]
        return constraints, terms


def _hole_name(at: int) -> str:
    return f"#{at}"


class _Cut:
    """A body with names in place of its `holes`. `multipliers` are the known values that scale a whole factor.

    It is `whole` if nothing else in it reads the loop's names.
    """

    def __init__(self, statement: tree.Rule, scope: Scope) -> None:
        assert statement.loop is not None
        self._names = {name.name for binder in statement.loop.binders for name in binder.names}
        self._scope = scope
        self.holes: list[tree.Expr] = []
        self.multipliers: list[tree.Expr] = []
        body = statement.body
        if isinstance(statement, tree.FactorStatement) and isinstance(body, tree.Arithmetic) and set(body.ops) == {"*"}:
            self.multipliers = [part for part in body.operands if self._varies(part) and self._is_data(part)]
            kept = (tree.Literal(part.span, 1) if part in self.multipliers else part for part in body.operands)
            body = dataclasses.replace(body, operands=tuple(kept))
        self.body: tree.Expr = self._with_holes(body)
        self.whole = not self._varies(self.body)

    def _varies(self, expr: tree.Expr) -> bool:
        return any(isinstance(part, tree.Name) and part.name in self._names for part in subtrees(expr))

    def _is_data(self, expr: tree.Expr | None) -> bool:
        """A guess from this step's values; a wrong one costs only time."""
        names = (part.name for part in subtrees(expr) if isinstance(part, tree.Name))
        return expr is not None and all(_holds_data(self._scope.get(name, 0)) for name in names)

    def _with_holes(self, part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(self._with_holes, part))
        if not isinstance(part, tree.Expr) or getattr(part, "loop", None) or not self._varies(part):
            return part
        is_cell = isinstance(part, tree.Index) and all(map(self._is_data, part.indices))
        is_group = isinstance(part, tree.TupleOf | tree.ListOf | tree.SetOf) or getattr(part, "op", None) == ".."
        if is_cell or isinstance(part, tree.Name) or (self._is_data(part) and not is_group):
            self.holes.append(part)
            return tree.Name(part.span, _hole_name(len(self.holes) - 1))
        fields = {field.name: self._with_holes(getattr(part, field.name)) for field in dataclasses.fields(part)}
        return type(part)(**fields)


def _holds_data(value: Value) -> bool:
    if isinstance(value, Array):
        return not value.shape.size or known(value.at(0))
    return isinstance(value, FiniteSet) or known(value)
