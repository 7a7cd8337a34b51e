"""`draw` statements: their bins and weights, and what they forbid."""

from __future__ import annotations

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

from xcd.compiler.build import TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.draws import Draw
from xcd.compiler.ground.comparisons import compare
from xcd.compiler.ground.context import common_kind
from xcd.compiler.ground.expressions import Interpreter, presence_in
from xcd.compiler.ground.faults import Fault, located
from xcd.compiler.ground.feasibility.decide import can_hold
from xcd.compiler.ground.values import Array, FiniteSet, Scope, Value, kind_of, known, noun, spelt
from xcd.compiler.nodes import Node, Var, support
from xcd.dsl import tree
from xcd.dsl.errors import ModelError, Span


class _Bin(NamedTuple):
    values: Domain
    weight: int | Fraction | float
    span: Span


class DrawGrounder:
    """Grounds the draws of one model in order, and knows which variables those so far have decided."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter, self._context = interpreter, interpreter.context
        self._decided: set[Var] = set()

    def undecided(self, present: Node) -> Var | None:
        """A variable on which it depends whether a step is present, and that no draw has decided."""
        return next((variable for variable in support([present]) if variable not in self._decided), None)

    def draw(self, statement: tree.DrawStatement, scope: Scope, present: Node) -> tuple[Draw, Node]:
        """One step's draw, and the truth value that it requires."""
        context, builder = self._context, self._context.builder
        value = self._interpreter.evaluate(statement.body, scope)
        if kind_of(value) in (None, "real"):
            hint = "draw its members one by one: `draw v for v in a`" if kind_of(value) is None else None
            cause = f"a draw is of an integer, a label or a truth value, but this is {noun(value)}"
            raise ModelError(statement.body.span, cause, hint)
        subject = context.node(value)
        if statement.shares is None:
            self._note_decided(subject, present)
            return Draw.of(builder, subject, present, None, None), TRUE
        bins = [one for one in self._bins(statement.shares, value, scope) if one.weight and one.values]
        allowed = Domain.union(interval for one in bins for interval in one.values.intervals)
        logs = tuple(_log(one.weight) for one in bins)
        draw = Draw.of(builder, subject, present, tuple(one.values for one in bins), logs)
        return draw, builder.implication(present, builder.within(subject, allowed))

    def _note_decided(self, subject: Node, present: Node) -> None:
        if not isinstance(subject, Var):
            return
        # An absent cell has just one value, so it needs no draw.
        exists = self._context.presence_of.get(subject, TRUE)
        if self.undecided(exists) is None and not can_hold(self._context.builder.negation(present), [exists]):
            self._decided.add(subject)

    def _bins(self, shares: tree.Bins | tree.Expr, subject: Value, scope: Scope) -> list[_Bin]:
        interpreter, bins = self._interpreter, list[_Bin]()
        if isinstance(shares, tree.Bins):

            def step(inner: Scope, _: list[Value]) -> None:
                if shares.loop and presence_in(inner) is not TRUE:
                    raise ModelError(shares.span, "the bins must be known from the data, but this reads a variable")
                for item in shares.items:
                    with located(item.values.span):
                        values = self._values(interpreter.evaluate(item.values, inner), subject)
                    with located(item.weight.span):
                        bins.append(_Bin(values, _weight(interpreter.evaluate(item.weight, inner)), item.values.span))

            interpreter.each(shares.loop, scope, step)
        else:
            with located(shares.span):
                for key, weight in _keyed_weights(interpreter.evaluate(shares, scope)):
                    bins.append(_Bin(self._values(FiniteSet(((key,),)), subject), _weight(weight), shares.span))
        self._require_disjoint(bins, subject)
        return bins

    def _values(self, members: Value, subject: Value) -> Domain:
        context = self._context
        if known(members) and kind_of(members) not in (None, "real"):
            compare(context, "==", subject, members)  # A label that the subject cannot be is a slip.
            return Domain.of([context.node(members).lo])
        if not isinstance(members, FiniteSet) or members.kind == "tuple":
            raise Fault(f"a bin is a value or a set, known from the data, but this is {noun(members)}")
        written = list(members.written)
        if common_kind([subject, *written, *[0] * bool(members.domain)], "the subject and its bins") == "real":
            raise Fault("a bin holds integers, labels or truth values, and not real numbers")
        return members.domain | Domain.of(context.node(member).lo for member in written)

    def _require_disjoint(self, bins: list[_Bin], subject: Value) -> None:
        runs = sorted((lo, hi, at) for at, one in enumerate(bins) for lo, hi in one.values.intervals)
        for (_, end, first), (start, _, second) in itertools.pairwise(runs):
            if start <= end:
                kind = kind_of(subject)
                shared = self._context.labels[start] if kind == "label" else bool(start) if kind == "bool" else start
                raise ModelError(
                    bins[max(first, second)].span, f"{spelt(shared)} is in two bins; they must be disjoint"
                )


def _keyed_weights(weights: Value) -> list[tuple[Value, Value]]:
    if not isinstance(weights, Array) or len(weights.shape.axes) != 1:
        hint = "write the bins out, as in `by {0: 1, 1..9: 3}`"
        raise Fault(f"after `by` come bins or a one-index array of weights, but this is {noun(weights)}", hint)
    return [(key, weight) for (key,), weight in zip(weights.shape.cells(), weights.values(), strict=True)]


def _weight(value: Value) -> int | Fraction | float:
    if not known(value) or kind_of(value) in (None, "label"):
        what = "it reads a variable" if kind_of(value) in ("bool", "int", "real") else f"this is {noun(value)}"
        raise Fault(f"a bin's weight is a number known from the data, but {what}")
    if not 0 <= value < math.inf:
        raise Fault(f"a bin's weight must be finite and not negative, but this is {spelt(value)}")
    weight: int | Fraction | float = value
    return weight


def _log(weight: int | Fraction | float) -> float:
    """Of a number that may be beyond a double."""
    numerator, denominator = weight.as_integer_ratio()
    return math.log(numerator) - math.log(denominator)
