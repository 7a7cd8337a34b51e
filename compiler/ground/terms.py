"""A factor's value as terms of the score, and what it forbids as constraints."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import LARGE, plus, to_float
from xcd.compiler.build import FALSE, TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import as_floats, positions, tabulate
from xcd.compiler.ground import limits
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.rationals import SameTable
from xcd.compiler.ground.values import Value, Weight, Weighted
from xcd.compiler.model import Origin, Term
from xcd.compiler.nodes import Node, Number, support, walk

_LARGEST_TABLE = 1 << 22
_MOST_KEYS = 24
_FAR = 1 << 12

Addends = list[tuple[Number, Node]]


@dataclass
class Factor:
    """Collects one factor's `terms`, and the truth values `forbidden` where its score is minus infinity."""

    context: Context
    origin: Origin
    terms: list[Term] = field(default_factory=list)
    forbidden: list[Node] = field(default_factory=list)

    def add(self, value: Value) -> None:
        fixed = value.fixed if isinstance(value, Weighted) else self.context.number(value)
        for scale, gate, rest in self._addends(fixed):
            self._add_term(None, scale, gate, rest)
        for weight in value.weights if isinstance(value, Weighted) else ():
            for scale, gate, rest in self._addends(weight.scale):
                self._add_term(weight, scale, gate, rest)
        self.terms = [self._within_limit(term) if magnitude(term) > limits.SCORE else term for term in self.terms]

    def _within_limit(self, term: Term) -> Term:
        """A term without the huge cells and values that its guards rule out."""
        builder, value = self.context.builder, term.value
        huge = np.abs(term.coefficient) > limits.SCORE
        applies = TRUE if value.real else builder.negation(builder.equals(value, 0))
        reaches_huge = builder.conjunction([builder.lookup(huge, term.keys, [key.lo for key in term.keys]), applies])
        if not self.context.can(reaches_huge):
            term = replace(term, coefficient=np.where(huge, 0.0, term.coefficient))
        if magnitude(term) > limits.SCORE and not value.real and not huge.all():
            most = int(Fraction(limits.SCORE / 2) / Fraction(np.abs(term.coefficient).max()))
            if not self.context.can(builder.negation(builder.within(value, Domain.between(-most, most)))):
                term = replace(term, value=builder.clamped(value, -most, most))
        if magnitude(term) > limits.SCORE:
            raise Fault(
                f"this factor can exceed {limits.SCORE:g} in size, which is the limit", "a factor is a log-weight"
            )
        return term

    def _rounded(self, node: Node) -> bool:
        """Whether a node's value comes from floating point."""
        return node.real or (self.context.compared_reals and any(part.real for part in walk([node])))

    def _uncancelling(self, node: n.Sum, scale: float) -> tuple[Addends, Addends]:
        """A sum's addends: integer ones that must stay whole, and the rest.

        In `0.3 * (end - start)`, large values must cancel before anything is rounded.
        """
        builder, constant = self.context.builder, node.constant
        whole: Addends = []
        wide: Addends = []
        rest: Addends = []
        for c, arg in zip(node.coefficients, node.args, strict=True):
            if arg.boolean and LARGE < abs(scale * to_float(c)) < math.inf and abs(plus(constant, c)) < abs(constant):
                # A huge penalty on `not a` stays there, where likely solutions never pay it.
                constant = plus(constant, c)
                rest.append((-c, builder.negation(arg)))
            elif not arg.boolean and not self._rounded(arg) and _both_large(scale, c, constant):
                # So does one on `5 - y`.
                wide.append((c, arg))
            elif max(-arg.lo, arg.hi) <= _FAR or not math.isfinite(to_float(c)) or self._rounded(arg):
                rest.append((c, arg))
            elif abs(scale * to_float(c)) * to_float(arg.hi - arg.lo) > LARGE:
                wide.append((c, arg))
            elif arg.lo > _FAR or arg.hi < -_FAR:
                constant = plus(constant, Fraction(c) * arg.lo)
                whole.append((c, builder.linear([(1, arg)], -arg.lo)))
            else:
                rest.append((c, arg))
        if wide:
            common = math.lcm(*(Fraction(c).denominator for c, _ in wide))
            unit = Fraction(math.gcd(*(int(Fraction(c) * common) for c, _ in wide)), common)
            shift = 0 if abs(constant) == math.inf else round(Fraction(constant) / unit)
            whole.append((unit, builder.linear(((Fraction(c) / unit, arg) for c, arg in wide), shift)))
            constant = plus(constant, -shift * unit)
        return whole, [*rest, (1, builder.const(constant))]

    def _addends(self, root: Node) -> Iterator[tuple[float, Node, Node]]:
        """A node as a sum of: a number, times an exact integer node, times a table or a real node."""
        builder, choices = self.context.builder, 0
        pending: list[tuple[float, Node, Node]] = [(1.0, TRUE, root)]
        while pending:
            scale, gate, node = pending.pop()
            parts = []
            if not scale or gate is FALSE or node is FALSE:
                continue
            if isinstance(node, n.Const):
                yield from ((scale * part, gate, TRUE) for part in _as_doubles(node.value))
            elif isinstance(node, n.Sum):
                whole, addends = self._uncancelling(node, scale)
                for c, arg in whole:
                    yield from ((scale * part, builder.product(gate, arg), TRUE) for part in _as_doubles(c))
                parts = [(scale * part, gate, arg) for c, arg in addends for part in _as_doubles(c)]
            elif not self._rounded(node) and not isinstance(node, n.Lookup):
                yield scale, builder.product(gate, node), TRUE
            elif isinstance(node, n.Product) and not all(map(self._rounded, node.args)):
                exact, other = sorted(node.args, key=self._rounded)
                parts = [(scale, builder.product(gate, exact), other)]
            elif isinstance(node, n.Select) and not self._rounded(key := node.args[0]):
                # Choices within choices multiply, as each is spelt out under every gate that leads to it.
                choices += gate is not TRUE
                limits.check(choices, limits.NESTED_CHOICES, "nested choices between real values in one factor")
                options = enumerate(node.args[1:], key.lo)
                parts = [(scale, builder.product(gate, builder.equals(key, at)), option) for at, option in options]
            else:
                yield scale, gate, node
            pending += reversed(parts)

    def _add_term(self, weight: Weight | None, scale: float, gate: Node, rest: Node) -> None:
        keys, slot = (weight.keys, weight.slot) if weight else ((), None)
        if not keys and rest is TRUE and math.isfinite(scale):
            self.terms += [Term((), np.array(scale), slot, gate, self.origin)] if scale else []
            return
        table = np.array(scale)
        if isinstance(rest, n.Lookup) and keys in ((), rest.args) and not any(map(self._rounded, rest.args)):
            keys, table, rest = rest.args, _scaled_table(scale, SameTable(rest.table)), TRUE
            slot = None if slot is None else np.broadcast_to(slot, table.shape)
        leaves = self._leaves(keys, rest)
        if leaves is not None:
            axes = [Domain.between(leaf.lo, leaf.hi).values() for leaf in leaves]
            *key_values, rest_values = tabulate([*keys, rest], leaves, axes)
            at = positions(keys, key_values)
            table = _scaled(table[at] if table.ndim else table, as_floats(rest_values))
            keys, slot, rest = leaves, None if slot is None else np.broadcast_to(slot[at], table.shape), TRUE
        if not np.isfinite(table).all():
            table = self._without_infinities(keys, table, gate, slot is not None or rest is not TRUE)
        if rest is not TRUE:
            self._forbid_zeros(table, gate, rest)
        if table.any():
            coefficient = np.broadcast_to(table, [key.width for key in keys])
            self.terms.append(Term(keys, coefficient, slot, self.context.builder.product(gate, rest), self.origin))

    def _leaves(self, keys: tuple[Node, ...], rest: Node) -> tuple[Node, ...] | None:
        """Better keys for a term's tables, if any: they absorb `rest`, and are variables where they can be."""
        if rest is TRUE and all(isinstance(key, n.Var) for key in keys) and len(set(keys)) == len(keys):
            return None
        below = walk([*keys, rest], lambda node: not self._rounded(node))
        if any(isinstance(node, n.LogDet) for node in below):
            return None
        leaves = tuple(node for node in below if not self._rounded(node) and node.lo != node.hi)
        variables = tuple(support(leaves))
        if _size(variables) <= min(max(64, 4 * _size(leaves)), _LARGEST_TABLE) and len(variables) <= _MOST_KEYS:
            return variables
        if (rest is TRUE and leaves == keys) or _size(leaves) > _LARGEST_TABLE:
            return None
        return leaves

    def _without_infinities(
        self, keys: Sequence[Node], table: NDArray[np.float64], gate: Node, open_sign: bool
    ) -> NDArray[np.float64]:
        builder, origins = self.context.builder, [key.lo for key in keys]
        table = np.broadcast_to(table, [key.width for key in keys])
        low, high = builder.lookup(table == -np.inf, keys, origins), builder.lookup(~(table < np.inf), keys, origins)
        positive, negative = builder.at_least(gate, 1), builder.at_most(gate, -1)
        sinks = builder.disjunction([builder.conjunction([low, positive]), builder.conjunction([high, negative])])
        soars = builder.disjunction([builder.conjunction([high, positive]), builder.conjunction([low, negative])])
        if self.context.can(soars):
            raise Fault("this factor can be plus infinity, or undefined", "guard it with `if`")
        if open_sign and self.context.can(sinks):
            raise Fault("`log(0)` is scaled here by a value of either sign", "put it in a factor of its own")
        self.forbidden.append(sinks)
        return np.where(np.isfinite(table), table, 0.0)

    def _forbid_zeros(self, table: NDArray[np.float64], gate: Node, rest: Node) -> None:
        """A logarithm too wide to tabulate still forbids the zeros of its argument."""
        if isinstance(rest, n.Apply) and rest.function == "log" and not self._rounded(rest.args[0]):
            zero = self.context.builder.at_most(rest.args[0], 0)
            if zero is not FALSE and not table.ndim:
                self._without_infinities((), table * -np.inf, self.context.builder.product(gate, zero), False)


def _as_doubles(weight: Number) -> tuple[float, ...]:
    """One double, or two for a huge round weight and a small one that it would swallow, as in `0.7 * a - 1e20 * a`."""
    nearest = to_float(weight)
    if type(weight) is float or not LARGE < abs(nearest) < math.inf or nearest == weight:
        return (nearest,)
    huge = Fraction(f"{nearest:.6e}")
    rest = Fraction(weight) - huge
    return (float(huge), float(rest)) if 0 < abs(rest) < _FAR else (nearest,)


def _both_large(scale: float, coefficient: Number, constant: Number) -> bool:
    return all(LARGE < abs(scale * to_float(number)) < math.inf for number in (coefficient, constant))


def magnitude(term: Term) -> float:
    """How large a term can be with params of 1. A real value is judged only once it is evaluated."""
    largest = abs(float(term.coefficient)) if not term.keys else float(np.abs(term.coefficient).max())
    return largest if term.value.real else largest * to_float(max(-term.value.lo, term.value.hi))


def _scaled(scale: float | NDArray[np.float64], table: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        return np.asarray(np.where((table == 0) | (scale == 0), 0.0, scale * table))


@functools.lru_cache(maxsize=8)
def _scaled_table(scale: float, key: SameTable) -> NDArray[np.float64]:
    """The legs of a route, and the like, all share one table of coefficients."""
    return _scaled(scale, as_floats(key.table))


def _size(keys: Sequence[Node]) -> int:
    return math.prod(key.width for key in keys)
