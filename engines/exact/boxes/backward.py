"""What the bounds that a node must meet say of its arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.evaluate import Column
from xcd.compiler.nodes import Node
from xcd.engines.exact.boxes import intervals as iv
from xcd.engines.exact.boxes.forward import excluded
from xcd.engines.exact.boxes.intervals import Interval


def demands(node: Node, result: Interval, args: Sequence[Interval]) -> Iterator[tuple[Node, Interval]]:
    """Bounds on some arguments, outside which the node cannot lie in `result`. Their ends may cross."""
    match node:
        case n.Within() if result.lo.all():
            yield node.args[0], iv.snapped(args[0], node.allowed)
        case n.Within():
            found = _where(result.hi == 0, iv.snapped(args[0], excluded(node)), args[0])
            yield node.args[0], _where(result.lo == 1, iv.snapped(args[0], node.allowed), found)
        case n.Not():
            yield node.args[0], Interval(1 - result.hi, 1 - result.lo)
        case n.And():
            open_count = sum(1 - arg.lo for arg in args)
            for part, arg in zip(node.args, args, strict=True):
                yield part, Interval(result.lo, np.where(open_count == 1 - arg.lo, result.hi, 1))
        case n.Or():
            open_count = sum(arg.hi for arg in args)
            for part, arg in zip(node.args, args, strict=True):
                yield part, Interval(np.where(open_count == arg.hi, result.lo, 0), result.hi)
        case n.Max():
            for part, arg in zip(node.args, args, strict=True):
                yield part, Interval(arg.lo, result.hi)
        case n.Sum():
            yield from _addends(node, result, args)
        case n.Product() if node.args[0] is node.args[1]:
            yield node.args[0], _root(result, args[0])
        case n.Product():
            yield node.args[0], _factor(result, args[0], args[1])
            yield node.args[1], _factor(result, args[1], args[0])
        case n.FloorDiv():
            yield from zip(node.args, _division(result, *args), strict=True)


def _where(condition: Column, a: Interval, b: Interval) -> Interval:
    return Interval(np.where(condition, a.lo, b.lo), np.where(condition, a.hi, b.hi))


def _addends(node: n.Sum, result: Interval, args: Sequence[Interval]) -> Iterator[tuple[Node, Interval]]:
    addends = [iv.scaled(coefficient, arg) for coefficient, arg in zip(node.coefficients, args, strict=True)]
    # How far any one addend may rise from its least, and fall from its most.
    rise, fall = iv.plus(result.hi, iv.number(-node.constant)), iv.plus(-result.lo, iv.number(node.constant))
    for addend in addends:
        rise, fall = iv.plus(rise, -addend.lo), iv.plus(fall, addend.hi)
    for part, coefficient, arg in zip(node.args, node.coefficients, args, strict=True):
        up, down = (rise, fall) if coefficient > 0 else (fall, rise)
        step = iv.number(abs(coefficient))
        yield part, Interval(arg.hi - down // step, arg.lo + up // step)


def _root(square: Interval, a: Interval) -> Interval:
    most = iv.square_root(np.maximum(square.hi, 0))
    least = np.where(square.lo > 0, iv.square_root(np.maximum(square.lo - 1, 0)) + 1, 0)
    return Interval(np.where(a.lo > -least, least, -most), np.where(a.hi < least, -least, most))


def _factor(result: Interval, a: Interval, by: Interval) -> Interval:
    if by.lo.min(initial=1) > 0:
        return iv.cofactor(result, by)
    nonzero = (result.lo > 0) | (result.hi < 0)
    positive, negative = by.lo + nonzero > 0, by.hi - nonzero < 0
    size = Interval(*(np.maximum(end, 1) for end in iv.magnitude(by)))
    signed = _where(positive, result, Interval(-result.hi, -result.lo))
    return _where(positive | negative, iv.cofactor(signed, size), a)


def _division(quotient: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    """From `quotient * b <= a < (quotient + 1) * b`."""
    above = Interval(quotient.lo + 1, quotient.hi + 1)
    dividend = Interval(iv.product(quotient, b).lo, iv.product(above, b).hi - 1)
    least = np.where(above.hi > 0, a.lo // np.maximum(above.hi, 1) + 1, b.lo)
    return dividend, Interval(least, np.where(quotient.lo > 0, a.hi // np.maximum(quotient.lo, 1), b.hi))
