"""Huge weights, which people write for "never". They would swamp the small terms, so they are set apart."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.build import Builder
from xcd.compiler.domain import integer_dtype
from xcd.compiler.model import Constraint, GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.structure.score import flattened, score_range

_HUGE = (1e6, 1e9, 1e12, 1e15)
# A weight this many nats below another is nothing beside it, in doubles.
_UNDERFLOW = 800.0
_ORIGIN = Origin("the factors with huge weights")


@dataclass(frozen=True, eq=False)
class Penalties:
    """The score is that of `rest`, plus `unit` times the integer `total`.

    Solutions whose total is its upper bound outweigh all others entirely. If `graded`, the same holds of whatever the
    greatest total is that a solution has.
    """

    rest: GroundModel
    total: Node
    unit: Fraction
    graded: bool

    def at(self, total: int) -> tuple[GroundModel, float]:
        """The model of the solutions with this total, and what that adds to their scores."""
        rule = Constraint(Builder().equals(self.total, total), _ORIGIN)
        return replace(self.rest, constraints=(*self.rest.constraints, rule)), to_float(self.unit * total)

    def alone(self) -> GroundModel:
        """The model whose score is the total."""
        return flattened(replace(self.rest, terms=(Term((), np.array(1.0), None, self.total, _ORIGIN),)))


def huge_penalties(model: GroundModel, theta: Theta) -> Penalties | None:
    """None unless some weights are so large that nothing else can make up for one step of them."""
    largest = model.largest_coefficient * float(abs(theta).max(initial=1))
    for huge in _HUGE:
        if largest >= huge and (found := _set_apart(model, theta, huge)):
            return found
    return None


def _set_apart(model: GroundModel, theta: Theta, huge: float) -> Penalties | None:
    small: list[Term] = []
    large: list[tuple[Term, NDArray[np.float64]]] = []
    for term in model.terms:
        weights = term.weights(theta)
        is_huge = abs(weights) >= huge
        if term.value.real or not is_huge.any():
            small.append(term)
        else:
            large.append((term, np.where(is_huge, weights, 0.0)))
            small += [] if is_huge.all() else [replace(term, coefficient=np.where(is_huge, 0.0, weights), slot=None)]
    if not large or not all(np.isfinite(table).all() for _, table in large):
        return None
    rest = replace(model, terms=tuple(small))
    outweighed = _range(rest, theta) + sum(math.log(old.domain.size) for old in model.variables) + _UNDERFLOW
    unit = _common_unit(np.concatenate([table.ravel() for _, table in large]))
    builder = Builder()
    total = builder.total(builder.product(_in_units(builder, term, table, unit), term.value) for term, table in large)
    if unit * _least_step(total) < outweighed:
        return None
    return Penalties(rest, total, unit, graded=unit >= outweighed)


def _range(model: GroundModel, theta: Theta) -> float:
    """Of the finite scores. No pivot of a determinant is further from 1 than a double can be."""
    determinants = [term for term in model.terms if isinstance(term.value, n.LogDet)]
    others = replace(model, terms=tuple(term for term in model.terms if term not in determinants))
    pivots = sum(float(abs(term.weights(theta)).max()) * len(term.value.args) for term in determinants)
    return score_range(others, theta) + 2 * _UNDERFLOW * pivots


def _common_unit(weights: NDArray[np.float64]) -> Fraction:
    """Weights are read as the shortest decimals that round to them, so that 3e30 is three times 1e30."""
    exact = [Fraction(repr(weight)) for weight in np.unique(weights).tolist()]
    denominator = math.lcm(*(weight.denominator for weight in exact))
    return Fraction(math.gcd(*(int(weight * denominator) for weight in exact)), denominator)


def _in_units(builder: Builder, term: Term, table: NDArray[np.float64], unit: Fraction) -> Node:
    distinct, where = np.unique(table, return_inverse=True)
    units = [int(Fraction(repr(weight)) / unit) for weight in distinct.tolist()]
    common = math.gcd(*units)
    entries: NDArray[np.int64] = np.array(
        [count // common for count in units], dtype=integer_dtype(units[0], units[-1])
    )
    lookup = builder.lookup(entries[where.ravel()].reshape(table.shape), term.keys, [key.lo for key in term.keys])
    return builder.scaled(common, lookup)


def _least_step(node: Node) -> float:
    """A bound on how far below its upper bound an integer node is, if it is not at it; and likewise above its lower."""
    if node.lo == node.hi:
        return math.inf
    if isinstance(node, n.Sum):
        return min(to_float(abs(c)) * _least_step(arg) for c, arg in zip(node.coefficients, node.args, strict=True))
    if isinstance(node, n.Lookup):
        values = np.unique(node.table)
        return to_float(min(values[1] - values[0], values[-1] - values[-2]))
    return 1.0
