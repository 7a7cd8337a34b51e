"""Arithmetic on encoded integers: in unary while that is small, since it propagates best, and else in binary."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.cnf.formula import Formula
from xcd.compiler.cnf.integers import Affine, Binary, Integer, OneHot, Total, boolean, constant

_MOST_UNARY_VALUES = 2048
_MOST_TOTALIZER_PAIRS = 25_000
_MOST_ONE_HOT_RESULTS = 512


def linear(formula: Formula, terms: Sequence[tuple[int, Integer]], shift: int = 0) -> Integer:
    if all(term.size <= _MOST_UNARY_VALUES for _, term in terms) and (total := _totalizer(terms)):
        return Affine(total, 1, shift) if shift else total
    lo = shift + sum(min(scale * term.lo, scale * term.hi) for scale, term in terms)
    hi = shift + sum(max(scale * term.lo, scale * term.hi) for scale, term in terms)
    weighted = [(scale << place, bit) for scale, term in terms for place, bit in enumerate(term.bits)]
    return _adder(formula, weighted, shift + sum(scale * term.lo for scale, term in terms), lo, hi)


def _totalizer(terms: Sequence[tuple[int, Integer]]) -> Integer | None:
    """Neighbours are added first, since they tend to read the same variables."""
    layer = [term if scale == 1 else Affine(term, scale, 0) for scale, term in terms]
    pairs = 0
    while len(layer) > 1:
        merged: list[Integer] = []
        for a, b in zip(layer[::2], layer[1::2], strict=False):
            # Few thresholds are asked of the root, so its pairs are seldom all written.
            pairs += a.size * b.size // (8 if len(layer) == 2 else 1)
            if pairs > _MOST_TOTALIZER_PAIRS:
                return None
            merged.append(Total(a, b, sorted({x + y for x in a.values for y in b.values})))
        layer = merged + layer[2 * len(merged) :]
    return layer[0]


def _adder(formula: Formula, weighted: Iterable[tuple[int, int]], shift: int, lo: int, hi: int) -> Binary:
    """`shift` plus the weights of the literals that hold, known to lie in `lo..hi`. It is added modulo a power of 2."""
    length = (hi - lo).bit_length()
    columns: list[deque[int]] = [deque() for _ in range(length + 1)]

    def place(weight: int, literal: int) -> None:
        for at in range(min(length, weight.bit_length())):
            if weight >> at & 1:
                columns[at].append(literal)

    for weight, literal in weighted:
        if weight < 0:
            shift, weight, literal = shift + weight, -weight, -literal
        if literal == formula.true:
            shift += weight
        elif literal != -formula.true:
            place(weight, literal)
    place((shift - lo) % (1 << length), formula.true)
    for column, above in itertools.pairwise(columns):
        while len(column) > 1:
            inputs = column.popleft(), column.popleft(), column.popleft() if column else -formula.true
            column.append(formula.odd_of(inputs))
            above.append(formula.majority(*inputs))
    return Binary(formula, lo, hi, [column[0] if column else -formula.true for column in columns[:length]])


def _from(origin: int, value: Integer) -> Binary:
    """The same integer, with its bits counted from `origin`."""
    weighted = [(1 << place, bit) for place, bit in enumerate(value.bits)]
    return _adder(value.formula, weighted, value.lo, origin, value.hi)


def known_within(value: Integer, lo: int, hi: int) -> Integer:
    """The same integer with fewer digits, where it is known to lie in `lo..hi`, as `min(x, 2)` does for a wide `x`."""
    lo, hi = max(lo, value.lo), min(hi, value.hi)
    if not isinstance(value, Binary) or (hi - lo).bit_length() + 1 >= len(value.bits):
        return value
    return _adder(value.formula, [(1 << place, bit) for place, bit in enumerate(value.bits)], value.lo, lo, hi)


def product(a: Integer, b: Integer) -> Integer:
    formula = a.formula
    weighted = [(1 << i + j, formula.all_of([x, y])) for i, x in enumerate(a.bits) for j, y in enumerate(b.bits)]
    weighted += [(b.lo << i, x) for i, x in enumerate(a.bits)] + [(a.lo << j, y) for j, y in enumerate(b.bits)]
    corners = [x * y for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    return _adder(formula, weighted, a.lo * b.lo, min(corners), max(corners))


def divide(a: Integer, b: Integer) -> tuple[Integer, Integer]:
    """The floor quotient and the remainder, for a divisor of at least 1."""
    formula = a.formula
    if b.lo == b.hi and b.lo.bit_count() == 1:
        places = b.lo.bit_length() - 1
        bits = _from(a.lo >> places << places, a).bits
        return Binary(formula, a.lo >> places, a.hi >> places, bits[places:]), Binary(formula, 0, b.lo - 1, bits)
    # An encoding may have room for values that the divisor never takes.
    corners = [x // y for x in (a.lo, a.hi) for y in (max(b.lo, 1), b.hi)]
    quotient, remainder = _unknown(formula, min(corners), max(corners)), _unknown(formula, 0, b.hi - 1)
    formula.add(linear(formula, [(1, product(quotient, b)), (1, remainder), (-1, a)]).equals(0))
    formula.add(linear(formula, [(1, b), (-1, remainder)]).at_least(1))
    return quotient, remainder


def _unknown(formula: Formula, lo: int, hi: int) -> Binary:
    value = Binary(formula, lo, hi, [formula.fresh() for _ in range((hi - lo).bit_length())])
    value.require_bounds()
    return value


def bit(value: Integer, position: int) -> int:
    bits = _from(value.lo >> position + 1 << position + 1, value).bits
    return bits[position] if position < len(bits) else -value.formula.true


def choose(formula: Formula, options: Sequence[tuple[int, Integer]]) -> Integer:
    """The option whose literal holds. Exactly one must."""
    if sum(option.size for _, option in options) <= _MOST_ONE_HOT_RESULTS:
        ways: dict[int, list[int]] = {}
        for chosen, option in options:
            for value in option.values:
                ways.setdefault(value, []).append(formula.all_of([chosen, option.equals(value)]))
        return OneHot(formula, {value: formula.any_of(literals) for value, literals in ways.items()})
    lo, hi = min(option.lo for _, option in options), max(option.hi for _, option in options)
    gated = [[formula.all_of([chosen, digit]) for digit in _from(lo, option).bits] for chosen, option in options]
    columns = itertools.zip_longest(*gated, fillvalue=-formula.true)
    return Binary(formula, lo, hi, [formula.any_of(column) for column in columns])


def larger(a: Integer, b: Integer) -> Integer:
    first = linear(a.formula, [(1, a), (-1, b)]).at_least(0)
    return choose(a.formula, [(first, a), (-first, b)])


def table(formula: Formula, keys: Sequence[Integer], entries: NDArray[Any]) -> Integer:
    """The entry at the keys, with an axis for the `values` of each."""
    distinct, codes = np.unique(entries, return_inverse=True)
    values: list[int] = [int(value) for value in distinct.tolist()]
    codes = codes.reshape(entries.shape)
    if len(values) == 1:
        return constant(formula, values[0])
    if len(keys) == 1 and len(values) <= _MOST_ONE_HOT_RESULTS:
        marks = [codes == code for code in range(len(values))]
        if len(values) == 2:
            return _either(formula, values, keys[0].indicator(marks[1].tolist()))
        hot = np.array([keys[0].equals(value) for value in keys[0].values])
        return OneHot(formula, {v: formula.any_of(hot[mark].tolist()) for v, mark in zip(values, marks, strict=True)})
    axes = [[key.equals(value) for value in key.values] for key in keys]
    if len(values) > _MOST_ONE_HOT_RESULTS:
        wide = Binary(
            formula, values[0], values[-1], [formula.fresh() for _ in range((values[-1] - values[0]).bit_length())]
        )
        for place, digit in enumerate(wide.bits):
            _imply(formula, axes, np.array([digit if v - wide.lo >> place & 1 else -digit for v in values])[codes])
        return wide
    result: Integer
    if len(values) == 2:
        result = _either(formula, values, formula.fresh())
    else:
        result = one_hot = OneHot(formula, {value: formula.fresh() for value in values})
        one_hot.require_one()
    outcomes = np.array([result.equals(value) for value in values])[codes]
    _imply(formula, axes, outcomes)
    # One key alone already rules out the results that are missing from its slice.
    for axis, literals in enumerate(axes):
        for at, literal in enumerate(literals):
            possible = np.unique(outcomes.take(at, axis)).tolist()
            if len(possible) < len(values):
                formula.add(-literal, *possible)
    return result


def _either(formula: Formula, values: Sequence[int], second: int) -> Integer:
    return Affine(boolean(formula, second), values[1] - values[0], values[0])


def _imply(formula: Formula, axes: Sequence[Sequence[int]], outcomes: NDArray[Any]) -> None:
    """Each combination of one literal from every axis implies its outcome."""
    formula.make_room(math.prod(outcomes.shape) * (len(axes) + 2))
    premises = np.meshgrid(*[-np.array(axis) for axis in axes], indexing="ij")
    clauses = np.stack([*premises, outcomes, np.zeros_like(outcomes)], axis=-1)
    formula.literals.frombytes(clauses.astype(np.intc).tobytes())
