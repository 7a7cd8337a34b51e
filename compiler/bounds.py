"""Interval arithmetic: a node's bounds from its arguments'."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from xcd.compiler.nodes import Node, Number

Bounds = tuple[Any, Any]

# Doubles of up to this size can cancel and leave an error under 1e-8.
LARGE = 1 << 26


def to_float(value: Number) -> float:
    """The nearest float, or an infinity beyond their range."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def plus(a: Any, b: Any) -> Any:
    """`a + b`, exact where a float would be lost in a large constant that something else will cancel."""
    if (type(a) is float) != (type(b) is float) and LARGE < max(abs(a), abs(b)) <= sys.float_info.max:
        return Fraction(a) + Fraction(b)
    return a + b


def times(a: Any, b: Any) -> Any:
    """A product in which zero times an infinity is zero."""
    return a * b if a and b else 0


def of_sum(coefficients: Sequence[Number], args: Sequence[Node], constant: Number, real: bool) -> Bounds:
    if not real:
        lo = hi = constant
        for coefficient, arg in zip(coefficients, args, strict=True):
            lo += coefficient * (arg.lo if coefficient > 0 else arg.hi)
            hi += coefficient * (arg.hi if coefficient > 0 else arg.lo)
        return lo, hi
    if any(not arg.real and max(-arg.lo, arg.hi) > LARGE for arg in args):
        return _of_large_sum(coefficients, args, constant)
    return _of_rounded_sum(coefficients, args, constant)


def _of_large_sum(coefficients: Sequence[Number], args: Sequence[Node], constant: Number) -> Bounds:
    """Large integers may cancel, so they are added before anything is rounded."""
    if not all(-math.inf < number < math.inf for number in (*coefficients, constant)):
        return _of_rounded_sum(coefficients, args, constant)
    whole = [(Fraction(c), arg) for c, arg in zip(coefficients, args, strict=True) if not arg.real]
    reals = [c for c, arg in zip(coefficients, args, strict=True) if arg.real], [arg for arg in args if arg.real]
    lo, hi = of_sum([c for c, _ in whole], [arg for _, arg in whole], Fraction(constant), real=False)
    return _of_rounded_sum(*reals, lo)[0], _of_rounded_sum(*reals, hi)[1]


def _of_rounded_sum(coefficients: Sequence[Number], args: Sequence[Node], constant: Number) -> Bounds:
    lo = hi = to_float(constant)
    for coefficient, arg in zip(map(to_float, coefficients), args, strict=True):
        ends = times(coefficient, to_float(arg.lo)), times(coefficient, to_float(arg.hi))
        lo, hi = lo + min(ends), hi + max(ends)
    return -math.inf if math.isnan(lo) else lo, math.inf if math.isnan(hi) else hi


def of_product(a: Node, b: Node) -> Bounds:
    convert: Any = to_float if a.real or b.real else int
    corners = [times(convert(x), convert(y)) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    return max(min(corners), 0) if a is b else min(corners), max(corners)


def of_floor_division(a: Node, b: Node) -> Bounds:
    corners = [x // y for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    return min(corners), max(corners)


def of_quotient(a: Node, b: Node) -> Bounds:
    if b.lo > 0 or b.hi < 0:
        corners = [times(to_float(x), 1 / to_float(y)) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
        return min(corners), max(corners)
    return 0.0 if a.lo >= 0 and b.lo >= 0 else -math.inf, math.inf


def apply(function: str, value: Number) -> float:
    """`Apply` on a constant. Each of its functions rises, so this also maps bounds to bounds."""
    if function == "log":
        if value <= 0:
            return -math.inf
        if isinstance(value, float):
            return math.log(value)
        return math.log(value.numerator) - math.log(value.denominator)
    x = to_float(value)
    if function == "exp":
        return math.exp(x) if x < 709.78 else math.inf
    if function == "sqrt":
        return math.sqrt(max(x, 0.0))
    return float(math.floor(x)) if math.isfinite(x) else x
