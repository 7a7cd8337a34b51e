"""Arithmetic on many intervals at once. Integers are exact: int64 while they fit, and Python's own beyond."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import Column

# Two integers under this size add up within int64.
_LIMIT = 1 << 62


class Interval(NamedTuple):
    """Inclusive ends, one pair for each box."""

    lo: Column
    hi: Column


def _size(values: Column) -> int:
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def compact(values: Column) -> Column:
    """Integers in the quickest type that is safe for them."""
    return values.astype(np.int64 if _size(values) < _LIMIT else object, copy=False)


def number(value: int) -> Column:
    """One integer, to stand for every box."""
    return np.array([value], dtype=integer_dtype(value, value))


def plus(a: Column, b: Column) -> Column:
    return compact(a + b)


def times(a: Column, b: Column) -> Column:
    if a.dtype != object and b.dtype != object and _size(a) * _size(b) < _LIMIT:
        return a * b
    return compact(a.astype(object) * b.astype(object))


def hull(values: Sequence[Column]) -> Interval:
    return Interval(functools.reduce(np.minimum, values), functools.reduce(np.maximum, values))


def scaled(scale: int, a: Interval) -> Interval:
    if scale == 1:
        return a
    lo, hi = (times(number(scale), end) for end in a)
    return Interval(lo, hi) if scale > 0 else Interval(hi, lo)


def product(a: Interval, b: Interval) -> Interval:
    if a.lo.min(initial=0) >= 0 and b.lo.min(initial=0) >= 0:
        return Interval(times(a.lo, b.lo), times(a.hi, b.hi))
    return hull([times(x, y) for x in a for y in b])


def magnitude(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.lo, -a.hi), 0), np.maximum(-a.lo, a.hi))


def cofactor(result: Interval, by: Interval) -> Interval:
    """The integers that some positive number of `by` multiplies into `result`."""
    least = -(-result.lo // np.where(result.lo >= 0, by.hi, by.lo))
    return Interval(least, result.hi // np.where(result.hi >= 0, by.lo, by.hi))


def square_root(values: Column) -> Column:
    """Rounded down."""
    if values.dtype == object:
        return compact(np.asarray(np.frompyfunc(math.isqrt, 1, 1)(values)))
    root = np.sqrt(values).astype(np.int64)
    root -= root * root > values
    return np.asarray(root + ((root + 1) * (root + 1) <= values))


def snapped(a: Interval, domain: Domain) -> Interval:
    """Each end moved inwards to a member of `domain`. The ends cross where none lies between them."""
    if a.lo.dtype != object and a.hi.dtype != object:
        domain &= Domain.between(1 - _LIMIT, _LIMIT - 1)
    if not domain:
        return Interval(a.hi + 1, a.hi)
    firsts, lasts = np.array(domain.intervals, dtype=integer_dtype(domain.lo, domain.hi)).T
    if len(firsts) == 1:
        return Interval(np.maximum(a.lo, firsts), np.minimum(a.hi, lasts))
    after = np.searchsorted(lasts[:-1], a.lo)
    before = np.searchsorted(firsts[1:], a.hi, side="right")
    return Interval(np.maximum(a.lo, firsts[after]), np.minimum(a.hi, lasts[before]))


def logarithm(values: Column) -> Column:
    """Of positive integers of any size."""
    values = compact(values)
    return np.asarray(np.frompyfunc(math.log, 1, 1)(values) if values.dtype == object else np.log(values), dtype=float)
