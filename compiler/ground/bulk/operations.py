"""The language's operations on columns of known values. Each gives None for operands that it has no array form for."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.bounds import to_float
from xcd.compiler.ground.bulk.columns import (
    Column,
    Integers,
    checked_product,
    checked_sum,
    members_of,
    remembered,
    size_of,
)
from xcd.compiler.ground.bulk.keys import Key, Labels, SortedIndex, alike
from xcd.compiler.ground.rationals import exact
from xcd.compiler.ground.values import Array, FiniteSet, kind_of

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_BIT_OPERATORS = {"&": operator.and_, "|": operator.or_, "<<": operator.lshift, ">>": operator.rshift}


def _integers(columns: Sequence[Column]) -> list[Integers] | None:
    if any(column.pool is not None for column in columns):
        return None
    return [column.codes.astype(np.int64, copy=False) for column in columns]


def arithmetic(ops: Sequence[str], operands: Sequence[Column]) -> Column | None:
    values = _integers(operands)
    if values is None or "/" in ops:
        return None
    result, failed = values[0], np.zeros(len(values[0]), dtype=bool)
    try:
        for op, value in zip(ops, values[1:], strict=True):
            if op in ("+", "-"):
                result = checked_sum(result, value if op == "+" else -value)
            elif op == "*":
                result = checked_product(result, value)
            else:
                failed |= value == 0
                result = (np.floor_divide if op == "//" else np.remainder)(result, np.where(value == 0, 1, value))
    except OverflowError:
        return None
    return Column(result, failed)


def unary(op: str, operand: Column) -> Column | None:
    if operand.pool is not None:
        return None
    if op == "-":
        return Column.plain(-operand.codes.astype(np.int64))
    # `not` is of truth values, and `~` of integers.
    return Column.plain(~operand.codes) if (operand.codes.dtype == bool) == (op == "not") else None


def bitwise(ops: Sequence[str], operands: Sequence[Column]) -> Column | None:
    values = _integers(operands)
    if values is None or any(operand.codes.dtype == bool for operand in operands):
        return None
    result = values[0]
    for op, value in zip(ops, values[1:], strict=True):
        if op in ("<<", ">>") and (value.min() < 0 or size_of(result).bit_length() + value.max() >= 62):
            return None
        result = _BIT_OPERATORS[op](result, value)
    return Column.plain(result)


def builtin(name: str, arguments: Sequence[Column]) -> Column | None:
    values = _integers(arguments)
    if values and name == "abs" and len(values) == 1:
        return Column.plain(np.abs(values[0]))
    if values and name in ("min", "max") and len(values) > 1:
        return Column.plain(functools.reduce(np.minimum if name == "min" else np.maximum, values))
    return None


def comparison(labels: Labels, ops: Sequence[str], operands: Sequence[Column]) -> Column | None:
    values = comparable(labels, ops, operands)
    if values is None:
        return None
    links = [COMPARISONS[op](a, b) for op, a, b in zip(ops, values, values[1:], strict=False)]
    return Column.plain(functools.reduce(operator.and_, links))


def comparable(labels: Labels, ops: Sequence[str], operands: Sequence[Column]) -> Sequence[NDArray[Any]] | None:
    """Arrays that compare as the operands do, if comparing those is no fault."""
    if not set(ops) <= COMPARISONS.keys():
        return None
    if integers := _integers(operands):
        return integers
    decimals = [found for operand in operands if (found := _decimals(operand)) is not None]
    if len(decimals) == len(operands):
        return decimals
    keys = labels.keys(operands)
    if keys and set(ops) <= {"==", "!="} and all(key.is_label for key in keys):
        return None if any(operand.parts() for operand in operands) else [key.numbers for key in keys]
    return None


def _decimals(column: Column) -> NDArray[np.float64] | None:
    """Doubles that stand for these very numbers, and so keep their order."""
    pool = column.pool
    if pool is None:
        return column.codes.astype(np.float64) if size_of(column.codes) < 10**15 else None

    def doubles() -> NDArray[np.float64] | None:
        if isinstance(pool.cells, np.ndarray):
            return None if pool.is_param else pool.cells
        if all(kind_of(cell) == "real" and hasattr(cell, "numerator") for cell in pool.cells):
            found = [to_float(cell) for cell in pool.cells]
            return np.array(found) if list(map(exact, found)) == pool.cells else None
        return None

    found = remembered(pool, "decimals", doubles)
    return None if found is None else found[column.codes]


def set_index(labels: Labels, members: FiniteSet) -> SortedIndex | None:
    return remembered(members, "index", lambda: _index(labels, members_of(members)))


def _index(labels: Labels, rows: Column) -> SortedIndex | None:
    keys = labels.keys([rows]) if len(rows) else None
    return SortedIndex(keys) if keys else None


def membership(labels: Labels, parts: Sequence[Column], is_tuple: bool, members: FiniteSet) -> Column | None:
    """Whether each value, or each tuple of `parts`, is in a set."""
    keys = labels.keys(parts)
    if keys is None or len(keys) != len(parts):
        return None
    if isinstance(members.runs[0] if members.runs else None, range) or not members.runs:
        if is_tuple or keys[0].is_label or members.kind != "int":
            return None
        return Column.plain(members.domain.mask(keys[0].numbers))
    index = set_index(labels, members)
    if index is None or not alike(keys, index.keys) or is_tuple != (type(members.members[0]) is tuple):
        return None
    return Column.plain(index.find(keys)[1])


def cells(labels: Labels, array: Array, indices: Sequence[Column]) -> Column | None:
    keys, shape = labels.keys(indices), array.shape
    if keys is None or len(keys) != len(shape.axes) or not shape.size:
        return None
    if shape.sparse is not None:
        index = remembered(array, "index", lambda: _index(labels, Column.of(shape.sparse or ())))
        if index is None or not alike(keys, index.keys):
            return None
        positions, inside = index.find(keys)
    else:
        positions, inside = np.zeros(len(indices[0]), dtype=np.intp), np.ones(len(indices[0]), dtype=bool)
        for axis, (key, length) in enumerate(zip(keys, shape.lengths, strict=True)):
            places = _places(labels, array, axis, key)
            inside &= (places >= 0) & (places < length)
            positions = np.where(inside, positions * length + places, 0)
    return members_of(array).take(positions).failing(~inside)


def _places(labels: Labels, array: Array, axis: int, key: Key) -> Integers:
    """Where each key stands on an axis; one that is not there is out of bounds."""
    members = array.shape.axes[axis]
    if isinstance(members, range) and not key.is_label and abs(members.start) < 2**62:
        return key.numbers - members.start
    index = remembered(array, ("index", axis), lambda: _index(labels, Column.of(members)))
    if index is None or not alike([key], index.keys):
        return np.full(len(key.numbers), -1)
    places, found = index.find([key])
    return np.where(found, places, -1)
