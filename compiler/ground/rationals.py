"""Real nodes as exact fractions of integer nodes, so that constraints never round."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import integer_dtype
from xcd.compiler.ground import limits
from xcd.compiler.nodes import Node, Number, walk

# A numerator and a positive denominator.
Ratio = tuple[Node, Node]


@functools.lru_cache(maxsize=1 << 16)
def exact(value: float) -> Fraction | float:
    """The decimal that a float was written as; an infinity stays as it is."""
    return Fraction(Decimal(repr(value))) if math.isfinite(value) else value


def compact_table(cells: Sequence[Number]) -> NDArray[Any]:
    """Doubles where they stand for these very numbers, as decimals do; else the numbers themselves."""
    distinct = set(cells)
    decimal = any(type(cell) is not int for cell in distinct) and all(
        type(cell) is float or exact(to_float(cell)) == cell for cell in distinct
    )
    return np.array(cells, dtype=np.float64 if decimal else object)


class _Irrational(Exception):
    pass


def as_ratio(builder: Builder, root: Node) -> Ratio | None:
    """None if the node holds a logarithm, an exponential, a root or an infinity."""
    ratios: dict[Node, Ratio] = {}
    try:
        for node in walk([root], lambda node: not node.real):
            ratios[node] = _ratio(builder, node, [ratios[arg] for arg in node.args]) if node.real else (node, TRUE)
            bits = max(end.bit_length() for part in ratios[node] for end in (part.lo, part.hi))
            limits.check(bits, limits.INTEGER_BITS, "bits in one integer")
    except _Irrational:
        return None
    return ratios[root]


def _fraction(value: Number) -> Fraction:
    value = exact(value) if isinstance(value, float) else value
    if isinstance(value, float):
        raise _Irrational
    return Fraction(value)


def _ratio(builder: Builder, node: Node, args: Sequence[Ratio]) -> Ratio:
    match node:
        case n.Const():
            value = _fraction(node.value)
            return builder.const(value.numerator), builder.const(value.denominator)
        case n.Sum():
            numerators, denominator = _over_one_denominator(builder, args)
            scales = [_fraction(scale) for scale in (*node.coefficients, node.constant)]
            common = math.lcm(*(scale.denominator for scale in scales))
            terms = zip((scale * common for scale in scales), [*numerators, denominator], strict=True)
            return builder.linear(terms), builder.scaled(common, denominator)
        case n.Product():
            return builder.product(args[0][0], args[1][0]), builder.product(args[0][1], args[1][1])
        case n.Quotient():
            (top, bottom), _ = _over_one_denominator(builder, args)
            signed = builder.choice(builder.at_most(bottom, -1), builder.scaled(-1, top), top)
            return signed, builder.maximum([builder.absolute(bottom), TRUE])
        case n.Max():
            numerators, denominator = _over_one_denominator(builder, args)
            return builder.maximum(numerators), denominator
        case n.Select():
            numerators, denominator = _over_one_denominator(builder, args[1:])
            return builder.select(node.args[0], numerators, node.args[0].lo), denominator
        case n.Lookup():
            table, common = _whole_table(SameTable(node.table))
            return builder.lookup(table, node.args, [key.lo for key in node.args]), builder.const(common)
    raise _Irrational


class SameTable:
    """A table as the key of a cache: equal only to the very same array."""

    def __init__(self, table: NDArray[Any]) -> None:
        self.table = table

    def __hash__(self) -> int:
        return id(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SameTable) and other.table is self.table


@functools.lru_cache(maxsize=8)
def _whole_table(key: SameTable) -> tuple[NDArray[Any], int]:
    """Numerators over one denominator."""
    cells = key.table.ravel().tolist()
    fractions = {cell: _fraction(cell) for cell in set(cells)}
    common = 1
    for denominator in {fraction.denominator for fraction in fractions.values()}:
        common = math.lcm(common, denominator)
        limits.check(common.bit_length(), limits.INTEGER_BITS, "bits in one integer")
    whole = {cell: f.numerator * (common // f.denominator) for cell, f in fractions.items()}
    dtype = integer_dtype(min(whole.values()), max(whole.values()))
    return np.array([whole[cell] for cell in cells], dtype=dtype).reshape(key.table.shape), common


def _over_one_denominator(builder: Builder, ratios: Sequence[Ratio]) -> tuple[list[Node], Node]:
    common = math.lcm(*(bottom.lo for _, bottom in ratios if isinstance(bottom, n.Const)))
    varying = list(dict.fromkeys(bottom for _, bottom in ratios if not isinstance(bottom, n.Const)))

    def widened(top: Node, bottom: Node) -> Node:
        top = builder.scaled(common // bottom.lo if isinstance(bottom, n.Const) else common, top)
        return functools.reduce(builder.product, (other for other in varying if other is not bottom), top)

    return [widened(*ratio) for ratio in ratios], widened(TRUE, TRUE)
