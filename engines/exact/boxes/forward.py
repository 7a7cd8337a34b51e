"""Bounds on a node over each box, from the bounds on its arguments. On a box of one point, they are its value."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Column, as_floats, compute, dtype_of, guarded_product
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.nodes import Node
from xcd.engines.exact.boxes import intervals as iv
from xcd.engines.exact.boxes.intervals import Interval


def bounds(node: Node, args: Sequence[Interval], count: int) -> Interval:
    if node.real or isinstance(node, n.Less):
        with np.errstate(all="ignore"):
            return _at_points(node, args, _real(node, args, count))
    found = _integer(node, args, count)
    return Interval(iv.compact(found.lo), iv.compact(found.hi))


def _anywhere(node: Node, count: int) -> Interval:
    return Interval(np.full(count, node.lo, dtype=dtype_of(node)), np.full(count, node.hi, dtype=dtype_of(node)))


def _at_points(node: Node, args: Sequence[Interval], found: Interval) -> Interval:
    """The evaluator's own value wherever every argument is known."""
    known = functools.reduce(np.logical_and, (arg.lo == arg.hi for arg in args), np.ones(len(found.lo), dtype=bool))
    if known.any():
        pairs = zip(node.args, args, strict=True)
        columns: list[Column] = [arg.lo[known].astype(dtype_of(part)) for part, arg in pairs]
        found.lo[known] = found.hi[known] = compute(node, columns, int(known.sum()))
    return found


def _integer(node: Node, args: Sequence[Interval], count: int) -> Interval:
    match node:
        case n.Sum():
            lo = hi = iv.number(node.constant)
            for coefficient, arg in zip(node.coefficients, args, strict=True):
                addend = iv.scaled(coefficient, arg)
                lo, hi = iv.plus(lo, addend.lo), iv.plus(hi, addend.hi)
            return Interval(lo, hi)
        case n.Product():
            return iv.product(*(map(iv.magnitude, args) if node.args[0] is node.args[1] else args))
        case n.FloorDiv():
            return iv.hull([a // b for a in args[0] for b in args[1]])
        case n.Mod():
            return _remainder(*args)
        case n.Bit():
            lo, hi = (end >> (node.position if end.dtype == object else min(node.position, 63)) for end in args[0])
            return Interval(np.where(lo == hi, lo & 1, 0), np.where(lo == hi, lo & 1, 1))
        case n.Max() | n.Or():
            return Interval(*(functools.reduce(np.maximum, ends) for ends in zip(*args, strict=True)))
        case n.And():
            return Interval(*(functools.reduce(np.minimum, ends) for ends in zip(*args, strict=True)))
        case n.Not():
            return Interval(1 - args[0].hi, 1 - args[0].lo)
        case n.Select():
            return _selected(node, args[0], args[1:], _anywhere(node, count))
        case n.Within() if len(node.allowed.intervals) == 1:
            (lo, hi), first, last = args[0], node.allowed.lo, node.allowed.hi
            return Interval((first <= lo) & (hi <= last), (first <= hi) & (lo <= last))
        case n.Within():
            inside, outside = iv.snapped(args[0], node.allowed), iv.snapped(args[0], excluded(node))
            return Interval(outside.lo > outside.hi, inside.lo <= inside.hi)
        case AllDifferent():
            apart = [(a.hi < b.lo) | (b.hi < a.lo) for a, b in itertools.combinations(args, 2)]
            clash = [(a.lo == b.hi) & (a.hi == b.lo) for a, b in itertools.combinations(args, 2)]
            return Interval(np.all(apart, axis=0), ~np.any(clash, axis=0))
    return _at_points(node, args, _anywhere(node, count))


def excluded(node: n.Within) -> Domain:
    return Domain.between(node.args[0].lo, node.args[0].hi) - node.allowed


def _remainder(a: Interval, b: Interval) -> Interval:
    least, most = iv.hull([x // y for x in a for y in b])
    taken = iv.product(Interval(least, least), b)
    steady = least == most
    lo, hi = np.where(steady, a.lo - taken.hi, 0), np.where(steady, a.hi - taken.lo, b.hi - 1)
    return Interval(np.maximum(lo, 0), np.minimum(hi, b.hi - 1))


def _selected(node: Node, key: Interval, options: Sequence[Interval], anywhere: Interval) -> Interval:
    hi, lo = anywhere
    for value, option in enumerate(options, node.args[0].lo):
        possible = (key.lo <= value) & (value <= key.hi)
        lo, hi = np.where(possible, np.minimum(lo, option.lo), lo), np.where(possible, np.maximum(hi, option.hi), hi)
    return Interval(lo, hi)


def _real(node: Node, exact: Sequence[Interval], count: int) -> Interval:
    """Right up to rounding, which is all that a score needs. A constraint never reads these."""
    args = [Interval(as_floats(arg.lo), as_floats(arg.hi)) for arg in exact]
    lo: Column
    hi: Column
    lo, hi = anywhere = _anywhere(node, count)
    match node:
        case n.Sum():
            lo = hi = np.full(count, to_float(node.constant))
            size = abs(lo)
            for coefficient, arg in zip(node.coefficients, args, strict=True):
                addend = iv.hull([to_float(coefficient) * end for end in arg])
                lo, hi = lo + addend.lo, hi + addend.hi
                size = size + np.nan_to_num(np.maximum(-addend.lo, addend.hi), posinf=0.0)
            # The evaluator cancels large integers before it rounds.
            slack = len(args) * np.finfo(float).eps * size
            lo, hi = lo - slack, hi + slack
        case n.Product():
            a, b = map(iv.magnitude, args) if node.args[0] is node.args[1] else args
            lo, hi = iv.hull([guarded_product(x, y) for x in a for y in b])
        case n.Quotient():
            found, signed = iv.hull([x / y for x in args[0] for y in args[1]]), (args[1].lo > 0) | (args[1].hi < 0)
            lo, hi = np.where(signed, found.lo, lo), np.where(signed, found.hi, hi)
        case n.Max() | n.Apply():
            lo, hi = (compute(node, ends, count) for ends in zip(*args, strict=True))
        case n.Select():
            lo, hi = _selected(node, exact[0], args[1:], anywhere)
        case n.Less():
            return Interval((args[0].hi < args[1].lo).astype(np.int64), (args[0].lo < args[1].hi).astype(np.int64))
    return Interval(np.where(np.isnan(lo), node.lo, lo), np.where(np.isnan(hi), node.hi, hi))
